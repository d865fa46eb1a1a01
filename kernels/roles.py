"""Roles: which agents have one, and the parameter values of each.

`ROLE.NAME` is the value of NAME for the agents of ROLE. One of `ROLE.count`, `ROLE.share` and
`ROLE.agents` (ids as text, such as "0,3") selects them. Role index 0 is OTHERS, the agents without
a role; the roles follow in alphabetical order. No parameter name here is timed.
"""

import csv
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

OTHERS = "others"
SIZE_NAMES = COUNT, SHARE, AGENTS = "count", "share", "agents"

type Parameters = Mapping[str, Any]  # each is one value, or an array over runs


def split_role(name: str) -> tuple[str, str]:
    """Return the role of a parameter or measure, or "" for all agents, and the rest of its name.

    >>> split_role("zealot.use_rate"), split_role("success")
    (('zealot', 'use_rate'), ('', 'success'))
    """
    role, _, rest = name.rpartition(".")
    return role, rest


def get_role_names(names: Iterable[str]) -> list[str]:
    """Return by index the roles of the parameters or measures `names`, or [] if they have none."""
    role_names = {split_role(name)[0] for name in names if "." in name}
    return [OTHERS, *sorted(role_names - {OTHERS})] if role_names else []


def split_agent_list(text: str) -> list[str]:
    return [
        entry.strip() for entry in next(csv.reader([text], skipinitialspace=True)) if entry.strip()
    ]


def _get_listed_agents(parameters: Parameters, role: str) -> list[str]:
    return split_agent_list(parameters.get(f"{role}.{AGENTS}", ""))


def count_role_agents(parameters: Parameters) -> dict[str, Any]:
    """Return each role's size, as one value or an array over runs. A share is rounded half up.

    Shares that sum to at most 1 never exceed the agents: the later roles then get what is left.
    """
    agent_count, sizes, exact_total, rounded_total = parameters["agents"], {}, 0, 0
    for role in get_role_names(parameters)[1:]:
        # The inner rounding removes the error of a product such as 0.29 * 50.
        exact_count = np.round(parameters.get(f"{role}.{SHARE}", 0) * agent_count, 6)
        share_count, exact_total = (exact_count + 0.5).astype(np.int64), exact_total + exact_count
        capped_count = np.minimum(share_count, agent_count - rounded_total)
        share_count = np.where(exact_total < agent_count + 1e-4, capped_count, share_count)[()]
        rounded_total = rounded_total + share_count
        sizes[role] = parameters.get(f"{role}.{COUNT}", 0) + share_count
        sizes[role] = sizes[role] + len(_get_listed_agents(parameters, role))
    return {OTHERS: agent_count - sum(sizes.values())} | sizes


def assign_roles(parameters: Parameters) -> np.ndarray:
    """Return role indices [run, agent id]. The first axis has length 1 unless a size is varied.

    Roles that list no agents take, in turn, the lowest ids that no role lists.
    """
    sizes, listed_roles = count_role_agents(parameters), np.zeros(parameters["agents"], np.int32)
    for index, role in enumerate(sizes):
        listed_roles[list(map(int, _get_listed_agents(parameters, role)))] = index
    ranks = np.where(listed_roles, -1, np.cumsum(listed_roles == 0) - 1)
    role_indices, start = listed_roles[np.newaxis], np.zeros((1, 1), np.int64)
    for index, role in enumerate(sizes):
        if index and f"{role}.{AGENTS}" not in parameters:
            stop = start + np.reshape(sizes[role], (-1, 1))
            role_indices, start = (
                np.where((start <= ranks) & (ranks < stop), index, role_indices),
                stop,
            )
    return role_indices


def list_agent_roles(parameters: Parameters) -> list[str]:
    """Return the role of each agent of a single run."""
    names = list(count_role_agents(parameters))
    return [names[index] for index in assign_roles(parameters)[0]]


def find_role_members(parameters: Parameters, role: str) -> np.ndarray:
    """Return a mask with the axes of `assign_roles`. A role that has no size yet is empty."""
    is_role = np.array([name == role for name in count_role_agents(parameters)])
    return is_role[assign_roles(parameters)]


def get_role_values(parameters: Parameters, role: str) -> dict[str, Any]:
    """Return by plain name the role's own values, and everyone's where it has none."""
    return {
        name: value if name in SIZE_NAMES else parameters.get(f"{role}.{name}", value)
        for name, value in parameters.items()
        if "." not in name
    }


def sum_over_role(parameters: Parameters, role: str, values: np.ndarray) -> np.ndarray:
    """Return float64 [run] for `values` [run, agent id]."""
    return np.sum(values * find_role_members(parameters, role), axis=1, dtype=np.float64)


def stack_role_values(parameters: Parameters) -> dict[str, Any]:
    """Return the values by plain name. One that any role has is an array [role index, run or 1]."""
    values = {name: value for name, value in parameters.items() if "." not in name}
    names = {split_role(name)[1] for name in parameters if "." in name}
    for name in names.difference(SIZE_NAMES):
        rows = (parameters.get(f"{r}.{name}", values[name]) for r in get_role_names(parameters))
        values[name] = np.stack(np.broadcast_arrays(*map(np.atleast_1d, rows)))
    return values


def differs_by_role(stacked_value: Any) -> bool:
    return np.ndim(stacked_value) == 2


def get_agent_values(parameters: Parameters, name: str) -> np.ndarray:
    """Return the value of the parameter `name` for each agent of a single run."""
    roles = list_agent_roles(parameters)
    return np.array([parameters.get(f"{role}.{name}", parameters[name]) for role in roles])
