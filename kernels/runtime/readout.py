"""Unpacking the state into plain values."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastlex.kernels.frontend.interface import BOOL_TYPE
from fastlex.kernels.model.strength import mix_scores
from fastlex.kernels.runtime.engine import Engine
from fastlex.kernels.runtime.state import State
from fastlex.kernels.structures import layout, packing
from fastlex.kernels.worlds.spec import WorldSpec

type FieldNames = Mapping[str, tuple[str, ...]]  # by table


def read_preferred_words(state: State, run_count: int) -> np.ndarray:
    """Return [run, agent, meaning] as of the last bin's end or, if tracing, the last step."""
    return state.read_field("preference", "word", slice(run_count))


def read_intervals(state: State, run_count: int, world: WorldSpec) -> np.ndarray:
    """Return [run, agent, situation, sensor, (low, high)]. Padding and disabled sensors are -1."""
    count, runs = state.view_field("agent", "situation_count").max(), slice(run_count)
    low, high = (state.read_field("situation", end, runs)[..., :count] for end in ("low", "high"))
    bounds = np.stack([world.unpack_sensors(packed) for packed in (low, high)], axis=-1)
    indices = world.enabled_sensor_indices
    intervals = np.full((*high.shape, indices[-1] + 1, 2), layout.NONE, bounds.dtype)
    intervals[..., indices, :] = np.where(high[..., None, None] == 0, layout.NONE, bounds)
    return intervals


def _unpack_origin(packed: int) -> tuple[int, int]:
    return divmod(int(packed), 1 << packing.ORIGIN_SHIFT)


def _unpack_actions(tag: int, world: WorldSpec) -> tuple[range, ...]:
    intervals = (packing.unpack_interval(int(tag), *field) for field in world.action_fields)
    return tuple(range(start, start + length) for start, length in intervals)


def read_situations(state: State, agent: int, world: WorldSpec, use_weight: float) -> list[dict]:
    """Return the situations of one agent of the first run. An origin is (parent, dimension)."""
    axes = np.broadcast_arrays(*state.get_index("agent", slice(1)))
    position = tuple(axis[0, agent] for axis in axes)

    def read(table: str, field: str) -> Any:
        return state.view_field(table, field)[position]

    slot_count = state.read_field("run", "slot_count")[0]
    words = state.read_field("slot", "word")[0, :slot_count].tolist()
    frequencies = packing.evaluate_average(
        read("situation", "base"), read("situation", "delta"), read("agent", "decay")
    )
    low, high = (world.unpack_sensors(read("situation", end)) for end in ("low", "high"))
    leaf_situations = read("leaf", "situation")[: read("agent", "leaf_count")]
    scores = {name: read("association", name) for name in ("use", "success")}
    scores["strength"] = mix_scores(**scores, use_weight=np.float32(use_weight))
    return [
        {
            "intervals": tuple(map(range, low[index], high[index], strict=True)),
            "frequency": float(frequencies[index]),
            "origin": _unpack_origin(read("situation", "origin")[index]) if index else None,
            **{
                name: {w: float(v) for w, v in zip(words, values[index], strict=False) if v}
                for name, values in scores.items()
            },
            "leaves": [
                {
                    "intervals": _unpack_actions(read("leaf", "tag")[row], world),
                    "value": float(read("leaf", "value")[row]),
                    "origin": _unpack_origin(read("leaf", "origin")[row]) if leaf_index else None,
                }
                for leaf_index, row in enumerate(np.flatnonzero(leaf_situations == index))
            ],
        }
        for index in range(read("agent", "situation_count"))
    ]


def unpack_fields(engine: Engine, owner: str, values: np.ndarray) -> dict[str, np.ndarray]:
    """Convert int32 [..., field] of the class World or Agent to typed arrays by field name."""
    fields = {}
    for index, (name, value_type) in enumerate(engine.program.world.get_field_types(owner).items()):
        bits = values[..., index]
        fields[name] = bits != 0 if value_type == BOOL_TYPE else bits.view(f"{value_type}32")
    return fields


def record_fields(
    engine: Engine, advance_one_step: Callable[[], None], step_count: int, fields: FieldNames
) -> dict[str, np.ndarray]:
    """Advance `step_count` steps, and return the first run's fields as [step, *their axes].

    A key is the field's name or, for a table of plain values, the table's name.
    One `take` per step reads all fields, which is far faster than `read_field` for each.
    """
    pairs = [(table, name) for table, names in fields.items() for name in names]

    def locate_fields(state: State) -> list[np.ndarray]:
        return [state.get_flat_indices(*pair)[0] for pair in pairs]

    parts = locate_fields(state := engine.get_state())
    indices = np.concatenate(parts, axis=None)
    values = np.empty((step_count, len(indices)), np.int32)
    for row in values:
        advance_one_step()
        if state is not engine.state:  # the tables were reallocated
            indices = np.concatenate(locate_fields(state := engine.state), axis=None)
        row[...] = state.buffer.take(indices)
    columns = np.split(values, np.cumsum([part.size for part in parts[:-1]]), axis=1)
    return {
        table if name == "value" else name: column.reshape(step_count, *part.shape).view(
            state.view_field(table, name).dtype
        )
        for (table, name), part, column in zip(pairs, parts, columns, strict=True)
    }
