"""The errors and warnings that users see, and suggestions for misspelt names.

A message that names an option is a template string that holds an `Option`. `str(error)` writes the
option as a Python keyword, and `format(error, "cli")` as a command-line flag. To extend an error's
message, interpolate the error into another template string: an f-string would lose its options.

>>> error = FastlexError(t"Pick one, as in {Option('at', {'noise': 0.5, 'memory': True})}.")
>>> print(error)
Pick one, as in at={"noise": 0.5, "memory": True}.
>>> print(format(FastlexError(t"a.h5: {error}"), "cli"))
a.h5: Pick one, as in --at noise=0.5 --at memory=true.
"""

import difflib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from string.templatelib import Interpolation, Template, convert

CLI_FORMAT = "cli"  # the format spec that writes options as flags

type Message = str | Template


def _format_literal(value: object) -> str:
    if isinstance(value, dict):
        pairs = (f"{_format_literal(key)}: {_format_literal(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if value is ...:
        return "..."
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else str(value)


def _format_argument(value: object) -> str:
    return value if isinstance(value, str) else str(value).lower().removesuffix(".0")


@dataclass(frozen=True)
class Option:
    """An option that a message names.

    Parameters
    ----------
    name
        The Python keyword. The name "set" stands for the keywords that set model parameters.
    value
        An example value, if any: True for a switch, a dict for an option that takes NAME=VALUE.
    flag
        The command-line text, where it does not follow from `name` and `value`.
    """

    name: str
    value: object = None
    flag: str = ""

    def __format__(self, spec: str) -> str:
        return self._format_flag() if spec == CLI_FORMAT else format(str(self), spec)

    def __str__(self) -> str:
        if self.name == "set" and self.value is None:
            return "a keyword"
        return f"{self.name}={'' if self.value is None else _format_literal(self.value)}"

    def _format_flag(self) -> str:
        flag = self.flag or "--" + self.name.replace("_", "-")
        if self.flag or self.value is None or self.value is True:
            return flag
        if isinstance(self.value, dict):
            return " ".join(f"{flag} {key}={_format_argument(v)}" for key, v in self.value.items())
        return f"{flag} {_format_argument(self.value)}"


OVERWRITE = Option("overwrite", True)


def _flatten_message(message: Message) -> Iterator[str | Option]:
    """Yield text and options. Other values become text, so that the result can be pickled."""
    for part in message if isinstance(message, Template) else [message]:
        match part:
            case Interpolation(Option() as option):
                yield option
            case Interpolation(Template() as template):
                yield from _flatten_message(template)
            case Interpolation(_StructuredException() as error, _, None):
                yield from error.parts
            case Interpolation(value, _, conversion, spec):
                yield format(convert(value, conversion), spec)
            case _:
                yield part


class _StructuredException(Exception):
    def __init__(self, message: Message = "") -> None:
        self.parts = tuple(_flatten_message(message))
        super().__init__("".join(map(str, self.parts)))

    def __format__(self, spec: str) -> str:
        if spec != CLI_FORMAT:
            return format(str(self), spec)
        return "".join(format(p, spec) if isinstance(p, Option) else str(p) for p in self.parts)


class FastlexError(_StructuredException):
    """The exception for invalid input or an unusable environment. Its message names the cause."""


class FastlexWarning(_StructuredException, UserWarning):
    """A warning whose message can hold options."""


def suggest_name(name: str, choices: Iterable[str], min_similarity: float = 0.7) -> str:
    """Return a question that names the choice most similar to `name`, or "" if there is none."""
    matches = difflib.get_close_matches(name, list(choices), n=1, cutoff=min_similarity)
    return f" Did you mean '{matches[0]}'?" if matches else ""


def resolve_name(name: object, choices: Iterable[str], kind: str) -> str:
    """Return the choice that matches `name`, ignoring case, or raise with a suggestion."""
    choices = list(choices)
    if isinstance(name, str) and name in choices:
        return str(name)
    normalized = str(name).strip().lower().replace("-", "_").replace(" ", "_")
    for choice in choices:
        if choice.lower().replace("-", "_") == normalized:
            return choice
    superstrings = [choice for choice in choices if len(normalized) > 2 and normalized in choice]
    hint = suggest_name(normalized, choices, 0.6) or suggest_name(normalized, superstrings[:1], 0)
    hint = hint or f" Choose from: {', '.join(choices)}."
    raise FastlexError(f"Unknown {kind} {str(name)!r}.{hint}")
