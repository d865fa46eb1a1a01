"""Checking a study's measures: that they can be recorded, and that users' ones are unchanged.

Users' measures are evaluated on known inputs, and compared with stored values. Only the rules that
the user has just passed are executed, never the text in a result file.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from typing import Any

import numpy as np

from fastlex.config.study import Study
from fastlex.errors import OVERWRITE, FastlexError
from fastlex.kernels.roles import split_role
from fastlex.kernels.runtime.arrays import Frame, get_plain_names
from fastlex.kernels.worlds.spec import WorldSpec
from fastlex.model.array_measures import check_array_sizes
from fastlex.model.measures import compute_bin_ends
from fastlex.model.names import parse_scheduled_name
from fastlex.model.settings import get_values_at_step
from fastlex.simulation.cost_model import DEVICE_LIMITS, estimate_step_work, get_block_run_count
from fastlex.simulation.user_measures import UserMeasure
from fastlex.storage.measure_probes import (
    CHANGE_HINT,
    MeasureProbe,
    find_changed_measure,
    find_unprobed_measure,
    format_probe_key,
    read_measure_probe,
)
from fastlex.storage.reader import ResultFile
from fastlex.sweeps.batches import Batch
from fastlex.utils.progress import ProgressReporter

# Result files store probes, so these constants and `_generate_frame` must not change.
PROBE_PRESET = "concepts-1999"  # supplies the default of each varied parameter
AGREEMENT_LEVELS = np.array([0, 0.5, 0.9, 1])  # one synthetic run each
MAX_PROBE_BINS = 32
MAX_PROBE_AGENT_BINS = 2048  # agents * bins, so that large populations are probed at fewer bins
FRAME_PARAMETERS = ("agents", "words")

MAX_PROBE_POINTS = 32
MAX_RECOMPUTED_POINTS = 16


def check_recordable(study: Study) -> None:
    """Raise if a measure is too large, or would have no value at any bin."""
    check_array_sizes(study.rules, study.measures, study.parameters)
    drift_step, steps = np.max(study.parameters["drift_step"]), study.fixed_values["steps"]
    if "word_drift" in get_plain_names(study.measures) and drift_step > steps:
        raise FastlexError(
            f"drift_step={drift_step} is after the end of the run (steps={steps}), so word_drift "
            "would have no value. Choose an earlier step, or set more steps."
        )


def _sample_indices(count: int, max_count: int) -> np.ndarray:
    """Return a fixed random subset of `range(count)`. A stride could skip a grid's inner axis."""
    return np.random.default_rng(0).choice(count, min(count, max_count), replace=False)


def _generate_frame(values: Mapping[str, Any], world: WorldSpec, step: int) -> Frame:
    """Return synthetic lexicons, from random to fully shared, that depend only on the arguments."""
    rng = np.random.RandomState(step % 2**32)  # unlike Generator, stable across NumPy releases
    shape = len(AGREEMENT_LEVELS), values["agents"], len(world.meanings), values["words"]
    strengths = rng.random_sample(shape)
    strengths[rng.random_sample(shape) < 0.5] = 0
    strengths[0, 0] = 0  # an agent that knows no word
    uses_shared_word = rng.random_sample(shape[:3]) < AGREEMENT_LEVELS[:, None, None]
    is_shared_word = np.arange(shape[3]) == rng.randint(shape[3], size=(shape[2], 1), dtype="i4")
    strengths = np.where(uses_shared_word[..., None], strengths / 10, strengths)
    strengths[uses_shared_word[..., None] & is_shared_word] += 0.9
    preferred_words = np.where(strengths.any(axis=3), strengths.argmax(axis=3), -1)
    columns: np.ndarray
    if world.has_integer_positions:
        columns = rng.randint(math.ceil(world.ring), size=shape[:2], dtype="i4")
    else:
        columns = np.float32(world.ring) * rng.random_sample(shape[:2]).astype(np.float32)
    return Frame(strengths.astype(np.float32), preferred_words.astype(np.int32), columns)


def build_probe_batch(study: Study) -> Batch:
    """Return one run per sampled point. Only its parameters are used: it is never simulated."""
    point_indices = _sample_indices(len(study.points), MAX_PROBE_POINTS)
    columns = {name: column[point_indices] for name, column in study.points.columns.items()}
    parameters, seeds = study.fixed_values | columns, np.zeros_like(point_indices)
    names = tuple(dict.fromkeys(split_role(name)[1] for name in study.user_measures))
    return Batch(point_indices, seeds, parameters, names, study.rules, None)


def _iterate_probe_cases(
    batch: Batch, measure: UserMeasure
) -> Iterator[tuple[str, dict[str, Any], np.ndarray]]:
    """Yield (key, parameter values, steps): first for the defaults, then for each distinct point.

    Parts of a study share the first case even if they have no point in common.
    """
    names = {
        "steps",
        "bin",
        *FRAME_PARAMETERS,
        *batch.rules.world.space_parameters,
        *measure.arguments,
    }
    inputs = {n: v for n, v in batch.parameters.items() if parse_scheduled_name(n)[0] in names}
    columns = {name: value for name, value in inputs.items() if np.ndim(value)}
    defaults: dict[str, Any] = batch.rules.get_preset_values(PROBE_PRESET)
    defaults |= {name: value for name, value in inputs.items() if name not in columns}
    end_steps = compute_bin_ends(defaults)
    bin_count = min(max(2, MAX_PROBE_AGENT_BINS // defaults["agents"]), MAX_PROBE_BINS)
    bin_indices = sorted({i * (len(end_steps) - 1) // (bin_count - 1) for i in range(bin_count)})
    yield measure.name, defaults, end_steps[bin_indices]
    for row in dict.fromkeys(zip(*(column.tolist() for column in columns.values()), strict=True)):
        point = dict(zip(columns, row, strict=True))
        yield format_probe_key(measure.name, point), defaults | point, end_steps[-1:]


def compute_measure_probe(batch: Batch) -> MeasureProbe:
    """Evaluate the user measures of `build_probe_batch`'s result on synthetic frames."""
    probe = {}
    for measure in (UserMeasure(batch.rules, name) for name in batch.measures):
        for key, parameters, steps in _iterate_probe_cases(batch, measure):
            # A measure may fail on synthetic input only. The study's runs report any other error.
            with suppress(FastlexError):
                probe[key] = [
                    _evaluate_case(batch, measure, parameters, step) for step in steps.tolist()
                ]
    return probe


def _evaluate_case(
    batch: Batch, measure: UserMeasure, parameters: Mapping[str, Any], step: int
) -> list[float]:
    values = get_values_at_step(parameters, step - 1)
    frame = _generate_frame(values, batch.rules.world.get_spec(values), step)
    results = measure.evaluate(frame, values, step)
    if results.ndim > 1:  # a header has no room for arrays; unequal weights reveal a permutation
        elements = results.reshape(len(results), -1)
        results = np.nansum(elements * (2 + np.sin(np.arange(elements.shape[1]))), axis=1)
    return results.tolist()


def _find_measure_changed_in_runs(
    file: ResultFile, study: Study, intact: np.ndarray, min_bin_count: int
) -> str | None:
    """Recompute the first bins of stored runs at several points, within one batch's work.

    `intact` is a [seed, point] mask. The first point gets at least `min_bin_count` bins.
    """
    candidates = np.flatnonzero(intact.any(axis=0))
    point_indices = candidates[_sample_indices(len(candidates), MAX_RECOMPUTED_POINTS)]
    names, remaining_work = study.user_measures, DEVICE_LIMITS["cpu"].batch_work
    with closing(ProgressReporter()) as progress:
        for position, point_index in enumerate(point_indices):
            parameters = file.study.get_point_values(point_index)
            run_count = get_block_run_count(parameters, "cpu")
            seed_indices = np.flatnonzero(intact[:, point_index])[:run_count]
            end_steps = compute_bin_ends(parameters)
            work = end_steps * float(
                len(seed_indices) * estimate_step_work(parameters, study.world)
            )
            bin_count = max(
                int(np.sum(work <= remaining_work / (len(point_indices) - position))),
                int(work[0] <= remaining_work),
                0 if position else min_bin_count,
            )
            if not bin_count:
                continue
            remaining_work -= work[bin_count - 1]
            seeds, stop_step = file.study.seeds[seed_indices], int(end_steps[bin_count - 1])
            batch = Batch(seed_indices, seeds, parameters, names, study.rules, study.network)
            runner = batch.create_runner()
            for _ in runner.advance_in_slices(stop_step):
                fraction_done = (position + runner.step / stop_step) / len(point_indices)
                progress.update("Verifying stored runs", fraction_done)
            actual = {name: values[:, :bin_count] for name, values in runner.get_series().items()}
            runs = seed_indices, np.array([point_index])
            expected = {
                name: file.read(name, *runs, *map(slice, actual[name].shape[1:]))[:, 0]
                for name in names
            }
            if name := find_changed_measure(expected, actual):
                return name
    return None


def check_stored_measures(
    file: ResultFile, study: Study, intact: np.ndarray, probe: MeasureProbe
) -> None:
    """Raise if a user measure of `study` does not reproduce the `intact` runs of `file`."""
    if not (names := study.user_measures):
        return
    stored_probe = read_measure_probe(file.header)
    min_bin_count = 1 if find_unprobed_measure(names, stored_probe, probe) else 0
    if name := find_changed_measure(stored_probe, probe) or _find_measure_changed_in_runs(
        file, study, intact, min_bin_count
    ):
        raise FastlexError(
            t"The measure {name} no longer gives the values that {file.path} was made with. "
            t"{CHANGE_HINT} Undo that edit, choose another file, or replace it with {OVERWRITE}."
        )
