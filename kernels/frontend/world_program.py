"""A world file as expressions: one procedure for each entry point of world_interface.py."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from fastlex.errors import FastlexError
from fastlex.kernels.frontend.expressions import (
    Expression,
    get_value_type,
)
from fastlex.kernels.frontend.interface import BOOL_TYPE, FLOAT_TYPE
from fastlex.kernels.frontend.source import Source
from fastlex.kernels.frontend.translation import get_arguments
from fastlex.kernels.frontend.world_draws import DrawSites
from fastlex.kernels.frontend.world_interface import (
    COUNT_PREFIX,
    ENTRY_POINTS,
)
from fastlex.kernels.frontend.world_procedures import EntryTranslator, Procedure, translate_defaults
from fastlex.kernels.frontend.world_translation import (
    FieldKey,
    WorldTranslator,
)


def parse_world(text: str, origin: str) -> Source:
    return Source(text, origin, class_names=("World", "Agent"))


def get_space_parameters(source: Source) -> tuple[str, ...]:
    return tuple(get_arguments(source.functions["get_spaces"]))


@dataclass(frozen=True)
class WorldProgram:
    """The compiled part of a world file. Creating or translating one runs none of its text.

    `parameter_types` lists every parameter that its functions may ask for.
    """

    text: str
    parameter_types: tuple[tuple[str, str], ...] = field(hash=False)
    sensor_names: tuple[str, ...]
    action_names: tuple[str, ...]
    origin: str = field(compare=False)

    def __reduce__(self) -> Any:
        """Leave the cached translation out, which is too deep to pickle."""
        names = self.sensor_names, self.action_names
        return WorldProgram, (self.text, self.parameter_types, *names, self.origin)

    @cached_property
    def source(self) -> Source:
        return parse_world(self.text, self.origin)

    @cached_property
    def field_defaults(self) -> dict[FieldKey, Expression]:
        """The initial value of each field, with the field's type, in the order of the rows."""
        translator = WorldTranslator(self.source, {}, None)
        return translate_defaults(translator, "world") | translate_defaults(translator, "agent")

    def get_field_types(self, owner: str) -> dict[str, str]:
        defaults = self.field_defaults.items()
        return {name: get_value_type(value) for (key, name), value in defaults if key == owner}

    @property
    def space_parameters(self) -> tuple[str, ...]:
        return get_space_parameters(self.source)

    def get_switch_names(self) -> list[str]:
        """Return the boolean parameters that shape the spaces, which are constant per batch."""
        arguments = self.space_parameters
        return [n for n, t in self.parameter_types if t == BOOL_TYPE and n in arguments]

    @cached_property
    def counter_names(self) -> list[str]:
        names = (name for name in self.source.functions if name.startswith(COUNT_PREFIX))
        return [name.removeprefix(COUNT_PREFIX) for name in names]

    @cached_property
    def world_draw_count(self) -> int:
        return DrawSites(self.source).count_sites("update_world")

    @cached_property
    def has_integer_positions(self) -> bool:
        position = EntryTranslator(self, "get_position").call_function("get_position")
        return get_value_type(position) != FLOAT_TYPE

    @cached_property
    def procedures(self) -> dict[str, Procedure]:
        try:
            return {name: EntryTranslator(self, name).translate_entry() for name in ENTRY_POINTS}
        except RecursionError:
            raise FastlexError(f"{self.origin}: an expression is nested too deeply.") from None

    def make_failure_error(self, code: int, value_bits: Any, context: str) -> FastlexError:
        """`code` is a check's index times the number of entry points, plus the entry's, plus 1."""
        check_index, entry_index = divmod(code - 1, len(ENTRY_POINTS))
        function_name, check = list(self.procedures.values())[entry_index].checks[check_index]
        value = (
            value_bits.view("float32") if get_value_type(check.value) == FLOAT_TYPE else value_bits
        )
        message = check.message.replace("{}", str(value))
        return self.source.make_error(
            check.location, f"{message}\nThis was in {function_name}, {context}."
        )
