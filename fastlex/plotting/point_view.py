"""The axes, values, labels and caption for plotting a query's points."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.figure import Figure

from fastlex.analysis.averages import Average
from fastlex.analysis.event_times import MedianTime
from fastlex.analysis.intervals import Estimate
from fastlex.analysis.quantities import Quantity
from fastlex.analysis.queries import Query, format_bin_range
from fastlex.errors import FastlexError, Option
from fastlex.plotting import style
from fastlex.plotting.captions import describe_user_code

MAX_CELLS = 10**7


def check_element_count(count_text: int, max_count: int, element_name: str) -> None:
    if count_text > max_count:
        raise FastlexError(
            t"That figure would have {count_text:,} {element_name}; the limit is {max_count:,}. "
            t"Select points with {Option('at')}."
        )


@dataclass
class PointView:
    """A query to plot. `x` is the requested horizontal axis, if any.

    `subject` replaces the caption's description of the study, and `difference_text` ends the label
    of a difference.
    """

    query: Query
    x: str | None = None
    subject: str = ""
    difference_text: str = "less the control's"

    @cached_property
    def varied(self) -> dict[str, np.ndarray]:
        """The parameters that differ between the points, and their values at each."""
        columns = self.query.results.study.points.columns
        selected = {name: values[self.query.points] for name, values in columns.items()}
        return {name: values for name, values in selected.items() if (values != values[0]).any()}

    @cached_property
    def axes(self) -> dict[str, np.ndarray]:
        return {name: np.unique(values) for name, values in self.varied.items()}

    def rank_axes(self) -> list[str]:
        """The varied parameters: `x` first, then those with most values."""
        return sorted(self.axes, key=lambda name: (name != self.x, -len(self.axes[name])))

    def format_label(self, quantity: Quantity) -> str:
        return quantity.label + f", {self.difference_text}" * self.query.is_difference

    def compute_estimates(self) -> list[Estimate]:
        """Return the query's estimates, with censored interval limits clipped to the runs' end."""
        estimates = self.query.compute_estimates()
        for quantity, estimate in zip(self.query.quantities, estimates, strict=True):
            if isinstance(quantity, MedianTime):
                limit = quantity.get_max_time(self.query.results)
                estimate.low.clip(-limit, None, out=estimate.low)
                estimate.high.clip(None, limit, out=estimate.high)
        return estimates

    def arrange_on_grid(self, values: np.ndarray, order: list[str]) -> np.ndarray:
        """Reshape `values` [point] to one axis per name in `order`, with NaN for absent points."""
        shape = [len(self.axes[name]) for name in order]
        check_element_count(math.prod(shape), MAX_CELLS, "cells")
        grid = np.full(shape, np.nan)
        grid[tuple(self._cell_indices[name] for name in order)] = values
        return grid

    @cached_property
    def _cell_indices(self) -> dict[str, np.ndarray]:
        return {name: np.searchsorted(self.axes[name], v) for name, v in self.varied.items()}

    def finalize_figure(self, figure: Figure, *notes: str, shows_bin_range: bool = True) -> Figure:
        """Fit the labels, and add the caption."""
        query, results = self.query, self.query.results
        study, run_counts = results.study, np.count_nonzero(results.done, axis=0)[query.points]
        first_values = study.points.get_values(query.points[0])
        fixed_values = ({} if self.subject else study.preset_overrides) | {
            n: v for n, v in first_values.items() if n not in self.varied
        }
        settings = [f"{name} = {style.format_tick(value)}" for name, value in fixed_values.items()]
        count_text = f"{run_counts.min():,}" + f" to {run_counts.max():,}" * bool(
            np.ptp(run_counts)
        )
        subject = self.subject or ", ".join([study.preset, *describe_user_code(study.rules)])
        parts = [", ".join([subject, *settings])]
        parts.append(f"{count_text} run{'s' * (count_text != '1')} per point")
        if query.versus:
            parts.append(f"the control is {query.control_text}, paired by seed")
        if shows_bin_range and any(isinstance(quantity, Average) for quantity in query.quantities):
            parts.append(format_bin_range(results, query.bins))
        parts += [*notes, *["unfinished sweep"] * bool(results.describe_missing_runs())]
        for time in [quantity for quantity in query.quantities if isinstance(quantity, MedianTime)][
            :1
        ]:
            resolution = time.get_resolution(results)
            parts.append(
                f"times are to within {resolution:,} steps, "
                "and none is shown where most runs have none"
            )
        style.add_caption(figure, "; ".join(parts) + ".")
        style.fit_labels(figure)
        return figure
