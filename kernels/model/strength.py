"""The strength of an association between a situation and a word. The host uses this too."""

from typing import Any


def mix_scores(use: Any, success: Any, use_weight: Any) -> Any:
    """Return the strength of de Jong (1999): a weighted mean of use and success."""
    return use_weight * use + (1.0 - use_weight) * success
