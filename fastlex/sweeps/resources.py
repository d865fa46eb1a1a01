"""The threads, device or cluster that a sweep may use."""

import math
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from fastlex.errors import FastlexError, Option, resolve_name
from fastlex.parsing.values import parse_int
from fastlex.simulation.cost_model import DEVICE_LIMITS
from fastlex.simulation.devices import DEVICES


def _read_active_cache_bytes(cgroup_directory: Path) -> int:
    """Return the cgroup's unmapped active page cache, which Linux can reclaim.

    proclimits counts only the inactive cache as free, but a file that is read twice turns active.
    """
    lines = (cgroup_directory / "memory.stat").read_text().splitlines()
    counters = {name: int(value) for name, value in map(str.split, lines)}
    if "total_active_file" in counters:  # cgroup v1
        return max(0, counters["total_active_file"] - counters.get("total_mapped_file", 0))
    return max(0, counters.get("active_file", 0) - counters.get("file_mapped", 0))


def _get_cgroup_limits() -> tuple[float, float]:
    """Return the core limit and the free bytes of this process's cgroup, or infinity."""
    if sys.platform != "linux":
        return math.inf, math.inf
    import proclimits

    free_bytes = math.inf
    if memory := proclimits.get_memory_budget():
        free_bytes = memory.available
        if cgroup_directory := proclimits.describe().memory_limit_level:
            free_bytes += _read_active_cache_bytes(Path(cgroup_directory))
    return proclimits.get_cpu_limit() or math.inf, free_bytes


def _get_slurm_count(variable: str) -> int:
    """Return the largest count in a SLURM variable, such as 4 for `4(x8),3`, or 0 if unset."""
    counts = re.findall(r"(?:^|,)(\d+)", os.environ.get(variable, ""))
    return max(map(int, counts), default=0)


def _get_slurm_limits() -> tuple[float, float]:
    """Return this task's cores and free bytes. By default SLURM does not enforce them."""
    task_count = _get_slurm_count("SLURM_STEP_TASKS_PER_NODE") or 1
    node_core_count = _get_slurm_count("SLURM_CPUS_ON_NODE")
    core_count = _get_slurm_count("SLURM_CPUS_PER_TASK") or math.ceil(node_core_count / task_count)
    mebibytes = (
        _get_slurm_count("SLURM_MEM_PER_NODE") / task_count  # 0 means all of the node's memory
        or _get_slurm_count("SLURM_MEM_PER_CPU") * core_count
    )
    if not mebibytes:
        return core_count or math.inf, math.inf
    return core_count or math.inf, max(0, mebibytes * 2**20 - psutil.Process().memory_info().rss)


def count_usable_cores() -> int:
    """Return the smallest of the CPU affinity, the cgroup's quota and SLURM's allocation."""
    process = psutil.Process()
    core_count = (
        len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1
    )
    return math.ceil(min(core_count, _get_cgroup_limits()[0], _get_slurm_limits()[0]))


def get_usable_memory() -> float:
    return min(psutil.virtual_memory().available, _get_cgroup_limits()[1], _get_slurm_limits()[1])


@dataclass(frozen=True)
class Resources:
    threads: Any = None
    device: str = "cpu"
    scheduler: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "device", resolve_name(self.device, DEVICES, "device"))
        if self.scheduler is not None and self.threads is not None:
            raise FastlexError(
                t"{Option('threads')} does not apply with {Option('scheduler')}: "
                t"its workers set their own."
            )
        default = DEVICE_LIMITS[self.device].concurrent_batch_count or count_usable_cores()
        threads = parse_int(default if self.threads is None else self.threads, "threads", 1, 4096)
        object.__setattr__(self, "threads", threads)
