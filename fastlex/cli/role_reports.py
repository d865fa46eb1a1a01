"""What the commands print about roles. Nothing is printed for a run or study without any."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastlex.analysis.summaries import compute_means
from fastlex.cli.display import format_number, print_stdout, print_table
from fastlex.kernels.roles import count_role_agents, get_role_names, split_role
from fastlex.model.settings import get_values_at_step
from fastlex.model.worlds import World
from fastlex.storage.reader import ResultFile

if TYPE_CHECKING:
    from fastlex.simulation.simulation import Simulation


def print_role_help(world: World) -> None:
    names = [name for name, p in world.parameter_table.items() if not p.is_per_agent]
    text = (
        "A role is a named set of agents. ROLE.count, ROLE.share or ROLE.agents gives its size, "
        "ROLE.NAME its value of a parameter, and ROLE.MEASURE a measure over it; others.MEASURE "
        f"is over the agents without a role. These cannot differ by role: {', '.join(names)}."
    )
    print_stdout(f"\n{textwrap.fill(text, 100)}")


def print_role_means(
    file: ResultFile, points: np.ndarray, labels: Mapping[str, list[str]], names: Sequence[str]
) -> None:
    """Print a row per point and role, with the recorded measures among `names` and optional ones.

    `labels` are the columns that identify `points`.
    """
    if not (role_names := get_role_names(file.study.measures)):
        return
    definitions = file.study.measure_definitions
    requested = [  # the measures that are not recorded by default
        split_role(name)[1]
        for name in file.study.measures
        if "." in name and name not in file.array_measures and not definitions[name].is_default
    ]
    names = [*names, *file.study.rules.measures, *requested]
    variants = [f"{role}.{name}" for name in names for role in role_names]
    all_means = compute_means(file, points, variants)[1]
    means = {name: v for name, v in all_means.items() if "." in name and not np.isnan(v).all()}
    if not means:
        return
    roles, measures = (dict.fromkeys(part) for part in zip(*map(split_role, means), strict=True))
    missing = np.full(len(points), np.nan)
    rows = (
        [*(column[index] for column in labels.values()), role]
        + [format_number(means.get(f"{role}.{name}", missing)[index]) for name in measures]
        for index in range(len(points))
        for role in roles
    )
    print_stdout("\nBy role:")
    print_table([*labels, "role", *measures], rows)


def print_role_measures(run: Simulation, names: Sequence[str]) -> None:
    """Print a row per role, with its size and the measures `names` of the last bin."""
    measures = run.measures()
    if not (role_names := get_role_names(measures.columns)) or measures.empty:
        return
    last_bin = measures.iloc[-1]
    names = [name for name in names if f"{role_names[0]}.{name}" in measures]
    sizes = count_role_agents(get_values_at_step(run.parameters, measures.index[-1] - 1))
    rows = (
        [role, f"{sizes.get(role, 0):,}", *(format_number(last_bin[f"{role}.{n}"]) for n in names)]
        for role in role_names
    )
    print_stdout(f"\nBy role, in the bin that ends at step {measures.index[-1]:,}:")
    print_table(["role", "agents", *names], rows)
