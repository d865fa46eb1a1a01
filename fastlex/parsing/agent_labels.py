"""Normalization, validation and ordering of the agent labels in a network file."""

import re
import unicodedata
from collections.abc import Collection, Iterable

from fastlex.errors import FastlexError
from fastlex.parsing.text_tables import SPREADSHEET_ERROR

NUMBER_PATTERN = re.compile(r"(?i)[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?")
_GROUPED_NUMBER = re.compile(r"[1-9]\d{0,2}([., ]\d{3})+")
_INTEGER_AS_FLOAT = re.compile(r"(?i)\d+[.,]0+|\d(\.\d+)?e\+0\d")
# Case-sensitive, because Nan and Nat are names.
_MISSING = {"", "NA", "NaN", "nan", "NAN", "<NA>", "NaT", "N/A", "n/a", "NULL", "null", "None"}
MISSING_HINT = "If that is an agent's name, rename it, or pass a NetworkX graph."


def is_missing(name: str) -> bool:
    """Whether `name` is how a program writes a missing value or a failed formula."""
    return name in _MISSING or bool(SPREADSHEET_ERROR.fullmatch(name))


def sort_labels(labels: Iterable[str]) -> list[str]:
    """Sort in natural order, so that a2 comes before a10."""
    return sorted(
        labels, key=lambda label: (re.sub(r"\d+", lambda n: n[0].zfill(30), label), label)
    )


def _normalize_label(cell: str, has_plain_numbers: bool) -> str:
    """Normalize whitespace and numbers. 1200.0, 1.2e+03 and, beside 12, 1,200 all mean 1200."""
    name = " ".join(unicodedata.normalize("NFKC", cell).split())
    if has_plain_numbers and _GROUPED_NUMBER.fullmatch(name):
        return re.sub(r"\D", "", name)
    if _INTEGER_AS_FLOAT.fullmatch(name) and (value := float(name.replace(",", "."))).is_integer():
        return str(int(value))
    return name


def _check_labels(labels: list[str]) -> None:
    """Reject labels that are probably typos, comments or totals instead of agents."""
    text_labels = [label for label in labels if not NUMBER_PATTERN.fullmatch(label)]
    if 0 < len(text_labels) <= len(labels) / 5:
        raise FastlexError(
            f"most agents are numbers, but one is {text_labels[0]!r}. Is it an agent?"
        )
    seen: dict[str, str] = {}
    names = set(labels)
    for text in text_labels:
        if text[0] in "#%" and (text[1:] in names or text[1:].isdigit()):
            raise FastlexError(
                f"{text!r} may be an agent, or start a comment. Put a space after {text[0]} for a "
                "comment, or rename the agent."
            )
        if any(unicodedata.category(character) == "Cc" for character in text):
            raise FastlexError(f"the name {text!r} has an invisible control character. Remove it.")
        if len(text) > 2 and (other := seen.setdefault(text.casefold().rstrip("."), text)) != text:
            raise FastlexError(
                f"{other!r} and {text!r} may be one agent or two. Spell them alike, or rename one."
            )


def normalize_labels(cells: Collection[str]) -> dict[str, str]:
    """Map each of `cells` to its agent's label."""
    has_plain_numbers = any(map(str.isdigit, cells))
    labels = {cell: _normalize_label(cell, has_plain_numbers) for cell in cells}
    _check_labels(sorted(set(labels.values())))
    return labels
