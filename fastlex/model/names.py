"""Resolution of parameter names: built-in, user-defined, of a role, or timed (`NAME@STEP`)."""

from dataclasses import replace
from typing import Any

from fastlex.errors import FastlexError, resolve_name
from fastlex.model.parameters import (
    MAX_STEPS,
    Parameter,
)
from fastlex.model.roles import flatten_roles, resolve_role_parameter
from fastlex.model.rules import Rules
from fastlex.parsing.values import normalize_keys, parse_int

NO_RULES = Rules()


def parse_scheduled_name(name: object) -> tuple[str, int | None]:
    """Split `NAME@STEP` into the name and the step. Without `@`, the step is None.

    >>> parse_scheduled_name("noise@3e4"), parse_scheduled_name("noise")
    (('noise', 30000), ('noise', None))
    """
    base, separator, step = str(name).partition("@")
    if step.isdecimal() and len(step) < len(str(MAX_STEPS)):  # fast path for stored names
        return base.strip(), int(step)
    return base.strip(), parse_int(step, f"The step in {name}", 0, MAX_STEPS) if separator else None


def format_scheduled_name(base: str, step: int | None) -> str:
    return base if step is None else f"{base}@{step}"


def normalize_name(name: object) -> str:
    """Write the step of a timed name as an integer: "noise@3e4" becomes "noise@30000"."""
    return format_scheduled_name(*parse_scheduled_name(name))


def resolve_parameter(name: object, rules: Rules = NO_RULES) -> Parameter:
    """Look up a parameter by `name`. The result's `name` is the canonical spelling."""
    base, step = parse_scheduled_name(name)
    if "." in base:
        parameter = resolve_role_parameter(base, rules.parameter_table)
    else:
        parameter = rules.parameter_table[resolve_name(base, rules.parameter_table, "parameter")]
    base = parameter.name
    if step is None:
        return parameter
    if parameter.is_constant:
        raise FastlexError(f"{name} is not possible: {base} cannot change during a run.")
    return replace(
        parameter,
        name=format_scheduled_name(base, step),
        description=f"{parameter.description}, from step {step}",
    )


def normalize_parameter_keys(values: Any, field: str, rules: Rules = NO_RULES) -> dict[str, Any]:
    """Return `values` with canonical parameter names as keys. Errors mention `field`."""
    return normalize_keys(
        flatten_roles(values), field, lambda name: resolve_parameter(name, rules).name
    )
