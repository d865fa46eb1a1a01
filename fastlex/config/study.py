"""The `Study`: a fully resolved description of all runs of a sweep."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from fastlex.config.points import Points, merge_points
from fastlex.config.seeds import check_run_count
from fastlex.errors import FastlexError
from fastlex.kernels.roles import SIZE_NAMES, get_role_names, split_role
from fastlex.model.array_measures import get_measure_definitions
from fastlex.model.measures import Measure, Share, list_built_in_arrays
from fastlex.model.networks import Network
from fastlex.model.roles import add_role_variants
from fastlex.model.rules import Rules
from fastlex.model.settings import select_values
from fastlex.model.worlds import World
from fastlex.parsing.values import format_value


@dataclass(frozen=True, eq=False)
class Study:
    """One run per (seed, point) pair. `fixed_values` holds the parameters that are not varied."""

    preset: str
    fixed_values: dict[str, Any]
    points: Points
    seeds: np.ndarray
    measures: tuple[str, ...]
    rules: Rules = field(default_factory=Rules)
    network: Network | None = None

    @property
    def world(self) -> World:
        return self.rules.world

    @property
    def measure_definitions(self) -> dict[str, Measure]:
        """Every per-bin measure that the study could record, by name."""
        return get_measure_definitions(self.rules, self.role_names)

    @property
    def possible_measures(self) -> list[str]:
        """The names of `measure_definitions`, and those of the built-in arrays."""
        return [*self.measure_definitions, *list_built_in_arrays(self.role_names)]

    @property
    def user_measures(self) -> tuple[str, ...]:
        """The recorded measures that the rules define, with those of roles."""
        return tuple(name for name in self.measures if split_role(name)[1] in self.rules.measures)

    @property
    def shares(self) -> dict[str, Share]:
        return add_role_variants(self.world.shares, self.role_names)

    @property
    def role_names(self) -> list[str]:
        """The roles and "others", or nothing. A selection of a dataset may lack a role's size."""
        return get_role_names([*self.fixed_values, *self.points.columns, *self.measures])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.seeds), len(self.points)

    @property
    def run_count(self) -> int:
        return len(self.seeds) * len(self.points)

    @property
    def parameters(self) -> dict[str, Any]:
        """A value for each fixed parameter, and an array over points for each varied one."""
        return self.fixed_values | self.points.columns

    @property
    def preset_overrides(self) -> dict[str, Any]:
        """The fixed parameters that differ from the defaults of the preset, world and rules."""
        preset = self.rules.get_preset_values(self.preset)
        return {
            name: value for name, value in self.fixed_values.items() if preset.get(name) != value
        }

    def get_point_values(self, point_index: int) -> dict[str, Any]:
        """Return every parameter's value at one point, fixed or varied."""
        return self.fixed_values | self.points.get_values(point_index)

    def select_role_sizes(self) -> dict[str, Any]:
        """Return `agents` and the sizes of the roles, timed ones included."""
        return select_values(self.parameters, SIZE_NAMES)

    def find_indices_in(self, superset: Study) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of this study's seeds and points in `superset`."""
        has_same_seeds = len(self.seeds) == len(superset.seeds)
        seed_indices = (
            np.arange(len(self.seeds))
            if has_same_seeds
            else np.searchsorted(superset.seeds, self.seeds)
        )
        return seed_indices, self.points.find_indices_in(superset.points)


def _describe_difference(first: Study, other: Study) -> str | None:
    def join(names: Any) -> str:
        return ", ".join(names) or "nothing"

    def get_text(study: Study, name: str) -> str:
        return format_value(study.fixed_values[name]) if name in study.fixed_values else "not set"

    if first.world != other.world:
        return "their worlds differ (`fastlex info FILE --world` prints a file's)"
    specs, other_specs = (study.world.collect_specs(study.parameters) for study in (first, other))
    # Unlike ==, repr compares the order of sensors, actions and meanings.
    if any(repr(spec) != repr(other_specs.get(key, spec)) for key, spec in specs.items()):
        return "get_spaces returned different spaces for the same parameters"
    if first.rules != other.rules:
        both_have_rules = first.rules and other.rules
        problem = (
            "the texts of their rules differ"
            if both_have_rules
            else "only one has rules of its own"
        )
        return f"{problem} (`fastlex info FILE --rules` prints a file's)"
    if first.network != other.network:
        return (
            "their networks differ" if first.network and other.network else "only one has a network"
        )
    if first.points.columns.keys() != other.points.columns.keys():
        return f"one varies {join(first.points.columns)}, the other {join(other.points.columns)}"
    names = first.fixed_values | other.fixed_values  # a timed value may be in only one
    if changed := [
        name for name in names if first.fixed_values.get(name) != other.fixed_values.get(name)
    ]:
        pairs = (f"{n} is {get_text(first, n)} against {get_text(other, n)}" for n in changed[:4])
        return join(pairs) + ", and more" * (len(changed) > 4)
    if unshared := sorted(set(first.measures) ^ set(other.measures)):
        return f"only one of them has the measures {join(unshared)}"
    return None


def _merge_seeds(parts: list[np.ndarray]) -> np.ndarray:
    """A stable sort merges sorted parts in linear time; np.unique takes a minute for 2e7 seeds."""
    if all(np.array_equal(part, parts[0]) for part in parts[1:]):
        return parts[0]
    seeds = np.sort(np.concatenate(parts), kind="stable")
    return seeds[np.r_[True, seeds[1:] != seeds[:-1]]]


def merge_studies(studies: Sequence[Study], names: Sequence[str]) -> Study:
    """Return the smallest study that contains all `studies`. `names` label them in errors."""
    first = studies[0]
    for study, name in zip(studies, names, strict=True):
        if difference := _describe_difference(first, study):
            raise FastlexError(f"{names[0]} conflicts with {name}: {difference}.")
    try:
        points = merge_points([study.points for study in studies])
    except FastlexError as error:
        raise FastlexError(t"{names[0]} conflicts with {names[-1]}: {error}.") from None
    seeds = _merge_seeds([study.seeds for study in studies])
    check_run_count(len(seeds) * len(points), "Together, the seeds and points")
    # The last may be a request, whose rules come from the user and not from a file.
    rules = studies[-1].rules
    if rules.world.stored_specs is not None:
        specs = (study.world.collect_specs(study.parameters).items() for study in studies)
        world = replace(rules.world, stored_specs=dict(chain.from_iterable(specs)))
        rules = replace(rules, world=world)
    return replace(first, points=points, seeds=seeds, rules=rules)
