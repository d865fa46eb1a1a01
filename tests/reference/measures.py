"""The measures of a population. A lexicon is an agent's preferred word, or None, per meaning."""

import math
from collections import Counter
from copy import copy
from fractions import Fraction
from itertools import chain, combinations, product

import numpy as np

MAX_PARTNER_COUNT = 16
DRAW_COUNT = 2**24


def compute_coherence(lexicons):
    votes = (Counter(w for w in words if w is not None) for words in zip(*lexicons, strict=True))
    return sum(max(v.values(), default=0) for v in votes) / (len(lexicons) * len(lexicons[0]))


def compute_specificity(lexicons):
    pairs = [pair for words in lexicons for pair in combinations(words, 2)]
    return sum(a != b and None not in (a, b) for a, b in pairs) / len(pairs)


def compute_accuracy(agents, lexicons):
    right, meaning_count = 0, len(lexicons[0])
    for meaning in range(meaning_count):
        speakers = Counter(words[meaning] for words in lexicons if words[meaning] is not None)
        for hearer, words in zip(agents, lexicons, strict=True):
            for word, count in speakers.items():
                right += (hearer.decode_word(word) == meaning) * (count - (words[meaning] == word))
    return right / (len(agents) * (len(agents) - 1) * meaning_count) if agents[1:] else math.nan


@np.errstate(all="ignore")
def _get_word_probabilities(agent, situation):
    """Return integers that sum to `words * DRAW_COUNT`: each word's chance of being said."""
    speaker = copy(agent)
    speaker.perceived = situation
    weights, invention = speaker.get_word_weights()
    totals = np.cumsum(weights)
    bounds = (np.fmax(totals / (totals[-1] + invention), 0) * DRAW_COUNT).astype(np.int64)
    return np.diff(bounds, prepend=0) * len(weights) + (DRAW_COUNT - bounds[-1])


def _decode_words(agent):
    """Return `agent.decode_word` of every word."""
    priors = zip(agent.situation_frequency.get_values(), agent.situations, strict=True)
    posteriors = np.array([prior * agent.get_strengths(situation) for prior, situation in priors])
    guesses = np.where(posteriors.any(axis=0), posteriors.argmax(axis=0), -1).tolist()
    meanings = agent.world.spaces.meanings
    found = {i: agent.situations[i].find_meaning(meanings) for i in set(guesses) - {-1}}
    return [found.get(index, -1) for index in guesses]


def compute_understanding(agents, step, rng):
    """Return [spoken meaning, understood meaning] after `step`, over ordered pairs of agents."""
    parameters, meanings = agents[0].parameters, agents[0].world.spaces.meanings
    decodes = np.array(list(map(_decode_words, agents)))[..., None] == np.arange(len(meanings))
    decoder_counts = decodes.sum(axis=0)  # [word, meaning]
    totals = np.zeros((len(meanings), len(meanings)), np.int64)
    for speaker, own_decodes in zip(agents, decodes, strict=True):
        own = speaker.parameters
        if step - speaker.birth_step < own.silent_steps or not own.communication:
            continue
        sensors = dict(enumerate(speaker.world.peek_sensors(speaker, step, rng)))
        for row, values in zip(totals, meanings, strict=True):
            situation = speaker.root.find(sensors | values)
            row += _get_word_probabilities(speaker, situation) @ (decoder_counts - own_decodes)
    return totals / (len(agents) * (len(agents) - 1) * parameters.words * DRAW_COUNT or math.nan)


def compute_fidelity(understanding):
    return np.cumsum(understanding.diagonal())[-1] / len(understanding)


def compute_word_drift(lexicons, reference_lexicons):
    pairs = zip(chain(*lexicons), chain(*reference_lexicons), strict=False)
    changes = [word != reference for word, reference in pairs if None not in (word, reference)]
    return sum(changes) / len(changes) if changes else math.nan


def compute_mutual_information(utterances):
    meanings, words, total = Counter(), Counter(), utterances.total()
    for (meaning, word), count in utterances.items():
        meanings[meaning] += count
        words[word] += count
    return sum(
        count / total * math.log2(count * total / (meanings[meaning] * words[word]))
        for (meaning, word), count in utterances.items()
    )


def compute_agreement(lexicons, pairs):
    same = [
        a == b and a is not None
        for i, j in pairs
        for a, b in zip(lexicons[i], lexicons[j], strict=True)
    ]
    return sum(same) / len(same) if same else math.nan


def has_ideal_tree(agent, meanings):
    found = sorted(situation.find_meaning(meanings) for situation in agent.situations)
    return found == list(range(len(meanings)))


def _count_shared_inputs(first, second):
    return math.prod(len(set(a) & set(b)) for a, b in zip(first.box, second.box, strict=True))


def _compute_rand_index(first, second):
    """Return the share of ordered pairs of inputs that both agents or neither put together."""
    counts = [
        sum(_count_shared_inputs(*pair) ** 2 for pair in product(a.situations, b.situations))
        for a, b in ((first, first), (second, second), (first, second))
    ]
    pair_count = math.prod(map(len, first.root.box)) ** 2
    return 1 - Fraction(counts[0] + counts[1] - 2 * counts[2], pair_count)


def compute_concept_agreement(agents):
    indices = [
        _compute_rand_index(agent, partner)
        for index, agent in enumerate(agents)
        for partner in (agents[index + 1 :] + agents[:index])[:MAX_PARTNER_COUNT]
    ]
    return float(sum(indices) / len(indices)) if indices else math.nan
