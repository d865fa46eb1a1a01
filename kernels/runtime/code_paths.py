"""Choosing the algorithms for a batch from its parameters. No choice affects any run's results.

Parameters that differ by role are stacked (see roles.py).
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlex.kernels.roles import Parameters, differs_by_role
from fastlex.kernels.runtime.graphs import count_ring_neighbours
from fastlex.kernels.structures import layout
from fastlex.kernels.structures.layout import HearingMode
from fastlex.kernels.target import MAX_BLOCK_SIZE, WARP_SIZE, Target
from fastlex.kernels.worlds.spec import WorldSpec


def hearers_differ(parameters: Parameters) -> Any:
    """Return for each run whether its agents can hear different words."""
    is_divided = (count_ring_neighbours(parameters) > 0) | (parameters["groups"] > 1)
    return (parameters["noise"] > 0) | (parameters["hearing"] < 1) | is_divided


def needs_agent_listeners(parameters: Parameters) -> Any:
    """Return for each run whether each agent needs its own word frequencies, which is slower."""
    needs = hearers_differ(parameters) | (parameters["turnover"] > 0)
    rates_differ = any(differs_by_role(parameters[name]) for name in ("word_rate", "count_words"))
    return (np.any(needs, axis=0) if differs_by_role(needs) else needs) | rates_differ


def count_hearing_columns(parameters: Parameters, world: WorldSpec) -> int:
    """Return the number of integer positions if the agents far outnumber them, else 0."""
    column_count = math.ceil(world.ring) * world.has_integer_positions
    return column_count if parameters["agents"] > 2 * column_count else 0


def choose_hearing_mode(parameters: Parameters, world: WorldSpec, has_graph: bool) -> HearingMode:
    if has_graph:
        return HearingMode.GRAPH
    if not np.any(hearers_differ(parameters)):
        return HearingMode.BROADCAST
    depends_on_speaker = np.any(parameters["noise"]) or parameters["groups"] > 1
    if depends_on_speaker or not count_hearing_columns(parameters, world):
        return HearingMode.PER_SPEAKER
    return HearingMode.PER_COLUMN


def _has_frequent_invention(parameters: Parameters) -> bool:
    """The factor is empirical. Like the estimates below, it only selects a lane mapping."""
    max_untested_weight = parameters["use_weight"] ** parameters["sharpness"]
    return bool(np.any(parameters["invention"] > 0.003 * max_untested_weight))


def _estimate_slot_count(parameters: Parameters) -> float:
    word_count, agent_count = np.max(parameters["words"]), parameters["agents"]
    if np.all(parameters["single_strength"]) or not np.any(parameters["invention"]):
        return float(min(word_count, agent_count / 2))
    never_converges = np.any(parameters["feedback_all"]) and _has_frequent_invention(parameters)
    return float(word_count / 2 if never_converges else min(word_count, 1.5 * agent_count))


def should_vectorize_agents(parameters: Parameters, run_count: int, lane_count: int) -> bool:
    """Return whether `agents_across_lanes` is faster. The costs, in agent rows, are measured."""
    agent_count = parameters["agents"]
    # The agents of one run share their words and mostly their situations, which saves work.
    row_cost = 1.1 - 0.1 * math.log2(lane_count)
    cost_across_agents = run_count * (row_cost * math.ceil(agent_count / lane_count) + 0.25)
    # Separate runs are slower with many words, whose scores overflow the cache.
    score_count = _estimate_slot_count(parameters) * (2 - np.all(parameters["single_strength"]))
    row_count = math.ceil(run_count / lane_count) * agent_count
    return lane_count > 1 and bool(cost_across_agents < row_count * min(2, 1 + score_count / 50))


def choose_lane_mapping(parameters: Parameters, run_count: int, target: Target) -> dict[str, int]:
    """Return the settings that map runs and agents to lanes (see structures/lane_mapping.py)."""
    agent_count, block_size = parameters["agents"], target.lane_count
    if not target.is_gpu:
        across_lanes = bool(should_vectorize_agents(parameters, run_count, block_size))
        lanes_per_run = block_size if across_lanes else 1
    elif agent_count <= WARP_SIZE:
        across_lanes, block_size, lanes_per_run = True, WARP_SIZE, agent_count
    else:
        warp_count = math.ceil(agent_count / math.ceil(agent_count / MAX_BLOCK_SIZE) / WARP_SIZE)
        across_lanes, block_size, lanes_per_run = True, *[warp_count * WARP_SIZE] * 2
    runs_per_block = block_size // lanes_per_run
    return {
        "agents_across_lanes": int(across_lanes),
        "block_size": block_size,
        "lanes_per_run": lanes_per_run,
        "has_padding_lanes": int(agent_count % lanes_per_run > 0),
        "agent_row_count": -(-agent_count // lanes_per_run),
        "padded_run_count": -(-run_count // runs_per_block) * runs_per_block,
    }


def derive_settings(
    parameters: Parameters, world: WorldSpec, has_graph: bool, rule_needs: Mapping[str, int]
) -> dict[str, int]:
    """Return the settings of layout.SETTINGS that follow from the parameters and the rules."""
    word_count = int(np.max(parameters["words"]))
    count_shift = 0  # a word's count takes 2**count_shift bits
    if rule_needs["needs_counts"] or np.any(parameters["count_words"]):
        count_shift = max(1, (parameters["agents"].bit_length() - 1).bit_length())
    settings = {
        **world.layout_settings,
        **world.size_settings,
        "column_count": count_hearing_columns(parameters, world),
        "max_word_count": word_count,
        "count_shift": count_shift,
        "page_count": -(-(word_count << count_shift) // 32),
        "has_role_values": any(map(differs_by_role, parameters.values())),
        "has_success_scores": not np.all(parameters["single_strength"]),
        "has_noise": np.any(parameters["noise"]),
        "hearing_mode": choose_hearing_mode(parameters, world, has_graph),
        "per_agent_word_frequencies": has_graph or np.any(needs_agent_listeners(parameters)),
        **rule_needs,
    }
    return {name: int(value) for name, value in settings.items() if name in layout.SETTINGS}
