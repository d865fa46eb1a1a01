"""Checks that the translator resolves the names of a rules or world file as CPython does."""

import ast
from collections.abc import Callable, Iterable, Iterator

from fastlex.kernels.frontend.source import Source


def find_names(tree: ast.AST, context: type[ast.expr_context] = ast.Load) -> set[str]:
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    return {node.id for node in names if isinstance(node.ctx, context)}


def _find_local_names(definition: ast.AST) -> set[str]:
    arguments = {node.arg for node in ast.walk(definition) if isinstance(node, ast.arg)}
    return arguments | find_names(definition, ast.Store)


def find_reachable_names(source: Source, roots: Iterable[str]) -> set[str]:
    """Return `roots` and the names that their definitions refer to, directly or indirectly."""
    definitions: dict[str, ast.AST] = {**source.functions, **source.constants}
    reachable, frontier = set[str](), set(roots)
    while frontier:
        reachable |= frontier
        trees = (definitions[name] for name in frontier & definitions.keys())
        global_names = (find_names(tree, ast.Load) - _find_local_names(tree) for tree in trees)
        frontier = set().union(*global_names) - reachable
    return reachable


def iterate_bindings(source: Source) -> Iterator[tuple[str, str | None, ast.AST]]:
    """Yield each top-level name, its import path (None if not imported) and its AST node."""
    for statement in source.module.body:
        match statement:
            case ast.Import(aliases):
                for alias in aliases:
                    path = alias.name if alias.asname else alias.name.partition(".")[0]
                    yield alias.asname or path, path, statement
            case ast.ImportFrom(level=level) if level:
                raise source.make_error(
                    statement, "This file is in no package. Import by full name."
                )
            case ast.ImportFrom(module, aliases):
                yield from ((a.asname or a.name, f"{module}.{a.name}", statement) for a in aliases)
            case ast.FunctionDef(name) | ast.ClassDef(name):
                yield name, None, statement
            case ast.If(orelse=[first, *_]):
                raise source.make_error(
                    first, "`if __name__ ...` takes no else. Move this code to the top level."
                )
            case ast.Assign([target]) | ast.AnnAssign(target):
                targets = [n.target for n in ast.walk(statement) if isinstance(n, ast.NamedExpr)]
                for node in (*ast.walk(target), *targets):
                    if isinstance(node, ast.Name):
                        yield node.id, None, statement


def check_bindings(source: Source, is_special: Callable[[str], bool]) -> None:
    """Reject names that are bound twice, and imports of the names that `is_special` selects."""
    import_paths: dict[str, str | None] = {}
    for name, path, node in iterate_bindings(source):
        if name in import_paths and (path is None or path != import_paths[name]):
            raise source.make_error(node, f"{name} is defined twice. Keep one.")
        if path and is_special(name):
            raise source.make_error(
                node, f"{name} cannot be imported. Copy its definition to here."
            )
        import_paths[name] = path


def check_compiled_names(
    source: Source, roots: Iterable[str], allows_attributes: bool = False
) -> None:
    """Reject reassigned constants, and variables that shadow names such as `abs` or `math`."""
    reachable = find_reachable_names(source, roots)
    for node in ast.walk(source.module):
        if isinstance(node, ast.Global) and (names := reachable.intersection(node.names)):
            raise source.make_error(
                node, f"Compiled code uses {min(names)}, so it cannot be reassigned."
            )
    for name, definition in (source.functions | source.constants).items():
        variables = source.constants.keys() | _find_local_names(definition)
        for node in ast.walk(definition) if name in reachable else ():
            match node:
                case ast.Attribute(ast.Name(used)) if allows_attributes and used != "math":
                    pass
                case ast.Call(ast.Name(used)) | ast.Attribute(ast.Name(used)) if used in variables:
                    raise source.make_error(
                        node, f"`{ast.unparse(node)}` cannot be compiled: {used} is a variable."
                    )
