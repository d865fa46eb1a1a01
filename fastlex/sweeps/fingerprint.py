"""The model's fingerprint: digests of fixed short runs, which change if the results do."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from fastlex.model.measures import PREFERRED_WORD, SITUATION_INTERVALS
from fastlex.model.networks import Network
from fastlex.model.parameters import LEGACY_DEFAULTS
from fastlex.model.rules import Rules
from fastlex.sweeps.batches import Batch, run_batch

SEEDS = np.arange(16)
T, F = True, False


@dataclass(frozen=True)
class ProbeSet:
    """`count` batches. Batch `i` takes `values[i % len(values)]` of each parameter."""

    count: int
    values: Mapping[str, list[Any]]
    measures: tuple[str, ...]
    network: Network | None = None

    def iterate_batches(self) -> Iterator[Batch]:
        for index in range(self.count):
            parameters = {name: values[index % len(values)] for name, values in self.values.items()}
            yield Batch(
                SEEDS, SEEDS, LEGACY_DEFAULTS | parameters, self.measures, Rules(), self.network
            )


_RELEASE_1: dict[str, list[Any]] = {
    "steps": [2400, 2400, 500, 500, 500, 500, 500, 500], "bin": [900, 900, 70, 110],
    "agents": [5, 4, 3, 7], "predators": [3, 3, 2, 4, 3], "width": [10, 10, 23],
    "arrival": [0.1, 0.05, 0.3], "duration": [10, 20, 2, 5, 3], "visibility": [0.9, 0.8, 0.6],
    "value_rate": [0.1, 0.03, 0.2], "error_bonus": [0.2, 0.5], "recency_bonus": [0.0005, 0.01],
    "split_distance": [0.4, 0.4, 0.3, 0.2], "split_score": [2.2, 2.2, 1.4, 1.6, 1.3, 1.5, 1.4, 1.3],
    "silent_steps": [500, 300, 0, 40, 90, 1, 60, 0], "delay": [0, 1, 1, 0],
    "words": [16, 10, 5, 37, 7], "sharpness": [2, 1, 3], "invention": [0.0, 0.001, 0.05],
    "use_weight": [0.25, 1.0, 0.6],
    "use_rate": [0.1, 0.02, 0.3], "feedback_rate": [0.01, 0.1, 0.3], "inhibition": [1.0, 1.5, 0.5],
    "forget_below": [0.01, 0.08], "situation_rate": [0.0003, 0.02, 0.0],
    "word_rate": [0.0003, 0.03], "guess_tolerance": [0.25, 0.1, 0.6],
    "error_rate": [0.01, 0.05, 0.3],
    "noise": [0.0, 0.0, 0.0, 0.1, 0.0, 0.0, 0.2, 0.0],
    "hearing": [1.0, 1.0, 1.0, 1.0, 0.5, 1.0, 0.7, 1.0],
    "turnover": [0.0, 0.0, 0.0, 0.0, 0.0, 0.004, 0.002, 0.0],
    "communication": [T, T, T, T, T, T, T, F],
    "single_strength": [F, T], "sensor_prior": [F, T, T, F], "feedback_all": [F, F, T, T],
    "stay_action": [F, T, F], "random_duration": [F, T, T], "memory": [F, F, F, T, T],
}  # fmt: skip
_RELEASE_1_MEASURES = (
    "success", "signal_use", "coherence", "specificity", "blind_onsets", "blind_onsets_right",
    "blind_onsets_safe", "blind_arrivals", "blind_arrivals_safe", "situations", "ideal_trees",
    "mutual_information", "words_in_use", "accuracy", SITUATION_INTERVALS,
)  # fmt: skip
_RELEASE_2: dict[str, list[Any]] = {
    "steps": [300], "bin": [70], "silent_steps": [20], "split_score": [1.4],
    "proportional_feedback": [F, T], "count_words": [T, F, T, T],
}  # fmt: skip
_SOCIETY: dict[str, list[Any]] = {
    "agents": [9, 8, 5, 40], "neighbours": [2, 0, 0, 4], "rewiring": [0.3, 0.0, 0.0, 0.1],
    "groups": [1, 2, 1, 3], "contact": [0.0, 0.2, 0.0, 0.5], "hearing": [1.0, 1.0, 0.7, 1.0],
    "steps": [200], "arrival@100": [0.2], "count_words@150": [F],
}  # fmt: skip
_ROLES: dict[str, list[Any]] = {
    "steps": [210], "drift_step": [70], "invention": [0.05], "minor.count": [2],
    "minor.visibility": [0.5], "minor.use_rate": [0.3], "minor.silent_steps": [50],
}  # fmt: skip
_ROLE_MEASURES = ("fidelity", "word_drift", "minor.success", "minor.fidelity", "others.word_drift")
_GRAPH = Network(np.array([[0, 1], [0, 2], [1, 0], [2, 3], [4, 0]], np.int32), tuple("abcde"))
_AGREEMENT_MEASURES = ("success", "agreement_near", "agreement_far")
# Files store these digests, so never edit a set. New parameters and measures get a new one.
PROBES = {
    "release 1": ProbeSet(8, _RELEASE_1, _RELEASE_1_MEASURES),
    "release 2": ProbeSet(4, _RELEASE_1 | _RELEASE_2, ("success", "word_change")),
    "society": ProbeSet(4, _RELEASE_1 | _RELEASE_2 | _SOCIETY, _AGREEMENT_MEASURES),
    "network": ProbeSet(1, _RELEASE_1 | _RELEASE_2, _AGREEMENT_MEASURES, _GRAPH),
    "release 3": ProbeSet(3, _RELEASE_1 | _RELEASE_2, ("concept_agreement",)),
    "roles and history": ProbeSet(1, _RELEASE_1 | _RELEASE_2 | _ROLES, _ROLE_MEASURES),
}


def compute_probe_digest(probes: ProbeSet) -> str:
    digest = hashlib.sha256()
    for batch in probes.iterate_batches():
        results = run_batch(batch, "cpu")
        for name in (*probes.measures, PREFERRED_WORD):
            # The bits of a NaN differ between processors.
            digest.update(np.nan_to_num(results[name], nan=-1).astype("<f8").tobytes())
    return digest.hexdigest()[:16]


@cache
def compute_fingerprint() -> dict[str, str]:
    """Return a digest per probe set. All machines and devices give the same, so use the CPU."""
    return {name: compute_probe_digest(probes) for name, probes in PROBES.items()}
