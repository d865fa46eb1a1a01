"""The tables of a report, as plain text that the template escapes."""

import textwrap
from collections.abc import Iterator
from itertools import batched
from typing import Any, NamedTuple

from fastlex.analysis.formatting import format_p_value, format_summary_row
from fastlex.analysis.quantities import describe_derived_measures
from fastlex.analysis.queries import Query
from fastlex.analysis.summaries import build_summary_table
from fastlex.config.study import Study
from fastlex.model.names import resolve_parameter
from fastlex.parsing.values import format_value
from fastlex.reporting.headers import SourceHeader
from fastlex.reporting.privacy import redact_command
from fastlex.storage.provenance import LIBRARIES
from fastlex.storage.results import Results

MAX_LISTED_VALUES = 12
MAX_PROVENANCE_ROWS, MAX_COMMAND_CHARACTERS = 20, 1000


class EstimateTable(NamedTuple):
    """A row holds a point's labels, and for each measure the lines of its cell."""

    label_names: list[str]
    measures: list[dict[str, str]]
    rows: list[tuple[list[str], list[list[str]]]]


def _format_label(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else format_value(value)


def build_estimate_table(query: Query) -> EstimateTable:
    results, study = query.results, query.results.study
    frame = build_summary_table(query, {"point": results.axes["point"]})
    label_names = ["point", *study.points.columns]
    descriptions = describe_derived_measures(study.world)
    descriptions |= {name: measure.description for name, measure in results.measures.items()}
    measures = [
        {
            "name": quantity.name,
            "description": descriptions.get(quantity.name, quantity.label),
            "scope": frame.attrs["scopes"][quantity.name] or "the whole run",
            "method": query.get_method_name(quantity),
        }
        for quantity in query.quantities
    ]

    def format_cell(row: dict[str, Any], max_run_count: int) -> list[str]:
        lines = list(format_summary_row(row, frame.attrs["limits"], query.is_difference))
        if query.is_difference:
            lines.append(f"p {format_p_value(row['p_value'])}")
        return lines + [f"runs: {row['runs']:,}"] * (0 < row["runs"] < max_run_count)

    rows = []
    for records in batched(frame.to_dict("records"), len(measures), strict=True):
        run_count = max(record["runs"] for record in records)
        labels = [*(_format_label(records[0][name]) for name in label_names), f"{run_count:,}"]
        rows.append((labels, [format_cell(record, run_count) for record in records]))
    return EstimateTable([*label_names, "runs"], measures, rows)


def describe_varied_values(study: Study) -> dict[str, str]:
    return {
        name: ", ".join(map(_format_label, values.tolist()))
        if len(values) <= MAX_LISTED_VALUES
        else f"{len(values):,} values from {values[0]:.6g} to {values[-1]:.6g}"
        for name, values in study.points.axes.items()
    }


def describe_study(results: Results, header: SourceHeader) -> Iterator[tuple[str, str]]:
    """Yield the heading and the text of each row of the overview."""
    study = results.study
    changes = [f"{name}={format_value(value)}" for name, value in study.preset_overrides.items()]
    yield "Preset", study.preset + f", with {', '.join(changes)}" * bool(changes)
    yield "World", "the papers'" if study.world.is_default else study.world.name
    yield "Rules", "its own, shown below" if study.rules else "the papers'"
    if network := study.network:
        yield "Network", f"{network.agent_count:,} agents, {len(network.links):,} one-way links"
    elif header.is_network_missing:
        yield "Network", "one that the dataset does not hold, so the spec below lacks it"
    yield "Points", f"{len(study.points):,} ({study.points.kind})"
    for name, text in describe_varied_values(study).items():
        yield f"Values of {name}", text
    yield "Seeds", f"{len(study.seeds):,}, from {study.seeds.min()} to {study.seeds.max()}"
    yield "Runs", f"{results.done.sum():,} of {results.done.size:,} done"
    yield "Steps", f"{study.fixed_values['steps']:,}, in bins of {results.bin_length:,}"


def list_parameters(study: Study) -> list[dict[str, Any]]:
    """Return the varied parameters, then those that differ from the preset, then the rest."""
    changed = describe_varied_values(study)
    changed |= {name: format_value(value) for name, value in study.preset_overrides.items()}
    unchanged = {n: format_value(v) for n, v in study.fixed_values.items() if n not in changed}
    rows = []
    for name, text in (changed | unchanged).items():
        description = resolve_parameter(name, study.rules).description
        rows.append(
            {"name": name, "value": text, "description": description, "is_changed": name in changed}
        )
    return rows


def list_provenance(header: SourceHeader, include_private: bool) -> list[dict[str, str]]:
    """Return the last entries. Only known keys are shown, since others may hold anything."""
    rows = []
    for entry in header.provenance[-MAX_PROVENANCE_ROWS:]:
        command = str(entry.get("command", ""))
        command = command if include_private else redact_command(command)
        versions = [f"{n} {entry[n]}" for n in ("fastlex", "python", *LIBRARIES) if n in entry]
        rows.append(
            {
                "time": entry.get("time", ""),
                "command": textwrap.shorten(command, MAX_COMMAND_CHARACTERS, placeholder=" ..."),
                "software": ", ".join(versions),
                "platform": entry.get("platform", ""),
            }
        )
    return rows
