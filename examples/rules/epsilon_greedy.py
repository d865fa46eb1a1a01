"""Epsilon-greedy exploration: a random leaf with probability epsilon, and else the best one."""

parameters = {"epsilon": 0.05}


def score_leaf(value, chance, shared_chance, epsilon):
    return chance if shared_chance < epsilon else value
