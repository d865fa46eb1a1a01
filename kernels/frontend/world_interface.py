"""The functions of a world file, and the entry points that are generated from them."""

from typing import NamedTuple

from fastlex.kernels.frontend.interface import BOOL_TYPE, FLOAT_TYPE, INT_TYPE

COUNT_PREFIX = "count_"
MAX_SENSOR_COUNT, MAX_ACTION_COUNT, MAX_COUNTER_COUNT, MAX_DRAW_COUNT = 7, 3, 16, 64
MAX_REWARD = 1e30  # sums of rewards and errors then stay finite in float32

# What each function may ask for by name, besides parameters. "actions" is each action's name.
_ACTION_INPUTS = ("world", "agent", "random", "step", "actions", "spoke")
FUNCTION_INPUTS = {
    "get_spaces": (),
    "update_world": ("world", "random", "step"),
    "init_agent": ("world", "agent", "random"),
    "read_sensors": ("world", "agent", "random", "step"),
    "apply_action": _ACTION_INPUTS,
    "get_meaning": ("world",),
    "get_position": ("agent",),
    COUNT_PREFIX: (*_ACTION_INPUTS, "reward", "trusted", "guessed_meaning"),
}
RUN_FUNCTIONS = [name for name, inputs in FUNCTION_INPUTS.items() if "agent" not in inputs]
OPTIONAL_FUNCTIONS = ("init_agent", "get_position", COUNT_PREFIX)


class EntryPoint(NamedTuple):
    """A generated function's inputs with their types, and the type of its result."""

    inputs: dict[str, str]
    result_type: str


# `_rng_base` is the agent's key plus the step's seed. The underscores keep parameters distinct.
_STEP = {"_rng_base": INT_TYPE, "_step": INT_TYPE}
_ACTION = _STEP | {f"_action{i}": INT_TYPE for i in range(MAX_ACTION_COUNT)} | {"_spoke": BOOL_TYPE}
_OUTCOME = _ACTION | {"_reward": FLOAT_TYPE, "_trusted": BOOL_TYPE}
ENTRY_POINTS = {
    "init_world": EntryPoint({}, BOOL_TYPE),
    "update_world": EntryPoint({"_step": INT_TYPE}, BOOL_TYPE),
    "init_agent": EntryPoint({"_rng_base": INT_TYPE, "_is_newborn": BOOL_TYPE}, BOOL_TYPE),
    # Whether any is true of the world's boolean fields that `read_sensors` uses as an `if` test
    "has_event": EntryPoint({}, BOOL_TYPE),
    "read_sensors": EntryPoint(_STEP | {"_may_have_event": BOOL_TYPE}, INT_TYPE),  # packed
    "peek_sensors": EntryPoint(_STEP, INT_TYPE),  # the same, clamped, and without effects or errors
    "apply_action": EntryPoint(_ACTION, FLOAT_TYPE),
    "get_meaning": EntryPoint({}, INT_TYPE),
    "get_position": EntryPoint({}, FLOAT_TYPE),
    "may_count": EntryPoint(_OUTCOME, BOOL_TYPE),  # False only if `count_events` would return 0
    "count_events": EntryPoint(
        _OUTCOME | {"_guessed_meaning": INT_TYPE}, INT_TYPE
    ),  # a bit per counter
}


def get_function_role(name: str) -> str | None:
    """Return the key of FUNCTION_INPUTS for a function that the engine calls, else None."""
    role = COUNT_PREFIX if name.startswith(COUNT_PREFIX) else name
    return role if role in FUNCTION_INPUTS else None
