"""Each leaf's counts of rewards, by the half of each sensor and action interval they occurred in.

A histogram is `level_count + 1` groups of `2 ** (sensor_count + action_count)` int32 cells. A
sample goes to the group `reward_level + 1`, and within it to the cell `upper_half_bits`. Group 0
holds the header cells below. A histogram is named by its first cell's offset in `histograms`.

A test reads marginals: cumulative counts by reward level, of all samples or of those in one
sensor's upper half, and for each action of those that are also in that action's upper half.
"""

from typing import NamedTuple

from fastlex.kernels.frontend.world_interface import MAX_ACTION_COUNT
from fastlex.kernels.simd import Floats, Ints, broadcast, jit_inline, jit_noinline, mask_to_int
from fastlex.kernels.structures.lane_mapping import add_to_element
from fastlex.kernels.structures.layout import NONE, Record, Run

NEXT_TEST_CELL, AGENT_ID_CELL, LEAF_INDEX_CELL = range(3)


class Samples(NamedTuple):
    """A subset of a leaf's samples. `sensor` and `action` are NONE for no restriction."""

    sensor: int  # only its upper half; `sum_marginals` must have been called for it last
    action: int
    action_half: int  # 0 for the lower, 1 for the upper


@jit_inline
def _get_dimension_count(run: Run) -> int:
    return run.sensor_count + run.action_count


@jit_inline
def get_histogram_size(run: Run) -> int:
    return run.level_count + 1 << _get_dimension_count(run)


@jit_inline
def _get_histogram(run: Run, tag: Ints) -> Ints:
    index = (tag >> run.histogram_shift & (1 << 32 - run.histogram_shift) - 1) - 1
    return (index * run.histogram_stride + run.run_index) * get_histogram_size(run)


@jit_inline
def find_reward_level(run: Run, reward: Floats) -> Ints:
    """Return the index of the nearest level. Ties go to the lower."""
    level = broadcast(0)
    for index in range(run.level_count - 1):
        level += mask_to_int(reward > run.reward_thresholds[index])
    return level


@jit_inline
def get_sample_cell(run: Run, agent: Record, level: Ints) -> Ints:
    """Return the offset of the cell that counts the agent's present step."""
    cell = (level + 1) << _get_dimension_count(run) | agent.upper_half_bits
    return _get_histogram(run, agent.leaf_tag) + cell


@jit_noinline
def clear_histogram(run: Run, agent: Record, leaf: Record, first_test: int) -> None:
    """Zero the leaf's histogram, and write its header cells. The handles are scalar views.

    A leaf record gets a histogram when it is first used, and keeps it.
    """
    if leaf.tag >> run.histogram_shift == 0:
        leaf.tag |= add_to_element(run.histogram_counts, run.run_index, 1) << run.histogram_shift
    cells, histogram = run.histograms, _get_histogram(run, leaf.tag)
    for cell in range(get_histogram_size(run)):
        cells[histogram + cell] = 0
    cells[histogram + NEXT_TEST_CELL] = first_test
    cells[histogram + AGENT_ID_CELL], cells[histogram + LEAF_INDEX_CELL] = agent.id, leaf.index


@jit_inline
def _get_marginal(run: Run, sensor: int, action: int, level: int) -> Record:
    subset = 0 if sensor == NONE else run.level_count
    return run.marginal[(subset + level) * (MAX_ACTION_COUNT + 1) + action + 1]


@jit_inline
def sum_marginals(run: Run, histogram: int, sensor: int) -> None:
    """Compute the marginals of one sensor's upper half or, for NONE, of all samples."""
    cells, required_bits = run.histograms, 0 if sensor == NONE else 1 << sensor
    total = first = second = third = 0  # of all samples, and of each action's upper half
    for level in range(run.level_count):
        for action_bits in range(1 << run.action_count):
            start = histogram + ((level + 1 << run.action_count | action_bits) << run.sensor_count)
            count = 0
            for sensor_bits in range(1 << run.sensor_count):
                if sensor_bits & required_bits == required_bits:
                    count += cells[start + sensor_bits]
            total += count
            first += count * (action_bits & 1)
            second += count * (action_bits >> 1 & 1)
            third += count * (action_bits >> 2)
        for action, count in enumerate((total, first, second, third)):
            _get_marginal(run, sensor, action - 1, level).count = count


@jit_inline
def count_up_to(run: Run, samples: Samples, level: int) -> int:
    """Return the number of samples whose reward level is at most `level`."""
    count = _get_marginal(run, samples.sensor, samples.action, level).count
    if samples.action == NONE or samples.action_half == 1:
        return count
    return _get_marginal(run, samples.sensor, NONE, level).count - count


@jit_inline
def count_samples(run: Run, samples: Samples) -> int:
    return count_up_to(run, samples, run.level_count - 1)
