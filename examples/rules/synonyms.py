"""Synonymy: the words that an agent has for one meaning."""

parameters = {"least_strength": 0.1}


def measure_synonyms(strengths, least_strength):
    return (strengths > least_strength).sum(axis=-1).mean(axis=(1, 2))
