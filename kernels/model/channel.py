"""What happens to a word between speaker and hearer: delay, groups, distance and noise."""

from fastlex.kernels import rng
from fastlex.kernels.simd import Ints, Mask, any_of, broadcast, jit_inline, where
from fastlex.kernels.structures.hearing import Utterance, count_heard_words
from fastlex.kernels.structures.lane_mapping import Agents, is_active
from fastlex.kernels.structures.layout import NONE, Record, Run
from fastlex.kernels.worlds import calls as world

type IdRange = tuple[Ints, Ints]  # start and stop


@jit_inline
def transmit_word(run: Run, agent: Record, word: Ints) -> None:
    """Say `word` or NONE. With `delay`, it is heard in the next step, from where it was said."""
    utterance, is_delayed = run.utterance[agent], agent.delay != 0
    utterance.word = where(is_delayed, agent.spoken_word, word)
    position = world.get_position(run, agent)
    utterance.position = where(is_delayed, agent.position, position)
    agent.spoken_word, agent.position = word, position


@jit_inline
def get_speaker_range(run: Run, hearer: Record) -> IdRange:
    """Return the ids of the hearer's group or, with probability `contact`, of all agents."""
    if run.groups == 1:
        return broadcast(0), broadcast(run.agents)
    bits = rng.hash_random_bits(run, hearer.rng_key, rng.CONTACT)
    hears_all = rng.sample_bernoulli(bits, hearer.contact) & is_active(run, hearer)
    return where(hears_all, 0, hearer.group_start), where(hears_all, run.agents, hearer.group_stop)


@jit_inline
def is_audible(run: Run, hearer: Record, utterance: Utterance, id_range: IdRange) -> Mask:
    arrives = broadcast(True)
    if run.groups > 1:
        arrives = (utterance.speaker_id >= id_range[0]) & (utterance.speaker_id < id_range[1])
    if any_of(hearer.hearing < 1.0):
        arrives &= ~world.is_out_of_range(run, hearer.position, utterance.position, hearer.hearing)
    return arrives


@jit_inline
def _hash_pair(run: Run, hearer: Record, utterance: Utterance, purpose: int) -> Ints:
    return rng.hash_pair_random_bits(run, hearer.rng_key, utterance.speaker_key, purpose)


@jit_inline
def receive_word(run: Run, hearer: Record, utterance: Utterance, id_range: IdRange) -> Ints:
    """Return the word heard: NONE if inaudible, and a random one with probability `noise`."""
    word = where(is_audible(run, hearer, utterance, id_range), utterance.word, NONE)
    if not any_of(hearer.noise > 0.0):
        return word
    is_garbled = rng.sample_bernoulli(
        _hash_pair(run, hearer, utterance, rng.GARBLING), hearer.noise
    )
    random_word = rng.sample_int(_hash_pair(run, hearer, utterance, rng.MISHEARD_WORD), run.words)
    return where(is_garbled & (word != NONE), random_word, word)


@jit_inline
def may_be_garbled(run: Run, hearer: Record, utterance: Utterance) -> Mask:
    """Return False only where `receive_word` applies no noise."""
    return rng.bound_bernoulli(_hash_pair(run, hearer, utterance, rng.GARBLING), hearer.noise)


@jit_inline
def listen(run: Run, hearers: Agents) -> None:
    """Count the words that reach the hearers from all speakers, themselves included."""
    count_heard_words(run, hearers, get_speaker_range, is_audible, may_be_garbled, receive_word)
