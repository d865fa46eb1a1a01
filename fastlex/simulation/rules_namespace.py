"""Executing a rules file in CPython, to define its measures."""

import ast
import importlib.util
import sys
import traceback
import weakref
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from threading import RLock
from typing import Any

from fastlex.errors import FastlexError
from fastlex.model.rules import Rules

FILE_NAME = "<rules>"
_namespaces: dict[int, dict[str, Any]] = {}  # by id(rules), since rules with equal texts are equal
_lock = RLock()


def wrap_exception(rules: Rules, error: Exception, line: int) -> FastlexError:
    """Return an error at the last line of the rules in the traceback, or else at `line`."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [line, *(frame.lineno or line for frame in frames if frame.filename == FILE_NAME)]
    return rules.program.user_source.make_error(lines[-1], f"{type(error).__name__}: {error}")


def _iterate_imported_names(source: str | bytes) -> Iterator[str]:
    """Yield the top-level package of each absolute import, including those inside functions."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(aliases):
                yield from (alias.name.partition(".")[0] for alias in aliases)
            case ast.ImportFrom(str(module), _, 0):
                yield module.partition(".")[0]


def _check_local_imports(source: str | bytes, directory: str, checked_names: set[str]) -> None:
    """Raise if `source` imports a module of `directory`, even indirectly, but would get another."""
    for name in sorted(set(_iterate_imported_names(source)) - checked_names):
        checked_names.add(name)
        local = PathFinder.find_spec(name, [directory])
        if not (local and local.origin and (actual := importlib.util.find_spec(name))):
            continue
        path = Path(local.origin).resolve()
        if Path(actual.origin or name).resolve() != path:
            raise ImportError(
                f"`import {name}` gives {actual.origin} instead of {local.origin}. "
                "A process has one module per name, so rename the latter."
            )
        if path.suffix == ".py":
            _check_local_imports(path.read_bytes(), directory, checked_names)


def _execute_rules(rules: Rules) -> dict[str, Any]:
    namespace: dict[str, Any] = {"__name__": "rules"}
    try:
        if rules.directory:
            # Last, so that a user's random.py cannot replace a module that fastlex imports later.
            if rules.directory not in sys.path:
                sys.path.append(rules.directory)
            importlib.invalidate_caches()
            _check_local_imports(rules.text, rules.directory, set())
        exec(compile(rules.text, FILE_NAME, "exec"), namespace)
    except Exception as error:
        raise wrap_exception(rules, error, 1) from None
    return namespace


def get_namespace(rules: Rules) -> dict[str, Any]:
    """Return the globals of the text, which is executed once per `Rules` instance.

    Pass only rules that the user has supplied, never those read from a result file.
    """
    with _lock:
        if id(rules) not in _namespaces:
            _namespaces[id(rules)] = _execute_rules(rules)
            weakref.finalize(rules, _namespaces.pop, id(rules))
        return _namespaces[id(rules)]
