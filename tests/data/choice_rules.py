"""Rules that use every input of choose_word, score_leaf and score_split, and `agent` and `word`.

`fault` makes one of those three return `invalid / divisor`.
"""

import math

parameters = {"epsilon": 0.1, "min_gap": 0.3, "fault": 0, "invalid": 0.0, "divisor": 1.0}


def word_weight(strength, word, agent):
    return strength * (1 + (word + agent) % 3)


def choose_word(
    word,
    meaning,
    other_word,
    strength,
    use,
    success,
    chance,
    speech_value,
    silence_value,
    agent,
    words,
    fault,
    invalid,
    divisor,
):
    if fault == 1:
        return invalid / divisor
    if chance < 0.1:
        return (agent + meaning - word // 2) % words
    if chance < 0.2:
        return other_word
    if chance > 0.7 + strength + use / 8 - success / 2 + speech_value - 1.1 * silence_value:
        return -1 if agent % 2 else int(chance * 1000) % words
    return word


def trusts(belief, chance, agent):
    return belief > chance + agent / 20


def score_leaf(
    value,
    error,
    age,
    count,
    total_count,
    chance,
    shared_chance,
    agent,
    epsilon,
    fault,
    invalid,
    divisor,
):
    if fault == 2:
        return invalid / divisor
    if shared_chance < epsilon:
        return -chance
    bonus = math.sqrt(math.log(total_count + 1) / (count + 1)) / (agent + 2)
    return value + error / 4 + age / 100 + bonus - 1


def was_right(error, agent):
    return error < 0.3 + agent / 20


def new_use(use, heard, word, agent, use_rate):
    return use + use_rate * (heard * (1 - word / 200 - agent / 50) - use)


def new_score(score, guessed, right, deciding, word, agent, feedback_rate, feedback_all):
    if not (deciding or feedback_all):
        return score
    return score + feedback_rate * ((guessed == right) - score) * (1 - word / 200 - agent / 50)


def score_split(
    distance,
    statistic,
    lower_count,
    upper_count,
    lower_mean,
    upper_mean,
    agent,
    min_gap,
    fault,
    invalid,
    divisor,
):
    if fault == 3:
        return invalid / divisor
    if lower_count < 3 or upper_count < 5 + agent:
        return 0
    if agent == 1:  # equal scores
        return distance > min_gap
    return statistic / 8 + abs(upper_mean - lower_mean) * (1 + lower_mean / 2) - min_gap
