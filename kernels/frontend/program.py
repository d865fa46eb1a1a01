"""The compiled code of a run: the rules, each the user's or the default, and the world."""

import ast
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from fastlex.errors import FastlexError, suggest_name
from fastlex.kernels.frontend.expressions import (
    MAX_EXACT_INTEGER,
    Expression,
    Node,
    are_equal,
    get_value_type,
    make_and,
    make_arithmetic,
    make_comparison,
    make_select,
    make_variable,
    to_float,
    to_int,
)
from fastlex.kernels.frontend.interface import (
    BOOL_TYPE,
    BOOLEAN_RULES,
    FLOAT_TYPE,
    INT_TYPE,
    INVALID_WORD,
    RULE_BITS,
    RULE_INPUTS,
    UNRESERVED_RULES,
    WORD_RULE,
)
from fastlex.kernels.frontend.source import Source
from fastlex.kernels.frontend.translation import Translator, get_arguments
from fastlex.kernels.frontend.world_program import WorldProgram
from fastlex.kernels.target import Target


@cache
def load_default_rules() -> Source:
    path = Path(__file__).parents[1] / "model" / "default_rules.py"
    return Source(path.read_text(encoding="utf-8"), "The papers' rules")


def find_rule_names(source: Source) -> set[str]:
    """Return the rules in a file. One of UNRESERVED_RULES is a helper if a function calls it."""
    nodes = (node for function in source.functions.values() for node in ast.walk(function))
    callees = {ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)}
    return (RULE_INPUTS.keys() & source.functions.keys()) - callees.intersection(UNRESERVED_RULES)


def _convert_to_word(value: Expression) -> Expression:
    """Return `value` as an int32, or INVALID_WORD if it has a fraction, is huge or is NaN."""
    if get_value_type(value) != FLOAT_TYPE:
        return to_int(value)
    is_small = make_comparison("<", make_arithmetic("abs", value), MAX_EXACT_INTEGER)
    word = Node("int", INT_TYPE, (value,))
    return make_select(make_and(is_small, make_comparison("==", word, value)), word, INVALID_WORD)


def _describe_unknown_argument(name: str, rule: str, valid_names: Iterable[str]) -> str:
    inputs = f"The inputs of {rule} are {', '.join(RULE_INPUTS[rule])}."
    if other_rules := [other for other in RULE_INPUTS if name in RULE_INPUTS[other]]:
        return f"{name} is an input only of {' and '.join(other_rules)}. {inputs}"
    return (
        f"{name} is neither an input nor a parameter.{suggest_name(name, valid_names)} {inputs} "
        f'To add a parameter, write parameters = {{"{name}": 0.1}}.'
    )


@dataclass(frozen=True)
class Program:
    """`text` is the user's rules file, and `parameter_types` lists every parameter.

    With `strict`, comparing a NaN or returning minus infinity stops a run, as returning NaN does.
    Without it, as in files of releases 1 and 2, no function is one of UNRESERVED_RULES.
    """

    text: str
    parameter_types: tuple[tuple[str, str], ...] = field(hash=False)
    world: WorldProgram
    origin: str = field(compare=False)
    strict: bool = False

    @cached_property
    def user_source(self) -> Source:
        return Source(self.text, self.origin)

    @cached_property
    def user_rule_names(self) -> set[str]:
        return find_rule_names(self.user_source).difference(() if self.strict else UNRESERVED_RULES)

    def get_parameter_rows(self, target: Target) -> dict[str, str]:
        """Return the rows of the parameter table with their stored types, the target's first."""
        types = dict(self.parameter_types)
        names = [n for n in (*target.lane_parameters, *types) if n not in target.shared_parameters]
        return {name: FLOAT_TYPE if types[name] == FLOAT_TYPE else INT_TYPE for name in names}

    def get_source(self, rule: str) -> Source:
        return self.user_source if rule in self.user_rule_names else load_default_rules()

    def build_expression(self, rule: str, constants: Mapping[str, Expression]) -> Expression:
        return self._translate_rule(rule, constants)[0]

    def build_checked_expression(self, rule: str, constants: Mapping[str, float]) -> Expression:
        """Return the rule's result in its linked type. NaN or INVALID_WORD stops the run."""
        result, compares_nan = self._translate_rule(rule, constants)
        if rule == WORD_RULE:
            return make_select(compares_nan, INVALID_WORD, _convert_to_word(result))
        if not (self.strict and is_user_defined(self, rule)):
            return to_float(result)
        if rule not in BOOLEAN_RULES:  # the engine would accept minus infinity
            result = make_select(make_comparison("==", result, -math.inf), math.nan, result)
        return to_float(make_select(compares_nan, math.nan, result))

    def _translate_rule(
        self, rule: str, constants: Mapping[str, Expression]
    ) -> tuple[Expression, Expression]:
        """Return the rule's result, and the condition under which it compares a NaN."""
        source = self.get_source(rule)
        types = {n: t if t == BOOL_TYPE else FLOAT_TYPE for n, t in self.parameter_types}
        types |= RULE_INPUTS[rule]
        function, arguments = source.functions[rule], {}
        for name in get_arguments(function):
            if name not in types:
                raise source.make_error(function, _describe_unknown_argument(name, rule, types))
            arguments[name] = constants.get(name, make_variable(name, types[name]))
        translator = Translator(source)
        try:
            return translator.translate_call(function, arguments), translator.compares_nan
        except RecursionError:
            raise source.make_error(function, f"{rule} is nested too deeply.") from None

    def make_runtime_error(self, failed_rule_mask: int, context: str) -> FastlexError:
        rule = next(name for name, bit in RULE_BITS.items() if failed_rule_mask & bit)
        function = self.user_source.functions[rule]
        if rule == WORD_RULE:
            return self.user_source.make_error(
                function,
                f"{rule} compared a NaN or returned an invalid word {context}. It must return an "
                "integer from 0 to words - 1, or -1 for silence.",
            )
        return self.user_source.make_error(
            function,
            f"{rule} compared a NaN or returned NaN or infinity {context}. Look for a "
            "division by 0, the log of 0, the root of a negative number, or a number over 3e38, "
            "such as math.exp of more than 88.",
        )


def is_user_defined(program: Program, rule: str) -> bool:
    """Return False for an unchanged copy of a default rule, whose results need no checks."""
    if rule not in program.user_rule_names:
        return False
    default = replace(program, text="").build_expression(rule, {})
    return not are_equal(program.build_expression(rule, {}), default)
