"""Chunked reading of all runs at a set of points."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastlex.kernels.roles import split_role
from fastlex.storage.results import Results

BYTES_PER_VALUE = 16  # including temporary copies


class Sample:
    """The runs at `points`, which may repeat. `on_progress` receives the fraction read."""

    def __init__(
        self,
        results: Results,
        points: np.ndarray,
        on_progress: Callable[[float], None] | None = None,
    ) -> None:
        self.results, self.points, self._on_progress = results, points, on_progress
        self.cache: dict[Any, np.ndarray] = {}  # event times, by Condition
        self._unique_points, inverse = np.unique(points, return_inverse=True)
        self._inverse = slice(None) if np.array_equal(self._unique_points, points) else inverse

    def iterate_seed_chunks(self) -> Iterator[np.ndarray]:
        results = self.results
        for seeds in results.iterate_seed_chunks(
            BYTES_PER_VALUE * len(self.points) * len(results.steps)
        ):
            if self._on_progress:
                self._on_progress(seeds[0] / len(results.done))
            yield seeds

    def get_agent_counts(self, name: str) -> np.ndarray:
        """Return per point the number of agents that the measure `name` is taken over."""
        return self.results.count_agents(split_role(name)[0])[self.points]

    def get_done_mask(self, seeds: np.ndarray) -> np.ndarray:
        return self.results.done[seeds[0] : seeds[-1] + 1, self.points]

    def read_values(self, name: str, seeds: np.ndarray, bins: slice) -> np.ndarray:
        """Return [seed, point, bin] of a stored measure, with NaN where a run is not done."""
        return self.results.read(name, seeds, self._unique_points, bins)[:, self._inverse]

    def is_share(self, name: str) -> bool:
        return name in self.results.study.shares

    def read_share_counts(self, name: str, seeds: np.ndarray, bins: slice) -> list[np.ndarray]:
        """Return the numerator and denominator of the share `name`, each as `read_values` does."""
        share = self.results.study.shares[name]
        return [self.read_values(n, seeds, bins) for n in (share.numerator, share.denominator)]

    def read_scaled_values(self, name: str, seeds: np.ndarray, bins: slice) -> np.ndarray:
        """Like `read_values`, but scale a count in a short last bin to a full bin's length."""
        results, values = self.results, self.read_values(name, seeds, bins)
        if results.measures[name].kind != "count":
            return values
        return values * (results.bin_length / results.bin_lengths[bins])
