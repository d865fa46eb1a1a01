"""Text for estimates, times and p-values."""

import math
from collections.abc import Mapping
from typing import Any

SIGNIFICANT_DIGITS = 2
MAX_DECIMALS = 9  # smaller differences between 32-bit measures are rounding errors
MIN_P_VALUE = 1e-300  # smaller p-values may underflow to 0


def format_estimate(value: float, low: float, high: float) -> tuple[str, str]:
    """Return the texts of `value` and of its interval, with a common number of decimals.

    `value` and the width `high - low` both get at least SIGNIFICANT_DIGITS significant digits.
    """
    if math.isnan(value):
        return "-", ""
    decimals = 0 if abs(value) >= 100 else 3
    for magnitude in (abs(value), high - low):
        if 10**-MAX_DECIMALS < magnitude < math.inf:
            decimals = max(decimals, SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(magnitude)))
    format_number = f"{{:z,.{min(decimals, MAX_DECIMALS)}f}}".format
    interval = "" if math.isnan(low) else f"{format_number(low)} to {format_number(high)}"
    return format_number(value), interval


def format_time(steps: float, limit: int, is_difference: bool) -> str:
    """An infinite time is censored: it exceeds `limit`, the latest observable time."""
    if math.isinf(steps):
        return f"{steps:+}" if is_difference else f"over {limit:,}"
    return "-" if math.isnan(steps) else f"{steps:,.0f}"


def format_summary_row(
    row: Mapping[str, Any], time_limits: Mapping[str, int], is_difference: bool
) -> tuple[str, str]:
    """Return the texts of a row's value and interval. `time_limits` is the attribute "limits"."""
    numbers = row["value"], row["low"], row["high"]
    if (limit := time_limits.get(row["measure"])) is None:
        return format_estimate(*numbers)
    value, low, high = (format_time(steps, limit, is_difference) for steps in numbers)
    return value, "" if math.isnan(row["low"]) else f"{low} to {high}"


def format_p_value(p_value: float) -> str:
    if math.isnan(p_value):
        return "-"
    return f"<{MIN_P_VALUE:g}" if p_value < MIN_P_VALUE else f"{p_value:.3g}"
