"""The state of a pickled `Simulation`: a dictionary of built-in types and NumPy arrays.

Release 2 pickled a tuple with instances of `Rules`, `Network`, `Program` and `Source`. Only the
instance attributes of the first two are read. `fastlex/_pickle_aliases.py` maps the old modules.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlex.model.networks import Network
from fastlex.model.rules import Rules
from fastlex.model.worlds import DEFAULT_WORLD, World
from fastlex.storage.migration import get_renames, migrate_rules, rename_keys

type Snapshot = dict[str, np.ndarray]


def encode_state(
    preset: str, seed: int, arguments: Mapping[str, Any], digest: str, snapshot: Snapshot
) -> dict[str, Any]:
    """`arguments` holds the keyword arguments of `Simulation`: parameters, rules and network."""
    parameters = dict(arguments)
    rules, network = parameters.pop("rules"), parameters.pop("network")
    world = rules.world
    return {
        "preset": preset,
        "seed": seed,
        "parameters": parameters,
        "rules": {
            "text": rules.text,
            "parameters": dict(rules.parameters),
            "measures": rules.measures,
            "origin": rules.origin,
            "strict": rules.strict,
            "directory": rules.directory,
        },
        "world": None if world.is_default else {"text": world.text, "origin": world.origin},
        "network": network and {"links": network.links, "labels": network.labels},
        "toolchain_digest": digest,
        "snapshot": snapshot,
    }


def decode_state(
    state: dict[str, Any] | tuple[Any, ...],
) -> tuple[str, int, dict[str, Any], str, Snapshot]:
    """Return the arguments of `encode_state`, with parameters and rules under current names."""
    fields = encode_state(*state) if isinstance(state, tuple) else state
    stored_rules, stored_network = fields["rules"], fields["network"]
    rules = Rules(
        **stored_rules, world=World(**fields["world"]) if fields["world"] else DEFAULT_WORLD
    )
    renames = get_renames(fields["parameters"], rules)
    arguments = rename_keys(fields["parameters"], renames) | {
        "rules": migrate_rules(rules, renames),
        "network": stored_network and Network(stored_network["links"], stored_network["labels"]),
    }
    digest, snapshot = fields["toolchain_digest"], fields["snapshot"]
    return fields["preset"], fields["seed"], arguments, digest, snapshot
