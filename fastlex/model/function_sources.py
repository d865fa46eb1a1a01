"""Finding the source code of loaded functions and modules, verified against their code objects."""

import __future__

import ast
import inspect
import pickle
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from fastlex.errors import FastlexError
from fastlex.kernels.frontend.source import Source

# The attributes of a code object that determine its behaviour, apart from co_consts
CODE_ATTRIBUTES = (
    *("co_name", "co_code", "co_exceptiontable", "co_names", "co_varnames", "co_freevars"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount"),
)
RELOAD_HINT = "Reload the module, or pass the path of its file as rules."


def get_class_fields(definition: type) -> dict[str, Any]:
    return {name: value for name, value in vars(definition).items() if not name.startswith("__")}


def _describe_value(value: Any, ancestors: tuple[int, ...] = ()) -> Any:
    """Return a form of `value` that is equal for equal code and data, whatever their line numbers.

    `ancestors` holds the ids of the enclosing objects, to stop at reference cycles.
    """
    if id(value) in ancestors:
        return ancestors.index(id(value))

    def describe(*parts: Any) -> list[Any]:
        return [_describe_value(part, (*ancestors, id(value))) for part in parts]

    match value:
        case CodeType():
            return [getattr(value, name) for name in CODE_ATTRIBUTES], describe(*value.co_consts)
        case FunctionType():
            cells = [cell.cell_contents for cell in value.__closure__ or () if cell != CellType()]
            wrapped = getattr(value, "__wrapped__", None)
            return describe(
                value.__code__, value.__defaults__, value.__kwdefaults__, wrapped, *cells
            )
        case type() if value.__name__ in ("World", "Agent"):  # a world's classes hold only fields
            return describe(get_class_fields(value))
        case partial():
            return describe(value.func, value.args, value.keywords)
        case tuple() | list():
            return describe(*value)
        case dict():
            return describe(*value, *value.values())
        case set() | frozenset():
            return sorted(map(repr, value))
        case None | int() | float() | complex() | str() | bytes() | slice() | ModuleType():
            return repr(value)
        case object(__wrapped__=wrapped):  # such as functools.cache and numba.njit
            return type(value), describe(wrapped)
    try:
        return pickle.dumps(value)
    except Exception:  # __reduce__ may raise anything. Such an object equals only itself.
        return id(value)


def _iterate_code_objects(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _iterate_code_objects(constant)


def _iterate_candidate_texts(code: CodeType) -> Iterator[str]:
    """Yield the files or notebook cells that may define `code`."""
    if code.co_filename == "<timed exec>":  # only IPython's history has the text of a %%time cell
        shell = sys.modules["IPython"].get_ipython()
        for cell in reversed(shell.history_manager.input_hist_raw):
            if "%%time" in cell:
                yield shell.transform_cell(cell.partition("%%time")[2].partition("\n")[2])
    else:
        with suppress(OSError):
            yield "".join(inspect.findsource(code)[0])


def _match_definition(text: str, code: CodeType) -> ast.FunctionDef | None:
    """Return the `def` in `text` that compiles to `code`, or None."""
    module, expected = ast.parse(text), _describe_value(code)
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT | code.co_flags & __future__.annotations.compiler_flag
    definitions = {
        min((d.lineno for d in node.decorator_list), default=node.lineno): node
        for node in ast.walk(module)
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name
    }
    # IPython compiles each statement separately, which changes the bytecode of calls on modules.
    for statements in (module.body, *([statement] for statement in module.body)):
        compiled = compile(ast.Module(statements, []), "<rules>", "exec", flags, dont_inherit=True)
        matching_lines = [
            candidate.co_firstlineno
            for candidate in _iterate_code_objects(compiled)
            if candidate.co_firstlineno in definitions and _describe_value(candidate) == expected
        ]
        if matching_lines:
            return definitions[
                min(matching_lines, key=lambda line: abs(line - code.co_firstlineno))
            ]
    return None


def find_definition(name: str, function: FunctionType) -> ast.FunctionDef:
    """Return the `def` of the code object of `function`, without decorators.

    The decorators have run already: `function` is either their result or their argument.
    """
    code = function.__code__
    if hasattr(function, "__wrapped__"):
        raise FastlexError(
            f"{name} is wrapped by {code.co_qualname}, and a wrapper cannot be stored as text. "
            f"Move the wrapper's code into {name}."
        )
    texts = list(_iterate_candidate_texts(code))
    is_missing = not texts and code.co_filename.startswith("<")
    if is_missing or code.co_name == "<lambda>" or inspect.iscoroutinefunction(function):
        raise FastlexError(f"{name} has to be written with def, in a notebook or a file.")
    for text in texts:
        with suppress(SyntaxError), warnings.catch_warnings(action="ignore"):
            if definition := _match_definition(text, code):
                definition.decorator_list = []
                return definition
    raise FastlexError(
        f"The source of {name} in {code.co_filename} differs from the loaded function: "
        f"it was edited or removed after the import. {RELOAD_HINT}"
    )


def read_module_source(module: ModuleType, parse: Callable[[str, str], Source]) -> str:
    """Return the text of `module`, after checking that executing it reproduces the module.

    `parse(text, origin)` raises unless the top level has only definitions and imports.
    """
    try:
        text = inspect.getsource(module)
    except OSError, TypeError:
        raise FastlexError(f"The module {module.__name__} has no source text.") from None
    parse(text, module.__name__)
    mismatch = f"The source of {module.__name__} differs from the loaded module"
    namespace = {name: value for name, value in vars(module).items() if name.startswith("__")}
    try:
        exec(compile(text, "<rules>", "exec", dont_inherit=True), namespace)
    except Exception as error:
        raise FastlexError(f"{mismatch}: it raises {error!r}. {RELOAD_HINT}") from None
    for name in sorted(namespace.keys() | vars(module).keys()):
        expected, loaded = namespace.get(name), vars(module).get(name)
        if name.startswith("__") or loaded is expected:
            continue
        if _describe_value(loaded) != _describe_value(expected):
            raise FastlexError(f"{mismatch} in {name}, or that cannot be compared. {RELOAD_HINT}")
    return text
