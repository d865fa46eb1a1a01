"""Zealots who say a new word for one meaning, and the other agents' adoption of that word."""

parameters = {"committed": False, "reserved": True}

NEW_WORD = 0
COMMITTED_MEANING = 1


def choose_word(word, meaning, chance, words, committed, reserved):
    """While `reserved` is true, another word replaces NEW_WORD, so no convention can contain it."""
    if committed and meaning == COMMITTED_MEANING:
        return NEW_WORD
    if reserved and word == NEW_WORD:
        return 1 + int(chance * (words - 1))
    return word


def measure_adoption(preferred_words):
    """Return the share of the upper half of the agents that prefer NEW_WORD for the meaning.

    A role takes the lowest agent numbers, so that half has no zealot if `zealot.share` < 0.5.
    """
    agent_count = preferred_words.shape[1]
    return (preferred_words[:, agent_count // 2 :, COMMITTED_MEANING] == NEW_WORD).mean(axis=1)
