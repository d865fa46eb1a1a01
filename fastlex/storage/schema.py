"""The names, shapes, types and sizes of the datasets in a result file."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastlex.config.study import Study
from fastlex.model.array_measures import compute_bin_shape, get_array_measures
from fastlex.model.measures import (
    FINAL_STATE,
    PREFERRED_WORD,
    SITUATION_INTERVALS,
    compute_bin_ends,
    get_fill_value,
)
from fastlex.storage.provenance import ModelIdentity

DONE = "done"
LINKS, LABELS = "network/links", "network/labels"
PART_CHECKSUMS, RUN_CHECKSUMS = "checksums/parts", "checksums/runs"
JSON_ATTRIBUTES = ("spec", "fingerprint", "provenance")  # the attributes that hold JSON
INITIAL_SITUATION_CAPACITY = 16  # length of the `situation` axis; a rebuild extends it
CHUNK_BYTES = 2**23  # read or written at a time


@dataclass(frozen=True)
class Header:
    """Everything in a result file except the runs."""

    study: Study
    model: ModelIdentity
    provenance: list[Any]
    situation_capacity: int = INITIAL_SITUATION_CAPACITY
    salt: int | None = None  # identifies the file that this header was read from


def inherit_strictness(study: Study, sources: list[Header]) -> Study:
    """Store strict rules only if all `sources` do, so that runs of releases 1 and 2 replay."""
    strict = study.rules.strict and all(header.study.rules.strict for header in sources)
    return replace(study, rules=replace(study.rules, strict=strict))


@dataclass(frozen=True)
class Variable:
    """A per-run dataset. `axes` follow seed and point, and `fill_value` marks missing values."""

    axes: tuple[str, ...]
    dtype: str
    fill_value: float
    description: str


def get_variables(study: Study) -> dict[str, Variable]:
    """Return the variables that each run stores, in the order of its checksums."""
    arrays, variables = get_array_measures(study.rules, study.measures), {}
    definitions = study.measure_definitions
    for name in study.measures:
        if measure := arrays.get(name) or definitions.get(name):
            axes = ("step", *(arrays[name].axis_names if name in arrays else ()))
            fill_value = get_fill_value(measure.dtype)
            variables[name] = Variable(axes, measure.dtype, fill_value, measure.description)
    for name in (PREFERRED_WORD, *[SITUATION_INTERVALS] * (SITUATION_INTERVALS in study.measures)):
        axes, dtype, description = FINAL_STATE[name]
        variables[name] = Variable(axes, dtype, -1, description)
    return variables


DONE_VARIABLE = Variable((), "uint8", 0, "1 where the run has been computed")


def build_inner_axes(study: Study, situation_capacity: int) -> dict[str, np.ndarray]:
    """Return the coordinates of the axes that follow seed and point."""
    specs = study.world.collect_specs(study.parameters).values()
    all_axes = {
        "step": compute_bin_ends(study.fixed_values),
        "agent": np.arange(np.max(study.parameters["agents"])),
        "meaning": np.arange(max(len(spec.meanings) for spec in specs)),
        "situation": np.arange(situation_capacity),
        "sensor": np.arange(1, 2 + max(spec.enabled_sensor_indices[-1] for spec in specs)),
        "bound": np.arange(2),
    }
    for measure in get_array_measures(study.rules, study.measures).values():
        shape = compute_bin_shape(measure.axes, study.parameters, study.world)
        all_axes |= dict(zip(measure.axis_names, map(np.arange, shape), strict=True))
    used = {"step"} | {axis for variable in get_variables(study).values() for axis in variable.axes}
    return {axis: values for axis, values in all_axes.items() if axis in used}


def compute_run_bytes(study: Study, situation_capacity: int) -> int:
    """Return the stored size of one run, including its checksums and its `done` flag."""
    axes = build_inner_axes(study, situation_capacity)
    return 1 + sum(
        4 + np.dtype(variable.dtype).itemsize * math.prod(len(axes[a]) for a in variable.axes)
        for variable in get_variables(study).values()
    )


def estimate_file_bytes(study: Study, situation_capacity: int = INITIAL_SITUATION_CAPACITY) -> int:
    labels = [
        study.seeds,
        *build_inner_axes(study, situation_capacity).values(),
        *study.points.columns.values(),
    ]
    labels += [study.network.links] if study.network else []
    header_bytes = (
        2**15
        + len(study.rules.text)
        + len(study.world.text)
        + 8 * len(study.points)
        + sum(a.nbytes for a in labels)
    )
    return header_bytes + study.run_count * compute_run_bytes(study, situation_capacity)
