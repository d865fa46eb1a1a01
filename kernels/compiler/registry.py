"""The compiled kernels of one device, in three tiers.

The general kernel reads all settings and parameters at run time. The second tier has a batch's code
paths compiled in (15 to 25% faster), and the third all its constants (10 to 15% more). All tiers
use the same state and give the same bits, so a batch switches as soon as a faster one is ready.
A GPU has no second tier, and its third is several times faster, because it has `placements`.
"""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastlex.errors import FastlexError
from fastlex.kernels.abi import PARAMETER_PREFIX, SETTING_PREFIX
from fastlex.kernels.compiler.cache import KernelCache, call_in_subprocess
from fastlex.kernels.frontend.program import Program
from fastlex.kernels.structures import layout
from fastlex.kernels.target import Processor, Target

# The run time after which the second and third tiers are compiled, which takes seconds.
SPECIALIZE_AFTER_SECONDS = 0.4, 1.5
GROWING_OFFSET_SUFFIXES = "_start", "_field_stride", "_stride0"


class Launch(NamedTuple):
    """The arguments of a batch's kernel calls. `header` is int64, and `state` a device address."""

    state: int
    header: np.ndarray
    block_count: int
    used_lane_count: int  # per block


class Memory(Protocol):
    """A batch's arrays on a device, where they start as 0.

    `length` limits a copy along the first axis. The state is [block, row, lane], and is copied up
    to a `row_count`; the host's `buffer` may have fewer rows than the device's.
    """

    def allocate_state(self, buffer: np.ndarray, row_count: int) -> int: ...
    def upload_state(self, buffer: np.ndarray, row_count: int) -> None: ...
    def download_state(self, buffer: np.ndarray, row_count: int) -> None: ...
    def upload_array(self, array: np.ndarray, length: int | None = None) -> int: ...
    def download_array(self, array: np.ndarray, length: int | None = None) -> None: ...
    def run_kernel(self, kernel: Any, launch: Launch, stop: int, /) -> None: ...


class Device(Protocol):
    processor: Processor
    batch_bytes: int  # the most memory that a batch should start with

    def load_kernel(self, code: bytes) -> Any: ...
    def create_memory(self) -> Memory: ...


class KernelSpec(NamedTuple):
    program: Program
    constants: frozenset[tuple[str, float]] = frozenset()  # by symbol
    placements: tuple[layout.Placement, ...] = ()


# Equal specs become one object, which is fast to look up at every step of a trace.
_intern_spec = lru_cache(maxsize=1024)(KernelSpec)


def _get_constants(settings: Mapping[str, int], parameters: Mapping[str, Any]) -> dict[str, float]:
    names = (name for name in settings if name not in layout.EXTENTS)
    constants: dict[str, float] = {SETTING_PREFIX + name: settings[name] for name in names}
    return constants | {PARAMETER_PREFIX + n: v for n, v in parameters.items() if not np.ndim(v)}


def get_gpu_kernel_specs(
    program: Program,
    settings: Mapping[str, int],
    parameters: Mapping[str, Any],
    placements: tuple[layout.Placement, ...],
) -> list[KernelSpec]:
    """Return a batch's two tiers. The second stays valid when the trees outgrow their tables."""
    fixed = {n: v for n, v in settings.items() if not n.endswith(GROWING_OFFSET_SUFFIXES)}
    constants = frozenset(_get_constants(fixed, parameters).items())
    return [KernelSpec(program), _intern_spec(program, constants, placements)]


def get_kernel_specs(
    program: Program, settings: Mapping[str, int], parameters: Mapping[str, Any]
) -> list[KernelSpec]:
    """Return a batch's three tiers, the general one first."""
    constants = _get_constants(settings, parameters)
    switches = *layout.CODE_PATH_PARAMETERS, *program.world.get_switch_names()
    paths = {SETTING_PREFIX + name for name in layout.CODE_PATHS}
    paths |= {PARAMETER_PREFIX + name for name in switches}
    tiers = (), paths & constants.keys(), constants
    return [_intern_spec(program, frozenset((n, constants[n]) for n in tier)) for tier in tiers]


class KernelRegistry:
    def __init__(
        self, device: Device, target: Target, cache: KernelCache, notify: Callable[[str], None]
    ) -> None:
        self.device, self.target, self._cache, self._notify = device, target, cache, notify
        self._kernels: dict[KernelSpec, Any] = {}  # None after a cache miss
        self._seconds: dict[KernelSpec, float] = defaultdict(float)
        self._load_lock, self._specialize_lock = threading.Lock(), threading.Lock()

    def _get_cache_key(self, spec: KernelSpec) -> object:
        # A file that defines only measures has the default rules' kernel.
        source = (spec.program.text, spec.program.strict) if spec.program.user_rule_names else None
        rules = source, spec.program.parameter_types
        world = (
            spec.program.world.text,
            spec.program.world.sensor_names,
            spec.program.world.action_names,
        )
        return (
            self.target,
            self.device.processor,
            rules,
            world,
            sorted(spec.constants),
            spec.placements,
        )

    def get_model_bitcode(self) -> bytes:
        def translate() -> bytes:
            self._notify("Compiling the model, which takes some seconds the first time...")
            module = "fastlex.kernels.compiler.translation"
            return call_in_subprocess(self.target, module, "translate_model")

        return self._cache.get_or_build(self.target, translate)

    def get_kernel_code(self, spec: KernelSpec) -> bytes:
        def link() -> bytes:
            function = "fastlex.kernels.compiler.linking", "link_kernel"
            arguments = self.get_model_bitcode(), self.target, self.device.processor, spec.program
            return call_in_subprocess(
                self.target, *function, *arguments, dict(spec.constants), spec.placements
            )

        return self._cache.get_or_build(self._get_cache_key(spec), link)

    def get_fastest_kernel(self, specs: Sequence[KernelSpec]) -> Any:
        """Return the last of `specs` that is compiled. If none is, compile the first."""
        with self._load_lock:
            for spec in reversed(specs):
                if spec not in self._kernels:
                    code = self._cache.read(self._get_cache_key(spec))
                    self._kernels[spec] = code and self.device.load_kernel(code)
                if self._kernels[spec]:
                    return self._kernels[spec]
            self._kernels[spec] = self.device.load_kernel(self.get_kernel_code(spec))
            return self._kernels[spec]

    def record_runtime(self, specs: Sequence[KernelSpec], seconds: float) -> None:
        """Start compiling a tier in the background once it is due. One compile runs at a time."""
        for spec, threshold in reversed([*zip(specs[1:], SPECIALIZE_AFTER_SECONDS, strict=False)]):
            if self._kernels.get(spec):
                return
            self._seconds[spec] += seconds
            if self._seconds[spec] > threshold and self._specialize_lock.acquire(blocking=False):
                self._seconds[spec] = -math.inf  # it is tried only once
                threading.Thread(target=self._specialize, args=[spec], daemon=True).start()

    def _specialize(self, spec: KernelSpec) -> None:
        with suppress(FastlexError, OSError, MemoryError):  # the general kernel remains usable
            kernel = self.device.load_kernel(self.get_kernel_code(spec))  # CUDA takes seconds
            with self._load_lock:
                self._kernels[spec] = kernel
        self._specialize_lock.release()
