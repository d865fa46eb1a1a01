"""Hints for error messages about code that a rule cannot contain."""

import ast
import builtins

from fastlex.errors import suggest_name
from fastlex.kernels.frontend.source import Source

SUPPORTED_SYNTAX_HINT = (
    "Rules may use numbers, local names, + - * / // % **, comparisons, if, elif, else, and, or, "
    "not, min, max, abs, int, math.exp, math.log, math.sqrt, and functions of the same file."
)
ARGUMENT_HINT = "An input or a parameter has to be among the function's arguments."
REPLACEMENT_HINTS = {
    **{name: f"Use math.{name}, with `import math`." for name in ("exp", "log", "sqrt")},
    **dict.fromkeys(("pow", "power"), "Use **."),
    **dict.fromkeys(("clip", "minimum", "maximum"), "Use min and max."),
    "where": "A rule gets plain numbers, so use `a if test else b`.",
    **dict.fromkeys(
        ("random", "rand", "uniform"), "Use the input chance of choose_word, trusts or score_leaf."
    ),
}


def get_hint(node: ast.expr, source: Source) -> str:
    match node:
        case ast.BinOp(_, ast.BitXor(), _):
            return "A power is written **."
        case ast.BinOp(_, ast.BitAnd() | ast.BitOr(), _) | ast.UnaryOp(ast.Invert(), _):
            return "Use `and`, `or` and `not`."
        case ast.Subscript(ast.Name("parameters")):
            return ARGUMENT_HINT
        case ast.Call(ast.Name("log") | ast.Attribute(_, "log"), [_, _]):
            return "For another base, divide by its math.log."
        case ast.Call(ast.Name(name) | ast.Attribute(_, name)) if name in REPLACEMENT_HINTS:
            return REPLACEMENT_HINTS[name]
        case ast.Call(ast.Name(name)) if not hasattr(builtins, name):
            return f"This file has no `def {name}`.{suggest_name(name, source.functions)}"
    return SUPPORTED_SYNTAX_HINT
