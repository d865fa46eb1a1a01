"""Writing the array-valued measures, and the integer sums from which `understanding` is computed.

`block` is the vector view of several runs, and `run` the scalar view of one lane. Both select a
subset of the agents (see subsets.py), except for `lexicon`, which holds all agents.

Each run has three int64 tables in the array `understanding_sums`. Integer sums do not depend on the
order of the agents, nor on their mapping to lanes.

SPOKEN [meaning, slot]
    The sum over agents of the fixed-point probability of saying the word for the meaning.
DECODERS [meaning, slot]
    The number of agents that decode the word as the meaning.
OWN [spoken meaning, understood meaning]
    The part of the product of those tables in which speaker and hearer are the same agent.
"""

from collections.abc import Iterable
from typing import Any

from fastlex.kernels.simd import (
    Function,
    Ints,
    Mask,
    extract_lane,
    has_lane,
    jit_inline,
    jit_noinline,
    map_range,
    to_index,
)
from fastlex.kernels.structures.associations import visit_rows
from fastlex.kernels.structures.lane_mapping import (
    add_to_element,
    find_agent,
    get_lanes,
    get_runs,
    synchronize,
)
from fastlex.kernels.structures.layout import NONE, Record, Run
from fastlex.kernels.structures.series import record_value

SPOKEN, DECODERS, OWN = range(3)


@jit_inline
def _get_bin_offset(run: Run, bin_index: int) -> int:
    return run.run_index * run.bin_count + bin_index


@jit_noinline
def record_lexicon(block: Run, bin_index: int) -> None:
    for run in get_runs(block):
        if block.records_lexicon and run.run_index < run.run_count:
            for agent_id in range(run.agents):
                lane, agent = find_agent(block, run.run_index, agent_id)
                start = (
                    _get_bin_offset(run, bin_index) * run.agents + agent_id
                ) * run.meaning_count
                for meaning in range(run.meaning_count):
                    run.lexicon[start + meaning] = lane.preference[agent, meaning].word


@jit_inline
def needs_understanding(run: Run) -> bool:
    return run.matrix_indices[run.subset_index] != NONE or run.fidelity_column != NONE


@jit_inline
def visit_words(
    run: Run, agent: Record, get_strength: Function, visit: Function, mask: Mask
) -> Any:
    """Do `visit_known_words` without its fast paths, each of which takes time to compile."""
    rows = 0, 1, to_index(agent.max_situation_count)
    return visit_rows(run, agent, rows, get_strength, visit, mask)


@jit_inline
def _get_slot_from_end(run: Run, position: int) -> Record:
    return run.slot[run.max_slot_count - 1 - position]


@jit_inline
def get_reversed_word_slots(run: Run) -> Iterable[Record]:
    return map_range(_get_slot_from_end, (run,), 0, run.max_slot_count)


@jit_inline
def _get_row_offset(run: Run, table: int, meaning: int) -> int:
    """Return an offset in `understanding_sums`, which is [run, meaning, the three tables' rows]."""
    row_length = OWN * run.max_word_count + run.meaning_count
    return (run.run_index * run.meaning_count + meaning) * row_length + table * run.max_word_count


@jit_inline
def clear_understanding_sums(block: Run) -> None:
    for run in get_runs(block):
        start, stop = _get_row_offset(run, 0, 0), _get_row_offset(run, 0, run.meaning_count)
        for offset in range(start, stop):
            run.understanding_sums[offset] = 0
    synchronize()


@jit_inline
def _add_to_sum(run: Run, table: int, meaning: int, column: int, amount: int) -> None:
    add_to_element(run.understanding_sums, _get_row_offset(run, table, meaning) + column, amount)


@jit_inline
def add_decoders(block: Run, slot: Record, is_included: Mask) -> None:
    """Count each lane's agent as one that decodes the word as `slot.decoded_meaning`."""
    for lane, run in enumerate(get_lanes(block)):
        meaning = run.slot[slot].decoded_meaning
        if meaning != NONE and has_lane(is_included, lane):
            _add_to_sum(run, DECODERS, meaning, slot.index, 1)


@jit_inline
def add_speakers(block: Run, slot: Record, meaning: int, probability: Ints) -> None:
    """Add the `probability` that each lane's agent says the word for `meaning`."""
    for lane, run in enumerate(get_lanes(block)):
        amount, decoded = to_index(extract_lane(probability, lane)), run.slot[slot].decoded_meaning
        _add_to_sum(run, SPOKEN, meaning, slot.index, amount)
        if decoded != NONE:
            _add_to_sum(run, OWN, meaning, to_index(decoded), amount)


@jit_inline
def _sum_over_pairs(run: Run, spoken: int, understood: int) -> int:
    sums = run.understanding_sums
    speakers, decoders = (
        _get_row_offset(run, SPOKEN, spoken),
        _get_row_offset(run, DECODERS, understood),
    )
    total = -sums[_get_row_offset(run, OWN, spoken) + understood]
    for slot in range(run.slot_count):
        total += sums[speakers + slot] * sums[decoders + slot]
    return total


@jit_inline
def record_understanding_sums(block: Run, bin_index: int, agent_count: Ints, unit: Ints) -> None:
    """Record `understanding` and `fidelity`, which are NaN for fewer than two agents.

    `agent_count` is the size of each run's subset, and `unit` is the fixed-point value of 1.
    """
    matrix_index, meaning_count = block.matrix_indices[block.subset_index], block.meaning_count
    for lane, run in enumerate(get_runs(block)):
        count = extract_lane(agent_count, lane)
        divisor, diagonal_sum = float(count * (count - 1) * extract_lane(unit, lane)), 0.0
        for meaning in range(meaning_count):
            diagonal_sum += _sum_over_pairs(run, meaning, meaning) / divisor
        record_value(run, run.fidelity_column, bin_index, diagonal_sum / meaning_count)
        if matrix_index != NONE and run.run_index < run.run_count:
            offset = matrix_index * run.run_count * run.bin_count + _get_bin_offset(run, bin_index)
            for spoken in range(meaning_count):
                start = (offset * meaning_count + spoken) * meaning_count
                for understood in range(meaning_count):
                    total = _sum_over_pairs(run, spoken, understood)
                    run.understanding[start + understood] = total / divisor
