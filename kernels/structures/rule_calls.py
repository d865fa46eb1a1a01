"""Calls of the replaceable rules, whose code is linked in later (see compiler/codegen.py).

Each takes the run, the agent, a mask of the lanes whose result is used, and a tuple of the inputs
in the order of frontend/interface.py, without the last one, `agent`. Inputs in the other lanes are
arbitrary. A decision is returned as 1.0 or 0.0. The result of a user's rule is checked. An invalid
one is recorded in `failed_rule_mask`, and is safe to use until the host stops the run.
"""

import math
from typing import Any

import numpy as np
from numba import types

from fastlex.kernels.abi import RULE_PREFIX
from fastlex.kernels.frontend.interface import (
    BOOL_TYPE,
    FLOAT_TYPE,
    INT_TYPE,
    NONNEGATIVE_RULES,
    RULE_BITS,
    RULE_INPUTS,
    UNIFORM_SPLIT_TEST,
    WORD_RULE,
)
from fastlex.kernels.simd import (
    LANE_COUNT,
    Floats,
    Function,
    Ints,
    Mask,
    absolute,
    broadcast,
    jit_inline,
    maximum,
    where,
)
from fastlex.kernels.simd.functions import make_definition
from fastlex.kernels.simd.numba_internals import intrinsic, unpack_struct
from fastlex.kernels.simd.vectors import FLOATS, I64, INTS, MASK, emit_call
from fastlex.kernels.structures.layout import NONE, Record, Run
from fastlex.kernels.structures.records import emit_agent_arguments

VECTOR_TYPES = {INT_TYPE: INTS, FLOAT_TYPE: FLOATS, BOOL_TYPE: MASK}
SCORE_LEAF_BIT, SCORE_SPLIT_BIT = RULE_BITS["score_leaf"], RULE_BITS["score_split"]
CHOOSE_WORD_BIT = RULE_BITS[WORD_RULE]


def _define_unchecked_call(name: str, input_types: dict[str, str]) -> Function:
    """Return `call(agent, inputs, agent_id)`. Scalar inputs are broadcast.

    For a scalar view of an agent, the call computes the whole vector and returns the view's lane.
    """
    result_type = INTS if name == WORD_RULE else FLOATS
    *vector_types, id_type = (VECTOR_TYPES[dtype] for dtype in input_types.values())

    def emit(builder: Any, agent: Any, inputs: Any, agent_id: Any, lane: Any = None) -> Any:
        block, *arguments = emit_agent_arguments(builder, agent)
        block = block if lane is None else builder.gep(block, [builder.neg(lane)])
        arguments = [block, *arguments, *unpack_struct(builder, inputs), agent_id]
        return emit_call(builder, RULE_PREFIX + name, result_type.llvm_type, arguments)

    def emit_scalar(builder: Any, agent: Any, inputs: Any, agent_id: Any) -> Any:
        if LANE_COUNT == 1:
            return emit(builder, agent, inputs, agent_id)
        # Blocks are aligned to a vector, so the view's address gives its lane.
        address = builder.ptrtoint(emit_agent_arguments(builder, agent)[0], I64)
        lane = builder.and_(builder.lshr(address, I64(2)), I64(LANE_COUNT - 1))
        return builder.extract_element(emit(builder, agent, inputs, agent_id, lane), lane)

    @intrinsic
    def call_unchecked(_: Any, agent: Any, inputs: Any, agent_id: Any) -> Any:
        argument_types = agent, types.BaseTuple.from_types(vector_types), id_type
        if agent.view == "lane":
            return make_definition(result_type.scalar_type, argument_types, emit_scalar)
        return make_definition(result_type, argument_types, emit)

    return call_unchecked


_UNCHECKED_CALLS = {name: _define_unchecked_call(name, t) for name, t in RULE_INPUTS.items()}
_choose_word, _score_leaf = _UNCHECKED_CALLS[WORD_RULE], _UNCHECKED_CALLS["score_leaf"]
_score_split = _UNCHECKED_CALLS["score_split"]
_test_uniform_split = _define_unchecked_call(UNIFORM_SPLIT_TEST, RULE_INPUTS["score_split"])


def _define_rule_call(name: str) -> Function:
    call_unchecked, rule_bit = _UNCHECKED_CALLS[name], RULE_BITS[name]
    is_clamped = name in NONNEGATIVE_RULES

    @jit_inline
    def call_rule(run: Run, agent: Record, is_used: Mask, inputs: tuple[Any, ...]) -> Floats:
        value = call_unchecked(agent, inputs, agent.id)
        if run.user_rule_mask & rule_bit:
            is_valid = (value if is_clamped else absolute(value)) < math.inf
            run.failed_rule_mask |= where(is_used & ~is_valid, rule_bit, 0)
            if is_clamped:
                return where(is_used, maximum(value, 0.0), 0.0)
            return where(is_used & is_valid, value, 0.0)
        return value

    return call_rule


word_weight = _define_rule_call("word_weight")
trusts = _define_rule_call("trusts")
score_leaf = _define_rule_call("score_leaf")
was_right = _define_rule_call("was_right")
new_use = _define_rule_call("new_use")
new_score = _define_rule_call("new_score")


@jit_inline
def choose_word(run: Run, agent: Record, is_used: Mask, inputs: tuple[Any, ...]) -> Ints:
    """Return a word below `words`, or NONE. It is NONE in the lanes outside `is_used`."""
    word = _choose_word(agent, inputs, agent.id)
    if run.user_rule_mask & CHOOSE_WORD_BIT:
        is_valid = (word >= NONE) & (word < run.words)
        run.failed_rule_mask |= where(is_used & ~is_valid, CHOOSE_WORD_BIT, 0)
        is_used &= is_valid
    return where(is_used, word, NONE)


@jit_inline
def has_default_leaf_score(run: Run) -> bool:
    return not run.user_rule_mask & SCORE_LEAF_BIT


@jit_inline
def score_leaf_unchecked(agent: Record, value: Floats, error: Floats, age: Floats) -> Floats:
    """The result is meaningful only with `has_default_leaf_score`. Scalar views are accepted."""
    zero = broadcast(0.0)
    return _score_leaf(agent, (value, error, age, zero, zero, zero, zero), agent.id)


@jit_inline
def has_default_split_score(run: Run) -> bool:
    return not run.user_rule_mask & SCORE_SPLIT_BIT


@jit_inline
def score_split(run: Run, agent: Record, inputs: tuple[float, ...]) -> np.float32:
    """Take scalar views and scalar inputs."""
    score = _score_split(agent, inputs, agent.id)
    if not has_default_split_score(run) and not abs(score) < math.inf:
        run.failed_rule_mask |= SCORE_SPLIT_BIT
    return score


@jit_inline
def may_split_uniform_leaf(agent: Record) -> Mask:
    """Return False where `score_split` rejects every leaf that has seen only one reward level."""
    return _test_uniform_split(agent, (0.0, 0.0, 0.0, 0.0, 0.0, 0.0), agent.id) != 0.0
