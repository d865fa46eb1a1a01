"""From sensors to a situation: a box of sensor values that the agent treats as one concept."""

from fastlex.kernels.simd import Floats, jit_inline, mask_to_float
from fastlex.kernels.structures.boxes import find_situation, fold_situations
from fastlex.kernels.structures.layout import Record, Run
from fastlex.kernels.structures.moving_average import add_sample, get_averaging_rate, start_sample
from fastlex.kernels.worlds import calls as world


@jit_inline
def _update_frequency(run: Run, agent: Record, situation: Record, rate: Floats) -> Floats:
    add_sample(situation, mask_to_float(agent.perceived_situation == situation.index), rate)
    return rate


@jit_inline
def perceive_situation(run: Run, agent: Record, step: int) -> None:
    """Find the situation that contains the sensor values, and update P(situation)."""
    agent.sensors = world.read_sensors(run, agent, step)
    agent.perceived_situation, agent.upper_half_bits = find_situation(run, agent, agent.sensors)
    rate = get_averaging_rate(agent.situation_rate, step - agent.birth_step + 1)
    start_sample(agent, rate)
    fold_situations(run, agent, _update_frequency, rate)
