"""Births: of all agents before step 0, and of replacements with probability `turnover` per step."""

from fastlex.kernels import rng
from fastlex.kernels.simd import Mask, any_of, jit_inline, jit_noinline
from fastlex.kernels.structures import trees
from fastlex.kernels.structures.lane_mapping import get_agents, is_active
from fastlex.kernels.structures.layout import AGENT_STREAM, Record, Run
from fastlex.kernels.structures.word_slots import clear_word_frequencies
from fastlex.kernels.worlds import calls as world


@jit_inline
def _init_learner(run: Run, agent: Record, step: int) -> None:
    """Start with one situation, no words, and one leaf that expects the middle of the rewards."""
    lowest, highest = run.reward_levels[0], run.reward_levels[run.level_count - 1]
    agent.birth_step, agent.mean_error = step, (highest - lowest) / 4
    leaf = trees.reset_tree(run, agent)
    leaf.value = leaf.priority = (lowest + highest) / 2
    clear_word_frequencies(run, agent)


@jit_noinline
def _init_agent(run: Run, agent: Record, mask: Mask, step: int) -> None:
    world.init_agent(run, agent, mask)
    trees.for_each_newborn(run, agent, mask, _init_learner, step)


@jit_inline
def create_population(run: Run) -> None:
    world.init_world(run)
    run.step_seed = rng.advance_stream(run.stream[AGENT_STREAM])
    for agent in get_agents(run):
        _init_agent(run, agent, is_active(run, agent), 0)


@jit_inline
def replace_agents(run: Run, step: int) -> None:
    for agent in get_agents(run):
        if any_of(agent.turnover > 0.0):
            bits = rng.hash_random_bits(run, agent.rng_key, rng.DEATH)
            dies = rng.sample_bernoulli(bits, agent.turnover) & is_active(run, agent)
            if any_of(dies):
                _init_agent(run, agent, dies, step)
