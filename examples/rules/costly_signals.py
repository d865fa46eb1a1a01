"""Costly signals: an agent learns to stay silent where speaking costs more than `accepted_cost`."""

import math

parameters = {"accepted_cost": 0.2, "temperature": 0.05}


def choose_word(word, speech_value, silence_value, chance, accepted_cost, temperature):
    excess_cost = silence_value - speech_value - accepted_cost
    return word if chance < 1 / (1 + math.exp(excess_cost / temperature)) else -1
