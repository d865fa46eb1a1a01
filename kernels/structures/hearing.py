"""Four algorithms that count the words that reach a hearer. All give the same counts.

BROADCAST counts once per run, if everyone hears everything. PER_SPEAKER tests every pair of
agents. PER_COLUMN is linear in the agents, if only distance matters and positions are
integers, which are called columns. GRAPH follows edges.

The function arguments are those of model/channel.py.
"""

from typing import NamedTuple

from fastlex.kernels.simd import (
    LANE_COUNT,
    Floats,
    Function,
    Ints,
    any_of,
    broadcast,
    gather,
    jit_inline,
    reduce_max,
    reduce_min,
    to_float32,
    to_index,
    where,
)
from fastlex.kernels.structures.heard_words import list_heard_slots
from fastlex.kernels.structures.lane_mapping import (
    Agents,
    get_agents,
    get_scalar_entry,
    locate_agent,
    select_utterances,
    synchronize,
)
from fastlex.kernels.structures.layout import HearingMode, Record, Run
from fastlex.kernels.structures.records import view_lane
from fastlex.kernels.structures.word_counts import (
    add_page_counts,
    count_word,
    encode_word,
    reduce_word_counts,
    reset_word_counts,
    unpack_word_counts,
)

BROADCAST, PER_SPEAKER, PER_COLUMN, GRAPH = map(int, HearingMode)


class Utterance(NamedTuple):
    word: Ints  # or NONE
    position: Floats
    speaker_id: Ints
    speaker_key: Ints


@jit_inline
def has_network(run: Run) -> bool:
    return run.hearing_mode == GRAPH


@jit_inline
def _load_utterance(record: Record) -> Utterance:
    word, position = broadcast(record.word), broadcast(record.position)
    return Utterance(word, position, broadcast(record.id), broadcast(record.rng_key))


@jit_inline
def _get_utterance(run: Run, speaker: int) -> Utterance:
    """`speaker` is a storage index (see runtime/state.py)."""
    if run.agents_across_lanes:
        row, lane = locate_agent(run, speaker)
        return _load_utterance(view_lane(run.utterance[row], lane))
    return _load_utterance(run.utterance[speaker])


@jit_inline
def _get_speaker_counts(run: Run, speaker: int, page: int) -> Ints:
    if run.agents_across_lanes:
        row, lane = locate_agent(run, speaker)
        return broadcast(view_lane(run.speaker_page[page, row], lane).counts)
    return run.speaker_page[page, speaker].counts


@jit_inline
def _encode_utterances(run: Run) -> None:
    for page in range(run.page_count):
        for agent in get_agents(run):
            run.speaker_page[page, agent].counts = encode_word(run, run.utterance[agent].word, page)


@jit_inline
def _count_per_speaker(
    run: Run,
    hearer: Record,
    id_range: tuple[Ints, Ints],
    is_audible: Function,
    may_be_garbled: Function,
    receive_word: Function,
) -> None:
    """With groups, agents are stored in the order of their ids, so `id_range` bounds the loop.

    Noise is rare, so a vector lists the speakers that it may affect, for a second loop.
    """
    candidate_count = 0
    for speaker in range(to_index(reduce_min(id_range[0])), reduce_max(id_range[1])):
        utterance = _get_utterance(run, speaker)
        is_candidate = may_be_garbled(run, hearer, utterance) if run.has_noise else broadcast(False)
        arrives = is_audible(run, hearer, utterance, id_range) & ~is_candidate
        for page in range(run.page_count):
            add_page_counts(run, page, _get_speaker_counts(run, speaker, page), arrives)
        if LANE_COUNT == 1:
            if any_of(is_candidate):
                count_word(run, receive_word(run, hearer, utterance, id_range), is_candidate)
        elif run.has_noise:
            get_scalar_entry(run.noise_candidate[0], candidate_count).speaker = speaker
            candidate_count += any_of(is_candidate)
    for position in range(candidate_count):
        speaker = to_index(get_scalar_entry(run.noise_candidate[0], position).speaker)
        utterance = _get_utterance(run, speaker)
        word = receive_word(run, hearer, utterance, id_range)
        count_word(run, word, may_be_garbled(run, hearer, utterance))


@jit_inline
def _sum_columns(run: Run) -> None:
    for column in range(run.column_count):
        reset_word_counts(run)
        for agent in get_agents(run):
            count_word(run, run.utterance[agent].word, run.utterance[agent].position == column)
        reduce_word_counts(run)
        for page in range(run.page_count):
            run.column_page[column, page].counts = run.page[page].counts


@jit_inline
def _count_per_column(
    run: Run, hearer: Record, id_range: tuple[Ints, Ints], is_audible: Function
) -> None:
    for column in range(run.column_count):
        source = Utterance(broadcast(0), to_float32(broadcast(column)), hearer.id, hearer.rng_key)
        arrives = is_audible(run, hearer, source, id_range)
        for page in range(run.page_count):
            add_page_counts(run, page, run.column_page[column, page].counts, arrives)


@jit_inline
def _count_along_edges(
    run: Run, hearer: Record, id_range: tuple[Ints, Ints], receive_word: Function
) -> None:
    """Agents are stored in the order of their ids. Each also hears itself."""
    word = receive_word(run, hearer, _load_utterance(run.utterance[hearer]), id_range)
    count_word(run, word, broadcast(True))
    for edge in range(reduce_max(hearer.edge_count)):
        exists = hearer.edge_count > edge
        speaker = gather(run.speakers, where(exists, hearer.first_edge + edge, 0))
        utterance = _load_utterance(select_utterances(run, speaker))
        count_word(run, receive_word(run, hearer, utterance, id_range), exists)


@jit_inline
def count_heard_words(
    run: Run,
    hearers: Agents,
    get_speaker_range: Function,
    is_audible: Function,
    may_be_garbled: Function,
    receive_word: Function,
) -> None:
    """Set the words' counts for a tile of hearers, unless those of the previous tile apply."""
    mode, is_first = run.hearing_mode, hearers.start == 0
    if mode == BROADCAST and not is_first:
        return
    if is_first and mode == PER_COLUMN:
        _sum_columns(run)
    elif is_first and mode == PER_SPEAKER:
        _encode_utterances(run)
    if is_first and mode != BROADCAST:
        synchronize()
    reset_word_counts(run)
    hearer = run.agent[hearers.start]
    id_range = get_speaker_range(run, hearer)
    if mode == GRAPH:
        _count_along_edges(run, hearer, id_range, receive_word)
    elif mode == PER_COLUMN:
        _count_per_column(run, hearer, id_range, is_audible)
    elif mode == PER_SPEAKER:
        _count_per_speaker(run, hearer, id_range, is_audible, may_be_garbled, receive_word)
    else:
        for agent in get_agents(run):
            count_word(run, run.utterance[agent].word, broadcast(True))
        reduce_word_counts(run)
    unpack_word_counts(run)
    list_heard_slots(run)


@jit_inline
def visit_listener(run: Run, hearers: Agents, function: Function) -> None:
    """Call `function(run, agent, listener)` unless an earlier tile has the same listener."""
    if hearers.start == 0 or run.per_agent_word_frequencies:
        function(run, run.agent[hearers.start], run.listener[hearers.start])
