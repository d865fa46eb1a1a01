"""The `compare` function: differences between two result files, paired by seed and point."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fastlex.analysis.averages import Average
from fastlex.analysis.intervals import CONSERVATIVE
from fastlex.analysis.quantities import get_available_quantities
from fastlex.analysis.queries import Query, build_query
from fastlex.analysis.summaries import build_summary_table
from fastlex.errors import FastlexError, Option
from fastlex.parsing.values import parse_nested_list
from fastlex.reporting.alignment import AlignedResults, align_results
from fastlex.reporting.differences import list_differences
from fastlex.reporting.headers import read_header
from fastlex.reporting.point_pairs import pair_points
from fastlex.storage.results import Results
from fastlex.storage.sources import ResultSource, open_results
from fastlex.utils.files import FIGURE_SUFFIXES, PathLike, validate_output_path

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

POINT_COLUMNS, VALUE_COLUMNS = ("point_a", "point_b"), ("value_a", "value_b")
MAX_CAPTION_CHARACTERS = 300


def _get_kind(results: Results, name: str) -> str:
    """Two worlds can give one name to a share, a count, or a measure of the rules."""
    if name in results.study.shares:
        return "share"
    return results.measures[name].kind if name in results.measures else "derived"


def _find_omitted_measures(views: list[AlignedResults]) -> dict[str, str]:
    """Return the reason that a measure of either side cannot be compared, by its name."""
    recorded = [get_available_quantities(view.source, slice(None)) for view in views]
    usable = [get_available_quantities(view, slice(None)) for view in views]
    reasons = {}
    for name in recorded[0] | recorded[1]:
        if name not in recorded[0] or name not in recorded[1]:
            reasons[name] = f"recorded only in {views[name in recorded[1]].name}"
        elif name not in usable[0] or name not in usable[1]:
            reasons[name] = "dependent on steps or bin"
        elif _get_kind(views[0], name) != _get_kind(views[1], name):
            reasons[name] = "defined as different kinds of measure"
    if len(reasons) == len(recorded[0] | recorded[1]):
        raise FastlexError(
            f"{views[0].name} and {views[1].name} have no measure that can be compared. "
            + " ".join(_describe_omissions(reasons))
        )
    return reasons


def _describe_omissions(reasons: Mapping[str, str]) -> list[str]:
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        names_by_reason.setdefault(reason, []).append(name)
    return [
        f"Measures {reason} are left out: {', '.join(names)}."
        for reason, names in names_by_reason.items()
    ]


def _check_comparable(names: Iterable[str], reasons: Mapping[str, str]) -> None:
    for name in names:
        if name in reasons:
            raise FastlexError(f"The measure {name} cannot be compared: it is {reasons[name]}.")


def _build_paired_query(
    views: list[AlignedResults], measure: Any, **options: Any
) -> tuple[Query, list[str]]:
    """Return the query for A minus B, and notes on the measures that it leaves out."""
    reasons = _find_omitted_measures(views)
    if measure is not None and len(measure):  # A does not know the names that only B defines
        _check_comparable(map(str, parse_nested_list(measure, "measure")), reasons)
    unrestricted_view = replace(views[0], measures=views[0].source.measures)
    query = build_query(unrestricted_view, None, measure=measure, **options)
    for quantity in query.quantities if query.is_explicit else ():
        parts = () if isinstance(quantity, Average) else quantity.condition.comparisons
        _check_comparable([quantity.name, *(part.measure for part in parts)], reasons)
    quantities = [quantity for quantity in query.quantities if quantity.name not in reasons]
    if not quantities:  # only the counts of a share of A are common
        available = get_available_quantities(views[0], query.bins)
        quantities = [quantity for name, quantity in available.items() if name not in reasons]
    query = replace(
        query,
        results=views[0],
        quantities=quantities,
        controls=query.points,
        control_results=views[1],
    )
    return query, [] if query.is_explicit else _describe_omissions(reasons)


def _plot_differences(
    query: Query, attributes: Mapping[str, Any], kind: str, x: str | None, has_condition: bool
) -> Figure:
    from fastlex.plotting.point_view import PointView
    from fastlex.plotting.query_figures import DEFAULT_PLOT_MEASURES, plot_view

    if not query.is_explicit:
        defaults = [q for q in query.quantities if q.name in DEFAULT_PLOT_MEASURES]
        averages = [q for q in query.quantities if q.name in query.results.measures]
        query = replace(query, quantities=defaults or averages or query.quantities)
    differences = textwrap.shorten(
        "; ".join(attributes["differences"]), MAX_CAPTION_CHARACTERS, placeholder=" and more"
    )
    subject = f"A is {attributes['a']} and B is {attributes['b']}"
    subject += f" ({differences})" * bool(differences) + ", paired by seed"
    return plot_view(PointView(query, x, subject, "A minus B"), kind, has_condition)


def compare(
    a: ResultSource,
    b: ResultSource,
    *,
    measure: Any = None,
    at: Mapping[str, Any] | None = None,
    after: Any = None,
    time_to: str | None = None,
    hold: Any = None,
    interval: str = CONSERVATIVE,
    plot: PathLike | None = None,
    kind: str = "auto",
    x: str | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Estimate each measure of `a` minus that of `b`, with runs paired by seed and point.

    Parameters
    ----------
    a, b
        Result files, or datasets from `load` or `sweep`. Their rules, worlds, networks and
        parameters may differ. Only the seeds, points, steps and measures of both are used.
    measure, after, time_to, hold, interval
        As in `summary`.
    at
        Parameter values that select points. A name applies to each side that varies it, and
        "point" applies to `a`.
    plot
        A PNG, SVG or PDF file in which to draw the differences, if any.
    kind, x
        As in `plot`.
    overwrite
        Whether to replace `plot` if it has different content.

    Returns
    -------
    pandas.DataFrame
        One row per pair of points and measure, with the columns of `summary` with `versus`.
        `point_a` and `point_b` are the points' numbers, and `value_a` and `value_b` are each side's
        value over the paired runs. `attrs["differences"]` lists what differs between `a` and `b`,
        and `attrs["notes"]` what was left out.
    """
    figure_path = None if plot is None else validate_output_path(plot, True, FIGURE_SUFFIXES)
    if plot is None and (kind != "auto" or x is not None):
        raise FastlexError(t"{Option('kind')} and {Option('x')} need a file for {Option('plot')}.")
    with open_results(a) as results_a, open_results(b) as results_b:
        headers = [read_header(a), read_header(b)]
        sides = [
            results if header.is_file else replace(results, name=f"dataset {letter}")
            for results, header, letter in zip((results_a, results_b), headers, "AB", strict=True)
        ]
        pairs = pair_points(sides[0], sides[1], at)
        views, run_notes = align_results(sides, pairs)
        query, measure_notes = _build_paired_query(
            views, measure=measure, after=after, time_to=time_to, hold=hold, interval=interval
        )
        attributes = {
            "a": sides[0].name,
            "b": sides[1].name,
            "differences": list_differences(sides[0].study, sides[1].study, headers),
            "notes": [*pairs.notes, *run_notes, *measure_notes],
            "seed_count": len(query.results.study.seeds),
            "pair_count": int(query.results.done.sum()),
        }
        if figure_path:
            figure = _plot_differences(query, attributes, kind, x, time_to is not None)
        point_labels = {
            name: view.source.axes["point"][view.point_indices]
            for name, view in zip(POINT_COLUMNS, views, strict=True)
        }
        frame = build_summary_table(query, point_labels, VALUE_COLUMNS)
    frame.attrs |= attributes
    if figure_path:
        from fastlex.plotting.figure import save_figure

        save_figure(figure, figure_path, overwrite)
    return frame
