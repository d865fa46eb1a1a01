"""Lookup by name of the quantities that can be estimated: means, shares and event times."""

from collections.abc import Sequence
from typing import Any

from fastlex.analysis.averages import Average
from fastlex.analysis.conditions import Comparison, Condition, parse_comparisons
from fastlex.analysis.event_times import MedianTime, ReachedShare
from fastlex.errors import FastlexError, resolve_name
from fastlex.model.worlds import World
from fastlex.parsing.values import parse_nested_list
from fastlex.storage.results import Results

type Quantity = Average | ReachedShare | MedianTime

LEXICON_REACHED, LEXICON_TIME = "lexicon_reached", "lexicon_time"
SHARED_LEXICON = Condition((Comparison("coherence", "==", 1), Comparison("specificity", "==", 1)))
LEXICON_MEASURES = {
    LEXICON_REACHED: "share of runs with a bin end at which coherence and specificity are both 1",
    LEXICON_TIME: "median of the first such step; runs without one count as later than the end",
}


def describe_derived_measures(world: World) -> dict[str, str]:
    """Return a description of each measure that is computed from stored ones, by name."""
    return {
        name: f"{share.numerator} / {share.denominator}, pooled over runs"
        for name, share in world.shares.items()
    } | LEXICON_MEASURES


def get_available_quantities(results: Results, bins: slice) -> dict[str, Quantity]:
    stored = results.measures
    quantities: list[Quantity] = [
        Average(name, measure.label + " per bin" * (measure.kind == "count"), bins)
        for name, measure in stored.items()
    ]
    quantities += [
        Average(name, share.label, bins)
        for name, share in results.study.shares.items()
        if stored.keys() >= {share.numerator, share.denominator}
    ]
    if all(comparison.measure in stored for comparison in SHARED_LEXICON.comparisons):
        quantities.append(
            ReachedShare(LEXICON_REACHED, "Share of runs with a shared lexicon", SHARED_LEXICON)
        )
        quantities.append(
            MedianTime(
                LEXICON_TIME, "Median steps to a shared lexicon", SHARED_LEXICON, LEXICON_REACHED
            )
        )
    return {quantity.name: quantity for quantity in quantities}


def _resolve_recorded_name(results: Results, requested_name: Any, available: Sequence[str]) -> str:
    results.check_scalar_measure(requested_name)
    study = results.study
    known_names = [*available, *study.measure_definitions, *describe_derived_measures(study.world)]
    name = resolve_name(requested_name, dict.fromkeys([*known_names, *study.shares]), "measure")
    if name not in available:
        raise FastlexError(f"{results.name} did not record {name}. It has {', '.join(available)}.")
    return name


def select_quantities(
    results: Results, names: Any, default_names: Sequence[str] | None, bins: slice
) -> list[Quantity]:
    """Return the quantities in `names`, or else the available ones in `default_names`.

    If `default_names` is None, the default is every quantity except the counts of a share.
    """
    available = get_available_quantities(results, bins)
    if not available:
        raise FastlexError(f"{results.name} holds no measure over time.")
    if names is not None and len(names):
        selected = [
            _resolve_recorded_name(results, name, list(available))
            for name in parse_nested_list(names, "measure")
        ]
    elif default_names is None:
        shares = (share for name, share in results.study.shares.items() if name in available)
        counts = {name for share in shares for name in (share.numerator, share.denominator)}
        selected = [name for name in available if name not in counts]
    else:
        selected = [name for name in default_names if name in available]
    return [available[name] for name in dict.fromkeys(selected or available)]


def build_event_quantities(
    results: Results, text: Any, after: int, hold: int
) -> tuple[MedianTime, ReachedShare]:
    """Return the median time until the condition `text` is met, and the share that meets it."""
    available = [
        name
        for name, quantity in get_available_quantities(results, slice(None)).items()
        if isinstance(quantity, Average)
    ]
    comparisons = (
        comparison._replace(measure=_resolve_recorded_name(results, comparison.measure, available))
        for comparison in parse_comparisons(text)
    )
    condition = Condition(tuple(comparisons), after, hold)
    condition.get_observable_times(results)  # validates `hold` before any run is read
    start = f" from step {after:,}" * bool(after)
    reached = ReachedShare(
        f"share reaching {condition}", f"Share of runs reaching {condition}", condition
    )
    time = MedianTime(
        f"time to {condition}", f"Median steps{start} to {condition}", condition, reached.name
    )
    return time, reached
