"""Sobol sensitivity indices from a Saltelli design."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fastlex.analysis.intervals import TAIL_PROBABILITY
from fastlex.analysis.queries import Query, build_query
from fastlex.config.designs import SALTELLI
from fastlex.errors import FastlexError
from fastlex.storage.results import Results
from fastlex.storage.sources import ResultSource, open_results

RESAMPLE_COUNT = 1000


def _estimate_indices(samples: np.ndarray) -> np.ndarray:
    """Return [first order or total, parameter] from [sample, point of the sample]."""
    from scipy.stats import sobol_indices

    # SciPy centres its arguments in place, and fails on a single parameter.
    a, b, mixed = samples[:, 0].copy(), samples[:, 1].copy(), samples[:, 2:].T
    padded = np.vstack([mixed, a])[:, None]
    indices = sobol_indices(func={"f_A": a[None], "f_B": b[None], "f_AB": padded}, n=len(a))
    return np.array([indices.first_order, indices.total_order])[:, :-1]


def compute_sobol_indices(
    outputs: np.ndarray, parameters: Sequence[str], name: str = "The output"
) -> pd.DataFrame:
    """Return the indices with bootstrap intervals. `outputs` is [point of a Saltelli design].

    An index is a share of the variance among each sample's first two points. Where that is 0, or
    a value is missing, SciPy would return zeros, so this raises an error.
    """
    if (missing := np.flatnonzero(~np.isfinite(outputs))).size:
        raise FastlexError(
            f"{name} has no value at {missing.size:,} of {len(outputs):,} points, such as point "
            f"{missing[0]}. Sobol indices need them all: add seeds or steps, or narrow the bounds."
        )
    if np.ptp(outputs) == 0:
        raise FastlexError(f"{name} is {outputs[0]:g} at every point, so nothing affects it.")
    samples, rng = outputs.reshape(-1, len(parameters) + 2), np.random.default_rng(0)
    resamples = (rng.choice(samples, len(samples)) for _ in range(RESAMPLE_COUNT))
    resampled = [
        _estimate_indices(resample) for resample in resamples if np.ptp(resample[:, :2]) > 0
    ]
    if len(resampled) < (1 - TAIL_PROBABILITY) * RESAMPLE_COUNT:
        raise FastlexError(
            f"{name} differs at too few of the {len(outputs):,} points for Sobol indices. "
            "Add samples, or widen the bounds."
        )
    low, high = np.quantile(resampled, [TAIL_PROBABILITY, 1 - TAIL_PROBABILITY], axis=0)
    columns: dict[str, Any] = {"parameter": parameters}
    for i, (order, values) in enumerate(
        zip(("first", "total"), _estimate_indices(samples), strict=True)
    ):
        columns |= {order: values, f"{order}_low": low[i], f"{order}_high": high[i]}
    return pd.DataFrame(columns)


def check_design(results: Results) -> None:
    points = results.study.points
    if points.kind != SALTELLI:
        raise FastlexError(
            f"{results.name} holds a {points.kind} design. Sobol indices need a spec "
            f'whose [design] has kind = "{SALTELLI}".'
        )
    sample_size, point_numbers = len(points.design["bounds"]) + 2, results.axes["point"]
    is_prefix = len(point_numbers) % sample_size == 0 and np.array_equal(
        point_numbers, np.arange(len(point_numbers))
    )
    if (
        not is_prefix
        or (len(point_numbers) // sample_size).bit_count() != 1
        or len(points.columns) + 2 != sample_size
    ):
        raise FastlexError(
            f"Sobol indices need all of the design, or its first 2, 4, 8, ... samples of "
            f"{sample_size} points, in order. Select seeds or steps instead."
        )


def build_sobol_table(query: Query) -> pd.DataFrame:
    """Return the table of `sensitivity`. `query` must have all points of a checked design."""
    parameters = list(query.results.study.points.columns)
    tables = {
        quantity.name: compute_sobol_indices(estimate.value, parameters, quantity.name)
        for quantity, estimate in zip(query.quantities, query.compute_estimates(), strict=True)
    }
    frame = pd.concat(tables, names=["measure"]).reset_index("measure").reset_index(drop=True)
    frame.attrs["labels"] = {quantity.name: quantity.label for quantity in query.quantities}
    return frame


def sensitivity(path: ResultSource, *, measure: Any = None, after: Any = None) -> pd.DataFrame:
    """Compute Sobol indices from a finished sweep of a Saltelli design.

    Parameters
    ----------
    path
        A result file, or a dataset from `load` or `sweep`.
    measure
        One or more measure names. Default: coherence. A point's output is its `summary` value.
    after
        Use the bins that end after this step. Default: the second half of the run.

    Returns
    -------
    pandas.DataFrame
        One row per measure and parameter, with the first-order index `first` and the total index
        `total`. The columns that end in `_low` and `_high` are their 95% intervals.
    """
    with open_results(path, require_complete=True) as results:
        check_design(results)
        return build_sobol_table(build_query(results, ["coherence"], measure=measure, after=after))
