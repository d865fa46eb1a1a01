"""Commands that turn result files into tables and figures."""

import math
from pathlib import Path
from typing import Annotated, Any

from fastlex.analysis.formatting import format_estimate, format_p_value, format_summary_row
from fastlex.cli import options as o
from fastlex.cli.display import OutputFiles, format_count, format_number, print_stdout, print_table
from fastlex.parsing.values import format_value, parse_assignments
from fastlex.utils.files import validate_output_path

SHOWN_ROWS, SHOWN_PARAMETERS = 400, 4
SIGN_SHARES = ("share_higher", "share_lower")

_VERSUS = "Give each point's difference from the one with this value, paired by seed. Repeatable."
Versus = Annotated[o.OptionalTextList, o.make_option("--versus NAME=VALUE", _VERSUS)]
_TIME_TO = 'The median steps until a condition such as "accuracy>=0.95" is met, from --after on.'
TimeTo = Annotated[o.OptionalText, o.make_option("--time-to CONDITION", _TIME_TO)]
Hold = Annotated[
    o.OptionalText, o.make_option("--hold STEPS", "How long the condition must stay met.")
]
_INTERVAL = "conservative, t or bootstrap. Default: conservative, which allows for rare runs."
Interval = Annotated[str, o.make_option("--interval METHOD", _INTERVAL)]
XAxis = Annotated[
    o.OptionalText, o.make_option("--x NAME", "The horizontal axis: a parameter, or step.")
]
_SEED = "The run that the kind lexicon or understanding shows. Default: the first, or all."
PlottedSeed = Annotated[o.OptionalText, o.make_option("--seed SEED", _SEED)]
_PRESET = "Test this preset against its paper's claims. Default: paper-1998 and paper-1999."
TestedPresets = Annotated[o.OptionalTextList, o.make_option("--preset NAME", _PRESET)]


def reproduce(
    out: o.DirectoryOut = Path("reproduction"),
    preset: TestedPresets = None,
    seeds: o.RunsPerSetting = None,
    threads: o.Threads = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Run both papers' experiments, draw their figures, and test their claims.

    Example: `fastlex reproduce -o out`
    """
    from fastlex.papers import reproduction, table

    claims = reproduction.reproduce(
        out,
        preset=preset or None,
        seeds=seeds or reproduction.DEFAULT_SEED_COUNT,
        threads=threads,
        overwrite=overwrite,
    )
    for (paper, preset_name), rows in claims.groupby(["paper", "preset"]):
        print_stdout(f"\nde Jong ({paper}), with {preset_name}")
        for row in rows.itertuples():
            print_stdout(f"  {row.verdict.upper():15}{row.claim}\n{'':19}test: {row.test}")
            value, interval = format_estimate(row.value, row.low, row.high)
            babble = f"; babble gives {format_number(row.babble)}" * (not math.isnan(row.babble))
            print_stdout(f"{'':19}measured: {value} ({interval or 'no interval'}){babble}")
    print_stdout(
        "\nThe presets were chosen with these claims in mind. "
        f"Figures, claims.md and data are in {out}."
    )
    print_stdout(table.summarize_verdicts(claims))


def _print_summary(frame: Any) -> None:
    is_difference = bool(frame.attrs["versus"])

    def format_row(row: dict[str, Any]) -> list[str]:
        value, interval = format_summary_row(row, frame.attrs["limits"], is_difference)
        texts = [*(format_value(row[name]) for name in varied), f"{row['runs']:,}", value, interval]
        if is_difference:
            texts += [
                format_p_value(row["p_value"]),
                *(format_number(row[name]) for name in SIGN_SHARES),
            ]
        return texts

    varied = list(frame.columns[1 : frame.columns.get_loc("measure")])
    varied = varied if len(varied) <= SHOWN_PARAMETERS else ["point"]
    scopes = frame.attrs["scopes"]
    points, shown_count = len(frame) // len(scopes), max(1, SHOWN_ROWS // len(scopes))
    for name, rows in frame[: shown_count * len(scopes)].groupby("measure", observed=True):
        print_stdout("\n" + ", ".join(filter(None, [name, scopes[name]])))
        headings = [*varied, "runs", "value", f"95% interval\n{rows['interval_method'].iloc[0]}"]
        headings += ["p_value\nsign test", *SIGN_SHARES] * is_difference
        print_table(headings, map(format_row, rows.to_dict("records")))
    if (hidden_count := points - shown_count) > 0:
        print_stdout(
            f"\n... and {format_count(hidden_count, 'more point')}. "
            "Pick some with --at, or use -o FILE.csv."
        )


def _parse_query_options(
    at: o.OptionalTextList, versus: o.OptionalTextList, **other_options: Any
) -> dict[str, Any]:
    return {
        "at": parse_assignments(at, "--at"),
        "versus": parse_assignments(versus, "--versus"),
        **other_options,
    }


def summary(
    file: o.ResultPath,
    measure: o.Measure = None,
    at: o.At = None,
    after: o.After = None,
    versus: Versus = None,
    time_to: TimeTo = None,
    hold: Hold = None,
    interval: Interval = "conservative",
    out: o.CsvOut = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Per point, means over seeds with 95% intervals, differences from a control, and times.

    Example: `fastlex summary fig4.h5 --measure right_share --after 35000`
    """
    from fastlex.analysis import summaries

    outputs = OutputFiles(out, None, overwrite)
    query_options = _parse_query_options(
        at, versus, measure=measure, after=after, time_to=time_to, hold=hold
    )
    frame = summaries.summary(file, interval=interval, **query_options)
    if out:
        outputs.write_table(frame)
    else:
        _print_summary(frame)


def plot(
    file: o.ResultPath,
    out: o.FigureOut = None,
    measure: o.Measure = None,
    at: o.At = None,
    kind: o.Kind = "auto",
    x: XAxis = None,
    seed: PlottedSeed = None,
    after: o.After = None,
    versus: Versus = None,
    time_to: TimeTo = None,
    hold: Hold = None,
    interval: Interval = "conservative",
    overwrite: o.Overwrite = False,
) -> None:
    """Draw time series, a response curve, a heat map or panels, whichever suits the file.

    Example: `fastlex plot fig4.h5 --measure right_share --kind series -o fig4.pdf`
    """
    from fastlex.plotting import plot_selection

    outputs = OutputFiles(None, out or Path(f"{file.stem}.png"), overwrite)
    query_options = _parse_query_options(
        at, versus, measure=measure, after=after, time_to=time_to, hold=hold
    )
    outputs.write_figure(
        plot_selection.plot(file, kind=kind, x=x, seed=seed, interval=interval, **query_options)
    )


def export(
    file: o.ResultPath,
    out: o.ExportOut,
    table: o.Table = "series",
    measure: o.Measure = None,
    at: o.At = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Write a tidy table for pandas or R.

    Example: `fastlex export fig4.h5 -o fig4.csv`
    """
    from fastlex.storage import export

    out, points = (
        validate_output_path(out, overwrite, export.EXPORT_SUFFIXES),
        parse_assignments(at, "--at"),
    )
    rows = export.export(file, out, table=table, measure=measure, at=points, overwrite=overwrite)
    print_stdout(f"Wrote {format_count(rows, 'row')} to {out}.")


def sensitivity(
    file: o.ResultPath,
    measure: o.Measure = None,
    after: o.After = None,
    out: o.CsvOut = None,
    plot: o.Plot = None,
    overwrite: o.Overwrite = False,
) -> None:
    """First-order and total Sobol indices, from a sweep with a Saltelli design.

    Example: `fastlex sensitivity sobol.h5 --measure coherence --plot sobol.png`
    """
    from fastlex.analysis import sobol

    def format_row(row: Any) -> list[str]:
        first = format_estimate(row.first, row.first_low, row.first_high)
        return [row.parameter, *first, *format_estimate(row.total, row.total_low, row.total_high)]

    outputs = OutputFiles(out, plot, overwrite)
    frame = sobol.sensitivity(file, measure=measure, after=after)
    for name, rows in frame.groupby("measure", sort=False):
        print_stdout(f"\n{name}")
        headings = ["parameter", "first order", "95% interval", "total", "95% interval"]
        print_table(
            headings, map(format_row, rows.sort_values("total", ascending=False).itertuples())
        )
    if out:
        outputs.write_table(frame)
    if plot:
        from fastlex.plotting.sobol_bars import plot_sobol_indices

        outputs.write_figure(plot_sobol_indices(frame))
