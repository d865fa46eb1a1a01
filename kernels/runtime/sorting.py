"""Storing runs and agents of similar size together, because loops run to the largest lane's."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np

from fastlex.kernels.runtime.state import State
from fastlex.kernels.structures.layout import PERSISTENT_TABLES

BLOCKS_PER_BUCKET = 6
type Index = tuple[Any, ...]


def _get_row_ranges(counts: np.ndarray) -> Iterator[tuple[np.ndarray, slice]]:
    """Yield ranges of rows with a mask of the agents that use them. A few trees are very large."""
    start = 0
    for stop in np.unique(np.quantile(counts, (0.9, 0.99, 1), method="higher")):
        yield counts > start, slice(start, stop)
        start = stop


def _move_rows(table: np.ndarray, old: Index, new: Index, counts: np.ndarray) -> None:
    for mask, rows in _get_row_ranges(counts):
        source, target = ([axis[mask] for axis in np.broadcast_arrays(*i)] for i in (old, new))
        records = table[*source, rows]
        if rows.start:  # the agent that moves here may not use these rows
            table[*source, rows] = 0
        table[*target, rows] = records


def _sort_runs(
    block_size: int, situations: np.ndarray, leaves: np.ndarray, slots: np.ndarray
) -> Any:
    order = np.lexsort((leaves.sum(axis=-1), slots, situations.sum(axis=-1)))
    # Among runs with similar trees, equal slot counts matter more.
    buckets = np.arange(len(order)) // (BLOCKS_PER_BUCKET * block_size)
    return np.argsort(order[np.lexsort((slots[order], buckets))])


def sort_by_tree_size(state: State, sort_agents: bool) -> None:
    situations, leaves = (state.read_field("agent", f"{n}_count") for n in ("situation", "leaf"))
    slot_count = state.view_field("run", "slot_count").max()
    old_indices = {name: deepcopy(state.get_index(name)) for name in PERSISTENT_TABLES}
    counts = {"situation": situations, "association": situations, "leaf": state.count_used_leaves()}
    lane_indices = state.lane_indices
    storage_indices: np.ndarray = state.storage_indices
    if sort_agents:
        # Agents of one run whose situations are in the same order need the same rows in a step.
        third_bounds = state.view_field("situation", "low")[..., 2][old_indices["situation"]]
        keys = leaves, state.agents_across_lanes * third_bounds, situations
        storage_indices = np.lexsort(keys).argsort(axis=-1)
    if not state.agents_across_lanes:
        slots = state.read_field("run", "target_slot_count")
        lane_indices = _sort_runs(state.block_size, situations, leaves, slots)
    state.set_order(lane_indices, storage_indices)
    for name, old_index in old_indices.items():
        table = state.view_table(name)
        table = table[..., :slot_count, :] if name == "association" else table
        if name in counts:
            _move_rows(table, old_index, state.get_index(name), counts[name])
        else:
            state.assign(name, table, table[old_index])
