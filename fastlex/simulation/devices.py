"""The kernel registry of each device, created once per process."""

import os
import sys
import threading
from functools import cache
from pathlib import Path

import platformdirs

from fastlex.errors import resolve_name
from fastlex.kernels.compiler.cache import KernelCache
from fastlex.kernels.compiler.registry import KernelRegistry, KernelSpec
from fastlex.kernels.runtime import cpu, cuda
from fastlex.kernels.target import Target
from fastlex.model.measures import LEARNER_MEASURES
from fastlex.model.parameters import LEARNER_PARAMETERS
from fastlex.model.rules import Rules

DEVICES = ("cpu", "cuda")
_registry_lock = threading.Lock()
_gpu_index = 0


def get_cache_directory() -> Path:
    return Path(os.environ.get("FASTLEX_CACHE") or platformdirs.user_cache_dir("fastlex"))


def build_target(lane_count: int, *, is_gpu: bool = False, avx512: bool = False) -> Target:
    parameters = LEARNER_PARAMETERS.values()
    per_run_parameters = [p for p in parameters if p.is_per_agent or not p.is_shared]
    return Target(
        lane_count,
        is_gpu,
        avx512,
        float_parameters=tuple(p.name for p in per_run_parameters if p.value_type is float),
        int_parameters=tuple(p.name for p in per_run_parameters if p.value_type is not float),
        agent_parameters=tuple(p.name for p in parameters if p.is_per_agent),
        shared_parameters=tuple(p.name for p in parameters if p not in per_run_parameters),
        measures=tuple(LEARNER_MEASURES),
    )


@cache
def get_cpu_lane_count(requested: str | None) -> int:
    if requested:
        return int(resolve_name(requested, ("1", "4", "8", "16"), "FASTLEX_LANES"))
    return cpu.get_max_lane_count(cpu.get_host_processor())


def _print_status(text: str) -> None:
    print(text, file=sys.stderr)


@cache
def _create_registry(device: str, lane_count: int) -> KernelRegistry:
    if device == "cuda":
        return KernelRegistry(
            cuda.CudaDevice(_gpu_index),
            build_target(1, is_gpu=True),
            KernelCache(get_cache_directory()),
            _print_status,
        )
    processor = cpu.get_host_processor()
    target = build_target(lane_count, avx512=lane_count == cpu.get_max_lane_count(processor) == 16)
    return KernelRegistry(
        cpu.CpuDevice(processor), target, KernelCache(get_cache_directory()), _print_status
    )


def select_gpu(index: int) -> None:
    """Choose this process's GPU, modulo the number of visible ones, before its first use."""
    global _gpu_index
    _gpu_index = index


def get_lane_count(device: str) -> int:
    return 1 if device == "cuda" else get_cpu_lane_count(os.environ.get("FASTLEX_LANES"))


def get_kernel_registry(device: str = "cpu") -> KernelRegistry:
    with _registry_lock:
        return _create_registry(resolve_name(device, DEVICES, "device"), get_lane_count(device))


def precompile_kernel(device: str, rules: Rules) -> None:
    """Compile or load the general kernel for `rules`, so that no batch waits for it."""
    get_kernel_registry(device).get_fastest_kernel([KernelSpec(rules.program)])
