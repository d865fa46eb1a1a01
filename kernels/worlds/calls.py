"""The model's interface to the world, whose compiled functions are linked in later.

A failed check (see frontend/world_arithmetic.py) is recorded in the run, and makes the kernel
return after the present step. Until then, results are replaced by values that are safe to use.
"""

from typing import Any

from llvmlite import ir
from numba import types

from fastlex.kernels import rng
from fastlex.kernels.abi import WORLD_PREFIX
from fastlex.kernels.frontend.world_interface import ENTRY_POINTS
from fastlex.kernels.simd import (
    LANE_COUNT,
    Floats,
    Function,
    Ints,
    Mask,
    absolute,
    any_of,
    broadcast,
    jit_inline,
    where,
)
from fastlex.kernels.simd.functions import bits_to_float, make_definition
from fastlex.kernels.simd.numba_internals import intrinsic, unpack_struct
from fastlex.kernels.simd.vectors import INTS, MASK, emit_call
from fastlex.kernels.structures.boxes import get_situation_meaning, replace_sensors
from fastlex.kernels.structures.lane_mapping import get_agents, is_active
from fastlex.kernels.structures.layout import WORLD_STREAM, Record, Run
from fastlex.kernels.structures.records import emit_agent_arguments, get_counter_column
from fastlex.kernels.structures.rule_calls import VECTOR_TYPES
from fastlex.kernels.structures.series import record_sum
from fastlex.kernels.structures.subsets import get_subsets, is_member

type Actions = tuple[Ints, Ints, Ints]  # 0 for an action that the world lacks


def _define_call(name: str) -> Function:
    """Return `call(run, agent or run, mask, inputs)`. Only lanes in `mask` can fail."""
    input_types = tuple(VECTOR_TYPES[dtype] for dtype in ENTRY_POINTS[name].inputs.values())
    # The result, whether a check has failed, that check's code, and the bits of its value
    output_types = VECTOR_TYPES[ENTRY_POINTS[name].result_type], MASK, INTS, INTS
    safe_result = False if output_types[0] is MASK else 0

    def emit(builder: Any, owner: Any, inputs: Any) -> Any:
        arguments = [*emit_agent_arguments(builder, owner), *unpack_struct(builder, inputs)]
        result_type = ir.LiteralStructType([output.llvm_type for output in output_types])
        return emit_call(builder, WORLD_PREFIX + name, result_type, arguments)

    @intrinsic
    def call_unchecked(_: Any, owner: Any, inputs: Any) -> Any:
        signature = types.Tuple(output_types), (owner, inputs)
        return tuple(inputs) == input_types and make_definition(*signature, emit)

    @jit_inline
    def call_checked(run: Run, owner: Record, mask: Mask, inputs: tuple[Any, ...]) -> Any:
        result, has_failed, code, value = call_unchecked(owner, inputs)
        if any_of(has_failed & mask):
            is_first = has_failed & mask & (run.failure_code == 0)
            run.failure_code = where(is_first, code, run.failure_code)
            run.failure_value = where(is_first, value, run.failure_value)
            run.must_return = 1
            return where(has_failed, safe_result, result)
        return result

    return call_checked


_init_world = _define_call("init_world")
_update_world = _define_call("update_world")
_init_agent = _define_call("init_agent")
_has_event = _define_call("has_event")
_read_sensors = _define_call("read_sensors")
_peek_sensors = _define_call("peek_sensors")
_apply_action = _define_call("apply_action")
_get_meaning = _define_call("get_meaning")
_get_position = _define_call("get_position")
_may_count = _define_call("may_count")
_count_events = _define_call("count_events")


@jit_inline
def init_world(run: Run) -> None:
    _init_world(run, run, broadcast(True), ())


@jit_inline
def update_world(run: Run, step: int) -> None:
    """Each call site of `random` takes a draw from the world's stream, used or not."""
    for index in range(run.world_draw_count):
        run.world_draw[index].bits = rng.advance_stream(run.stream[WORLD_STREAM])
    _update_world(run, run, broadcast(True), (broadcast(step),))


@jit_inline
def init_agent(run: Run, agent: Record, mask: Mask) -> None:
    _init_agent(run, agent, mask, (agent.rng_key + run.step_seed, mask))


@jit_inline
def _get_step_inputs(run: Run, agent: Record, step: int) -> tuple[Ints, Ints]:
    return agent.rng_key + run.step_seed, broadcast(step)


@jit_inline
def read_sensors(run: Run, agent: Record, step: int) -> Ints:
    """Return the packed sensor values."""
    inputs, mask = _get_step_inputs(run, agent, step), is_active(run, agent)
    # Most steps have no event in any lane, and take a shorter copy. GPU threads would diverge.
    if LANE_COUNT == 1 or any_of(_has_event(run, run, broadcast(False), ())):
        return _read_sensors(run, agent, mask, (*inputs, broadcast(True)))
    return _read_sensors(run, agent, mask, (*inputs, broadcast(False)))


@jit_inline
def get_meaning_sensors(run: Run, agent: Record, step: int, meaning: int) -> Ints:
    """Return the agent's sensors after `step`, with the meaning's values in their place."""
    inputs = _get_step_inputs(run, agent, step)
    return replace_sensors(run, _peek_sensors(run, agent, broadcast(False), inputs), meaning)


@jit_inline
def get_meaning(run: Run) -> Ints:
    return _get_meaning(run, run, broadcast(True), ())


@jit_inline
def get_position(run: Run, agent: Record) -> Floats:
    return _get_position(run, agent, is_active(run, agent), ())


@jit_inline
def is_out_of_range(run: Run, position: Floats, other: Floats, share: Floats) -> Mask:
    """Return whether `other` is outside the `share` of the ring that is centred on `position`."""
    length, distance = bits_to_float(broadcast(run.ring_length_bits)), absolute(position - other)
    radius = share * length * 0.5
    return (distance > radius) & (length - distance > radius)


@jit_inline
def apply_action(run: Run, agent: Record, step: int, actions: Actions) -> Floats:
    """Carry out the actions, count the world's events, and return the reward."""
    mask = is_active(run, agent)
    inputs = *_get_step_inputs(run, agent, step), *actions, agent.spoken_word >= 0
    reward = _apply_action(run, agent, mask, inputs)
    outcome = *inputs, reward, agent.trusts != 0
    if any_of(_may_count(run, agent, broadcast(False), outcome) & mask):
        meaning = get_situation_meaning(run, agent, agent.guessed_situation)
        events = where(mask, _count_events(run, agent, mask, (*outcome, meaning)), 0)
        for index in range(run.counter_count):
            run.counter[agent, index].value += events >> index & 1
    return reward


@jit_inline
def record_events(run: Run, bin_index: int) -> None:
    """Add the world's counters to the series, and reset them."""
    for index in range(run.counter_count):
        for subset in get_subsets(run):
            count = broadcast(0)
            for agent in get_agents(run):
                count += where(is_member(subset, agent), run.counter[agent, index].value, 0)
            record_sum(subset, get_counter_column(subset, index), bin_index, count)
        for agent in get_agents(run):
            run.counter[agent, index].value = 0
