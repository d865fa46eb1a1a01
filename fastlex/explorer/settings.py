"""Settings: studies of one point, which are derived from the study that the user opened."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fastlex.config.specs import build_study
from fastlex.config.study import Study
from fastlex.kernels.roles import split_role
from fastlex.model.measures import ARRAY_MEASURES, select_measures
from fastlex.model.names import parse_scheduled_name, resolve_parameter
from fastlex.model.parameters import Parameter
from fastlex.parsing.values import format_value, parse_assignments
from fastlex.plotting.plot_selection import DEFAULT_PLOT_MEASURES
from fastlex.storage.schema import get_variables

COMMUNICATION = "communication"
MAX_INITIAL_MEASURES = 6


def get_initial_values(study: Study) -> dict[str, Any]:
    """Return every parameter's value at the first point of `study`."""
    return study.get_point_values(0)


def build_setting(
    base: Study, values: Mapping[str, Any], seeds: Any, measures: Sequence[str] = ()
) -> Study:
    """Validate `values`, and return their study with the rules, world and network of `base`.

    It records the default measures, so that selecting one needs no new runs, and those of
    `measures` that it can: a pinned setting may lack the role that a measure is about.
    """
    spec = {"preset": base.preset, "rules": base.rules, "network": base.network}
    spec |= {"set": values, "seeds": seeds}
    possible_names = list_possible_measures(build_study(spec))
    study = build_study(
        spec | {"measures": ["default", *(n for n in measures if n in possible_names)]}
    )
    return replace(study, measures=tuple(list_series_variables(study)))


def parse_changes(text: str, study: Study) -> dict[Parameter, Any]:
    """Parse NAME=VALUE entries that are separated by spaces."""
    entries = filter(None, re.split(r"\s+(?=[^\s=]+\s*=)", text.strip()))
    assignments = parse_assignments(entries, "The field")
    parameters = {name: resolve_parameter(name, study.rules) for name in assignments}
    return {p: p.parse_value(assignments[name]) for name, p in parameters.items()}


def get_control_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values of the silent control, in which no agent speaks at any step."""

    def is_communication(name: str) -> bool:
        return split_role(parse_scheduled_name(name)[0])[1] == COMMUNICATION

    kept = {name: value for name, value in values.items() if not is_communication(name)}
    return kept | {COMMUNICATION: False}


def list_series_variables(study: Study) -> list[str]:
    """Return the recorded measures that have one number per bin."""
    return [name for name, variable in get_variables(study).items() if variable.axes == ("step",)]


def list_array_variables(study: Study) -> list[str]:
    """Return the recorded built-in measures that have an array per bin. Each is a kind of plot."""
    return [name for name in study.measures if split_role(name)[1] in ARRAY_MEASURES]


def list_curve_measures(study: Study) -> list[str]:
    """Return the recorded measures and shares that can be drawn against the step."""
    names = list_series_variables(study)
    shares = study.shares.items()
    return names + [n for n, share in shares if {share.numerator, share.denominator} <= {*names}]


def filter_measures(measures: Sequence[str], *studies: Study) -> list[str]:
    """Return those of `measures` that all `studies` record."""
    recorded = [list_curve_measures(study) for study in studies]
    return [name for name in measures if all(name in names for names in recorded)]


def list_possible_measures(study: Study) -> list[str]:
    """Return what `list_curve_measures` would if `study` recorded every measure."""
    return list_curve_measures(replace(study, measures=tuple(study.measure_definitions)))


def select_initial_measures(study: Study) -> list[str]:
    """Select those of `plot`, then any that the user added, then the world's first share."""
    recorded = list_curve_measures(study)
    default_names = select_measures("default", study.measure_definitions, {})
    added = [name for name in list_series_variables(study) if name not in default_names]
    added.sort(key=lambda name: split_role(name)[1] != "success")  # every role gets a plot
    preferred = [*DEFAULT_PLOT_MEASURES, *study.rules.measures, *added, *[*study.world.shares][:1]]
    if not set(DEFAULT_PLOT_MEASURES) <= {*recorded}:  # the user chose the measures
        return recorded[:MAX_INITIAL_MEASURES]
    selected = [name for name in dict.fromkeys(preferred) if name in recorded]
    return selected[:MAX_INITIAL_MEASURES]


def describe_changes(values: Mapping[str, Any], initial_values: Mapping[str, Any]) -> str:
    """Return the `values` that differ from `initial_values`, as NAME=VALUE."""
    changes = [f"{n}={format_value(v)}" for n, v in values.items() if initial_values.get(n) != v]
    changes += [f"no {name}" for name in initial_values if name not in values]
    return ", ".join(changes) or "the initial values"
