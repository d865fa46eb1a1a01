"""Tables of means over seeds, with confidence intervals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastlex.analysis import quantities
from fastlex.analysis.averages import Average
from fastlex.analysis.event_times import MedianTime, ReachedShare
from fastlex.analysis.intervals import CONSERVATIVE
from fastlex.analysis.queries import Query, build_query, format_bin_range, select_bins
from fastlex.analysis.samples import Sample
from fastlex.analysis.sign_test import SignTest
from fastlex.errors import FastlexError
from fastlex.storage.reader import ResultFile
from fastlex.storage.results import Results
from fastlex.storage.sources import ResultSource, open_results

if TYPE_CHECKING:
    import pandas as pd


def _describe_scope(query: Query, quantity: quantities.Quantity) -> str:
    """Return the steps, resolution and control of `quantity`, for a table's title."""
    results = query.results
    if isinstance(quantity, ReachedShare | MedianTime):
        parts = [f"from step {quantity.condition.after:,}"] * bool(quantity.condition.after)
    else:
        parts = [format_bin_range(results, query.bins)]
    if isinstance(quantity, MedianTime):
        parts.append(f"median, to within {quantity.get_resolution(results):,} steps")
    return ", ".join(parts + [f"difference from {query.control_text}"] * bool(query.versus))


def build_summary_table(
    query: Query, point_labels: Mapping[str, np.ndarray], value_columns: Sequence[str] = ()
) -> pd.DataFrame:
    """Return the table of `summary`.

    `point_labels` are its first columns, indexed by the points of `query.results`. `value_columns`
    names two optional columns for the values of each point and of its control.
    """
    import pandas as pd

    results, estimates = query.results, query.compute_estimates()
    names = [quantity.name for quantity in query.quantities]
    codes = np.tile(np.arange(len(names)), len(query.points))

    def join_quantities(arrays: Any) -> np.ndarray:
        return np.column_stack(list(arrays)).ravel()

    columns: dict[str, Any] = {"measure": pd.Categorical.from_codes(codes, names)}
    columns["runs"] = join_quantities(estimate.runs for estimate in estimates)
    if value_columns:
        values = map(join_quantities, query.compute_paired_values().swapaxes(0, 1))
        columns |= zip(value_columns, values, strict=True)
    for field in ("value", "low", "high"):
        columns[field] = join_quantities(getattr(estimate, field) for estimate in estimates)
    methods = pd.Categorical([query.get_method_name(q) for q in query.quantities])
    columns["interval_method"] = methods.take(codes)
    if query.is_difference:
        sign_tests = query.compute_sign_tests(estimates)
        for field in SignTest._fields:
            columns[field] = join_quantities(getattr(test, field) for test in sign_tests)
    varied = results.study.points.columns
    if duplicates := varied.keys() & {*point_labels, *columns}:
        raise FastlexError(
            f"The parameter {min(duplicates)} has the name of a column of the summary. "
            "Rename it in the rules, or use fastlex.load or export for this file."
        )
    labels = {
        name: np.repeat(values[query.points], len(names))
        for name, values in {**point_labels, **varied}.items()
    }
    frame = pd.DataFrame(labels | columns, copy=False)
    frame.attrs = {
        "window": format_bin_range(results, query.bins),
        "steps": int(results.steps[-1]),
        "versus": query.versus,
        "scopes": {q.name: _describe_scope(query, q) for q in query.quantities},
        "limits": {
            q.name: q.get_max_time(results) for q in query.quantities if isinstance(q, MedianTime)
        },
    }
    return frame


def summary(
    path: ResultSource,
    *,
    measure: Any = None,
    at: Mapping[str, Any] | None = None,
    after: Any = None,
    versus: Mapping[str, Any] | None = None,
    time_to: str | None = None,
    hold: Any = None,
    interval: str = CONSERVATIVE,
) -> pd.DataFrame:
    """Estimate each measure at each point, with a 95% interval.

    Parameters
    ----------
    path
        A result file, or a dataset from `load` or `sweep`.
    measure
        One or more measure names. Default: all, with each share in place of its two counts.
    at
        Parameter values that select points, as in {"duration": 10}. Default: all points.
    after
        Use the bins that end after this step. Default: the second half of the run.
    versus
        Parameter values of the control, as in {"communication": False}. Each value is then the
        difference from the control, paired by seed.
    time_to
        A condition, as in "accuracy>=0.95". Gives the median steps from `after` (default: 0) until
        it is met, and the share of runs that meet it.
    hold
        The number of steps for which the condition must stay met. Default: 0.
    interval
        The method of the intervals: "conservative", "t" or "bootstrap". The first is wider, because
        it allows for rare extreme runs that the sample does not contain.

    Returns
    -------
    pandas.DataFrame
        One row per point and measure, with `runs`, `value`, `low`, `high` and `interval_method`.
        A time is infinite if most runs never meet the condition, and a share without events is
        NaN. `versus` adds the `p_value` of an exact two-sided sign test, and the shares of runs
        above and below their control, `share_higher` and `share_lower`.
    """
    with open_results(path) as results:
        options = {"measure": measure, "at": at, "after": after, "versus": versus}
        query = build_query(results, None, **options, time_to=time_to, hold=hold, interval=interval)
        return build_summary_table(query, {"point": results.axes["point"]})


def compute_means(
    file: ResultFile, points: np.ndarray, default_names: Sequence[str]
) -> tuple[str, dict[str, np.ndarray]]:
    """Return the bin range as text, and the [point] means of `default_names` and user measures."""
    results = Results.from_file(file)
    bins, sample = select_bins(results, None), Sample(results, points)
    available = quantities.get_available_quantities(results, bins)
    names = [name for name in (*default_names, *file.study.rules.measures) if name in available]
    return format_bin_range(results, bins), {
        quantity.name: quantity.pool_runs(sample).compute_ratios()[0]
        for quantity in map(available.get, names or results.measures)
        if isinstance(quantity, Average)
    }
