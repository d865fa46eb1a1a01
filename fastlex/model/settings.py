"""Resolution of a run's parameter values from a preset, and validation of their combination."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from fastlex.errors import FastlexError, resolve_name
from fastlex.kernels.roles import SIZE_NAMES, count_role_agents, get_role_names, split_role
from fastlex.model.names import (
    NO_RULES,
    normalize_parameter_keys,
    parse_scheduled_name,
    resolve_parameter,
)
from fastlex.model.networks import Network
from fastlex.model.parameters import (
    LEGACY_DEFAULTS,
    MAX_BINS,
    PRESETS,
    REMOVED_PRESETS,
    ParameterValue,
)
from fastlex.model.roles import check_role_names, check_role_sizes, resolve_agent_lists
from fastlex.model.rules import Rules
from fastlex.model.schedules import Schedule
from fastlex.model.worlds import World
from fastlex.parsing.values import format_value

RATE_FACTORS = ("feedback_rate", "inhibition")

MAX_REWIRING_DRAWS = 10**8  # per run: several seconds of graph construction


def is_complete(names: Iterable[str], rules: Rules) -> bool:
    """Whether `names` covers every parameter without a legacy default, so no preset is needed."""
    return rules.world.parameter_table.keys() <= {*names, *LEGACY_DEFAULTS}


def resolve_preset_name(preset: object, names: Iterable[str] = (), rules: Rules = NO_RULES) -> str:
    """Return the canonical name of `preset`. If `names` is complete, any label is accepted."""
    try:
        return resolve_name(preset, PRESETS, "preset")
    except FastlexError:
        if is_complete(names, rules) and re.fullmatch(r"[\w.-]+", str(preset)):
            return str(preset)
        if successor := REMOVED_PRESETS.get(str(preset).lower()):
            raise FastlexError(
                f"The preset {preset} has been removed: use {successor}. To continue a file that "
                "was made with it, sweep the spec that `fastlex info FILE --spec` prints."
            ) from None
        raise


def resolve_parameters(
    preset: str,
    changes: Mapping[str, Any],
    rules: Rules = NO_RULES,
    network: Network | None = None,
    varied: Collection[str] = (),
) -> dict[str, ParameterValue]:
    """Return validated values of all parameters: those of `preset` and `rules`, with `changes`.

    If `changes` and `varied` together are complete (see `is_complete`), `preset` is only a label.
    """
    changed = normalize_parameter_keys(changes, "set", rules)
    specified_names = [*changed, *varied]
    label = resolve_preset_name(preset, specified_names, rules)
    values = (
        dict(LEGACY_DEFAULTS)
        if is_complete(specified_names, rules)
        else rules.get_preset_values(label)
    )
    values |= {"agents": network.agent_count} if network else {}
    values |= {**rules.parameters, **changed}
    order = [name for name in dict.fromkeys([*rules.parameter_table, *values]) if name in values]
    parsed = {name: resolve_parameter(name, rules).parse_value(values[name]) for name in order}
    return resolve_agent_lists(parsed, network)


def get_values_at_step(values: Mapping[str, Any], step: int) -> dict[str, Any]:
    """Return the values in effect at `step` (counted from 0), by name without `@STEP`."""
    started = []
    for name, value in values.items():
        base, start = parse_scheduled_name(name)
        if start is None or start <= step:
            started.append((-1 if start is None else start, base, value))
    return {base: value for _, base, value in sorted(started, key=lambda entry: entry[0])}


def select_values(values: Mapping[str, Any], plain_names: Collection[str]) -> dict[str, Any]:
    """Return the values of `plain_names` at any step, for all agents or for any role."""
    return {n: v for n, v in values.items() if split_role(n.partition("@")[0])[1] in plain_names}


def iterate_size_stages(values: Mapping[str, Any]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield step 0 and each step that changes a role's size, with `agents` and the sizes then."""
    return Schedule(select_values(values, SIZE_NAMES)).iterate_stages()


def find_min_role_size(values: Mapping[str, Any], role: str) -> Any:
    """Return for each point the fewest agents that `role` has while it has any, or else 1."""
    min_size = np.array(np.inf)
    for _, stage in iterate_size_stages(values):
        size = count_role_agents(stage).get(role, 0)
        min_size = np.minimum(min_size, np.where(size > 0, size, np.inf))
    return np.where(np.isinf(min_size), 1, min_size)


def _check_steps(values: Mapping[str, Any]) -> None:
    steps = values["steps"]
    if -(-steps // values["bin"]) > MAX_BINS:
        raise FastlexError(
            f"steps={steps} with bin={values['bin']} makes more than "
            f"{MAX_BINS:,} bins per run. Use a larger bin."
        )
    if late_names := [name for name in values if (parse_scheduled_name(name)[1] or 0) >= steps]:
        raise FastlexError(
            f"{late_names[0]} would change nothing: the run's steps are 0 to {steps - 1:,}. "
            "Choose an earlier step, or set more steps."
        )


def _check_rates(values: Mapping[str, Any]) -> None:
    for step, stage in Schedule(select_values(values, RATE_FACTORS)).iterate_stages():
        for prefix in ["", *(f"{role}." for role in get_role_names(stage)[1:])]:
            rate, factor = (prefix + n if prefix + n in stage else n for n in RATE_FACTORS)
            if (max_rate := float(np.max(stage[rate] * stage[factor]))) > 1:
                raise FastlexError(
                    f"{rate} times {factor} is a learning rate, so at most 1, "
                    f"not {format_value(max_rate)}{f' from step {step:,}' if step else ''}."
                )


def _check_topology(values: Mapping[str, Any], network: Network | None) -> None:
    if network and np.any(values["agents"] != network.agent_count):
        raise FastlexError(f"The network has {network.agent_count:,} agents, so leave agents out.")
    for name in ("neighbours", "rewiring"):
        if network and np.any(values[name]):
            raise FastlexError(f"The network says who hears whom, so leave {name} out.")
    groups, agents = np.broadcast_arrays(np.ravel(values["groups"]), values["agents"])
    for point in np.flatnonzero(groups > agents)[:1]:
        raise FastlexError(f"groups={groups[point]} is more than agents={agents[point]}.")


def _check_rewiring(values: Mapping[str, Any]) -> None:
    """Limit the rejection sampling of rewired links, whose cost is a coupon collector's."""
    columns = (np.ravel(values[name]) for name in ("agents", "neighbours", "rewiring"))
    agents, neighbours, rewiring = np.broadcast_arrays(*columns)
    unheard_count = np.where(neighbours < agents - 1, agents - 1 - neighbours, np.inf)
    draw_count = agents**2 * np.log1p(rewiring * neighbours / unheard_count)
    for point in np.flatnonzero(draw_count > MAX_REWIRING_DRAWS)[:1]:
        raise FastlexError(
            f"rewiring={format_value(rewiring[point])} with agents={agents[point]} and "
            f"neighbours={neighbours[point]} needs about {draw_count[point]:,.0f} random draws per "
            f"run, above the limit of {MAX_REWIRING_DRAWS:,}. Reduce neighbours or rewiring."
        )


def _check_hearing(values: Mapping[str, Any], world: World) -> None:
    for name in select_values(values, ["hearing"]):
        if np.min(values[name]) < 1 and "get_position" not in world.source.functions:
            raise FastlexError(
                f"{name}={format_value(np.min(values[name]))} needs the agents' positions, but "
                f"{world.origin} has no function get_position."
            )


def _check_roles(values: Mapping[str, Any], network: Network | None) -> None:
    check_role_names(values)
    for step, sizes in iterate_size_stages(values):
        check_role_sizes(sizes, network, step)


def validate_combination(
    values: Mapping[str, Any], world: World, network: Network | None = None
) -> None:
    """Reject invalid combinations of `values`, which are scalars or arrays indexed [point]."""
    _check_steps(values)
    _check_roles(values, network)
    _check_rates(values)
    _check_topology(values, network)
    _check_rewiring(values)
    _check_hearing(values, world)
    world.collect_specs(values)


def check_changes(
    schedule: Schedule, changes: Mapping[str, Any], world: World, network: Network | None
) -> None:
    """Validate adding the `NAME@STEP` values of `changes` to a valid `schedule`.

    Steps before the first change are not checked, so the cost does not grow with a run's history.
    """
    _check_steps({**schedule.initial_values, **changes})
    _check_hearing(changes, world)
    if changes and get_role_names([*schedule.names, *changes]):
        start = min(parse_scheduled_name(name)[1] or 0 for name in changes)
        values = {**schedule.select_interval(schedule.names, start, math.inf), **changes}
        _check_roles(values, network)
        _check_rates(values)
    elif factors := [
        (name, step or 0)
        for name, step in map(parse_scheduled_name, changes)
        if name in RATE_FACTORS
    ]:
        start = min(step for _, step in factors)
        stop = max(schedule.find_next_change(step + 1, name) for name, step in factors)
        _check_rates({**schedule.select_interval(RATE_FACTORS, start, stop), **changes})
