"""Bit fields and formulas that host and kernel share. They accept scalars, arrays and vectors.

All sensor values, or all lower or upper bounds of a situation, share one int32 (see boxes.py).

A leaf's tag holds, for each action from bit 0 up, its interval's start and its length minus 1. From
the bit `histogram_shift` up it holds its histogram's index plus 1, or 0 if it has none yet.

A tree node's origin is `parent_index << ORIGIN_SHIFT | the sensor or action that was split`.
worlds/spec.py derives the widths of the fields from the world's spaces.
"""

from typing import Any

ORIGIN_SHIFT = 3


def get_byte(packed: Any, index: Any) -> Any:
    """Return an item of a setting that holds one byte per sensor or action."""
    return packed >> 8 * index & 0xFF


def unpack_interval(tag: Any, shift: Any, bit_count: Any) -> tuple[Any, Any]:
    """Return the start and length of an action's interval in a leaf's tag."""
    mask = (1 << bit_count) - 1
    return tag >> shift & mask, (tag >> shift + bit_count & mask) + 1


def evaluate_average(base: Any, delta: Any, decay: Any) -> Any:
    """Return the present value of a moving average (see moving_average.py)."""
    return base * (1.0 - decay) + delta
