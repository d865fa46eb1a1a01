"""Situations as boxes of packed sensor values: `low <= sensor < high`.

Each sensor has a bit field of one int32. The bit above each field is a guard, so one subtraction
compares all sensors. Lanes cannot follow a tree's pointers cheaply, so an agent's situations are a
flat table that is searched in full. Rows past its `situation_count` are 0, and match nothing.
"""

from collections.abc import Iterable
from typing import Any

from fastlex.kernels.simd import (
    Floats,
    Function,
    Ints,
    broadcast,
    jit_inline,
    jit_noinline,
    map_range,
    to_float32,
    where,
)
from fastlex.kernels.structures import packing
from fastlex.kernels.structures.layout import NONE, SITUATION_TILE, Record, Run

get_byte = jit_inline(packing.get_byte)


@jit_inline
def _compare_sensors(run: Run, sensors: Ints, bounds: Ints) -> Ints:
    """Return the guard bit of each sensor that is at least its bound."""
    return ((sensors | run.guard_bits) - bounds) & run.guard_bits


@jit_inline
def _match_sensors(run: Run, situation: Record, sensors: Ints) -> Ints:
    """Return the guard bit of each sensor that lies in the situation's interval."""
    reaches_low = _compare_sensors(run, sensors, situation.low)
    return reaches_low & ~_compare_sensors(run, sensors, situation.high)


@jit_inline
def get_matching_share(run: Run, situation: Record, sensors: Ints) -> Floats:
    """Return the share of the sensors that lie in the situation's intervals."""
    guard_bits = _match_sensors(run, situation, sensors) >> run.guard_sum_shift
    match_count = guard_bits * run.guard_sum_factor >> 29  # the product sums them at bit 29
    return to_float32(match_count) * (1 / run.sensor_count)


@jit_inline
def get_sensor_field(run: Run, sensor: int) -> tuple[int, int]:
    """Return the shift of a sensor's field, and its mask within the packed int32."""
    shift = get_byte(run.guard_positions, sensor - 1) + 1 if sensor else 0
    return shift, (1 << get_byte(run.guard_positions, sensor)) - (1 << shift)


@jit_inline
def replace_sensors(run: Run, sensors: Ints, meaning: int) -> Ints:
    """Return `sensors` with the fields that `meaning` defines set to its values."""
    return sensors & ~run.meanings[2 * meaning + 1] | run.meanings[2 * meaning]


@jit_noinline
def set_bounds(run: Run, situation: Record, low: int, high: int) -> None:
    """Set the packed bounds, their `middle`, and `meaning`. The handles are scalar views.

    `meaning` is NONE unless the situation contains the sensor values of exactly one meaning.
    """
    situation.low, situation.high = low, high
    situation.middle = (low + high + run.lowest_bits) >> 1 & run.guard_bits - run.lowest_bits
    match_count = 0
    for meaning in range(run.meaning_count):
        if _match_sensors(run, situation, replace_sensors(run, low, meaning)) == run.guard_bits:
            situation.meaning, match_count = meaning, match_count + 1
    if match_count != 1:
        situation.meaning = NONE


@jit_inline
def count_shared_inputs(run: Run, first: Record, second: Record) -> int:
    """Return the number of sensor values that lie in both situations, which are scalar views."""
    count = 1
    for sensor in range(run.sensor_count):
        shift, mask = get_sensor_field(run, sensor)
        low = max(first.low & mask, second.low & mask)
        count *= max(min(first.high & mask, second.high & mask) - low, 0) >> shift
    return count


@jit_inline
def _get_situation(run: Run, agent: Record, index: int) -> Record:
    return run.situation[agent, index]


@jit_inline
def get_situations(run: Run, agent: Record) -> Iterable[Record]:
    """Return the agent's situations. Lanes that have fewer see blank ones."""
    return map_range(_get_situation, (run, agent), 0, agent.max_situation_count)


@jit_inline
def get_lane_situations(run: Run, agent: Record) -> Iterable[Record]:
    """Return the agent's situations. `run` and `agent` are scalar views of one lane."""
    return map_range(_get_situation, (run, agent), 0, agent.situation_count)


@jit_inline
def fold_situations(run: Run, agent: Record, function: Function, value: Any) -> Any:
    """Assign `value = function(run, agent, situation, value)` for each situation, and return it.

    The loop is partly unrolled, which makes it faster than one over `get_situations`.
    """
    for index in range(SITUATION_TILE):
        value = function(run, agent, run.situation[agent, index], value)
    for index in range(SITUATION_TILE, agent.max_situation_count):
        value = function(run, agent, run.situation[agent, index], value)
    return value


@jit_inline
def _select_match(run: Run, situation: Record, sensors: Ints, match: Any) -> tuple[Ints, Ints]:
    is_inside = _match_sensors(run, situation, sensors) == run.guard_bits
    return where(is_inside, (broadcast(situation.index), situation.middle), match)


@jit_inline
def find_situation(run: Run, agent: Record, sensors: Ints) -> tuple[Ints, Ints]:
    """Return the index of the situation that contains `sensors`, and their `upper_half_bits`."""
    match = broadcast(0), run.situation[agent, 0].middle
    for index in range(1, SITUATION_TILE):
        match = _select_match(run, run.situation[agent, index], sensors, match)
    for index in range(SITUATION_TILE, agent.max_situation_count):
        match = _select_match(run, run.situation[agent, index], sensors, match)
    guard_bits, half_bits = _compare_sensors(run, sensors, match[1]), broadcast(0)
    for sensor in range(run.sensor_count):
        half_bits |= guard_bits >> get_byte(run.guard_positions, sensor) - sensor & 1 << sensor
    return match[0], half_bits


@jit_inline
def get_situation_meaning(run: Run, agent: Record, situation_index: Ints) -> Ints:
    """Return the meaning of each lane's situation, or NONE if the index is NONE."""
    meaning = broadcast(NONE)
    for situation in get_situations(run, agent):
        meaning = where(situation_index == situation.index, situation.meaning, meaning)
    return meaning
