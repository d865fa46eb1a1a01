"""Commands that compare two result files, and that write a report of one."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from fastlex.analysis import formatting
from fastlex.cli import analysis as a
from fastlex.cli import options as o
from fastlex.cli.display import OutputFiles, format_count, format_number, print_stdout, print_table
from fastlex.parsing.values import format_value, parse_assignments
from fastlex.utils.files import format_size, validate_output_path

FileA = Annotated[Path, typer.Argument(metavar="A", help="A result file.")]
FileB = Annotated[Path, typer.Argument(metavar="B", help="The result file to subtract from A.")]
_KIND = "For --plot: series, curve, heatmap or scatter. Default: what suits the points."
Kind = Annotated[str, o.make_option("--kind KIND", _KIND)]
_REPORT = "Ends in .html. Default: the file's name, with .html."
ReportOut = Annotated[o.OptionalPath, o.make_option("--out -o FILE", _REPORT)]
Title = Annotated[o.OptionalText, o.make_option("--title TEXT", "Default: the file's name.")]
_PRIVATE = "Keep the directories and addresses in commands, and the names of a network's agents."
IncludePrivate = Annotated[bool, o.make_option("--include-private", _PRIVATE)]


def _print_pairing(frame: Any) -> None:
    attributes = frame.attrs
    print_stdout(f"A is {attributes['a']}, and B is {attributes['b']}.")
    if attributes["differences"]:
        print_stdout("They differ in:")
    else:
        print_stdout("They have the same model, world, rules, network and fixed parameters.")
    for difference in attributes["differences"]:
        print_stdout(f"  {difference}")
    point_count = len(frame) // len(attributes["scopes"])
    print_stdout(
        f"Used {format_count(attributes['pair_count'], 'pair')} of runs, from "
        f"{format_count(point_count, 'point')} and "
        f"{format_count(attributes['seed_count'], 'seed')}."
    )
    for note in attributes["notes"]:
        print_stdout(f"  {note}")


def _print_differences(frame: Any) -> None:
    limits, scopes = frame.attrs["limits"], frame.attrs["scopes"]
    labels = list(frame.columns[: frame.columns.get_loc("measure")])
    labels = labels[2:] if len(labels[2:]) <= a.SHOWN_PARAMETERS else labels[:2]

    def format_side(measure: str, value: float) -> str:
        if measure in limits:
            return formatting.format_time(value, limits[measure], is_difference=False)
        return formatting.format_estimate(value, math.nan, math.nan)[0]

    def format_row(row: dict[str, Any]) -> list[str]:
        return [
            *(format_value(row[name]) for name in labels),
            f"{row['runs']:,}",
            *(format_side(row["measure"], row[name]) for name in ("value_a", "value_b")),
            *formatting.format_summary_row(row, limits, is_difference=True),
            formatting.format_p_value(row["p_value"]),
            *(format_number(row[name]) for name in a.SIGN_SHARES),
        ]

    shown_count = max(1, a.SHOWN_ROWS // len(scopes))
    for name, rows in frame[: shown_count * len(scopes)].groupby("measure", observed=True):
        print_stdout("\n" + ", ".join(filter(None, [name, scopes[name]])))
        interval = f"95% interval\n{rows['interval_method'].iloc[0]}"
        headings = [*labels, "runs", "A", "B", "A - B", interval, "p_value\nsign test"]
        print_table([*headings, *a.SIGN_SHARES], map(format_row, rows.to_dict("records")))
    if (hidden_count := len(frame) // len(scopes) - shown_count) > 0:
        print_stdout(
            f"\n... and {format_count(hidden_count, 'more point')}. "
            "Pick some with --at, or use -o FILE.csv."
        )


def compare(
    file_a: FileA,
    file_b: FileB,
    measure: o.Measure = None,
    at: o.At = None,
    after: o.After = None,
    time_to: a.TimeTo = None,
    hold: a.Hold = None,
    interval: a.Interval = "conservative",
    out: o.CsvOut = None,
    plot: o.Plot = None,
    kind: Kind = "auto",
    x: a.XAxis = None,
    overwrite: o.Overwrite = False,
) -> None:
    """A minus B, paired by seed and point, for files with other rules, worlds or parameters.

    Example: `fastlex compare a.h5 b.h5 --measure success -o difference.csv`
    """
    from fastlex.reporting import comparison

    outputs = OutputFiles(out, plot, overwrite)
    frame = comparison.compare(
        file_a,
        file_b,
        measure=measure,
        at=parse_assignments(at, "--at"),
        after=after,
        time_to=time_to,
        hold=hold,
        interval=interval,
        plot=outputs.figure_path,
        kind=kind,
        x=x,
        overwrite=overwrite,
    )
    _print_pairing(frame)
    if out:
        outputs.write_table(frame)
    else:
        _print_differences(frame)
    if plot:
        print_stdout(f"Wrote {outputs.figure_path}.")


def report(
    file: o.ResultPath,
    out: ReportOut = None,
    title: Title = None,
    measure: o.Measure = None,
    at: o.At = None,
    after: o.After = None,
    versus: a.Versus = None,
    time_to: a.TimeTo = None,
    hold: a.Hold = None,
    interval: a.Interval = "conservative",
    include_private: IncludePrivate = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Write one HTML file with figures, tables, the spec, rules, world, provenance and a citation.

    Example: `fastlex report fig4.h5 -o report.html`
    """
    from fastlex.reporting import html_report

    output_path = html_report.report(
        file,
        validate_output_path(out or f"{file.stem}.html", overwrite, html_report.REPORT_SUFFIXES),
        title=title,
        measure=measure,
        at=parse_assignments(at, "--at"),
        after=after,
        versus=parse_assignments(versus, "--versus"),
        time_to=time_to,
        hold=hold,
        interval=interval,
        include_private=include_private,
        overwrite=overwrite,
    )
    print_stdout(f"Wrote {output_path} ({format_size(output_path.stat().st_size)}).")
