"""Softmax speaking: the lower the temperature, the more surely the strongest word is said."""

import math

parameters = {"temperature": 0.1}


def word_weight(strength, max_strength, temperature):
    return math.exp((strength - max_strength) / temperature)
