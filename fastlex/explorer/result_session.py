"""What the page shows of a result file. No text of the file is executed: see `replay`."""

import tempfile
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fastlex.analysis.averages import Average, average_over_bins, sum_over_bins
from fastlex.analysis.intervals import Estimate
from fastlex.analysis.queries import build_query, format_bin_range
from fastlex.analysis.samples import Sample
from fastlex.errors import FastlexError
from fastlex.explorer import commands
from fastlex.explorer.run_player import MATPLOTLIB_LOCK
from fastlex.explorer.tasks import Task
from fastlex.plotting.captions import describe_user_code
from fastlex.plotting.plot_selection import plot
from fastlex.simulation.replay import replay
from fastlex.simulation.simulation import Simulation
from fastlex.storage.reader import ResultFile
from fastlex.storage.results import Results
from fastlex.utils.files import PathLike

MAX_MARKER_COUNT = 2000  # points or runs in a clickable plot


@dataclass(frozen=True)
class Markers:
    """A clickable plot. `keys` are point indices or seeds; `total_count` includes omitted ones."""

    keys: np.ndarray
    estimate: Estimate
    label: str
    total_count: int


class ResultSession:
    """Each call opens the file again, so that it sees the runs of a sweep that is in progress."""

    def __init__(self, path: PathLike, rules: Any = None, world: Any = None) -> None:
        self.path, self.rules, self.world = Path(path).expanduser(), rules, world
        with ResultFile(self.path) as file:
            self.study, self.done, self._salt = file.study, file.done, file.salt
            self.missing_runs_text = Results.from_file(file).describe_missing_runs()

    def check_unchanged(self) -> None:
        """Raise if the file has other seeds or points than `study`, whose indices the page uses."""
        with ResultFile(self.path) as file:
            if file.salt != self._salt:
                raise FastlexError(f"{self.path} has been extended or replaced. Reload the page.")

    def describe_file(self) -> str:
        seed_count, point_count = self.study.shape
        parts = [self.study.preset, *describe_user_code(self.study.rules)]
        counts = f"Points: {point_count:,}. Seeds: {seed_count:,}."
        return f"{', '.join(parts)}. {counts} {self.missing_runs_text}".strip()

    def render_plot(self, options: Mapping[str, Any], task: Task) -> bytes:
        """Return the PNG that `plot` draws with `options`."""
        with tempfile.TemporaryDirectory() as directory, task.acquire_lock(MATPLOTLIB_LOCK):
            # Without a path, `plot` would register the figure with a notebook's pyplot.
            plot(self.path, image_path := Path(directory, "plot.png"), **options)
            return image_path.read_bytes()

    def format_plot_command(self, options: Mapping[str, Any]) -> str:
        kind = None if options.get("kind") == "auto" else options.get("kind")
        return commands.format_command("plot", self.path, {**options, "kind": kind})

    def compute_point_markers(self, measure: str, at: Mapping[str, Any]) -> Markers:
        """Return the estimate of `summary` for the first points that match `at`."""
        self.check_unchanged()
        with ResultFile(self.path) as file, closing((results := Results.from_file(file)).progress):
            query = build_query(results, None, measure=measure, at=at)
            points = query.points[:MAX_MARKER_COUNT]
            (estimate,) = replace(query, points=points).compute_estimates()
            label = f"{query.quantities[0].label}, {format_bin_range(results, query.bins)}"
            return Markers(points, estimate, label, len(query.points))

    def compute_run_markers(self, measure: str, point_index: int) -> Markers:
        """Return the value of each of a point's first finished runs, over the bins of `summary`."""
        self.check_unchanged()
        with ResultFile(self.path) as file:
            results = Results.from_file(file)
            query = build_query(results, None, measure=measure)
            (quantity,), sample = query.quantities, Sample(results, np.array([point_index]))
            assert isinstance(quantity, Average)
            done_indices = np.flatnonzero(results.done[:, point_index])
            indices = done_indices[:MAX_MARKER_COUNT]
            if sample.is_share(measure):
                counts = sample.read_share_counts(measure, indices, query.bins)
                with np.errstate(invalid="ignore", divide="ignore"):
                    values = np.divide(*map(sum_over_bins, counts))[:, 0]
            else:
                series = sample.read_scaled_values(measure, indices, query.bins)
                values = average_over_bins(series, results.bin_lengths[query.bins])[:, 0]
            estimate = Estimate(values, values, values, np.ones(len(values), int))
            return Markers(
                results.study.seeds[indices], estimate, quantity.label, len(done_indices)
            )

    def select_run(self, point_index: int, seed: int) -> StoredRun:
        return StoredRun(self, point_index, seed)


@dataclass(frozen=True)
class StoredRun:
    """One run of a result file, as a `RunSource`."""

    session: ResultSession
    point_index: int
    seed: int

    def create_simulation(self) -> Simulation:
        session, at = self.session, {"point": self.point_index}
        session.check_unchanged()
        return replay(session.path, seed=self.seed, at=at, rules=session.rules, world=session.world)

    def format_command(self, step: int, agent: int) -> str:
        files = commands.find_input_files(rules=self.session.rules, world=self.session.world)
        points = self.session.study.points
        # A design can repeat a point, so only its index identifies it.
        at = {"point": self.point_index} if points.design else points.get_values(self.point_index)
        options = files.options | {"at": at, "seed": self.seed}
        command = commands.format_step_command("replay", self.session.path, options, step, agent)
        return files.add_comments(command)
