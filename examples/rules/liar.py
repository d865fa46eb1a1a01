"""Liars: a lying agent says its most probable word for the situations that it is not in."""

parameters = {"lies": False, "lie_rate": 1.0}


def choose_word(word, other_word, chance, lies, lie_rate):
    return other_word if lies and other_word >= 0 and chance < lie_rate else word
