"""Checks that a rules file has no code which the translator would ignore or read differently."""

import ast
from collections.abc import Container

from fastlex.errors import Option, suggest_name
from fastlex.kernels.frontend.interface import (
    MEASURE_PREFIX,
    RULE_INPUTS,
    UNRESERVED_RULES,
    is_entry_point,
)
from fastlex.kernels.frontend.program import (
    Program,
    find_rule_names,
    is_user_defined,
    load_default_rules,
)
from fastlex.kernels.frontend.source import Source
from fastlex.kernels.frontend.translation import get_arguments
from fastlex.model.source_checks import (
    check_bindings,
    check_compiled_names,
    find_names,
    find_reachable_names,
    iterate_bindings,
)


def _dump_behaviour(function: ast.FunctionDef) -> tuple[list[str], list[str]]:
    """Return the argument names and the statements of `function`, without its docstring."""
    statements = function.body[ast.get_docstring(function) is not None :]
    return list(get_arguments(function)), list(map(ast.dump, statements))


def _check_default_helpers(source: Source) -> None:
    """The default rules always call their own `moved`, so only user rules can use another."""
    reachable = find_reachable_names(source, find_rule_names(source))
    for name, _, node in iterate_bindings(source):
        original = load_default_rules().functions.get(name)
        if not original or name in reachable or name in RULE_INPUTS:
            continue
        if not isinstance(node, ast.FunctionDef) or _dump_behaviour(node) != _dump_behaviour(
            original
        ):
            raise source.make_error(
                node,
                f"{name} is edited, but no rule in this file calls it. Rename it, or add the "
                "rules that should use it: `fastlex rules` prints them.",
            )


def _check_unused_names(source: Source) -> None:
    """Reject uncalled functions, and unused names that resemble a rule: they may be misspelt."""
    reachable = find_reachable_names(source, filter(is_entry_point, source.functions))
    mentioned = find_names(source.module, ast.Load)
    for name, _, node in iterate_bindings(source):
        if name in reachable or name in load_default_rules().functions or is_entry_point(name):
            continue
        is_literal = isinstance(source.constants.get(name), ast.Constant)
        suggestion = "" if is_literal else suggest_name(name, RULE_INPUTS)
        if suggestion or (name in source.functions and name not in mentioned):
            raise source.make_error(
                node,
                f"{name} is not a rule, and nothing calls it.{suggestion} "
                f"The rules are {', '.join(RULE_INPUTS)} and {MEASURE_PREFIX}NAME.",
            )


def check_shared_names(program: Program) -> None:
    """Reject a name that could mean both a rule and a helper, or an input and a parameter."""
    source, parameter_names = program.user_source, dict(program.parameter_types).keys()
    for rule in filter(source.functions.get, UNRESERVED_RULES):
        function, inputs = source.functions[rule], RULE_INPUTS[rule].keys()
        arguments = get_arguments(function)
        if rule not in program.user_rule_names:
            required = {name for name, default in arguments.items() if not default}
            if required <= inputs | parameter_names:
                raise source.make_error(
                    function,
                    f"{rule} could be the rule of that name, but another function calls it. "
                    "Rename it if it is a helper. If it is the rule, move the code that both "
                    "need into a helper.",
                )
        elif (names := inputs & parameter_names & arguments.keys()) and is_user_defined(
            program, rule
        ):
            raise source.make_error(
                function,
                f"{min(names)} is both an input of {rule} and a parameter. Rename the parameter.",
            )


def check_source(source: Source, parameter_names: Container[str]) -> None:
    """Raise RuleError at the first line that would not have the effect that it has in CPython."""
    mentioned = find_names(source.module, ast.Load)

    def is_reserved(name: str) -> bool:
        return is_entry_point(name) and not (name in UNRESERVED_RULES and name in mentioned)

    check_bindings(source, lambda name: is_reserved(name) or name == "parameters")
    _check_default_helpers(source)
    _check_unused_names(source)
    for name, value in source.constants.items():
        if is_reserved(name):
            raise source.make_error(value, f"Write {name} with def.")
        if name in parameter_names:
            raise source.make_error(
                value, t"This does not change the parameter {name}. Use {Option('set')}."
            )
    if not any(map(is_entry_point, source.functions)):
        raise source.make_error(
            1, "There is no rule or measure here. `fastlex rules` prints a start."
        )
    check_compiled_names(source, find_rule_names(source))
