"""Array-valued measures with each kind of axis."""

from typing import Annotated

import numpy as np


def measure_votes(preferred_words, words) -> Annotated[np.ndarray, "meaning", "word"]:
    return (preferred_words[..., None] == np.arange(words)).sum(axis=1)


def measure_same(preferred_words) -> Annotated[np.ndarray, "agent", "other=agents"]:
    return (preferred_words[:, :, None] == preferred_words[:, None]).mean(axis=-1)


def measure_extremes(strengths) -> Annotated[np.ndarray, "end=2"]:
    totals = strengths.max(axis=-1).reshape(len(strengths), -1)
    return np.stack([totals.min(axis=1), totals.max(axis=1)], axis=1)


def measure_known(preferred_words):
    return (preferred_words >= 0).mean(axis=(1, 2))
