"""The docs' examples run, and their references match the code. UPDATE_DOCS=1 rewrites those."""

import doctest
import inspect
import os
import re
import shutil
from importlib import import_module
from pathlib import Path

import pytest
import typer
from api_reference import format_api_reference, get_parameters, get_public_objects, parse_docstring
from result_tables import AGENT_TABLES, RESULT_TABLES

import fastlex
from fastlex.cli import app, reports
from fastlex.config.spec_files import load_study

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ALL_PAGES = [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]
ALL_PAGES += sorted(ROOT.glob("results/**/*.md"))


def find_code_blocks(page):
    return re.findall(r"^```(console|python|toml)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if find_code_blocks(page)], ids=lambda p: p.name
)
def test_examples_run(page, cli):
    names = {}
    shutil.copytree(ROOT / "examples", "examples")
    for language, block in find_code_blocks(page):
        text = re.sub(r"seeds 1000?\b", "seeds 20", block).replace("seeds = 50", "seeds = 10")
        if language == "toml":
            Path(re.match(r"# (\S+)", text)[1]).write_text(text, "utf-8")
        elif language == "python":
            exec(text, names)
        else:
            for command in re.findall(r"^\$ (?:.*&& )?fastlex (.*)", text, re.M):
                seed_flag = " --seeds 32" * (
                    command.startswith("reproduce") and "--" not in command
                )
                assert cli(re.sub(r" +#.*", "", command) + seed_flag)


DOCTEST_MODULES = [
    ".".join(["fastlex", *path.relative_to(ROOT).with_suffix("").parts]).replace(".fastlex", "")
    for path in sorted([*ROOT.glob("fastlex/**/*.py"), *ROOT.glob("kernels/**/*.py")])
    if ">>> " in path.read_text("utf-8")
]


@pytest.mark.parametrize("module_name", DOCTEST_MODULES)
def test_docstring_examples_run(module_name):
    failed, attempted = doctest.testmod(import_module(module_name))
    assert attempted and not failed


def format_markdown_table(headings, rows):
    lines = [headings, ["---"] * len(headings), *([f"`{row[0]}`", *row[1:]] for row in rows)]
    return "".join(
        "| " + " | ".join(c.replace("|", "\\|") for c in line) + " |\n" for line in lines
    )


def format_command_reference():
    sections = []
    for name, command in typer.main.get_command(app).commands.items():
        rows = []
        for p in command.params:
            names = [*p.opts, *p.secondary_opts] if p.param_type_name == "option" else []
            rows.append((" ".join(filter(None, [", ".join(names), p.metavar])), p.help))
        table = "\n" + format_markdown_table(["argument", "meaning"], rows) if rows else ""
        sections.append(f"## fastlex {name}\n\n{inspect.cleandoc(command.help)}\n{table}")
    return "\n".join(sections)


@pytest.mark.parametrize(
    ("page", "marker", "generate"),
    [
        ("model.md", "parameters", lambda: format_markdown_table(*reports.build_parameter_table())),
        ("model.md", "variants", lambda: format_markdown_table(*reports.build_variant_table())),
        ("model.md", "measures", lambda: format_markdown_table(*reports.build_measure_table())),
        ("commands.md", "commands", format_command_reference),
        ("api.md", "api", format_api_reference),
        *(("../results/README.md", marker, table) for marker, table in RESULT_TABLES.items()),
        *(("../results/agents/README.md", marker, table) for marker, table in AGENT_TABLES.items()),
    ],
    ids=lambda value: Path(value).name if isinstance(value, str) else "",
)
def test_references_are_current(page, marker, generate):
    path = ROOT / "docs" / page
    before, rest = path.read_text("utf-8").split(f"<!-- {marker} -->\n")
    current = f"{before}<!-- {marker} -->\n{generate()}{rest[rest.index('<!-- end -->') :]}"
    if os.environ.get("UPDATE_DOCS"):
        path.write_text(current, "utf-8")
    assert path.read_text("utf-8") == current


@pytest.mark.parametrize("name", get_public_objects())
def test_public_docstring_describes_every_parameter(name):
    value = get_public_objects()[name]
    sections = [s.value for s in parse_docstring(value) if s.kind == "parameters"]
    described = {item.name.lstrip("*") for items in sections for item in items if item.description}
    assert described == {parameter.name for parameter in get_parameters(value) or []}


def test_api_reference_has_every_member_of_a_simulation():
    members = {name for name in dir(fastlex.Simulation("lexicon-1998")) if name[0] != "_"}
    assert {f"Simulation.{name}" for name in members} <= set(get_public_objects())


def get_anchors(page):
    """Return the anchors that GitHub gives to the headings of `page`."""
    text = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.*)", text, re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda p: p.relative_to(ROOT).as_posix())
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in get_anchors(path)


def test_readme_lists_every_page():
    section = (ROOT / "README.md").read_text("utf-8").partition("\n## Pages\n")[2]
    listed = {ROOT / path for path in re.findall(r"\]\(([^)]+\.md)\)", section)}
    assert listed == set(ALL_PAGES) - {ROOT / "README.md"}


def test_glossary_is_alphabetical():
    terms = re.findall(r"^## (.*)", (ROOT / "docs" / "glossary.md").read_text("utf-8"), re.M)
    assert terms and terms == sorted(set(terms), key=str.lower)


@pytest.mark.parametrize("spec", sorted(ROOT.glob("results/*/*.toml")), ids=lambda p: p.name)
def test_result_specs_are_valid(spec):
    assert load_study(spec).run_count > 1


def test_version_and_parameter_list(cli):
    assert cli("--version") == f"fastlex {fastlex.__version__}\n"
    assert f"version: {fastlex.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
    assert re.search(r"use_rate +0\.02 +0\.1 ", cli("params"))
