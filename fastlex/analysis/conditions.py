"""Conditions such as "accuracy>=0.95", and when each run first meets one."""

import operator
import re
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from fastlex.analysis.intervals import CENSORED
from fastlex.analysis.samples import Sample
from fastlex.errors import FastlexError, Option
from fastlex.parsing.values import format_value, parse_decimal
from fastlex.storage.results import Results

RELATIONS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "=": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
}


class Comparison(NamedTuple):
    measure: str
    relation: str
    threshold: float

    def __str__(self) -> str:
        return f"{self.measure}{self.relation}{format_value(self.threshold)}"

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def evaluate(self, sample: Sample, seeds: np.ndarray, bins: slice) -> np.ndarray:
        """Return a [seed, point, bin] mask. Compares in float32, so a stored 0.95 is >=0.95."""
        if sample.is_share(self.measure):
            values = np.divide(*sample.read_share_counts(self.measure, seeds, bins))
        else:
            values = sample.read_scaled_values(self.measure, seeds, bins)
        return RELATIONS[self.relation](values, self.threshold)


def parse_comparisons(text: object) -> list[Comparison]:
    comparisons = []
    for part in re.split(r"\s+and\s+", str(text)):
        if not (match := re.fullmatch(rf"([^<>=!]+)({'|'.join(RELATIONS)})([^<>=]+)", part)):
            raise FastlexError(
                t"{Option('time_to')} takes a condition in quotes, "
                t'such as "accuracy>=0.95", not {text!r}.'
            )
        name, relation, threshold = match.groups()
        comparisons.append(
            Comparison(name.strip(), relation, float(parse_decimal(threshold, "The threshold")))
        )
    return comparisons


@dataclass(frozen=True)
class Condition:
    """Comparisons that must all be true at a bin end past step `after`, and for `hold` steps."""

    comparisons: tuple[Comparison, ...]
    after: int = 0
    hold: int = 0

    def __str__(self) -> str:
        text = " and ".join(map(str, self.comparisons))
        return text + f" for {self.hold:,} steps" * bool(self.hold)

    def _get_bin_ends(self, results: Results) -> np.ndarray:
        return results.steps[results.steps > self.after]

    def get_observable_times(self, results: Results) -> np.ndarray:
        """Return the bin ends, minus `after`, that are at least `hold` steps before the last."""
        ends = self._get_bin_ends(results)
        if ends[0] + self.hold > ends[-1]:
            raise FastlexError(
                t"{Option('hold')} can be at most {ends[-1] - ends[0]:,} here: "
                t"the bins end from step {ends[0]:,} to {ends[-1]:,}. It is {self.hold:,}."
            )
        return ends[ends + self.hold <= ends[-1]] - self.after

    def _compute_event_times(self, sample: Sample) -> np.ndarray:
        ends, observable_times = (
            self._get_bin_ends(sample.results),
            self.get_observable_times(sample.results),
        )
        bins, hold_end_indices = slice(-len(ends), None), np.searchsorted(ends, ends + self.hold)
        times = np.empty((len(sample.results.done), len(sample.points)), np.int32, order="F")
        for seeds in sample.iterate_seed_chunks():
            is_met = reduce(
                operator.and_, (c.evaluate(sample, seeds, bins) for c in self.comparisons)
            )
            if self.hold:
                unmet_counts, starts = (
                    np.cumsum(~is_met, axis=-1, dtype=np.int32),
                    slice(len(observable_times)),
                )
                is_met = is_met[..., starts] & (
                    unmet_counts[..., hold_end_indices[starts]] == unmet_counts[..., starts]
                )
            first_index = is_met.argmax(axis=-1)
            chunk_times = np.where(
                (first_index > 0) | is_met[..., 0], observable_times[first_index], CENSORED
            )
            times[seeds[0] : seeds[-1] + 1] = np.where(
                sample.get_done_mask(seeds), chunk_times, CENSORED + 1
            )
        return times

    def get_event_times(self, sample: Sample) -> np.ndarray:
        """Return [seed, point]: the steps from `after` until the condition is first met.

        The value is CENSORED if it is never met, and CENSORED + 1 if the run is not done.
        """
        if self not in sample.cache:
            sample.cache[self] = self._compute_event_times(sample)
        return sample.cache[self]
