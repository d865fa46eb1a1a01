"""Parsing of numbers, lists, ranges and mappings. `field` names the input in error messages."""

import re
import struct
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal, InvalidOperation
from itertools import pairwise
from typing import Any

from fastlex.errors import FastlexError, resolve_name

MAX_VALUES = 10**6
GROUPED_DIGITS_PATTERN = r"[1-9]\d{0,2}(,\d{3})+"  # as in 10,000
ROUNDING_TOLERANCE = 1e-12  # maximum relative error attributed to float arithmetic


def parse_decimal(value: Any, field: str) -> Decimal:
    try:
        number = Decimal(str(value).strip().replace("\N{MINUS SIGN}", "-"))
    except InvalidOperation:
        hint = " Write one number, without commas." if "," in str(value) else ""
        raise FastlexError(f"{field} must be a number, not {str(value)!r}.{hint}") from None
    if not number.is_finite() or abs(number.adjusted()) > 300:
        raise FastlexError(
            f"{field} must be a finite number with an exponent from -300 to 300, not {value}."
        )
    return number


def round_if_integer(number: Decimal) -> int | None:
    """Return the integer within rounding error of `number` (8 for 7.999999999999999), or None."""
    nearest = round(number)
    is_close = number == nearest or abs(number - nearest) <= min(
        ROUNDING_TOLERANCE * abs(nearest), 1e-4
    )
    return nearest if is_close else None


def strip_float_error(value: float) -> float:
    """Turn 0.30000000000000004 into 0.3, but only if both have the same float32 value."""
    rounded = float(f"{value:.7g}")
    is_close = abs(rounded - value) <= ROUNDING_TOLERANCE * abs(value) and abs(value) < 1e38
    return rounded if is_close and struct.pack("f", rounded) == struct.pack("f", value) else value


def parse_int(value: Any, field: str, low: int, high: int) -> int:
    integer = round_if_integer(parse_decimal(value, field))
    if integer is None or not low <= integer <= high:
        raise FastlexError(f"{field} must be an integer from {low:,} to {high:,}, not {value}.")
    return integer


def format_value(value: Any) -> str:
    """Format `value` in command-line syntax: true, 2, 0.5."""
    return value if isinstance(value, str) else str(value).lower().removesuffix(".0")


def parse_list(values: Any, field: str) -> list[Any]:
    """Return the entries of an iterable, of comma-separated text, or of a single value."""
    if isinstance(values, str):
        if joined := re.search(r"[\d.]*\d,0\d+", values):
            raise FastlexError(
                f"{field} has {joined[0]}, but commas separate values. "
                "Write each number without commas, as in 1000 or 0.05."
            )
        values = [item.strip() for item in values.strip(" []").split(",") if item.strip()]
    elif isinstance(values, range) and len(values[: MAX_VALUES + 1]) > MAX_VALUES:
        raise FastlexError(f"{field} has more than {MAX_VALUES:,} values.")
    elif hasattr(values, "__array__"):
        values = values.__array__().ravel()
    entries = list(values) if isinstance(values, Iterable) else [values]
    if not entries:
        raise FastlexError(f"{field} has an empty list of values.")
    return entries


def parse_nested_list(values: Any, field: str) -> list[Any]:
    """Flatten the values of a repeatable flag, each of which may be a list."""
    return [entry for item in parse_list(values, field) for entry in parse_list(item, field)]


def _expand_linear_range(text: str, field: str) -> list[Decimal]:
    start, stop, step = (parse_decimal(part, f"{field}'s range") for part in text.split(":"))
    if step <= 0 or stop < start:
        raise FastlexError(f"{field}={text} must rise from start to stop by a step above 0.")
    count = int((stop - start) / step) + 1
    if count > MAX_VALUES:
        raise FastlexError(f"{field}={text} has more than {MAX_VALUES:,} values.")
    return [start + i * step for i in range(count)]


def _expand_log_range(text: str, field: str, is_integer: bool) -> list[Any]:
    _, first, last, length = text.split(":")
    start, stop = (float(parse_decimal(end, f"{field}'s range")) for end in (first, last))
    count = parse_int(length, f"The count in {field}={text}", 2, MAX_VALUES)
    if not 0 < start < stop:
        raise FastlexError(f"{field}={text} must rise from a start above 0.")
    values = [start * (stop / start) ** (i / (count - 1)) for i in range(count)]
    if is_integer:
        return sorted({round(value) for value in values})
    return [start, *(f"{value:.6g}" for value in values[1:-1]), stop]


def _snap_to_zero(values: list[Any]) -> list[Any]:
    """Correct near-zero entries of an arithmetic sequence, as in np.arange(-0.3, 0.4, 0.1)."""
    if len(values) < 3 or not all(isinstance(value, float) for value in values):
        return values
    step = values[1] - values[0]
    error = ROUNDING_TOLERANCE * abs(step) * len(values)
    if all(abs(after - before - step) < error for before, after in pairwise(values)):
        return [0.0 if abs(value) < error else value for value in values]
    return values


def expand_ranges(values: Any, field: str, is_integer: bool) -> list[Any]:
    """Parse a list, and expand its `start:stop:step` and `log:start:stop:count` entries."""
    expanded: list[Any] = []
    for item in _snap_to_zero(parse_list(values, field)):
        if not isinstance(item, str) or ":" not in item:
            expanded.append(item)
        elif item.count(":") == 3 and item.lower().startswith("log"):
            expanded += _expand_log_range(item, field, is_integer)
        elif item.count(":") == 2:
            expanded += _expand_linear_range(item, field)
        else:
            raise FastlexError(
                f"{field}={item} is not a range. Write start:stop:step or log:start:stop:count."
            )
    return expanded


def normalize_keys(mapping: Any, field: str, normalize: Callable[[Any], str]) -> dict[str, Any]:
    """Return `mapping` with `normalize` applied to its keys, which must stay distinct."""
    if not isinstance(mapping, Mapping):
        raise FastlexError(f"{field} must be a table of names and values.")
    normalized: dict[str, Any] = {}
    for key, value in mapping.items():
        name = normalize(key)
        if name in normalized:
            raise FastlexError(f"{name} is given twice in {field}.")
        normalized[name] = value
    return normalized


def validate_keys(
    mapping: Any, field: str, keys: Iterable[str], kind: str = "key"
) -> dict[str, Any]:
    """Return `mapping` with each key resolved to its spelling in `keys`. Reject other keys."""
    return normalize_keys(mapping, field, lambda key: resolve_name(key, keys, kind))


def parse_assignments(texts: Iterable[str] | None, flag: str) -> dict[str, str]:
    """Convert the `name=value` arguments of `flag` to a dictionary."""
    assignments: dict[str, str] = {}
    for text in texts or ():
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals:
            raise FastlexError(f"{flag} takes name=value, not {text!r}.")
        if name.lower() in assignments:
            raise FastlexError(f"{name} is given twice with {flag}.")
        assignments[name.lower()] = value
    return assignments
