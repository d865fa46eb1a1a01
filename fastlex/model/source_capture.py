"""Conversion of functions from a notebook or script to the text of a rules file."""

import ast
import inspect
import sys
from collections.abc import Mapping
from numbers import Real
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from fastlex.errors import FastlexError
from fastlex.kernels.frontend.source import Source
from fastlex.model.function_sources import find_definition, read_module_source
from fastlex.model.parameters import LEARNER_PARAMETERS, PAPER_WORLD_SOURCES


def _format_literal(name: str, value: Any) -> str:
    value = value.item() if isinstance(value, np.generic) else value
    try:
        if isinstance(value, Real) and not np.isfinite(float(value)):
            return "math.nan" if np.isnan(float(value)) else f"{'-' * (value < 0)}math.inf"
        ast.literal_eval(repr(value))
    except ValueError, SyntaxError:
        raise FastlexError(
            f"The rules use {name}, a {type(value).__name__}, which a result file cannot store as "
            "text. Use plain numbers, or create it inside the function."
        ) from None
    return repr(value)


def _find_public_module(name: str, function: Any) -> str:
    """Return the outermost module that exports `function`, since inner modules may move."""
    parts = function.__module__.split(".")
    for module_name in (".".join(parts[: depth + 1]) for depth in range(len(parts))):
        if getattr(sys.modules.get(module_name), "__dict__", {}).get(function.__name__) is function:
            return module_name
    raise FastlexError(
        f"The rules use {name}, which is not what importing {function.__name__} from "
        f"{function.__module__} gives: it is a wrapper, a closure or from before a reload. "
        "Define it with def next to the rules."
    )


class _SourceBuilder:
    """Collects the source of functions, and of the helpers, values and modules that they use."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.lines: dict[str, str] = {}
        self.parameters: dict[str, Any] = {}

    def add(self, name: str, value: Any, owner_module: str | None = None) -> None:
        if name in self.values:
            if self.values[name] is not value and self.values[name] != value:
                raise FastlexError(f"The rules have two different objects named {name}.")
            return
        self.values[name] = value
        module = getattr(value, "__module__", None)
        if isinstance(value, ModuleType):
            self.lines[name] = f"import {value.__name__}" + f" as {name}" * (name != value.__name__)
        elif isinstance(value, FunctionType) and owner_module in (None, module):
            self._add_function(name, value)
        elif callable(value) and hasattr(value, "__name__") and module not in (None, owner_module):
            self.lines[name] = (
                f"from {_find_public_module(name, value)} import {value.__name__} as {name}"
            )
        else:
            self.lines[name] = f"{name} = {_format_literal(name, value)}"
            if "math." in self.lines[name]:
                self.lines["math"] = "import math"

    def _add_function(self, name: str, function: FunctionType) -> None:
        definition = find_definition(name, function)
        definition.name, signature = name, definition.args
        # Defaults were computed when the function was defined.
        signature.defaults = [
            self._parse_default(name, value) for value in function.__defaults__ or ()
        ]
        keywords = function.__kwdefaults__ or {}
        signature.kw_defaults = [
            self._parse_default(name, keywords[a.arg]) if a.arg in keywords else None
            for a in signature.kwonlyargs
        ]
        self.lines[name] = ast.unparse(definition)

        outer_scope = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
        nodes = list(ast.walk(definition))
        name_nodes = [node for node in nodes if isinstance(node, ast.Name)]
        arguments = {node.arg for node in nodes if isinstance(node, ast.arg)}
        local_names = arguments | {
            node.id for node in name_nodes if isinstance(node.ctx, ast.Store)
        }
        for used_name in sorted(
            {node.id for node in name_nodes} - local_names & outer_scope.keys()
        ):
            self.add(used_name, outer_scope[used_name], function.__module__)
        if isinstance(table := outer_scope.get("parameters"), Mapping):
            names = arguments - {*LEARNER_PARAMETERS, *PAPER_WORLD_SOURCES}
            self.parameters |= {n: v for n, v in table.items() if n in names}

    def _parse_default(self, name: str, value: Any) -> ast.expr:
        return ast.parse(_format_literal(f"a default of {name}", value), mode="eval").body


def capture_source(rules: Any) -> str:
    """Return the source of `rules`: a function, a list or dictionary of functions, or a module.

    Parameters come from a dictionary in the list, the entry "parameters", or a global of that name.
    """
    if isinstance(rules, ModuleType):
        return read_module_source(rules, Source)
    builder, explicit_parameters = _SourceBuilder(), dict[str, Any]()
    for item in rules if isinstance(rules, list | tuple | set) else [rules]:
        entries = item if isinstance(item, Mapping) else {getattr(item, "__name__", ""): item}
        for name, value in entries.items():
            if isinstance(value, FunctionType):
                builder.add(name, value)
            elif name == "parameters" and isinstance(value, Mapping):
                explicit_parameters |= value
            elif isinstance(item, Mapping) and isinstance(value, Real | np.bool_):
                explicit_parameters[name] = value
            else:
                raise FastlexError(f"rules takes a path or functions, not {type(value).__name__}.")
    if parameters := builder.parameters | explicit_parameters:
        pairs = (
            f"{name!r}: {_format_literal(name, value)}"
            for name, value in sorted(parameters.items())
        )
        builder.lines["parameters"] = f"parameters = {{{', '.join(pairs)}}}"
    # Imports, then constants, then functions: the text must not depend on the input order.
    sorted_lines = sorted(
        builder.lines.values(), key=lambda line: ("def " in line, "import " not in line, line)
    )
    return "\n\n".join(sorted_lines) + "\n"
