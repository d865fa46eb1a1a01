"""The tables of a batch in host memory, laid out as in layout.py, with access by run and agent."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlex.kernels.runtime.buffers import allocate_int32_buffer
from fastlex.kernels.structures.layout import (
    INPUT_TABLES,
    PERSISTENT_TABLES,
    SHAREABLE_AXES,
    TABLES,
    Table,
)


def _count_table_rows(table: Table, sizes: Mapping[str, int]) -> int:
    rows_per_record = len(table.fields) if table.struct_of_arrays else table.record_stride
    return math.prod(sizes.get(axis, 0) for axis in table.axes) * rows_per_record


def count_block_rows(sizes: Mapping[str, int]) -> int:
    return sum(_count_table_rows(table, sizes) for table in TABLES.values())


def _has_initial_values(name: str) -> bool:
    return name in INPUT_TABLES or any(f.initial_value for f in TABLES[name].fields.values())


# The leading tables are those that the host writes. All later rows start as 0.
LEADING_TABLES = [name for name in TABLES if _has_initial_values(name)]


def get_per_agent_axes(settings: Mapping[str, int]) -> set[str]:
    return {"agents", *(axis for axis, name in SHAREABLE_AXES.items() if settings[name])}


class State:
    """All blocks of a batch, with their initial values. `sizes` is the length of each axis.

    Attributes
    ----------
    buffer
        int32 [block, row, lane]. If `is_partial`, it has only the rows of LEADING_TABLES, which
        saves the host from initialising and copying what only a GPU reads.
    lane_indices
        [run]: its position among the runs of all blocks.
    storage_indices
        [run, agent id]: `row * lanes_per_run`, plus the agent's position among the run's lanes.
    """

    def __init__(
        self, settings: Mapping[str, int], sizes: Mapping[str, int], *, is_partial: bool = False
    ) -> None:
        run_count, block_size = settings["padded_run_count"], settings["block_size"]
        self.block_size, self.sizes = block_size, dict(sizes)
        self.agents_across_lanes = settings["agents_across_lanes"]
        self.lanes_per_run = settings["lanes_per_run"]
        self.runs_per_block = block_size // self.lanes_per_run
        self.per_agent_axes = get_per_agent_axes(settings)
        self.lane_indices = np.arange(run_count)
        self.storage_indices = np.tile(
            np.arange(settings["agents"], dtype=np.int32), (run_count, 1)
        )
        self._is_in_order = not self.agents_across_lanes  # slicing is then faster than indexing
        self._start_rows, self.row_count = {}, 0
        for name in dict.fromkeys([*LEADING_TABLES, *TABLES]):
            self._start_rows[name] = self.row_count
            self.row_count += _count_table_rows(TABLES[name], sizes)
        self.leading_row_count = sum(_count_table_rows(TABLES[n], sizes) for n in LEADING_TABLES)
        row_count = self.leading_row_count if is_partial else self.row_count
        block_count = run_count // self.runs_per_block
        self.buffer = allocate_int32_buffer("state", (block_count, row_count, block_size))
        self.buffer[0] = 0
        for name in LEADING_TABLES:
            for field_name, field in TABLES[name].fields.items():
                if field.initial_value:
                    self.view_field(name, field_name)[0] = field.initial_value
        self.view_field("slot", "indices")[0] = np.arange(sizes["slots"])
        self.buffer[1:] = self.buffer[0]

    def allocate_all_rows(self) -> None:
        """Replace a partial `buffer` by an uninitialised whole one."""
        if self.buffer.shape[1] < self.row_count:
            shape = len(self.buffer), self.row_count, self.block_size
            self.buffer = allocate_int32_buffer("state", shape)

    def set_order(self, lane_indices: np.ndarray, storage_indices: np.ndarray) -> None:
        """Record where runs and agents are stored. The caller moves their data.

        `storage_indices` is updated in place, because the kernel has its address.
        """
        self._is_in_order &= np.array_equal(self.lane_indices, lane_indices)
        self._is_in_order &= np.array_equal(self.storage_indices, storage_indices)
        self.lane_indices, self.storage_indices[...] = lane_indices, storage_indices

    def view_table(self, name: str) -> np.ndarray:
        """Return a view [block, lane, *axes, field]."""
        table, start = TABLES[name], self._start_rows[name]
        rows = self.buffer[:, start : start + _count_table_rows(table, self.sizes)]
        shape = [self.sizes[axis] for axis in table.axes]
        if table.struct_of_arrays:
            fields = rows.reshape(len(rows), len(table.fields), *shape, self.block_size)
            return fields.swapaxes(1, -1)
        records = rows.reshape(len(rows), *shape, table.record_stride, self.block_size)
        return records.transpose(0, -1, *range(1, records.ndim - 1))

    def view_field(self, table: str, name: str) -> np.ndarray:
        """Return a view [block, lane, *axes], with the field's dtype."""
        values = self.view_table(table)[..., TABLES[table].get_field_index(name)]
        return values.view(np.float32) if TABLES[table].fields[name].dtype == "float" else values

    def _is_per_agent(self, table: str) -> bool:
        return not self.per_agent_axes.isdisjoint(TABLES[table].axes)

    def get_index(self, table: str, runs: Any = slice(None)) -> tuple[Any, ...]:
        """Return the index that turns a view of `table` into [run, agent id, ...] or [run, ...]."""
        indices, agents = self.lane_indices[runs], self.storage_indices[runs]
        blocks, positions = np.divmod(indices, self.runs_per_block)
        lanes = positions * self.lanes_per_run
        if not self._is_per_agent(table):
            return blocks, lanes
        if self.agents_across_lanes:
            rows, positions = np.divmod(agents, self.lanes_per_run)
            return blocks[:, None], lanes[:, None] + positions, rows
        return blocks[:, None], lanes[:, None], agents

    def read_field(self, table: str, name: str, runs: Any = slice(None)) -> np.ndarray:
        """Return a copy [run, *axes], with agents in the order of their ids."""
        view = self.view_field(table, name)
        if self._is_in_order:
            return view.copy().reshape(len(self.lane_indices), *view.shape[2:])[runs]
        return view[self.get_index(table, runs)]

    def count_used_leaves(self) -> np.ndarray:
        """Return [run, agent]. It includes a dead agent's records, which keep their histograms."""
        return np.count_nonzero(self.view_field("leaf", "tag"), axis=-1)[self.get_index("leaf")]

    def get_flat_indices(self, table: str, name: str) -> np.ndarray:
        """Return where the first run's `read_field` values are in the flattened `buffer`."""
        view = self.view_field(table, name)[:1]
        start = view.ctypes.data - self.buffer.ctypes.data
        grid = np.ix_(*map(range, view.shape))
        offsets: Any = sum(axis * stride for axis, stride in zip(grid, view.strides, strict=True))
        return ((start + offsets) // view.itemsize)[self.get_index(table, slice(1))]

    def assign(self, table: str, view: np.ndarray, values: Any) -> None:
        """Do `view[get_index(table)] = values`, in every lane with a copy of a run's record."""
        has_run_axis = np.ndim(values) == view.ndim - 1 and len(values) == len(self.lane_indices)
        if self.agents_across_lanes and not self._is_per_agent(table):
            shape = len(view), self.runs_per_block  # such runs are never reordered
            lanes = view[:, : shape[1] * self.lanes_per_run]
            lanes = lanes.reshape(*shape, self.lanes_per_run, *view.shape[2:], copy=False)
            lanes[...] = values.reshape(*shape, 1, *values.shape[1:]) if has_run_axis else values
        elif self._is_in_order and has_run_axis:
            view[...] = values.reshape(*view.shape[:2], *values.shape[1:])
        elif self._is_in_order:
            view[0] = values
            view[1:] = view[0]  # this copies whole rows
        else:
            view[self.get_index(table)] = values

    def write_field(self, table: str, name: str, values: Any) -> None:
        self.assign(table, self.view_field(table, name), values)

    def read_records(self, used_counts: Mapping[str, int]) -> dict[str, np.ndarray]:
        """Return each persistent table as [run, *axes, field], with axes cut to `used_counts`."""
        records = {}
        for name, table in PERSISTENT_TABLES.items():
            used = (slice(used_counts.get(axis)) for axis in table.axes)
            records[name] = self.view_table(name)[:, :, *used][self.get_index(name)]
        return records

    def write_records(self, records: Mapping[str, np.ndarray]) -> None:
        """Invert `read_records`. A run's shared record is copied to each agent if need be."""
        for name in PERSISTENT_TABLES:
            agent_axes = [slice(None)] * self._is_per_agent(name)
            used = map(slice, records[name].shape[1 + len(agent_axes) :])
            self.assign(name, self.view_table(name)[:, :, *agent_axes, *used], records[name])

    def get_offsets(self) -> dict[str, int]:
        """Return the header's entries that locate the tables, in int32 elements."""
        offsets = {"block_row_count": self.row_count}
        for name, table in TABLES.items():
            offsets[f"{name}_start"] = self._start_rows[name] * self.block_size
            stride = table.record_stride * self.block_size
            for axis in range(len(table.axes) - 1, 0, -1):
                stride *= self.sizes[table.axes[axis]]
                offsets[f"{name}_stride{axis - 1}"] = stride
            if table.struct_of_arrays:
                offsets[f"{name}_field_stride"] = stride * self.sizes[table.axes[0]]
        return offsets
