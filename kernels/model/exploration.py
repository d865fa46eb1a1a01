"""Choosing an action, and learning its value.

A situation's leaves partition the actions into boxes. The agent picks the leaf with the highest
priority, which the rule `score_leaf` gives, and a random action within it.

The papers' rule (default_rules.py) is linear in a leaf's age, and all leaves age alike. It is
therefore called only when a leaf is chosen, with the age that the leaf has relative to the last
maintenance. Each maintenance adds to all stored priorities what the rule gives for the time passed.
"""

import numpy as np

from fastlex.kernels import rng
from fastlex.kernels.model.inference import get_assumed_situation
from fastlex.kernels.simd import (
    Floats,
    Ints,
    Mask,
    absolute,
    broadcast,
    jit_inline,
    mask_to_int,
    to_float32,
)
from fastlex.kernels.structures import rule_calls as rules
from fastlex.kernels.structures.frames import trace_action
from fastlex.kernels.structures.lane_mapping import is_active
from fastlex.kernels.structures.layout import Record, Run
from fastlex.kernels.structures.leaf_selection import (
    Leaf,
    get_selected_leaf,
    select_leaf,
    set_selected_leaf,
    update_all_leaves,
)
from fastlex.kernels.structures.moving_average import (
    MAINTENANCE_INTERVAL,
    flush_signed_to_zero,
    lerp,
)
from fastlex.kernels.structures.sample_queue import add_reward_sample
from fastlex.kernels.structures.trees import get_action_interval
from fastlex.kernels.worlds import calls as world


@jit_inline
def get_priority(agent: Record, value: Floats, error: Floats, step: int) -> Floats:
    """Return the stored priority of a leaf that is chosen in `step`."""
    return rules.score_leaf_unchecked(agent, value, error, -np.float32(step % MAINTENANCE_INTERVAL))


@jit_inline
def age_leaves(run: Run, agent: Record) -> None:
    increment = rules.score_leaf_unchecked(agent, 0.0, 0.0, MAINTENANCE_INTERVAL)
    update_all_leaves(run, agent, flush_signed_to_zero, increment)


@jit_inline
def _score_leaf(run: Run, agent: Record, leaf: Leaf, mask: Mask, step: int) -> Floats:
    """Return a leaf's priority in `step`. LLVM removes the inputs that the rule does not use."""
    bits = rng.hash_random_bits(run, agent.rng_key, rng.LEAF_CHOICE)
    leaf_bits = rng.hash_bits(bits + leaf.rng_key, broadcast(0))
    chances = rng.sample_uniform(leaf_bits), rng.sample_uniform(bits)
    counts = to_float32(leaf.chosen_count), to_float32(leaf.total_count)
    inputs = (leaf.value, leaf.error, to_float32(step - leaf.chosen_step), *counts, *chances)
    return rules.score_leaf(run, agent, mask, inputs)


@jit_inline
def _sample_action(run: Run, agent: Record, action: int, bits: Ints) -> tuple[Ints, Ints]:
    """Return a value from the leaf's interval, and its bit of `upper_half_bits`."""
    if action >= run.action_count:
        return broadcast(0), broadcast(0)
    start, length = get_action_interval(run, agent.leaf_tag, action)
    offset = rng.sample_int(bits, length)
    return start + offset, mask_to_int(offset + offset >= length) << run.sensor_count + action


@jit_inline
def select_and_apply_action(run: Run, agent: Record, step: int) -> None:
    agent.leaf_tag = select_leaf(run, agent, get_assumed_situation(agent), _score_leaf, step)
    bits = rng.hash_random_bits(run, agent.rng_key, rng.ACTION)
    # The first two actions share one hash: its low 16 bits, and its high bits.
    first, first_half = _sample_action(run, agent, 0, bits << 16)
    second, second_half = _sample_action(run, agent, 1, bits)
    bits = rng.hash_random_bits(run, agent.rng_key, rng.THIRD_ACTION)
    third, third_half = _sample_action(run, agent, 2, bits)
    agent.upper_half_bits |= first_half | second_half | third_half
    actions = first, second, third
    agent.reward = world.apply_action(run, agent, step, actions)
    trace_action(run, agent, actions)


@jit_inline
def update_leaf_value(run: Run, agent: Record, step: int) -> None:
    """Judge the guess by the prediction error, and move the leaf's value toward the reward."""
    situation, trusts = get_assumed_situation(agent), agent.trusts != 0
    reward = agent.reward
    value, countdown = get_selected_leaf(run, agent, situation)
    agent.error = absolute(reward - value)
    was_right = rules.was_right(run, agent, trusts, (agent.error, agent.mean_error, reward)) != 0.0
    agent.was_right = mask_to_int(was_right)
    agent.mean_error = lerp(agent.mean_error, agent.error, agent.error_rate)
    # Only a step that followed the sensors is evidence for splitting.
    countdown = add_reward_sample(run, agent, countdown, ~trusts & is_active(run, agent))
    value = lerp(value, reward, agent.value_rate)
    priority = get_priority(agent, value, agent.error, step)
    set_selected_leaf(run, agent, situation, (value, priority, countdown), step)
