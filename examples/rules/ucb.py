"""Upper confidence bound (UCB) exploration: rarely chosen leaves get a bonus."""

import math

parameters = {"confidence": 1.0}


def score_leaf(value, count, total_count, confidence):
    return value + confidence * math.sqrt(math.log(total_count + 1) / (count + 1))
