"""The Sphinx configuration of the manual's site. CONTRIBUTING.md has the build command.

The source directory is the repository's root, so that relative links mean the same in the site as
on GitHub. The section "Pages" of README.md is the site's navigation.
"""

import re
import runpy
import shutil
from pathlib import Path

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

ROOT = Path(__file__).parents[1]

project = "fastlex"
release = runpy.run_path(str(ROOT / "fastlex" / "versions.py"))["RELEASE"]

extensions = ["myst_parser"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs**", "results**"]
exclude_patterns = [".*", "build"]  # Sphinx would otherwise list every file of .venv
myst_heading_anchors = 4  # GitHub's anchors, for headings down to this level
smartquotes = False  # it would turn the `--` of a flag into a dash

html_theme = "furo"
html_title = f"fastlex {release}"
html_copy_source = False
html_show_copyright = False
html_use_index = False
html_show_search_summary = False  # excerpts use fetch(), which browsers block for file:// pages
html_static_path = ["site.css"]
html_css_files = ["site.css"]


def append_navigation(app: Sphinx, docname: str, source: list[str]) -> None:
    """Append to the README a hidden toctree for each subsection of its section "Pages"."""
    if docname != root_doc:
        return
    pages = source[0].partition("\n## Pages\n")[2].partition("\n## ")[0]
    for caption, table in re.findall(r"^### (.*)\n((?:(?!#).*\n)*)", pages, re.M):
        links = re.findall(r"\[([^]]+)\]\(([^)]+)\.md\)", table)
        entries = "".join(f"{title} <{path}>\n" for title, path in links)
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}```\n"


def unlink_directories(app: Sphinx, doctree: nodes.document) -> None:
    """Replace each link to a directory by its text, since only GitHub lists directories."""
    page_directory = Path(doctree["source"]).parent
    for link in list(doctree.findall(addnodes.pending_xref)):
        if link["reftarget"] and (page_directory / link["reftarget"]).is_dir():
            link.replace_self(link.children)


def write_index_page(app: Sphinx, exception: Exception | None) -> None:
    """Copy the README's page to index.html, which web servers use as the start page."""
    if exception is None and app.builder.name == "html":
        shutil.copyfile(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    app.connect("source-read", append_navigation)
    app.connect("doctree-read", unlink_directories)
    app.connect("build-finished", write_index_page)
