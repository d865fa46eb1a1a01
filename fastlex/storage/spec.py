"""Converting a study to and from the JSON `spec` attribute of result files and datasets."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from fastlex.config.points import Points
from fastlex.config.study import Study
from fastlex.kernels.roles import SIZE_NAMES, split_role
from fastlex.kernels.worlds.spec import build_world_spec
from fastlex.model.measures import ARRAY_MEASURES, FINAL_STATE
from fastlex.model.names import parse_scheduled_name
from fastlex.model.networks import Network
from fastlex.model.parameters import LEGACY_DEFAULTS
from fastlex.model.rules import Rules
from fastlex.model.worlds import DEFAULT_WORLD, World


def _encode_world(study: Study) -> dict[str, Any]:
    """Store the spaces for each setting of their parameters, so that no reader runs the text."""
    specs = study.world.collect_specs(study.parameters).items()
    spaces = [
        {"parameters": dict(zip(study.world.space_parameters, values, strict=True)), **asdict(spec)}
        for values, spec in specs
    ]
    return {"name": study.world.name, "text": study.world.text, "spaces": spaces}


def _decode_world(stored: Mapping[str, Any] | None) -> World:
    if not stored:
        return DEFAULT_WORLD
    names, specs = World(stored["text"]).space_parameters, {}
    for spaces in map(dict, stored["spaces"]):
        values, has_integers = spaces.pop("parameters"), spaces.pop("has_integer_positions")
        spec = replace(build_world_spec(spaces), has_integer_positions=has_integers)
        specs[tuple(values[name] for name in names)] = spec
    if not specs:
        raise ValueError("the world has no spaces")
    return World(stored["text"], stored["name"], specs)


def encode_spec(study: Study) -> dict[str, Any]:
    """The seeds, the point values and the network are omitted: they are stored as arrays."""
    rules = study.rules
    rule_fields = {
        "text": rules.text,
        "parameters": dict(rules.parameters),
        "measures": rules.measures,
    }
    return {
        "preset": study.preset,
        "parameters": study.fixed_values,
        "varied": list(study.points.columns),
        "measures": study.measures,
        "kind": study.points.kind,
        "design": study.points.design,
        "rules": rule_fields | {"strict": rules.strict} if rules else None,
        "world": None if study.world.is_default else _encode_world(study),
    }


def decode_rules(spec: Mapping[str, Any]) -> Rules:
    stored, world = spec.get("rules"), _decode_world(spec.get("world"))
    if not stored:
        return Rules(world=world)
    measures, strict = tuple(stored["measures"]), stored.get("strict", False)
    return Rules(stored["text"], stored["parameters"], measures, strict=strict, world=world)


def decode_spec(
    spec: Mapping[str, Any],
    seeds: np.ndarray,
    columns: dict[str, np.ndarray],
    network: Network | None = None,
) -> Study:
    """The inverse of `encode_spec`. The texts of the rules and the world are not executed."""
    stored = spec["parameters"]
    values = stored | {
        name: default for name, default in LEGACY_DEFAULTS.items() if name not in stored
    }
    return Study(
        spec["preset"],
        {name: value for name, value in values.items() if name not in columns},
        Points(spec["kind"], columns, spec["design"]),
        seeds,
        tuple(spec["measures"]),
        decode_rules(spec),
        network,
    )


def find_unknown_names(
    parameters: Iterable[str], measures: Iterable[str], rules: Rules
) -> list[str]:
    """Return the parameters and measures that this release does not define."""
    # Unpickled `Rules` keep their sender's cached tables, but a `World` computes its own.
    known = {*rules.world.parameter_table, *rules.world.measure_table, *FINAL_STATE}
    known |= {*ARRAY_MEASURES, *rules.parameters, *rules.measures, *SIZE_NAMES}
    names = *parameters, *measures
    return [name for name in names if split_role(parse_scheduled_name(name)[0])[1] not in known]
