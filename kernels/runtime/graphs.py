"""The graph of who hears whom: a ring, a rewired ring, or a given network. It has no loops."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastlex.kernels.runtime.seeding import SPLITMIX_INCREMENT, make_graph_keys, mix_bits

OWNER_TABLE_CELLS = 2**22  # bounds the scratch memory of rewiring at 16 MB
TAKEN, FREE = -1, np.iinfo(np.int32).max  # below and above every link index


class Graph(NamedTuple):
    """Agent `a` of run `r` hears `speakers[first_edges[r, a]:][:degrees[a]]`.

    If all runs have the same graph, the run axis has length 1.
    """

    speakers: np.ndarray
    first_edges: np.ndarray
    degrees: np.ndarray

    def find_pairs(self, group_starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the linked pairs within groups as [pair, 2], and each run's [start, stop]."""
        runs, agents = self.first_edges.shape
        hearers, speakers = (
            np.repeat(np.arange(agents), self.degrees),
            self.speakers.reshape(runs, -1),
        )
        keys = np.minimum(hearers, speakers) * agents + np.maximum(hearers, speakers)
        keys += np.arange(runs)[:, None] * agents**2
        keys = np.sort(keys[group_starts[hearers] == group_starts[speakers]])
        run, *ends = np.unravel_index(keys[np.diff(keys, prepend=-1) > 0], (runs, agents, agents))
        ranges = np.searchsorted(run, np.arange(runs)[:, None] + [0, 1])
        return np.column_stack(ends).astype(np.int32), ranges.astype(np.int32)


def _build_ring(agents: int, neighbours: int) -> np.ndarray:
    """Return speakers as [hearer, link]: the next agent, the previous, and so on."""
    links = np.arange(neighbours, dtype=np.int32)
    distances = np.where(links % 2, -1 - links // 2, 1 + links // 2)
    return (np.arange(agents, dtype=np.int32)[:, None] + distances) % agents


def _redraw_links(
    offsets: np.ndarray, keys: np.ndarray, cut: np.ndarray, owners: np.ndarray
) -> None:
    """Give each `cut` link a new offset, in place. The first three arrays are [hearer, link].

    In each round every pending link draws once. A draw fails if its hearer already has that offset,
    or if an earlier link draws it in the same round. `owners` is [hearer, offset], and is all
    `FREE` before and after.
    """
    offset_count, owners = owners.shape[1], owners.ravel()
    row_starts = np.arange(len(offsets))[:, None] * offset_count
    owners[(row_starts + offsets)[~cut]] = TAKEN
    pending, keys = np.flatnonzero(cut).astype(np.int32), keys[cut]
    starts = np.broadcast_to(row_starts, cut.shape)[cut]
    while pending.size:
        keys = mix_bits(keys + SPLITMIX_INCREMENT)
        drawn = (keys % np.uint64(offset_count)).view(np.int64)
        cells = starts + drawn
        np.minimum.at(owners, cells, pending)
        rejected = owners[cells] != pending
        accepted = np.flatnonzero(~rejected)
        if accepted.size:
            owners[cells[accepted]] = TAKEN
            offsets.put(pending[accepted], drawn[accepted])
            pending, keys, starts = pending[rejected], keys[rejected], starts[rejected]
    owners[row_starts + offsets] = FREE


def _rewire_ring(ring: np.ndarray, seeds: np.ndarray, rewiring: Any) -> np.ndarray:
    """Return speakers as [run * hearer, link]. An offset is (speaker - hearer - 1) % agents."""
    agents, neighbours = ring.shape
    counters = SPLITMIX_INCREMENT * np.arange(1, ring.size + 1, dtype=np.uint64)
    keys = mix_bits(make_graph_keys(seeds)[:, None] + counters)
    cut = (keys >> np.uint64(40)) / 2**24 < np.reshape(np.float32(rewiring), (-1, 1))
    keys, cut = keys.reshape(-1, neighbours), cut.reshape(-1, neighbours)
    offsets = np.tile(ring[0] - 1, (len(keys), 1))
    owners = np.full((min(len(keys), OWNER_TABLE_CELLS // agents), agents - 1), FREE, np.int32)
    for start in range(0, len(keys), len(owners)):
        rows = slice(start, start + len(owners))
        _redraw_links(offsets[rows], keys[rows], cut[rows], owners)
    return (np.arange(1, len(keys) + 1)[:, None] + offsets) % agents


def count_ring_neighbours(parameters: Mapping[str, Any]) -> int:
    """Return the neighbours per agent, or 0 if everyone hears everyone."""
    return parameters["neighbours"] * (parameters["neighbours"] < parameters["agents"] - 1)


def build_graph(
    parameters: Mapping[str, Any], seeds: np.ndarray, links: np.ndarray | None
) -> Graph | None:
    """`links` is [link, (hearer, speaker)], sorted. None means that everyone hears everyone."""
    agents, neighbours = parameters["agents"], count_ring_neighbours(parameters)
    if links is not None:
        speakers, count = links[:, 1], np.bincount(links[:, 0], minlength=agents)
    elif neighbours:
        speakers, count = _build_ring(agents, neighbours), np.full(agents, neighbours)
        if np.any(parameters["rewiring"]):
            speakers = _rewire_ring(speakers, seeds, parameters["rewiring"])
    else:
        return None
    starts = np.arange(0, max(speakers.size, 1), int(count.sum()) or 1)
    first = starts[:, None] + np.cumsum(count) - count
    return Graph(np.ascontiguousarray(speakers, np.int32).ravel(), first, count)


def get_group_bounds(agents: int, groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and stop of the ids in each agent's group."""
    group = np.arange(agents) * groups // agents
    return np.searchsorted(group, group), np.searchsorted(group, group, side="right")
