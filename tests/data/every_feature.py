"""Rules that use every input, and all the Python that a rule may."""

import math
from math import sqrt

parameters = {"floor": 0.02, "heat": 0.3, "bold": True}
HALF = 1 / 2


def clipped(value, low=0, high=1):
    return max(low, min(value, high))


def word_weight(strength, use, success, posterior, scale, max_strength, heat, sharpness):
    if 0.2 < strength <= 0.9 and not use > 0.8:
        weight = math.exp((strength - max_strength) / heat)
    elif success or posterior > HALF:
        weight = (strength / scale) ** sharpness + sqrt(use)
    else:
        return 0.01 - use
    return weight * (posterior + 0.1) ** 1.5


def trusts(belief, chance, agrees, bold, agents):
    return agrees or (bold and belief > chance) or chance < 1 / (10 * agents)


def was_right(error, mean_error, reward):
    return reward == 1 if error > mean_error else abs(error - mean_error) < 0.3


def new_use(use, heard, share, said, reward, use_rate, floor):
    goal, rate = floor, use_rate
    if heard:
        goal = HALF + share / 2
        if said:
            rate *= HALF + reward / 2
    use += rate * (goal - use)
    return use


def new_score(score, guessed, right, deciding, share, count, utterances, reward, feedback_rate):
    change = feedback_rate * math.log(1 + count) / utterances * (1 if guessed == right else -1)
    if not deciding:
        change = -abs(change) * share * (reward != 0)
    return clipped(score + change, high=0.99)


def measure_synonyms(strengths, floor):
    return (strengths > floor).sum(axis=-1).mean(axis=(1, 2))


def measure_spread(columns, preferred_words, step):
    return columns.std(axis=1) + preferred_words.max(axis=(1, 2)) + step
