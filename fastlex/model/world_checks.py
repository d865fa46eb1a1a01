"""Checks that a world file is complete, and has no code that the translator would ignore."""

import ast
from typing import Any

from fastlex.errors import Option, suggest_name
from fastlex.kernels.frontend.source import Source
from fastlex.kernels.frontend.translation import get_arguments
from fastlex.kernels.frontend.world_interface import (
    COUNT_PREFIX,
    FUNCTION_INPUTS,
    MAX_COUNTER_COUNT,
    OPTIONAL_FUNCTIONS,
    get_function_role,
)
from fastlex.kernels.frontend.world_program import get_space_parameters
from fastlex.kernels.worlds.spec import WorldSpec
from fastlex.model.function_sources import get_class_fields
from fastlex.model.parameters import LEARNER_PARAMETERS
from fastlex.model.reserved_names import ALL_INPUT_NAMES, RESERVED_NAMES, check_new_name
from fastlex.model.source_checks import (
    check_bindings,
    check_compiled_names,
    find_names,
    find_reachable_names,
)
from fastlex.model.world_declarations import TABLE_EXAMPLES, iterate_entries, read_defaults

INPUT_NAMES = {name for inputs in FUNCTION_INPUTS.values() for name in inputs} - {"actions"}
# The columns of a trace that do not come from the world
TRACE_COLUMNS = [
    "step",
    "agent",
    "role",
    "situation",
    "word",
    "heard",
    "guess",
    "deciding_word",
    "belief",
    "trusts",
    "reward",
]


def _check_functions(source: Source) -> None:
    entry_points = list(filter(get_function_role, source.functions))
    reachable, mentioned = find_reachable_names(source, entry_points), find_names(source.module)
    for name, function in source.functions.items():
        hint = suggest_name(name, FUNCTION_INPUTS)
        if name not in reachable and (name not in mentioned or hint):
            raise source.make_error(
                function,
                f"{name} is not one of a world's functions, and nothing calls it.{hint} They are "
                f"{', '.join(FUNCTION_INPUTS)}NAME.",
            )
    for name in FUNCTION_INPUTS:
        if name not in source.functions and name not in OPTIONAL_FUNCTIONS:
            raise source.make_error(1, f"A world needs `def {name}`. `fastlex world` prints one.")
    for function in (source.functions[name] for name in entry_points):
        if any(get_arguments(function).values()):
            message = 'Arguments take no defaults here. Write parameters = {"name": default}.'
            raise source.make_error(function, message)
    counters = [source.functions[name] for name in entry_points if name.startswith(COUNT_PREFIX)]
    for function in counters[MAX_COUNTER_COUNT:]:
        raise source.make_error(function, f"The limit is {MAX_COUNTER_COUNT} count functions.")
    check_compiled_names(source, set(entry_points) - {"get_spaces"}, allows_attributes=True)


def _check_declared_names(source: Source) -> None:
    used_names = RESERVED_NAMES | ALL_INPUT_NAMES | INPUT_NAMES
    declared: list[tuple[str, ast.AST]] = [
        (name.removeprefix(COUNT_PREFIX), function)
        for name, function in source.functions.items()
        if name.startswith(COUNT_PREFIX)
    ]
    for table in ("parameters", "shares"):
        declared += [(name, node) for name, _, node in iterate_entries(source, table)]
    for name, node in declared:
        check_new_name(source, node, name, used_names)
        if name.startswith("_"):
            raise source.make_error(node, f"The name {name} must start with a letter.")
        used_names.add(name.lower())


def check_world_source(source: Source) -> None:
    """Raise RuleError at the first line that would not have the effect that it has in CPython."""
    check_bindings(source, lambda name: bool(get_function_role(name)) or name in TABLE_EXAMPLES)
    _check_declared_names(source)
    defaults, mentioned = read_defaults(source), find_names(source.module)
    for name, value in source.constants.items():
        if get_function_role(name):
            raise source.make_error(value, f"Write {name} with def.")
        if name in defaults or name in LEARNER_PARAMETERS:
            message = t"This does not change the parameter {name}. Use {Option('set')}."
            raise source.make_error(value, message)
        is_unused = isinstance(value, ast.Dict) and name not in {*TABLE_EXAMPLES, *mentioned}
        if is_unused and (hint := suggest_name(name, TABLE_EXAMPLES)):
            raise source.make_error(value, f"Nothing uses {name}.{hint}")
    _check_functions(source)
    for name in set(get_space_parameters(source)) - defaults.keys():
        raise source.make_error(
            source.functions["get_spaces"],
            f"{name} is not in the world's parameters, and get_spaces can use only those."
            f"{suggest_name(name, defaults)}",
        )


def check_constants_unchanged(source: Source, namespace: dict[str, Any]) -> None:
    """Compiled code reads definitions, so running the file must not have changed their values."""
    roots = {name for name in source.functions if get_function_role(name)} - {"get_spaces"}
    roots = roots.union(*map(find_names, source.classes.values()))
    reachable, original = find_reachable_names(source, roots), dict(namespace)
    for name, definition in (source.constants | source.classes).items():
        is_list = name in reachable and isinstance(namespace[name], list | tuple)
        if isinstance(definition, ast.ClassDef):
            exec(ast.unparse(definition), original)
        elif is_list:
            original[name] = eval(ast.unparse(definition), original)
        else:
            continue
        if _describe_value(original[name]) != _describe_value(namespace[name]):
            raise source.make_error(
                definition,
                f"{name} changes when the file or get_spaces runs, which compiled code cannot "
                "follow. Keep it constant, and use parameters for values that vary.",
            )


def _describe_value(value: Any) -> str:
    return repr(get_class_fields(value) if isinstance(value, type) else value)


def check_world_names(source: Source, spec: WorldSpec) -> None:
    """Actions are arguments of functions, and sensors and actions are columns of a trace."""
    function, used_names = source.functions["get_spaces"], set(TRACE_COLUMNS)
    for name in spec.sensors:
        check_new_name(source, function, name, used_names)
        used_names.add(name.lower())
    for name in spec.actions:
        check_new_name(source, function, name, used_names | INPUT_NAMES)
        if name in read_defaults(source) or name in LEARNER_PARAMETERS:
            raise source.make_error(function, f"The action {name} has the name of a parameter.")
        used_names.add(name.lower())
