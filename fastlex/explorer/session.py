"""The state of one page for a preset or spec: the current setting, its control and pinned ones."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fastlex.config.seeds import format_seed_ranges
from fastlex.config.study import Study
from fastlex.errors import FastlexError
from fastlex.explorer import commands, settings
from fastlex.explorer.sampling import RunSample, start_sampling
from fastlex.explorer.tasks import Task
from fastlex.simulation.simulation import Simulation
from fastlex.utils.progress import describe_run_progress

MAX_PIN_COUNT = 4
MAX_CACHED_SAMPLES, MAX_CACHE_BYTES = 200, 2**28


@dataclass(frozen=True)
class Series:
    """A line of the plots."""

    name: str
    description: str
    sample: RunSample


class StudySession:
    """`series` has the current setting, its silent control, and then the pinned settings."""

    def __init__(self, base: Study, files: commands.InputFiles, thread_count: int) -> None:
        self.base, self._files, self._thread_count = base, files, thread_count
        self.initial_values = settings.get_initial_values(base)
        self.measures = settings.select_initial_measures(base)
        self.series: list[Series] = []
        self.task = Task()
        self._pinned_values: list[dict[str, Any]] = []
        self._samples: dict[Any, RunSample] = {}  # least recently used first
        # New batches need not wait for the last slices of cancelled ones.
        self._semaphore = threading.Semaphore(2 * thread_count)

    @property
    def setting(self) -> Study:
        return self.series[0].sample.study

    def _get_sample(self, study: Study) -> RunSample:
        key = frozenset(study.fixed_values.items()), format_seed_ranges(study.seeds), study.measures
        sample = self._samples.pop(key, None) or RunSample(study, self._thread_count)
        self._samples[key] = sample
        while (
            len(self._samples) > MAX_CACHED_SAMPLES
            or sum(cached.byte_count for cached in self._samples.values()) > MAX_CACHE_BYTES
        ):
            del self._samples[next(iter(self._samples))]
        return sample

    def apply_setting(self, values: Mapping[str, Any], seeds: Any, measures: Sequence[str]) -> None:
        """Cancel the old work, and start that of `values`. If they are invalid, change nothing."""

        def build_series(name: str, values: Mapping[str, Any], description: str = "") -> Series:
            study = settings.build_setting(self.base, values, seeds, measures)
            changes = settings.describe_changes(study.fixed_values, self.initial_values)
            return Series(name, description or changes, self._get_sample(study))

        current = build_series("Current", values)
        control_values = settings.get_control_values(current.sample.study.fixed_values)
        control = build_series("Silent control", control_values, "the same without communication")
        pins = [build_series(f"Pin {n}", pinned) for n, pinned in enumerate(self._pinned_values, 1)]
        self.series, self.measures = [current, control, *pins], list(measures)
        self.task.cancel()
        samples = list(dict.fromkeys(series.sample for series in self.series))
        self.task = start_sampling(samples, self._thread_count, self._semaphore)

    def pin_setting(self) -> None:
        """Keep the current setting's curves when the next setting is applied."""
        if self.setting.fixed_values in self._pinned_values:
            raise FastlexError("This setting is already pinned. Change a parameter to compare.")
        if len(self._pinned_values) == MAX_PIN_COUNT:
            raise FastlexError(f"At most {MAX_PIN_COUNT} settings can be pinned. Clear the pins.")
        self._pinned_values.append(self.setting.fixed_values)
        current, name = self.series[0], f"Pin {len(self._pinned_values)}"
        self.series = [*self.series, Series(name, current.description, current.sample)]

    def clear_pins(self) -> None:
        self._pinned_values, self.series = [], self.series[:2]

    def describe_progress(self) -> str:
        samples = {series.sample for series in self.series}
        run_count = sum(sample.run_count for sample in samples)
        total_count = len(samples) * len(self.setting.seeds)
        if run_count == total_count:
            return f"All {total_count:,} runs are done."
        if not (fraction := sum(sample.computed_fraction for sample in samples) / len(samples)):
            return "Starting. New rules or a new world first take some seconds to compile."
        return f"{describe_run_progress(total_count, int(100 * fraction), run_count)}."

    def format_sweep_commands(self) -> str:
        lines = commands.list_sweep_commands(self.setting, self._files, self.measures, True)
        for pin in self.series[2:]:
            lines.append(f"# {pin.name}")
            lines += commands.list_sweep_commands(
                pin.sample.study, self._files, self.measures, False
            )
        return self._files.add_comments(*lines)

    def select_run(self, seed: int) -> SettingRun:
        return SettingRun(self.setting, seed, self._files)


@dataclass(frozen=True)
class SettingRun:
    """One run of a setting, as a `RunSource`."""

    study: Study
    seed: int
    files: commands.InputFiles

    def create_simulation(self) -> Simulation:
        study = self.study
        return Simulation(
            study.preset, self.seed, rules=study.rules, network=study.network, **study.fixed_values
        )

    def format_command(self, step: int, agent: int) -> str:
        options = self.files.options | {"set": self.study.preset_overrides}
        options |= commands.get_step_options(self.seed, step, agent)
        return self.files.add_comments(commands.format_command("run", self.study.preset, options))
