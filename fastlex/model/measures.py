"""Declarations of all built-in measures, and selection of the measures to record."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np

from fastlex.errors import FastlexError, resolve_name, suggest_name
from fastlex.kernels.roles import OTHERS, SIZE_NAMES, get_role_names, split_role
from fastlex.parsing.values import parse_nested_list


@dataclass(frozen=True)
class Measure:
    """A value recorded once per bin.

    `kind` is "mean" (over the bin's steps), "count" (their sum) or "state" (at the bin's end).
    """

    name: str
    kind: str
    label: str
    description: str
    max_value: float = 1
    is_default: bool = True
    min_value: float = 0

    @property
    def dtype(self) -> str:
        return "float64" if self.kind == "count" else "float32"  # counts stay exact past 2**24

    def restrict_to_role(self, role: str) -> Measure:
        return replace(
            self,
            name=f"{role}.{self.name}",
            label=f"{self.label}, {role}",
            description=f"{self.description}, for the role {role}",
        )


M = Measure
_TABLE = (
    M("success", "mean", "Success", "mean reward"),
    M("signal_use", "mean", "Signal use", "share of turns on which an agent trusted the signals"),
    M("coherence", "state", "Coherence", "share of agents that prefer a meaning's commonest word"),
    M("specificity", "state", "Specificity", "share of pairs of meanings with different words"),
    M("situations", "state", "Situations per agent", "mean number of situations", max_value=inf),
    M("ideal_trees", "state", "Share of ideal trees", "share of agents with one situation per meaning"),
    M("mutual_information", "mean", "Mutual information (bits)", "between the word said and the true meaning, in bits", max_value=inf, is_default=False),
    M("words_in_use", "mean", "Words in use", "distinct words said", max_value=inf, is_default=False),
    M("accuracy", "state", "Accuracy", "chance that one agent's word for a meaning is read so by another", is_default=False),
    M("word_change", "state", "Word change", "share of preferred words that differ from those at the previous bin's end", is_default=False),
    M("agreement_near", "state", "Agreement of neighbours", "share of (pair, meaning) with the same preferred word, among pairs that normally hear each other", is_default=False),
    M("agreement_far", "state", "Agreement of strangers", "the same among all other pairs", is_default=False),
    M("concept_agreement", "state", "Concept agreement", "chance that two agents agree on whether two random inputs are one situation", is_default=False),
    M("fidelity", "state", "Fidelity", "chance that the word that one agent draws for a meaning is read so by another", is_default=False),
    M("word_drift", "state", "Word drift", "share of preferred words that differ from those at drift_step", is_default=False),
)  # fmt: skip
LEARNER_MEASURES = {measure.name: measure for measure in _TABLE}


class Axis(NamedTuple):
    """An axis of an array-valued measure. `length` is an integer or a value of STANDARD_AXES."""

    name: str
    length: int | str


@dataclass(frozen=True)
class ArrayMeasure:
    """An array recorded at the end of each bin. Runs with shorter `axes` than others are padded."""

    name: str
    axes: tuple[Axis, ...]
    dtype: str
    description: str

    @property
    def axis_names(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.axes)

    @property
    def has_agent_axis(self) -> bool:
        """Such a measure has no variant per role, because a role's size can change."""
        return any(axis.length == "agents" for axis in self.axes)

    def restrict_to_role(self, role: str) -> ArrayMeasure:
        description = f"{self.description}, for the role {role}"
        return replace(self, name=f"{role}.{self.name}", description=description)


# The axes whose length follows from a run's parameters. Name -> what it counts
STANDARD_AXES = {
    "agent": "agents",
    "meaning": "meanings",
    "word": "words",
    "spoken_meaning": "meanings",
    "understood_meaning": "meanings",
}
LEXICON, UNDERSTANDING = "lexicon", "understanding"
_ARRAY_TABLE = (
    (LEXICON, ("agent", "meaning"), "int8", "each agent's preferred word per meaning, at every bin's end"),
    (UNDERSTANDING, ("spoken_meaning", "understood_meaning"), "float32", "chance that a meaning, spoken by one agent, is read as each meaning by another"),
)  # fmt: skip
ARRAY_MEASURES = {
    name: ArrayMeasure(name, tuple(Axis(axis, STANDARD_AXES[axis]) for axis in axes), *fields)
    for name, axes, *fields in _ARRAY_TABLE
}

# Final state of a run, padded with -1. Name -> (axes after (seed, point), dtype, description)
PREFERRED_WORD, SITUATION_INTERVALS = "preferred_word", "situation_intervals"
FINAL_STATE = {
    PREFERRED_WORD: (("agent", "meaning"), "int8", "each agent's strongest word per meaning"),
    SITUATION_INTERVALS: (
        ("agent", "situation", "sensor", "bound"),
        "int16",
        "each situation's [low, high) per sensor",
    ),
}


@dataclass(frozen=True)
class Share:
    """A ratio of two counts, each pooled over runs."""

    numerator: str
    denominator: str
    label: str

    def restrict_to_role(self, role: str) -> Share:
        return Share(
            f"{role}.{self.numerator}", f"{role}.{self.denominator}", f"{self.label}, {role}"
        )


def make_user_measure(name: str) -> Measure:
    return Measure(name, "state", name, "defined by the rules", max_value=inf, min_value=-inf)


def compute_bin_ends(parameters: Mapping[str, Any]) -> np.ndarray:
    """Return the number of completed steps at the end of each bin."""
    return np.append(
        np.arange(parameters["bin"], parameters["steps"], parameters["bin"]), parameters["steps"]
    )


def get_fill_value(dtype: Any) -> float:
    """Return the value that marks padding and missing runs."""
    return nan if np.dtype(dtype).kind == "f" else -1


def pad_run_arrays(values: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Pad `values`, indexed [run, ...], so that each run's array has `shape`."""
    if values.shape[1:] == tuple(shape):
        return values
    padded = np.full((len(values), *shape), get_fill_value(values.dtype), values.dtype)
    padded[*map(slice, values.shape)] = values
    return padded


def list_built_in_arrays(role_names: Sequence[str]) -> list[str]:
    return [*ARRAY_MEASURES, *(f"{role}.{UNDERSTANDING}" for role in role_names)]


def check_role_variant(name: Any, known_names: Collection[str]) -> None:
    """Raise if `name` is `ROLE.NAME` for a role and a measure that exist, but not together."""
    role, plain_name = split_role(name := str(name).strip().lower())
    names = {known.lower(): known for known in known_names}
    if role and plain_name in SIZE_NAMES:
        raise FastlexError(f"{name} is the size of the role {role}, so it cannot be a measure.")
    if role in get_role_names(names) and plain_name in names and name not in names:
        raise FastlexError(
            f"{name} is not possible, because {names[plain_name]} has an agent axis. "
            f"Record {names[plain_name]}, and select the role's agents from it."
        )


def select_measures(
    names: Any, measures: Mapping[str, Measure], shares: Mapping[str, Share]
) -> tuple[str, ...]:
    """Resolve `names` among `measures`, and return them in declaration order.

    "default" and "all" are shorthands, also after a role. They leave out the built-in arrays, which
    can be large. A share expands to its two counts.
    """
    arrays = list_built_in_arrays(get_role_names(measures))
    singletons = {name: (name,) for name in (*measures, *arrays, SITUATION_INTERVALS)}
    order = list(singletons)
    shorthands: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for name, measure in measures.items():
        prefix = name.removesuffix(split_role(name)[1])
        shorthands[f"{prefix}default"] += (name,) * measure.is_default
        shorthands[f"{prefix}all"] += (name,)
    shorthands |= {name: (share.numerator, share.denominator) for name, share in shares.items()}
    expansions = singletons | shorthands
    requested = set[str]()
    for name in parse_nested_list(names, "measures"):
        check_role_variant(name, singletons)
        role = split_role(str(name).strip().lower())[0]
        if role and f"{OTHERS}.all" not in shorthands:
            raise FastlexError(f"The measure {name} needs roles, but no role has a size.")
        if role and f"{role}.all" not in shorthands:
            raise FastlexError(
                f"The measure {name} needs the role {role}, which has no size."
                + suggest_name(role, get_role_names(measures), 0.6)
            )
        requested.update(expansions[resolve_name(name, expansions, "measure")])
    return tuple(name for name in order if name in requested)
