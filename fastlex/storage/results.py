"""The common interface through which analyses and exports read a result file or a dataset."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fastlex.config.points import LIST, Points
from fastlex.config.study import Study
from fastlex.errors import FastlexError, Option
from fastlex.kernels.roles import split_role
from fastlex.model.array_measures import get_array_measures
from fastlex.model.measures import (
    ARRAY_MEASURES,
    PREFERRED_WORD,
    ArrayMeasure,
    Axis,
    Measure,
    check_role_variant,
)
from fastlex.model.settings import find_min_role_size
from fastlex.storage.reader import ResultFile
from fastlex.storage.schema import CHUNK_BYTES
from fastlex.utils.progress import ProgressReporter


@dataclass(frozen=True, eq=False)
class Results:
    """Runs by seed and point. `read` has the signature of `ResultFile.read`.

    `measures` has the scalar measures, and `array_measures` the others. `done` is a boolean
    [seed, point] mask. `axes` has the labels of the points, the steps and the arrays' axes, which
    for a dataset may be a subset of the file's.
    """

    name: str
    study: Study
    measures: dict[str, Measure]
    axes: dict[str, np.ndarray]
    done: np.ndarray
    read: Callable[..., np.ndarray]
    array_measures: dict[str, ArrayMeasure] = field(default_factory=dict)
    has_preferred_words: bool = True
    relative_error: float = 0  # of values that `read` computes from rounded ones
    progress: ProgressReporter = field(default_factory=ProgressReporter)

    @classmethod
    def from_file(cls, file: ResultFile) -> Results:
        study, definitions = file.study, file.study.measure_definitions
        names = (name for name in study.measures if name not in file.array_measures)
        measures = {name: definitions[name] for name in names if name in definitions}
        axes = {"point": np.arange(len(study.points)), "step": file.steps}
        for name in (PREFERRED_WORD, *file.array_measures):
            lengths = zip(file.variables[name].axes, file.datasets[name].shape[2:], strict=True)
            axes = {axis: np.arange(length) for axis, length in lengths} | axes
        return cls(str(file.path), study, measures, axes, file.done, file.read, file.array_measures)

    def check_scalar_measure(self, name: Any) -> None:
        """Raise if `name` is an array-valued measure, whether or not it was recorded."""
        rules = self.study.rules
        check_role_variant(name, self.study.possible_measures)
        if measure := get_array_measures(rules, [str(name).strip()]).get(str(name).strip()):
            plot_hint = t", or `plot` with {Option('kind', measure.name)}"
            raise FastlexError(
                t"{measure.name} is an array per bin, with the axes "
                t"{', '.join(measure.axis_names)}, and not one number. Use `export` with "
                t"{Option('table', measure.name)}"
                t"{plot_hint if split_role(measure.name)[1] in ARRAY_MEASURES else ''}."
            )

    def get_array_measure(self, name: str) -> ArrayMeasure:
        if name not in self.array_measures:
            raise FastlexError(
                t"{self.name} did not record {name}. "
                t"Sweep with {Option('measures', f'default,{name}')}."
            )
        return self.array_measures[name]

    @property
    def steps(self) -> np.ndarray:
        return self.axes["step"]

    @property
    def bin_length(self) -> int:
        """The length of a full bin."""
        return int(min(self.study.fixed_values["bin"], self.study.fixed_values["steps"]))

    @cached_property
    def bin_lengths(self) -> np.ndarray:
        return (self.steps - 1) % self.bin_length + 1

    def get_parameter_values(self, name: str) -> np.ndarray:
        """Return a value per point, or infinity if the user has dropped the coordinate."""
        return np.broadcast_to(self.study.parameters.get(name, np.inf), self.done.shape[1])

    def list_meanings(self) -> list[list[str]] | None:
        """Return their names per point, or None if a parameter of the spaces has been dropped."""
        world, parameters = self.study.world, self.study.parameters
        if not parameters.keys() >= set(world.space_parameters):
            return None
        names = world.list_meanings(parameters)
        return names if len(names) > 1 else names * self.done.shape[1]

    def count_agents(self, role: str) -> np.ndarray:
        """Return per point the fewest agents that `role` has or, for "", the number of all."""
        counts, values = self.get_parameter_values("agents"), self.study.parameters
        if role and "agents" in values:
            return np.minimum(counts, find_min_role_size(values, role))
        return counts

    def count_axis_items(self, axis: Axis) -> np.ndarray:
        """Return the unpadded length of `axis` per point, or infinity if it is fixed or unknown."""
        if axis.length == "meanings" and (names := self.list_meanings()):
            return np.array(list(map(len, names)))
        if isinstance(axis.length, int) or axis.length == "meanings":
            return np.full(self.done.shape[1], np.inf)
        return self.get_parameter_values(axis.length)

    def describe_missing_runs(self) -> str:
        """Return a message that counts the finished runs, or "" if all are finished."""
        done_count = np.count_nonzero(self.done)
        if done_count == self.done.size:
            return ""
        return f"{self.name} is unfinished: {done_count:,} of {self.done.size:,} runs are done."

    def select_points(self, at: Mapping[str, Any] | None) -> np.ndarray:
        """Indices of the points with the given values."""
        at, point_labels = dict(at or {}), self.axes["point"]
        if "point" in at and not np.array_equal(point_labels, np.arange(len(point_labels))):
            at["point"] = Points(LIST, {"number": point_labels}).select_indices(
                {"number": at["point"]}
            )
        return self.study.points.select_indices(at)

    def iterate_seed_chunks(self, seed_bytes: int) -> Iterator[np.ndarray]:
        """Yield consecutive seed indices, in chunks of about CHUNK_BYTES."""
        chunk_size, seed_count = max(1, CHUNK_BYTES // seed_bytes), len(self.done)
        return (
            np.arange(start, min(start + chunk_size, seed_count))
            for start in range(0, seed_count, chunk_size)
        )


def iterate_point_chunks(point_count: int, point_bytes: int) -> Iterator[slice]:
    chunk_size = max(1, CHUNK_BYTES // point_bytes)
    return (slice(start, start + chunk_size) for start in range(0, point_count, chunk_size))
