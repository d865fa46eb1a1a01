"""The parameters and measures of roles, and their validation.

A role is a named set of agents with its own parameter values. kernels/roles.py defines which agents
have it. Here, names may be timed, and `ROLE.agents` holds a network's labels if there is one.
"""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastlex.errors import FastlexError, resolve_name, suggest_name
from fastlex.kernels import roles
from fastlex.kernels.roles import AGENTS, COUNT, OTHERS, SHARE, SIZE_NAMES, split_role
from fastlex.model.networks import Network
from fastlex.model.parameters import MAX_AGENTS, Parameter
from fastlex.parsing.agent_labels import NUMBER_PATTERN
from fastlex.parsing.values import expand_ranges, parse_int, parse_list

MAX_ROLE_COUNT = 64


def _join_entries(entries: Iterable[Any]) -> str:
    csv.writer(text := io.StringIO(), lineterminator="").writerow(entries)
    return text.getvalue()


@dataclass(frozen=True)
class AgentListParameter(Parameter):
    """Its value is one line of CSV. `resolve_agent_lists` checks the entries."""

    def parse_value(self, value: Any) -> Any:
        if isinstance(value, str):
            return " ".join(value.splitlines()).strip()
        return "" if np.size(value) == 0 else _join_entries(parse_list(value, self.name))

    def parse_varied_value(self, value: Any) -> Any:
        role = split_role(self.name)[0]
        raise FastlexError(
            f"{self.name} is a list of agents, which cannot be varied. Vary {role}.count."
        )


SIZE_PARAMETERS = {
    COUNT: Parameter(COUNT, int, 0, MAX_AGENTS, "role", "number of agents"),
    SHARE: Parameter(SHARE, float, 0, 1, "role", "share of agents"),
    AGENTS: AgentListParameter(AGENTS, int, 0, 0, "role", "list of agents"),
}


def resolve_role_parameter(name: str, parameters: Mapping[str, Parameter]) -> Parameter:
    """Return the parameter `ROLE.NAME`, where NAME is a size or one of `parameters`."""
    role, plain_name = split_role(name)
    if not re.fullmatch(r"[a-z][a-z0-9_]*", role := role.strip().lower()):
        raise FastlexError(
            f"In {name}, the role {role!r} must start with a letter, and consist of the letters "
            "a to z, digits and _."
        )
    if role == OTHERS:
        raise FastlexError(
            f"{name} is not possible: {OTHERS} are the agents without a role, whose values are "
            "set without a prefix."
        )
    choices = {**parameters, **SIZE_PARAMETERS}
    parameter = choices[resolve_name(plain_name, choices, "parameter")]
    if not parameter.is_per_agent:
        raise FastlexError(
            f"{name} is not possible: {parameter.name} belongs to the whole run, so it cannot "
            "differ by role. `fastlex params` lists such parameters."
        )
    description = f"{parameter.description}, for the role {role}"
    return replace(parameter, name=f"{role}.{parameter.name}", description=description)


def flatten_roles(values: Any) -> Any:
    """Turn {"zealot": {"count": 4}}, as TOML reads `zealot.count = 4`, into {"zealot.count": 4}."""
    if not isinstance(values, Mapping):
        return values
    flat = {key: value for key, value in values.items() if not isinstance(value, Mapping)}
    for role in (key for key in values if key not in flat):
        for key, value in values[role].items():
            if f"{role}.{key}" in flat:
                raise FastlexError(f"{role}.{key} is given twice.")
            flat[f"{role}.{key}"] = value
    return flat


def is_agent_list(name: str) -> bool:
    return name.partition("@")[0].endswith(f".{AGENTS}")


def _resolve_labels(name: str, entries: list[str], network: Network) -> list[str]:
    labels = set(network.labels)
    has_numeric_labels = any(map(NUMBER_PATTERN.fullmatch, labels))
    resolved = []
    for entry in entries:
        if entry in labels:
            resolved.append(entry)
        elif not entry[0].isdecimal() or (has_numeric_labels and ":" not in entry):
            hint = suggest_name(entry, network.labels)
            raise FastlexError(f"{name} has {entry!r}, which is no name in the network.{hint}")
        elif has_numeric_labels:  # a range of names, since an index would be ambiguous
            resolved += _resolve_labels(
                name, [*map(str, expand_ranges(entry, name, True))], network
            )
        else:
            resolved += [network.labels[i] for i in _resolve_ids(name, [entry], len(labels))]
    return resolved


def _resolve_ids(name: str, entries: list[str], agent_count: int) -> list[int]:
    field, ids = f"Each agent in {name}", expand_ranges(entries, name, True) if entries else []
    return [parse_int(entry, field, 0, agent_count - 1) for entry in ids]


def resolve_agent_lists(values: Mapping[str, Any], network: Network | None) -> dict[str, Any]:
    """Return `values` with each list of agents sorted, and as ids or else the network's labels."""
    resolved = dict(values)
    for name in filter(is_agent_list, values):
        entries = roles.split_agent_list(values[name])
        if not (network and set(entries) <= set(network.labels)):  # a label may have brackets
            entries = roles.split_agent_list(values[name].strip("[]"))
        if network:
            labels = set(_resolve_labels(name, entries, network))
            resolved[name] = _join_entries(label for label in network.labels if label in labels)
        else:
            resolved[name] = _join_entries(sorted(set(_resolve_ids(name, entries, MAX_AGENTS))))
    return resolved


def convert_labels_to_ids(values: Mapping[str, Any], network: Network | None) -> dict[str, Any]:
    """Return resolved `values` as the engine takes them."""
    converted = dict(values)
    for name in filter(is_agent_list, values if network else ()):
        labels = set(roles.split_agent_list(values[name]))
        ids = (i for i, label in enumerate(network.labels if network else ()) if label in labels)
        converted[name] = _join_entries(ids)
    return converted


def _strip_index(role: str) -> str:
    """Return "group" for group2 and for group_b, which are not misspellings of each other."""
    return re.sub(r"_[a-z]$|[\d_]+$", "", role)


def check_role_names(names: Iterable[str]) -> None:
    """Check that each role among the parameters `names` has one type of size."""
    names_by_role: dict[str, set[str]] = {}
    for role, name in map(split_role, (name for name in names if "." in name)):
        names_by_role.setdefault(role, set()).add(name.partition("@")[0])
    if len(names_by_role) > MAX_ROLE_COUNT:
        raise FastlexError(f"There are {len(names_by_role)} roles. The limit is {MAX_ROLE_COUNT}.")
    for role, plain_names in names_by_role.items():
        sizes = [f"{role}.{name}" for name in SIZE_NAMES if name in plain_names]
        if not sizes:
            hint = suggest_name(role, names_by_role.keys() - {role}, 0.6)
            raise FastlexError(
                f"{role}.{min(plain_names)} applies to no agent, because the role {role} has no "
                f"size.{hint} Set {role}.count, {role}.share or {role}.agents."
            )
        if len(sizes) > 1:
            raise FastlexError(f"{sizes[0]} and {sizes[1]} both give the role's size. Keep one.")
    roles_with_values = [role for role, n in names_by_role.items() if len(n) > 1]
    for role in sorted(names_by_role.keys() - roles_with_values):
        similar = (r for r in roles_with_values if _strip_index(r) != _strip_index(role))
        if hint := suggest_name(role, similar, 0.85):
            raise FastlexError(
                f"The role {role} has a size, but no parameter values.{hint} If it is another "
                "role, give it a value or a less similar name."
            )


def check_role_sizes(values: Mapping[str, Any], network: Network | None, step: int) -> None:
    """Check that the roles fit into the agents. `values` are those in effect from `step`."""
    since, role_by_agent = f" from step {step:,}" if step else "", dict[str, str]()
    for name in filter(is_agent_list, values):
        for agent in roles.split_agent_list(values[name]):
            if (other := role_by_agent.setdefault(agent, name)) != name:
                raise FastlexError(f"{other} and {name} both list the agent {agent}{since}.")
            if not network and int(agent) >= (agent_count := np.min(values["agents"])):
                raise FastlexError(
                    f"{name} has {agent}, but with agents={agent_count} the agents are numbered "
                    f"0 to {agent_count - 1}."
                )
    sizes = roles.count_role_agents(values)
    agents, others, *columns = np.broadcast_arrays(np.ravel(values["agents"]), *sizes.values())
    for point in np.flatnonzero(others < 0)[:1]:
        parts = (f"{role} {size[point]}" for role, size in zip([*sizes][1:], columns, strict=True))
        raise FastlexError(
            f"The roles have {agents[point] - others[point]} agents{since} ({', '.join(parts)}), "
            f"which is more than agents={agents[point]}. A share is rounded to the nearest count."
        )


def add_role_variants[T: Any](table: Mapping[str, T], role_names: Iterable[str]) -> dict[str, T]:
    """Return a table of Measure or Share, with an entry `ROLE.NAME` for each role and name.

    A user's measure `count` or `share` gets none, because that name is the role's size.
    """
    variants = (
        (f"{role}.{name}", entry.restrict_to_role(role))
        for role in role_names
        for name, entry in table.items()
        if name.lower() not in SIZE_NAMES
    )
    return {**table, **dict(variants)}
