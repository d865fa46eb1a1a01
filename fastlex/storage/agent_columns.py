"""The columns of an exported table that describe its agents: their roles and their labels."""

import numpy as np
import pyarrow as pa

from fastlex.config.study import Study
from fastlex.kernels.roles import assign_roles, count_role_agents, split_role
from fastlex.model.roles import convert_labels_to_ids, is_agent_list
from fastlex.model.schedules import Schedule
from fastlex.model.settings import get_values_at_step


def _find_roles(
    study: Study, points: np.ndarray, end_steps: np.ndarray, agents: np.ndarray
) -> pa.Array:
    """Return each row's role in the last of its `end_steps` steps."""
    sizes = convert_labels_to_ids(study.select_role_sizes(), study.network)
    starts = [step for step, _ in Schedule(sizes).iterate_stages()]
    keys = points * len(starts) + np.searchsorted(starts, end_steps) - 1
    role_names, indices = study.role_names, np.zeros(len(agents), np.int32)
    order = np.argsort(keys, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(order) else ():
        point, stage = divmod(keys[rows[0]], len(starts))
        values = get_values_at_step(sizes, starts[stage])
        values = {name: v[point] if np.ndim(v) else v for name, v in values.items()}
        codes = np.array([role_names.index(role) for role in count_role_agents(values)])
        indices[rows] = codes[assign_roles(values)[0, agents[rows]]]
    return pa.array(role_names).take(indices)


def _can_assign_roles(study: Study) -> bool:
    """A dataset lacks the network that a list of agents may refer to, or a dropped size."""
    sizes = study.select_role_sizes()
    sized_roles = {split_role(name)[0] for name in sizes}
    has_ids = study.network is not None or all(
        entry.isdecimal()
        for name in filter(is_agent_list, sizes)
        for entry in sizes[name].split(",")
        if entry
    )
    return has_ids and "agents" in sizes and sized_roles >= set(study.role_names[1:])


def build_agent_columns(
    study: Study, points: np.ndarray, end_steps: np.ndarray, agents: np.ndarray
) -> dict[str, pa.Array]:
    """Return `role` if the study has roles, with `agent_label` if it also has a network."""
    if not study.role_names or not _can_assign_roles(study):
        return {}
    columns = {"role": _find_roles(study, points, end_steps, agents)}
    if study.network:
        columns["agent_label"] = pa.array(study.network.labels).take(agents)
    return columns
