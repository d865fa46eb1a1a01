"""The `report` function: one self-contained HTML file about a sweep."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2

from fastlex.analysis.intervals import CONSERVATIVE
from fastlex.analysis.queries import build_query
from fastlex.config.points import GRID
from fastlex.config.spec_output import format_toml_spec
from fastlex.config.study import Study
from fastlex.model.rules import get_default_rules_text
from fastlex.reporting import privacy, report_tables
from fastlex.reporting.headers import read_header
from fastlex.reporting.report_figures import render_figures, take_evenly
from fastlex.storage.sources import ResultSource, open_results
from fastlex.utils.files import PathLike, validate_output_path
from fastlex.utils.idempotent_output import open_idempotent_output
from fastlex.versions import RELEASE

REPORT_SUFFIXES = (".html", ".htm")
MAX_TABLE_POINTS = 200
MAX_SPEC_VALUES, MAX_SPEC_CHARACTERS = 20_000, 500_000


def _format_spec(study: Study) -> str:
    """Return the TOML spec, or "" if its points, seeds or network would make the page too large."""
    points = study.points
    value_count = len(study.network.links) if study.network else 0
    if points.kind != GRID and not points.design:
        value_count += len(points) * len(points.columns)
    text = format_toml_spec(study) if value_count <= MAX_SPEC_VALUES else ""
    return text if len(text) <= MAX_SPEC_CHARACTERS else ""


def _render_page(**context: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html").render(context)
    return page.encode(errors="backslashreplace")  # a file name may hold lone surrogates


def report(
    path: ResultSource,
    out: PathLike,
    *,
    title: str | None = None,
    measure: Any = None,
    at: Mapping[str, Any] | None = None,
    after: Any = None,
    versus: Mapping[str, Any] | None = None,
    time_to: str | None = None,
    hold: Any = None,
    interval: str = CONSERVATIVE,
    include_private: bool = False,
    overwrite: bool = False,
) -> Path:
    """Write one HTML file with figures, tables, the spec, rules, world, provenance and a citation.

    The page has no script and loads nothing. The texts of the rules and the world are not executed.

    Parameters
    ----------
    path
        A result file, or a dataset from `load` or `sweep`.
    out
        The HTML file to write.
    title
        The page's heading. Default: the name of the result file, without its directory.
    measure, at, after, versus, time_to, hold, interval
        As in `summary`. They apply to the figures and to the table of estimates.
    include_private
        Whether to keep the directories and scheduler addresses in the recorded commands, and the
        labels of a network's agents.
    overwrite
        Whether to replace `out` if it has different content.

    Returns
    -------
    pathlib.Path
        The file that was written.
    """
    output_path = validate_output_path(out, True, REPORT_SUFFIXES)
    with open_results(path) as results:
        header = read_header(path)
        file_name = Path(results.name).name if header.is_file else None
        study = results.study
        if not include_private:
            study = privacy.anonymize_agents(study, header.is_network_missing)
            results = replace(results, study=study)
        options = {"measure": measure, "at": at, "after": after, "versus": versus}
        query = build_query(results, None, **options, time_to=time_to, hold=hold, interval=interval)
        page = _render_page(
            title=title or file_name or study.preset,
            file_name=file_name,
            release=RELEASE,
            run_releases=sorted({str(e.get("fastlex")) for e in header.provenance}) or [RELEASE],
            model=header.model,
            overview=list(report_tables.describe_study(results, header)),
            is_unfinished=not results.done.all(),
            point_count=len(study.points),
            selected_count=len(query.points),
            control=query.control_text,
            figures=render_figures(query),
            estimates=report_tables.build_estimate_table(take_evenly(query, MAX_TABLE_POINTS)),
            parameters=report_tables.list_parameters(study),
            spec=_format_spec(study),
            has_numbered_agents=bool(study.network) and not include_private,
            rules=study.rules.text,
            default_rules=get_default_rules_text(),
            world=study.world,
            provenance=report_tables.list_provenance(header, include_private),
            provenance_count=len(header.provenance),
            include_private=include_private,
        )
    if not include_private:
        privacy.warn_of_home_paths(study)
    with open_idempotent_output(output_path, overwrite) as stream:
        stream.write(page)
    return output_path
