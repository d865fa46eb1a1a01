"""Properties of the rules that let the kernel skip work without changing any result."""

from dataclasses import replace
from functools import lru_cache

from fastlex.kernels.frontend.expressions import (
    Expression,
    Node,
    find_variable_names,
    iterate_nodes,
    make_and,
    make_comparison,
    make_or,
    make_select,
    make_variable,
)
from fastlex.kernels.frontend.interface import FLOAT_TYPE, RULE_BITS, RULE_INPUTS
from fastlex.kernels.frontend.program import Program, is_user_defined
from fastlex.kernels.frontend.translation import get_arguments

COUNT_INPUTS = {"share", "count", "utterances"}
LEAF_HISTORY_INPUTS = {"error", "age", "count", "total_count"}
SPEECH_VALUE_INPUTS = {"speech_value", "silence_value"}
MAX_CHEAP_OPERATION_COUNT = 2  # up to this, repeating a rule is faster than selecting its input


def _is_zero(expression: Expression) -> bool:
    """Return True if the expression is certainly 0, given finite inputs."""
    match expression:
        case Node("*", _, operands):
            return any(map(_is_zero, operands))
        case Node("+", _, operands) | Node("select", _, [_, *operands]):
            return all(map(_is_zero, operands))
    return expression == 0


def _count_dependent_operations(expression: Expression, name: str) -> int:
    dependents = set[Node]()
    for node in iterate_nodes(expression):
        if any(operand == name or operand in dependents for operand in node.operands):
            dependents.add(node)
    return len(dependents) - 1  # the input itself is no operation


def _gives_zero(node: Node, operands: tuple[Expression, ...]) -> bool:
    """Return True if the operation of `node` gives 0 or NaN, whatever its variables are."""
    match node.operation, operands:
        case ("*" | "/", [0, _]) | ("*", [_, 0]) | ("+" | "-", [0, 0]):
            return True
        case ("abs" | "sqrt" | "negative", [0]) | ("select", [_, 0, 0]):
            return node.value_type == FLOAT_TYPE
        case "-", [left, right]:
            return left is right
        case "power", [0, float(exponent)]:
            return exponent > 0
    return False


def _propagate_zeros(expression: Expression) -> Expression:
    """Return `expression` with the constant 0 in place of each node that `_gives_zero`."""
    results: dict[Expression, Expression] = {}
    for node in iterate_nodes(expression):
        operands = tuple(results.get(operand, operand) for operand in node.operands)
        results[node] = 0.0 if _gives_zero(node, operands) else replace(node, operands=operands)
    return results.get(expression, expression)


def build_uniform_split_test(program: Program) -> Expression:
    """Return a condition that is false only if `score_split` cannot split a uniform leaf.

    A leaf is uniform if all its samples have one reward level. Its halves then have the distance 0
    and equal means. The condition depends only on the parameters and the input `agent`.
    """
    mean = make_variable("lower_mean", FLOAT_TYPE)
    inputs: dict[str, Expression] = {"distance": 0.0, "statistic": 0.0}
    inputs |= {"lower_mean": mean, "upper_mean": mean}
    score = _propagate_zeros(program.build_expression("score_split", inputs))
    may_be_positive: dict[Node, Expression] = {}  # for the nodes that depend on the samples

    def test(value: Expression) -> Expression:
        if isinstance(value, Node) and value in may_be_positive:
            return may_be_positive[value]
        return make_comparison(">", value, 0)

    for node in iterate_nodes(score):
        if node.operation == "variable":
            if node.operands[0] in ("lower_count", "upper_count", "lower_mean"):
                may_be_positive[node] = True
        elif not may_be_positive.keys().isdisjoint(node.operands):
            may_be_positive[node] = True
            if node.operation == "select":
                condition, if_true, if_false = node.operands
                may_be_positive[node] = (
                    make_or(make_and(test(condition), test(if_true)), test(if_false))
                    if condition in may_be_positive
                    else make_select(condition, test(if_true), test(if_false))
                )
    return test(score)


def _reads_any_input(program: Program, rule: str, names: set[str]) -> bool:
    """Return whether a user's rule may read one of `names`. Switches can change during a run."""
    inputs = find_variable_names(program.build_checked_expression(rule, {}))
    return is_user_defined(program, rule) and bool(inputs & names)


def derive_fixed_settings(program: Program) -> dict[str, int]:
    """Return the settings that depend on the rules alone. Every kernel has them compiled in."""
    weight_arguments = get_arguments(program.get_source("word_weight").functions["word_weight"])
    return {
        "user_rule_mask": sum(
            bit for rule, bit in RULE_BITS.items() if is_user_defined(program, rule)
        ),
        "needs_leaf_history": _reads_any_input(program, "score_leaf", LEAF_HISTORY_INPUTS),
        "needs_speech_values": _reads_any_input(program, "choose_word", SPEECH_VALUE_INPUTS),
        "needs_scale": "scale" in weight_arguments,  # even if unused, it divides `invention`
    }


@lru_cache(maxsize=256)
def analyze_rules(program: Program, switches: tuple[tuple[str, bool], ...]) -> dict[str, int]:
    """Return settings (see structures/layout.py), given the switches that a batch has fixed."""
    # An input hides a switch of the same name.
    constants = {n: v for n, v in switches if all(n not in names for names in RULE_INPUTS.values())}
    inputs = {
        rule: find_variable_names(program.build_checked_expression(rule, constants))
        for rule in RULE_INPUTS
    }

    def specialize_score(**values: bool | float) -> Expression:
        return program.build_expression("new_score", constants | values)

    other_word = specialize_score(deciding=False)
    leaves_other_words = isinstance(other_word, Node) and other_word.operands == ("score",)
    is_default_score = not is_user_defined(program, "new_score")
    zero_scores = (specialize_score(score=0.0, guessed=False, right=r) for r in (False, True))
    operation_count = _count_dependent_operations(specialize_score(deciding=True), "score")
    return {
        **derive_fixed_settings(program),
        "needs_max_strength": "max_strength" in inputs["word_weight"],
        "needs_counts": bool(COUNT_INPUTS & (inputs["new_use"] | inputs["new_score"])),
        "needs_share": "share" in inputs["new_use"],
        "updates_all_heard_words": not leaves_other_words,
        "keeps_zero_score": is_default_score and all(map(_is_zero, zero_scores)),
        "has_cheap_score_update": is_default_score and operation_count <= MAX_CHEAP_OPERATION_COUNT,
    }
