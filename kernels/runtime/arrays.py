"""Allocation of the arrays that a batch has besides its tables. layout.ARRAYS gives their axes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fastlex.kernels.roles import split_role
from fastlex.kernels.runtime.buffers import allocate_int32_buffer
from fastlex.kernels.runtime.graphs import Graph, get_group_bounds
from fastlex.kernels.structures import layout
from fastlex.kernels.target import Target
from fastlex.kernels.worlds.spec import WorldSpec

AGREEMENT_MEASURES = {"agreement_near", "agreement_far"}
UNDERSTANDING_MEASURES = {"understanding", "fidelity"}
MAX_FRAME_COUNT, MAX_FRAME_BYTES = 16, 2**24

type Arrays = dict[str, np.ndarray]
type Shapes = Mapping[str, tuple[int, ...]]
type Settings = Mapping[str, int]


class Frame(NamedTuple):
    """The inputs of users' measures at the end of one bin."""

    strengths: np.ndarray  # float32 [run, agent, meaning, word]
    preferred_words: np.ndarray  # int32 [run, agent, meaning]; -1 is no word
    columns: np.ndarray  # [run, agent]: positions, which are int32 or float32 as in the world


def _get_frame_shapes(settings: Settings) -> dict[str, tuple[int, ...]]:
    agent_axes = settings["padded_run_count"], settings["agents"]
    meaning_count = settings["meaning_count"]
    return {
        "frame_strengths": (*agent_axes, meaning_count, settings["max_word_count"]),
        "frame_agents": (*agent_axes, meaning_count + 1),
    }


def choose_frame_count(settings: Settings) -> int:
    frame_bytes = 4 * math.prod(_get_frame_shapes(settings)["frame_strengths"])
    limit = min(MAX_FRAME_COUNT, MAX_FRAME_BYTES // frame_bytes, settings["bin_count"])
    return 1 if settings["tracing"] else max(1, limit)


def read_frame(arrays: Arrays, settings: Settings, world: WorldSpec, bin_index: int) -> Frame:
    index = bin_index % settings["frame_count"], slice(settings["run_count"])
    strengths, agents = (
        arrays[name][1:].reshape(-1, *shape)[index]
        for name, shape in _get_frame_shapes(settings).items()
    )
    positions = agents[..., -1].astype(np.int32 if world.has_integer_positions else np.float32)
    return Frame(strengths, agents[..., :-1].astype(np.int32), positions)


def allocate_arrays(
    settings: Settings, measures: Sequence[str], graph: Graph | None, lane_runs: np.ndarray
) -> Arrays:
    """Return the arrays of layout.ARRAYS. `lane_runs` is each lane's run index.

    `storage_indices`, and those of the other functions of this module, are left empty.
    """
    counted_run_count = len(lane_runs) * settings["counts_utterances"]
    frame_count = settings["frame_count"] * settings["records_frames"]
    shapes = {
        "series": (len(measures), settings["run_count"], settings["bin_count"]),
        "utterance_counts": (
            counted_run_count,
            settings["subset_count"],
            settings["meaning_count"],
            settings["max_word_count"],
        ),
        "histogram_counts": (len(lane_runs),),
        "needs_host": (1,),
    }
    for name, shape in _get_frame_shapes(settings).items():
        shapes[name] = (1 + frame_count * math.prod(shape),)
    arrays = {name: np.zeros(shapes.get(name, 0), dtype) for name, dtype in layout.ARRAYS.items()}
    if graph:
        arrays["speakers"] = graph.speakers
    if graph and AGREEMENT_MEASURES & get_plain_names(measures):
        pairs, ranges = graph.find_pairs(
            get_group_bounds(settings["agents"], settings["groups"])[0]
        )
        arrays |= {"pairs": pairs, "pair_ranges": ranges[lane_runs % len(ranges)]}
    return arrays


def allocate_measure_arrays(
    settings: Settings, bin_shapes: Shapes, measures: Sequence[str]
) -> Arrays:
    """Return the arrays of structures/history.py.

    `bin_shapes` is by recorded array-valued measure. `measures` has those and the scalar ones.
    """
    run_axes, matrix_names = (settings["run_count"], settings["bin_count"]), list_matrices(measures)
    shapes = {"lexicon": (*run_axes, *bin_shapes["lexicon"])} if "lexicon" in bin_shapes else {}
    if matrix_names:
        shapes["understanding"] = len(matrix_names), *run_axes, *bin_shapes[matrix_names[0]]
    if UNDERSTANDING_MEASURES & get_plain_names(measures):
        sum_count = count_understanding_sums(settings["meaning_count"], settings["max_word_count"])
        shapes["understanding_sums"] = settings["padded_run_count"], sum_count
    arrays = {name: np.zeros(shape, layout.ARRAYS[name]) for name, shape in shapes.items()}
    roles = [split_role(name)[0] for name in matrix_names]
    indices = [roles.index(s) if s in roles else layout.NONE for s in list_subsets(measures)]
    return arrays | {"matrix_indices": np.array(indices, np.int32)}


def list_matrices(measures: Iterable[str]) -> list[str]:
    """Return the measures that the array `understanding` holds, in the order of its first axis."""
    return [name for name in measures if split_role(name)[1] == "understanding"]


def count_understanding_sums(meaning_count: int, word_count: int) -> int:
    """Return the length of one run's part of `understanding_sums`."""
    return meaning_count * (2 * word_count + meaning_count)


def get_plain_names(measures: Sequence[str]) -> set[str]:
    return {split_role(name)[1] for name in measures}


def list_subsets(measures: Sequence[str]) -> list[str]:
    """Return "", which is all agents, and the roles that `measures` name."""
    return list(dict.fromkeys(["", *(split_role(name)[0] for name in measures)]))


def build_series_columns(
    target: Target, counters: Sequence[str], measures: Sequence[str], subsets: Sequence[str]
) -> np.ndarray:
    names = [*target.measures, *counters]
    columns = np.full((len(subsets), layout.get_column_stride(target)), layout.NONE, np.int32)
    for column, (role, name) in enumerate(map(split_role, measures)):
        columns[subsets.index(role), names.index(name)] = column
    return columns


def build_world_arrays(world: WorldSpec) -> Arrays:
    levels = np.array(world.rewards)
    return {
        "meanings": world.build_meaning_table(),
        "reward_levels": levels,
        "reward_thresholds": ((levels[:-1] + levels[1:]) / 2).astype(np.float32),
    }


def allocate_histograms(settings: Settings, world: WorldSpec, count: int) -> np.ndarray:
    """Return uninitialised memory: the kernel clears a histogram when it creates a leaf."""
    return allocate_int32_buffer(
        "histograms", (count, settings["histogram_stride"], world.histogram_size)
    )
