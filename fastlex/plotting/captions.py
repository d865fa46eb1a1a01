"""The caption that identifies a run in a figure."""

import textwrap
from collections.abc import Mapping
from typing import Any

from fastlex.model.names import parse_scheduled_name
from fastlex.model.networks import Network
from fastlex.model.rules import Rules
from fastlex.parsing.values import format_value

MAX_CHARACTERS = 300


def describe_user_code(rules: Rules) -> list[str]:
    """Return a phrase for the world and one for the rules, unless they are the defaults."""
    world = [] if rules.world.is_default else [f"the world {rules.world.name}"]
    return world + ["own rules"] * bool(rules)


def describe_run(
    preset: str, seed: int, parameters: Mapping[str, Any], rules: Rules, network: Network | None
) -> str:
    """Return the preset, the overridden parameters (timed values first), and the seed."""
    defaults = rules.get_preset_values(preset)
    names = sorted(
        parameters,
        key=lambda name: (parse_scheduled_name(name)[1] is None, parse_scheduled_name(name)[1]),
    )
    changes = describe_user_code(rules) + ["a network"] * bool(network)
    changes += [
        f"{n}={format_value(parameters[n])}" for n in names if parameters[n] != defaults.get(n)
    ]
    changes_text = textwrap.shorten(", ".join(changes), MAX_CHARACTERS, placeholder=" and more")
    return f"{preset}{f' with {changes_text}' * bool(changes)}, seed {seed}"
