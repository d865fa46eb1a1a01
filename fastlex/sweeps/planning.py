"""Dividing the pending runs into batches that fit the device, the memory and the workers."""

import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, starmap
from operator import itemgetter
from typing import Any

import numpy as np

from fastlex.config.study import Study
from fastlex.errors import FastlexError
from fastlex.model.names import resolve_parameter
from fastlex.model.worlds import World
from fastlex.simulation.cost_model import (
    DEVICE_LIMITS,
    estimate_step_work,
    get_block_run_count,
    needs_agent_listeners,
)
from fastlex.sweeps.batches import Batch, compute_step_work_done, estimate_batch_bytes
from fastlex.sweeps.checkpoints import PartialBatch
from fastlex.utils.files import format_size

SCAN_CHUNK_SIZE = 2**16
MIN_BATCH_WORK = 5e6
MAX_ROUNDS = 10  # passes of a long sweep over all of its points


@dataclass(frozen=True)
class PointGroup:
    """Points whose runs can share a batch."""

    point_indices: np.ndarray
    parameters: Mapping[str, Any]  # one value, or an array over these points
    run_count: int  # pending runs
    world: World

    @property
    def work_per_run(self) -> float:
        return estimate_step_work(self.parameters, self.world) * self.parameters["steps"]


class Plan:
    """The batches that compute the runs of `pending_mask` [seed, point] within `memory_bytes`.

    `partial_batches` resume from checkpoints. They keep their composition, and are submitted first.
    """

    def __init__(
        self,
        study: Study,
        pending_mask: np.ndarray,
        device: str,
        worker_count: int,
        memory_bytes: float = math.inf,
        partial_batches: Sequence[PartialBatch] = (),
    ) -> None:
        self.study, self._device = study, device
        self._pending_mask = pending_mask.copy() if partial_batches else pending_mask
        self._shared_names = [
            n for n in study.points.columns if resolve_parameter(n, study.rules).is_shared
        ]
        self._resumed_batches = [
            replace(self.build_batch(partial.run_indices), start_step=partial.step)
            for partial in partial_batches
        ]
        for partial in partial_batches:
            self._pending_mask.flat[partial.run_indices] = False
        self.groups = [group for group in self._iterate_groups() if group.run_count]
        self.resumed_run_count = sum(map(len, self._resumed_batches))
        self.run_count = int(self._pending_mask.sum()) + self.resumed_run_count
        steps = study.fixed_values["steps"]
        work_amounts = [
            group.run_count * steps * compute_step_work_done(group.parameters, study.world)
            for group in self.groups
        ]
        work_amounts += [
            batch.compute_work_done(steps - batch.start_step) for batch in self._resumed_batches
        ]
        self.agent_steps, self.work = np.sum([np.zeros(2), *work_amounts], axis=0)

        sizes = [self._estimate_bytes(group.parameters, 1) for group in self.groups]
        sizes += [self._estimate_bytes(b.parameters, len(b)) for b in self._resumed_batches]
        min_bytes = max(sizes, default=1)
        if min_bytes > memory_bytes:
            raise FastlexError(
                f"The smallest batch needs {format_size(min_bytes)} of memory, "
                f"and {format_size(memory_bytes)} is free. "
                "Increase bin, or reduce agents or words."
            )
        # Checkpoints are saved and loaded one at a time, in the memory of one more batch.
        self.has_snapshot_memory = memory_bytes >= 2 * min_bytes
        self.worker_count = int(max(1, min(worker_count, memory_bytes / min_bytes - 1)))
        self._max_batch_bytes = min(
            DEVICE_LIMITS[device].batch_bytes, memory_bytes / (self.worker_count + 1)
        )

    def _get_parameters(self, point_indices: np.ndarray) -> dict[str, Any]:
        varied = {name: values[point_indices] for name, values in self.study.points.columns.items()}
        shared = {name: varied[name][0].item() for name in self._shared_names}
        return self.study.fixed_values | varied | shared

    def _iterate_groups(self) -> Iterator[PointGroup]:
        pending_counts = self._pending_mask.sum(axis=0)
        shared_columns = [self.study.points.columns[name] for name in self._shared_names]
        has_listeners = needs_agent_listeners(self.study.parameters)
        keys = np.array([*shared_columns, np.broadcast_to(has_listeners, len(pending_counts))])
        order = np.lexsort(keys)
        is_boundary = (keys[:, order[1:]] != keys[:, order[:-1]]).any(axis=0)
        for indices in np.split(order, np.flatnonzero(is_boundary) + 1):
            run_count = int(pending_counts[indices].sum())
            yield PointGroup(indices, self._get_parameters(indices), run_count, self.study.world)

    def _estimate_bytes(self, parameters: Mapping[str, Any], run_count: int) -> int:
        return estimate_batch_bytes(
            parameters, self.study.rules, self.study.measures, run_count, self._device
        )

    def compute_batch_size(self, group: PointGroup) -> int:
        """Return the largest size within the limits that gives each worker equally many batches."""
        limits, run_count = DEVICE_LIMITS[self._device], group.run_count
        work = run_count * group.work_per_run
        block_size = get_block_run_count(group.parameters, self._device)
        block_bytes = self._estimate_bytes(group.parameters, block_size)
        min_batch_count = max(
            work / limits.batch_work,
            run_count / (block_size * max(1, self._max_batch_bytes // block_bytes)),
            # Very short runs get larger batches, to amortise the overhead per batch.
            min(run_count / limits.batch_run_count, work / MIN_BATCH_WORK),
            # Cheap groups are divided too, so that an interrupted sweep has runs at every point.
            min(MAX_ROUNDS, self.work / self.worker_count / limits.batch_work),
        )
        group_worker_count = math.ceil(self.worker_count * work / self.work - 1e-9) or 1
        batch_count = group_worker_count * math.ceil(min_batch_count / group_worker_count)
        return min(run_count, block_size * math.ceil(run_count / (batch_count * block_size)))

    @property
    def batch_bytes(self) -> int:
        """The largest initial memory of any batch."""
        batches = [(group.parameters, self.compute_batch_size(group)) for group in self.groups]
        batches += [(batch.parameters, len(batch)) for batch in self._resumed_batches]
        return max(starmap(self._estimate_bytes, batches), default=0)

    def build_batch(self, run_indices: np.ndarray) -> Batch:
        """The runs must belong to one `PointGroup`."""
        study = self.study
        seed_indices, point_indices = np.divmod(run_indices, len(study.points))
        return Batch(
            run_indices,
            study.seeds[seed_indices],
            self._get_parameters(point_indices),
            study.measures,
            study.rules,
            study.network,
        )

    def _iterate_run_indices(self, group: PointGroup) -> Iterator[tuple[float, np.ndarray]]:
        """For each batch, yield the fraction of the group before it, and its run indices."""
        size, queue, yielded_count = self.compute_batch_size(group), np.empty(0, np.int64), 0
        chunk_seed_count = max(1, SCAN_CHUNK_SIZE // len(self.groups) // len(group.point_indices))
        for start in range(0, len(self._pending_mask), chunk_seed_count):
            chunk = self._pending_mask[start : start + chunk_seed_count, group.point_indices]
            rows, columns = np.nonzero(chunk)
            run_indices = (start + rows) * len(self.study.points) + group.point_indices[columns]
            queue = np.append(queue, run_indices)
            while len(queue) >= size or len(queue) == group.run_count - yielded_count > 0:
                yield yielded_count / group.run_count, queue[:size]
                yielded_count, queue = yielded_count + len(queue[:size]), queue[size:]

    def iterate_batches(self) -> Iterator[Batch]:
        """Interleave the groups in seed order, so that an interrupted sweep covers all points."""
        costly_first = sorted(self.groups, key=lambda group: -group.work_per_run)
        merged = heapq.merge(*map(self._iterate_run_indices, costly_first), key=itemgetter(0))
        return chain(self._resumed_batches, (self.build_batch(indices) for _, indices in merged))
