"""A world's spaces, validated, and the bit layouts and table sizes that follow from them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastlex.errors import FastlexError
from fastlex.kernels.frontend.world_interface import MAX_ACTION_COUNT, MAX_REWARD, MAX_SENSOR_COUNT

MAX_VALUE_COUNT = 256  # of one sensor or action
MAX_SENSOR_BITS, MAX_ACTION_BITS = 32, 8
MAX_LEVEL_COUNT, MAX_MEANING_COUNT = 8, 32
MIN_HISTOGRAM_SHIFT = 12
REQUIRED_KEYS = ("sensors", "actions", "rewards", "meanings")


def _pack_bytes(values: Iterable[int]) -> int:
    """Return one integer with a byte per value, for `packing.get_byte`."""
    return int.from_bytes(bytes(values), "little")


def _count_field_bits(value_count: int) -> int:
    """A sensor's field holds bounds up to `value_count`, and a guard bit (see boxes.py)."""
    return max(3, value_count.bit_length() + 1) if value_count else 0


@dataclass(frozen=True)
class WorldSpec:
    """What `get_spaces` returns for one setting of its parameters.

    Attributes
    ----------
    sensors, actions
        The number of values of each, by name. A sensor with 0 values is disabled.
    rewards
        The reward levels, ascending.
    meanings
        For each meaning's name, the values of some sensors.
    ring
        The length of the ring on which agents have their positions.
    has_integer_positions
        Whether `get_position` returns integers.
    """

    sensors: Mapping[str, int]
    actions: Mapping[str, int]
    rewards: tuple[float, ...]
    meanings: Mapping[str, Mapping[str, int]]
    ring: float = 1
    has_integer_positions: bool = False

    @cached_property
    def enabled_sensors(self) -> dict[str, int]:
        return {name: size for name, size in self.sensors.items() if size}

    @cached_property
    def enabled_sensor_indices(self) -> list[int]:
        return [index for index, size in enumerate(self.sensors.values()) if size]

    @cached_property
    def sensor_fields(self) -> dict[str, tuple[int, int]]:
        """The shift and the number of value bits of each enabled sensor."""
        widths = list(map(_count_field_bits, self.enabled_sensors.values()))
        fields = zip(accumulate(widths, initial=0), (width - 1 for width in widths), strict=False)
        return dict(zip(self.enabled_sensors, fields, strict=True))

    @cached_property
    def action_fields(self) -> list[tuple[int, int]]:
        """The shift and bit count of each action's start and length in a leaf's tag."""
        bit_counts = [(size - 1).bit_length() for size in self.actions.values()]
        return list(
            zip(accumulate((2 * n for n in bit_counts), initial=0), bit_counts, strict=False)
        )

    @property
    def histogram_shift(self) -> int:
        return max(MIN_HISTOGRAM_SHIFT, sum(2 * bit_count for _, bit_count in self.action_fields))

    @property
    def histogram_size(self) -> int:
        """In int32 cells (see reward_histograms.py)."""
        return len(self.rewards) + 1 << len(self.enabled_sensors) + len(self.actions)

    @property
    def joint_action_count(self) -> int:
        """The most leaves that one situation can have."""
        return math.prod(self.actions.values())

    def pack_sensors(self, values: Mapping[str, int]) -> int:
        return sum(value << self.sensor_fields[name][0] for name, value in values.items())

    def unpack_sensors(self, packed: np.ndarray) -> np.ndarray:
        """Return [..., enabled sensor]."""
        fields = self.sensor_fields.values()
        return np.stack([packed >> shift & (1 << bits) - 1 for shift, bits in fields], axis=-1)

    @cached_property
    def layout_settings(self) -> dict[str, int]:
        """The settings of structures/layout.py that describe bit fields and loop counts."""
        shifts = [shift for shift, _ in self.sensor_fields.values()]
        guards = [shift + bit_count for shift, bit_count in self.sensor_fields.values()]
        sum_shift = max(0, guards[-1] - 29)
        declared_shifts = [self.sensor_fields.get(name, (0, 0))[0] for name in self.sensors]
        return {
            "sensor_count": len(shifts),
            "action_count": len(self.actions),
            "level_count": len(self.rewards),
            "lowest_bits": sum(1 << shift for shift in shifts),
            "guard_bits": sum(1 << guard for guard in guards),
            "guard_positions": _pack_bytes(guards),
            "guard_sum_shift": sum_shift,
            "guard_sum_factor": sum(1 << 29 + sum_shift - guard for guard in guards),
            "action_shifts": _pack_bytes(shift for shift, _ in self.action_fields),
            "action_bit_counts": _pack_bytes(bit_count for _, bit_count in self.action_fields),
            "histogram_shift": self.histogram_shift,
            **_number_settings("sensor_shift", declared_shifts),
        }

    @cached_property
    def size_settings(self) -> dict[str, int]:
        """The settings of structures/layout.py that give the sizes of the spaces."""
        fields = zip(self.actions.values(), self.action_fields, strict=True)
        return {
            "meaning_count": len(self.meanings),
            "sensor_bounds": self.pack_sensors(self.enabled_sensors),
            "action_bounds": sum(size - 1 << shift + bits for size, (shift, bits) in fields),
            "ring_length_bits": int(np.float32(self.ring).view(np.int32)),
            **_number_settings("sensor_size", list(self.sensors.values())),
        }

    def build_meaning_table(self) -> np.ndarray:
        """Return int32 [meaning, 2]: its packed sensor values, and the mask of their fields."""
        masks = {name: (1 << bits) - 1 for name, (_, bits) in self.sensor_fields.items()}
        rows = [
            (self.pack_sensors(values), self.pack_sensors({name: masks[name] for name in values}))
            for values in self.meanings.values()
        ]
        return np.array(rows, np.int32)


def _number_settings(prefix: str, values: list[int]) -> dict[str, int]:
    padded = values + [0] * (MAX_SENSOR_COUNT - len(values))
    return {f"{prefix}{index}": value for index, value in enumerate(padded)}


def _check_int(value: Any, description: str, low: int, high: int) -> int:
    if not isinstance(value, Integral) or not low <= int(value) <= high:
        raise FastlexError(f"{description} must be an integer from {low} to {high}, not {value!r}.")
    return int(value)


def _check_table(table: Any, key: str, min_count: int, max_count: int) -> dict[str, Any]:
    if not isinstance(table, Mapping) or not all(isinstance(name, str) for name in table):
        raise FastlexError(f'"{key}" must be a dictionary with names as keys, not {table!r}.')
    if not min_count <= len(table) <= max_count:
        raise FastlexError(f"There must be {min_count} to {max_count} {key}, not {len(table)}.")
    return dict(table)


def _check_sizes(table: Any, key: str, max_count: int, min_size: int) -> dict[str, int]:
    return {
        name: _check_int(size, f"The number of values of {name}", min_size, MAX_VALUE_COUNT)
        for name, size in _check_table(table, key, 1, max_count).items()
    }


def _check_rewards(levels: Any) -> tuple[float, ...]:
    values = list(levels) if isinstance(levels, list | tuple | range | np.ndarray) else [None]
    if not all(isinstance(value, Real) and abs(float(value)) <= MAX_REWARD for value in values):
        raise FastlexError(f'"rewards" must be a list of finite numbers, not {levels!r}.')
    rounded = tuple(sorted({float(np.float32(value)) for value in values}))
    if not 2 <= len(rounded) <= MAX_LEVEL_COUNT:
        raise FastlexError(
            f'"rewards" must have 2 to {MAX_LEVEL_COUNT} distinct levels, not {len(rounded)}.'
        )
    return rounded


def _check_meanings(table: Any, sensors: Mapping[str, int]) -> dict[str, dict[str, int]]:
    meanings = {}
    for meaning, values in _check_table(table, "meanings", 2, MAX_MEANING_COUNT).items():
        values = _check_table(values, f"sensor values of {meaning}", 1, len(sensors))
        for name, value in values.items():
            if not sensors.get(name):
                raise FastlexError(f"The meaning {meaning!r} names {name}, which is no sensor.")
            description = f"{name} in the meaning {meaning!r}"
            values[name] = _check_int(value, description, 0, sensors[name] - 1)
        meanings[meaning] = values
    ordered = sorted(meanings, key=lambda name: sorted(meanings[name].items()))
    for first, second in pairwise(ordered):
        if meanings[first] == meanings[second]:
            raise FastlexError(f"The meanings {first!r} and {second!r} have the same values.")
    return meanings


def build_world_spec(spaces: Any) -> WorldSpec:
    """Validate what `get_spaces` has returned. Raise FastlexError at the first fault."""
    if not isinstance(spaces, Mapping) or spaces.keys() - {"ring"} != set(REQUIRED_KEYS):
        actual = list(spaces) if isinstance(spaces, Mapping) else spaces
        raise FastlexError(
            f"The result must be a dictionary with the keys {', '.join(REQUIRED_KEYS)} and "
            f"optionally ring, not {actual!r}."
        )
    sensors = _check_sizes(spaces["sensors"], "sensors", MAX_SENSOR_COUNT, min_size=0)
    actions = _check_sizes(spaces["actions"], "actions", MAX_ACTION_COUNT, min_size=1)
    if (bit_count := sum(map(_count_field_bits, sensors.values()))) > MAX_SENSOR_BITS:
        raise FastlexError(
            f"The sensors need {bit_count} bits, and the limit is {MAX_SENSOR_BITS}. A sensor with "
            "up to 3, 7, 15, 31, ... values needs 3, 4, 5, 6, ... bits."
        )
    if (bit_count := sum((size - 1).bit_length() for size in actions.values())) > MAX_ACTION_BITS:
        raise FastlexError(
            f"The actions need {bit_count} bits, and the limit is {MAX_ACTION_BITS}. An action "
            "with up to 2, 4, 8, ... values needs 1, 2, 3, ... bits."
        )
    ring = spaces.get("ring", 1)
    if not isinstance(ring, Real) or not 0 < float(ring) <= 2**24:
        raise FastlexError(f'"ring" must be a number above 0 and up to {2**24}, not {ring!r}.')
    rewards, meanings = _check_rewards(spaces["rewards"]), spaces["meanings"]
    return WorldSpec(sensors, actions, rewards, _check_meanings(meanings, sensors), float(ring))
