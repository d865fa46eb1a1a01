"""Writing the fields that follow from the parameters and seeds, and that the kernel only reads.

`lane_runs` is the index of the run that each lane computes.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from fastlex.kernels import roles
from fastlex.kernels.frontend.interface import FLOAT_TYPE
from fastlex.kernels.roles import Parameters
from fastlex.kernels.runtime.graphs import Graph, get_group_bounds
from fastlex.kernels.runtime.state import State
from fastlex.kernels.structures.layout import KEY_FACTOR, HearingMode


def _select_lanes(values: np.ndarray, lane_runs: np.ndarray) -> np.ndarray:
    """Return [lane, ...] for [run, ...], or [...] if the first axis has length 1."""
    return values[lane_runs] if len(values) > 1 else values[0]


def write_parameters(
    state: State, parameters: Parameters, types: Mapping[str, str], lane_runs: np.ndarray
) -> None:
    stacked = roles.stack_role_values(parameters)
    values = [np.atleast_2d(stacked[name]) for name in types]
    table = np.empty((*np.broadcast_shapes(*(v.shape for v in values)), len(types)), np.int32)
    for index, (value, value_type) in enumerate(zip(values, types.values(), strict=True)):
        table.view(np.float32 if value_type == FLOAT_TYPE else np.int32)[..., index] = value
    if len(table) > 1:
        role_indices = roles.assign_roles(parameters)
        sets = table[role_indices, np.arange(table.shape[1])[:, np.newaxis]]
        # Padding lanes get values too, which add no branch that the agents do not take.
        state.view_field("parameter", "value")[...] = sets[0, 0]
    else:
        sets = table.swapaxes(0, 1)
    state.write_field("parameter", "value", _select_lanes(sets, lane_runs))
    state.write_field("run", "run_index", np.arange(len(lane_runs)))


def write_subsets(
    state: State, parameters: Parameters, subsets: Sequence[str], lane_runs: np.ndarray
) -> None:
    """Write each agent's index in `subsets`, which are "" and the measured roles, or else 0."""
    if len(subsets) > 1:
        names = roles.get_role_names(parameters) or [roles.OTHERS]
        indices = np.array([subsets.index(name) if name in subsets else 0 for name in names])
        indices = indices[roles.assign_roles(parameters)]
        state.write_field("agent", "subset_index", _select_lanes(indices, lane_runs))


def write_agent_topology(
    state: State, settings: Mapping[str, int], graph: Graph | None, lane_runs: np.ndarray
) -> None:
    """Write ids, RNG keys, groups and edges. Padding gets the id `agents`, and an empty group."""
    agent_count, ids = settings["agents"], np.arange(settings["agents"])
    if state.agents_across_lanes:
        state.view_field("agent", "id")[...] = agent_count
    is_broadcast = settings["hearing_mode"] == HearingMode.BROADCAST
    for table in ("agent",) if is_broadcast else ("agent", "utterance"):
        state.write_field(table, "id", ids)
        state.write_field(table, "rng_key", (ids * KEY_FACTOR).astype(np.int32))
    if settings["groups"] > 1:
        starts, stops = get_group_bounds(agent_count, settings["groups"])
        state.view_field("agent", "group_start")[...] = agent_count
        state.write_field("agent", "group_start", starts)
        state.write_field("agent", "group_stop", stops)
    if graph:
        first_edges = graph.first_edges[lane_runs % len(graph.first_edges)]
        state.write_field("agent", "first_edge", first_edges)
        state.write_field("agent", "edge_count", graph.degrees)
