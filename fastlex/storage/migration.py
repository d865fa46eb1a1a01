"""Renames the parameters and measures that an earlier release stored to their current names.

Release 3 renamed `tolerance` to `guess_tolerance`. A user-defined name that has become reserved
gets a trailing underscore. Migration happens in memory, after the checksums are verified, and
parses the text of the rules without executing it.
"""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from fastlex.config.points import Points
from fastlex.config.study import Study
from fastlex.kernels.frontend.interface import MEASURE_PREFIX, is_entry_point
from fastlex.model.parameters import LEGACY_DEFAULTS
from fastlex.model.reserved_names import ALL_INPUT_NAMES, RESERVED_NAMES, XARRAY_KEYWORDS
from fastlex.model.rules import Rules

type Renames = Mapping[str, str]  # stored name -> current name

OLD_TOLERANCE, NEW_TOLERANCE = "tolerance", "guess_tolerance"


def _iter_identifiers(tree: ast.AST, functions: Collection[str]) -> Iterator[tuple[Any, str, str]]:
    """Yield (node, field, name) for each variable, function and key of `parameters`.

    Attributes are skipped, and so are keyword arguments of a callee that is not in `functions`.
    """
    for node in ast.walk(tree):
        keywords: list[ast.keyword] = []
        keys: list[ast.expr | None] = []
        match node:
            case ast.Name(name):
                yield node, "id", name
            case ast.arg(name):
                yield node, "arg", name
            case ast.FunctionDef(name):
                yield node, "name", name
            case ast.Call(ast.Name(callee)) if callee in functions:
                keywords = node.keywords
            case ast.Subscript(ast.Name("parameters"), key):
                keys = [key]
            case ast.Assign([ast.Name("parameters")], table) | ast.AnnAssign(
                ast.Name("parameters"), _, table
            ):
                keywords, keys = getattr(table, "keywords", []), getattr(table, "keys", [])
        yield from ((keyword, "arg", keyword.arg) for keyword in keywords if keyword.arg)
        yield from ((k, "value", str(k.value)) for k in keys if isinstance(k, ast.Constant))


def _get_functions(module: ast.Module) -> dict[str, ast.FunctionDef]:
    return {node.name: node for node in ast.walk(module) if isinstance(node, ast.FunctionDef)}


def _rename_identifiers(text: str, renames: Renames) -> str:
    """Return `text` with its identifiers renamed, and its comments and formatting unchanged."""
    module = ast.parse(text)
    lines = text.encode().splitlines(keepends=True)  # col_offset counts UTF-8 bytes
    occurrences = [
        (node.lineno - 1, node.col_offset, name)
        for node, _, name in _iter_identifiers(module, _get_functions(module))
        if name in renames
    ]
    for row, column, name in sorted(occurrences, reverse=True):
        tail = re.sub(rf"\b{name}\b", renames[name], lines[row][column:].decode(), count=1)
        lines[row] = lines[row][:column] + tail.encode()
    return b"".join(lines).decode()


def _normalize_code(text: str, renames: Renames) -> str:
    """Return the syntax tree of `text` as a string, without docstrings and with `renames` applied.

    A rename is skipped in a statement that has both names, where it would merge two variables.
    """
    module = ast.parse(text)
    functions = _get_functions(module)
    for statement in module.body:
        identifiers = list(_iter_identifiers(statement, functions))
        names = {name for *_, name in identifiers}
        for node, field_name, name in identifiers:
            if name in renames and renames[name] not in names and name not in renames.values():
                setattr(node, field_name, renames[name])
    scopes: list[ast.Module | ast.FunctionDef] = [module, *functions.values()]
    for scope in scopes:
        if ast.get_docstring(scope) is not None:
            del scope.body[0]
    return ast.dump(module)


@dataclass(frozen=True, eq=False)
class MigratedRules(Rules):
    """Stored rules whose text was rewritten. They equal the user's own update of that text.

    The update may differ in comments, docstrings, formatting and the names local to a helper.
    """

    renames: Renames = field(default_factory=dict)
    __hash__ = Rules.__hash__

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Rules):
            return NotImplemented
        return _normalize_code(self.text, self.renames) == _normalize_code(other.text, self.renames)


def _make_unused_name(name: str, rules: Rules) -> str:
    while re.search(rf"\b({MEASURE_PREFIX})?{name}\b", rules.text, re.IGNORECASE):
        name += "_"
    return name


def get_renames(parameter_names: Collection[str], rules: Rules) -> Renames:
    """Return the renames for a run that was stored with these parameters and rules."""
    reserved = [
        name for name in rules.parameters if name.lower() in RESERVED_NAMES | ALL_INPUT_NAMES
    ]
    reserved += [name for name in rules.measures if name.lower() in RESERVED_NAMES]
    reserved += [name for name in (*rules.parameters, *rules.measures) if name in XARRAY_KEYWORDS]
    renames = {name: _make_unused_name(name, rules) for name in reserved}
    if OLD_TOLERANCE in parameter_names:
        renames[OLD_TOLERANCE] = NEW_TOLERANCE
    return renames


def rename_keys[T](values: Mapping[str, T], renames: Renames) -> dict[str, T]:
    """Rename keys of the form `NAME` or `NAME@STEP`, keeping their order."""
    split_items = ((key.partition("@"), value) for key, value in values.items())
    return {renames.get(name, name) + at + step: value for (name, at, step), value in split_items}


def migrate_rules(rules: Rules, renames: Renames) -> Rules:
    """Return rules that compute the same under the current names."""
    if not (rules and renames):
        return rules
    identifier_renames = {}
    for old, new in renames.items():
        prefix = MEASURE_PREFIX if old in rules.measures else ""
        identifier_renames[prefix + old] = prefix + new
    takes_tolerance = any(
        argument.arg == OLD_TOLERANCE
        for name, function in _get_functions(ast.parse(rules.text)).items()
        if is_entry_point(name)
        for argument in ast.walk(function.args)
        if isinstance(argument, ast.arg)
    )
    if OLD_TOLERANCE in renames:  # the text may use the new name for a variable of its own
        identifier_renames.setdefault(NEW_TOLERANCE, _make_unused_name(NEW_TOLERANCE, rules))
    if not takes_tolerance:
        identifier_renames.pop(OLD_TOLERANCE, None)
    text = _rename_identifiers(rules.text, identifier_renames)
    if text == rules.text:
        return rules
    return MigratedRules(
        text,
        rename_keys(rules.parameters, renames),
        tuple(renames.get(name, name) for name in rules.measures),
        rules.origin,
        rules.strict,
        rules.directory,
        rules.world,
        renames={old: new for old, new in identifier_renames.items() if old != new},
    )


def migrate_study(study: Study) -> Study:
    """Return a stored study under the current names. Columns and measures keep their order."""
    renames = get_renames(study.parameters, study.rules)
    # A parameter of the model that has taken a user's name is not in the file.
    defaults = {name: value for name, value in LEGACY_DEFAULTS.items() if name in renames}
    design = study.points.design
    if design:
        design = design | {"bounds": rename_keys(design["bounds"], renames)}
    return replace(
        study,
        fixed_values=rename_keys(study.fixed_values, renames) | defaults,
        points=Points(study.points.kind, rename_keys(study.points.columns, renames), design),
        measures=tuple(renames.get(name, name) for name in study.measures),
        rules=migrate_rules(study.rules, renames),
    )
