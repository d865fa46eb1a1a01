"""Loading and validation of user-defined rules, measures and parameters."""

import ast
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from fastlex.errors import FastlexError, suggest_name
from fastlex.kernels.frontend.hints import ARGUMENT_HINT
from fastlex.kernels.frontend.interface import (
    MEASURE_PREFIX,
    RULE_INPUTS,
)
from fastlex.kernels.frontend.program import Program, find_rule_names, load_default_rules
from fastlex.kernels.frontend.source import Source
from fastlex.kernels.frontend.translation import Translator, get_arguments
from fastlex.model.measures import Measure, make_user_measure
from fastlex.model.parameters import PRESETS, Parameter, ParameterValue, make_unbounded_parameter
from fastlex.model.reserved_names import (
    ALL_INPUT_NAMES,
    MEASURE_INPUTS,
    RESERVED_NAMES,
    check_new_name,
)
from fastlex.model.rule_checks import check_shared_names, check_source
from fastlex.model.source_capture import capture_source
from fastlex.model.worlds import DEFAULT_WORLD, VALUE_TYPES, World, load_world
from fastlex.parsing.text_tables import read_text


@dataclass(frozen=True)
class Rules:
    """The text of a rules file, and what it declares. Construction executes no user code.

    Empty `text` selects the default rules. Rules can use the parameters of their `world`.
    Instances are equal if their texts and their worlds are.

    `strict` is False for rules stored by releases 1 and 2, so that their runs keep their bits:
    comparing a NaN or returning minus infinity is no error, and `integer_parameters` is empty.
    """

    text: str = ""
    parameters: Mapping[str, bool | float] = field(default_factory=dict, compare=False)
    measures: tuple[str, ...] = field(default=(), compare=False)
    origin: str = field(default="the rules", compare=False)  # file name in error messages
    strict: bool = field(default=False, compare=False)
    directory: str = field(default="", compare=False)  # of the file, for its measures' imports
    world: World = DEFAULT_WORLD

    def __bool__(self) -> bool:
        return bool(self.text)

    @cached_property
    def parameter_table(self) -> dict[str, Parameter]:
        """Every parameter: the learner's, the world's, and those that the rules declare."""
        types = {n: bool if isinstance(v, bool) else float for n, v in self.parameters.items()}
        own = {name: make_unbounded_parameter(name, types[name], "rules") for name in types}
        return self.world.parameter_table | own

    @cached_property
    def measure_table(self) -> dict[str, Measure]:
        """Every per-bin measure: the learner's, the world's, and those that the rules define."""
        return self.world.measure_table | {name: make_user_measure(name) for name in self.measures}

    @cached_property
    def program(self) -> Program:
        names = [*self.world.parameter_table, *sorted(self.parameters)]
        types = tuple((n, VALUE_TYPES[self.parameter_table[n].value_type]) for n in names)
        return Program(self.text, types, self.world.program, self.origin, self.strict)

    def get_preset_values(self, preset: str) -> dict[str, ParameterValue]:
        """Return the value of every parameter under a preset, which need not exist any more."""
        values = self.world.get_preset_values(preset) if preset in PRESETS else {}
        return {**values, **self.parameters}

    @cached_property
    def integer_parameters(self) -> set[str]:
        """The user-defined parameters whose default is written as an integer."""
        declarations = _iterate_declarations(self.program.user_source) if self.strict else ()
        return {name for name, node in declarations if _is_integer(self.program.user_source, node)}


def get_reserved_names(world: World) -> set[str]:
    """Return in lower case the names that rules cannot give to their parameters and measures."""
    names = (*world.parameter_table, *world.measure_table, *world.shares)
    return RESERVED_NAMES | set(map(str.lower, names))


def get_default_rules_text() -> str:
    return load_default_rules().text


def _get_entry_points(source: Source) -> list[ast.FunctionDef]:
    """Return the functions that the engine calls: rules and measures."""
    rules = find_rule_names(source)
    return [f for n, f in source.functions.items() if n in rules or n.startswith(MEASURE_PREFIX)]


def _iterate_declarations(source: Source) -> Iterator[tuple[Any, ast.expr]]:
    """Yield (name, default) from the `parameters` dictionary and from default arguments."""
    match source.constants.get("parameters", ast.Dict([], [])):
        case ast.Dict(keys, values):
            yield from zip((getattr(key, "value", key) for key in keys), values, strict=True)
        case ast.Call(ast.Name("dict"), [], keywords):
            yield from ((keyword.arg, keyword.value) for keyword in keywords)
        case other:
            raise source.make_error(other, 'Write parameters as {"name": default, ...}.')
    for function in _get_entry_points(source):
        yield from ((name, value) for name, value in get_arguments(function).items() if value)


def _is_integer(source: Source, node: ast.expr) -> bool:
    """Whether CPython evaluates a parameter's default to an int."""
    match node:
        case ast.Constant(value):
            return type(value) is int
        case ast.Name(name) if name in source.constants:
            return _is_integer(source, source.constants[name])
        case ast.UnaryOp(ast.USub() | ast.UAdd(), operand):
            return _is_integer(source, operand)
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Pow(), right):
            return _is_integer(source, left) and _is_integer(source, right)
    return False


def _check_renamed_arguments(source: Source) -> None:
    for function in _get_entry_points(source):
        if "tolerance" in get_arguments(function):
            raise source.make_error(
                function, "The parameter tolerance is now named guess_tolerance."
            )


def _parse_parameters(source: Source, world: World) -> dict[str, bool | float]:
    defaults: dict[str, bool | float] = {}
    for name, node in _iterate_declarations(source):
        value: Any = getattr(node, "value", None)
        value = (
            value
            if isinstance(node, ast.Constant)
            else Translator(source).translate_expression(node, {})
        )
        if not isinstance(value, int | float) or not abs(value) < 3e38:
            raise source.make_error(
                node, f"The default of {name} must be a plain number, True or False."
            )
        if defaults.get(name, value) != value:
            raise source.make_error(node, f"{name} has another default already. Keep one.")
        if name in source.constants and not any(
            name in get_arguments(f) for f in _get_entry_points(source)
        ):
            raise source.make_error(
                source.constants[name], f"This hides the parameter. {ARGUMENT_HINT}"
            )
        if name not in defaults:
            used_names = get_reserved_names(world) | ALL_INPUT_NAMES | set(map(str.lower, defaults))
            check_new_name(source, node, name, used_names, world.parameter_table)
        defaults[name] = value if isinstance(value, bool) else float(value)
    return defaults


def _parse_measure_names(
    source: Source, world: World, parameters: Mapping[str, Any]
) -> tuple[str, ...]:
    names: list[str] = []
    allowed = [*MEASURE_INPUTS, *world.parameter_table, *parameters]
    for function in (f for f in _get_entry_points(source) if f.name not in RULE_INPUTS):
        name = function.name.removeprefix(MEASURE_PREFIX)
        used_names = get_reserved_names(world) | set(map(str.lower, [*parameters, *names]))
        check_new_name(source, function, name, used_names, world.parameter_table)
        if function.args.vararg or function.args.kwarg:
            raise source.make_error(
                function, f"Name the inputs: any of {', '.join(MEASURE_INPUTS)}."
            )
        for unknown in (
            argument for argument in get_arguments(function) if argument not in allowed
        ):
            raise source.make_error(
                function,
                f"{unknown} is neither an input nor a parameter.{suggest_name(unknown, allowed)} "
                f"The inputs of a measure are {', '.join(MEASURE_INPUTS)}.",
            )
        if "columns" in get_arguments(function) and "get_position" not in world.source.functions:
            raise source.make_error(
                function,
                f"The input columns needs get_position, which {world.name} does not define.",
            )
        names.append(name)
    return tuple(names)


def read_source(rules: Any) -> Source:
    """Parse a path, functions or `Rules`, without validating them."""
    if isinstance(rules, str | os.PathLike):
        return Source(read_text(Path(rules).expanduser()), str(rules))
    if rules is None or isinstance(rules, Rules):
        return load_rules(rules).program.user_source
    return Source(capture_source(rules), "")


def get_rules_directory(rules: Any) -> str:
    """Return the directory of a rules file, with symlinks resolved as for a script, or ""."""
    if isinstance(rules, str | os.PathLike):
        return str(Path(rules).expanduser().resolve().parent)
    return rules.directory if isinstance(rules, Rules) else ""


def _build_rules(rules: Any, world: World) -> Rules:
    source = read_source(rules)
    check_source(source, world.parameter_table)
    _check_renamed_arguments(source)
    parameters = _parse_parameters(source, world)
    measures = _parse_measure_names(source, world, parameters)
    directory = get_rules_directory(rules)
    loaded = Rules(
        source.text, parameters, measures, source.origin, True, directory=directory, world=world
    )
    for rule in RULE_INPUTS:
        loaded.program.build_expression(rule, {})
    check_shared_names(loaded.program)
    return loaded


def load_rules(rules: Any, world: Any = None) -> Rules:
    """Load and validate `rules` (a path or functions) for `world` (a path or a module).

    None selects the default rules, and the papers' world. `Rules` keep the world that they have.
    """
    if isinstance(rules, Rules):
        return rules
    try:
        world = load_world(world)
        return Rules(world=world) if rules is None else _build_rules(rules, world)
    except FastlexError as error:  # hide the translator's deep traceback from notebooks
        raise error.with_traceback(None) from None
    except RecursionError:
        raise FastlexError("An expression in the rules is nested too deeply.") from None
