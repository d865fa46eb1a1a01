"""The mapping of runs and agents to lanes, and iteration over agents.

By default a lane is a run, and the record `run.agent[i]` holds one agent of each. With
`agents_across_lanes`, a run has `lanes_per_run` lanes: a record holds that many of its agents, and
each lane has a copy of the run's own record, random streams and word slots. Lanes past the last
agent are inactive. On a CPU the first mapping suits many small runs, and the second few runs or
large ones. A GPU always uses the second.
"""

from collections.abc import Iterable
from typing import Any

from fastlex.kernels.simd import (
    LANE_COUNT,
    TARGET,
    Ints,
    Mask,
    broadcast,
    extract_lane,
    jit_inline,
    map_range,
    to_index,
)
from fastlex.kernels.structures.layout import Record, Run, get_agent_tile_size
from fastlex.kernels.structures.records import view_lane

if TARGET.is_gpu:
    from fastlex.kernels.structures import thread_lanes as _lanes
else:
    from fastlex.kernels.structures import vector_lanes as _lanes  # type: ignore[no-redef]

synchronize, any_in_block, max_in_block = (
    _lanes.synchronize,
    _lanes.any_in_block,
    _lanes.max_in_block,
)
sum_over_run, or_over_run = _lanes.sum_over_run, _lanes.or_over_run
max_over_run, any_in_run = _lanes.max_over_run, _lanes.any_in_run
get_runs, locate_agent, find_agent = _lanes.get_runs, _lanes.locate_agent, _lanes.find_agent
select_records, select_utterances = _lanes.select_records, _lanes.select_utterances
get_scalar_entry, add_to_element = _lanes.get_scalar_entry, _lanes.add_to_element

type Agents = Any  # an iterable of agent records, with the indices `start` and `stop`
SPEAKER_TILE_SIZE = get_agent_tile_size(TARGET)


@jit_inline
def _get_agent(run: Run, index: int) -> Record:
    return run.agent[index]


@jit_inline
def get_agents(run: Run) -> Agents:
    return map_range(_get_agent, (run,), 0, run.agent_row_count)


@jit_inline
def _get_tile(run: Run, size: int, index: int) -> Agents:
    return map_range(_get_agent, (run,), index * size, min((index + 1) * size, run.agent_row_count))


@jit_inline
def _get_tiles(run: Run, size: int) -> Iterable[Agents]:
    return map_range(_get_tile, (run, size), 0, (run.agent_row_count + size - 1) // size)


@jit_inline
def get_speaker_tiles(run: Run) -> Iterable[Agents]:
    return _get_tiles(run, SPEAKER_TILE_SIZE)


@jit_inline
def get_hearer_tiles(run: Run) -> Iterable[Agents]:
    """Return all agents in tiles whose members have one listener (see layout.py)."""
    return _get_tiles(run, run.hearer_tile_size)


@jit_inline
def is_active(run: Run, agent: Record) -> Mask:
    """Return the lanes of a record that hold an agent, not padding."""
    return agent.id < run.agents if run.has_padding_lanes else broadcast(True)


@jit_inline
def extract_scalar(indices: Ints) -> int:
    """Return lane 0 as a scalar index. With LANE_COUNT == 1 this replaces a masked scan of rows."""
    return to_index(extract_lane(indices, 0))


@jit_inline
def _view_run(block: Run, lane: int) -> Run:
    return view_lane(block, lane)


@jit_inline
def get_lanes(block: Run) -> Iterable[Run]:
    """Return a scalar view of each lane."""
    return map_range(_view_run, (block,), 0, LANE_COUNT)
