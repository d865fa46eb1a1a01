"""Kernels for other platforms and CPUs. tools/emulate.sh runs these tests on Windows and on Arm."""

import functools
import hashlib
import os
import platform
import re
import sys
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest
from cross_compile import LINUX_ARM, MACOS, WINDOWS, register_libc_symbols
from test_compiling import SPECIALIZED, force_kernel_tier
from test_determinism import FINGERPRINTS, PINNED, compute_results_digest

import fastlex
from fastlex.kernels.abi import SETTING_PREFIX
from fastlex.kernels.compiler.cache import KernelCache, call_in_subprocess
from fastlex.kernels.compiler.registry import KernelRegistry
from fastlex.kernels.runtime import cpu
from fastlex.kernels.target import Processor, Target
from fastlex.model.rules import load_rules
from fastlex.simulation import devices
from fastlex.versions import MODEL_VERSION

RULES = Path(__file__).parent / "data" / "every_feature.py"
# Digests of runs with those rules, a network and a timed value
FINGERPRINTS_WITH_RULES = {1: "aa933ffac2420209"}
# Any constant selects the full optimisation. This one removes little of the model's code.
ONE_CONSTANT = {SETTING_PREFIX + "run_count": 8}
HOST_PROCESSOR = cpu.get_host_processor()
ON_X86 = platform.machine().lower() in ("x86_64", "amd64")
ON_EMULATED_ARM = os.environ.get("FASTLEX_EMULATED") == "arm"  # QEMU implements every instruction
# Masks and values of Arm's fused multiply-adds: scalar, vector, by element, and SVE
FMA_ENCODINGS = [(0xFF000000, 0x1F000000), (0xBF20FC00, 0x0E20CC00), (0xAF80B400, 0x0F801000)]
FMA_ENCODINGS += [(0xFF200000, 0x65200000)]


def count_fma_instructions(code):
    sections = llvm.ObjectFileRef.from_data(code).sections()
    instructions = np.frombuffer(b"".join(s.data() for s in sections if s.is_text()), "<u4")
    assert len(instructions) > 1000
    return sum(np.count_nonzero(instructions & mask == value) for mask, value in FMA_ENCODINGS)


def build_for_processor(processor, function, constants):
    lanes = cpu.get_max_lane_count(processor)
    target = devices.build_target(lanes)
    model = KernelRegistry(
        cpu.CpuDevice(processor), target, KernelCache(devices.get_cache_directory()), print
    ).get_model_bitcode()
    arguments = model, target, processor, load_rules(RULES).program, constants
    return call_in_subprocess(target, "cross_compile", function, *arguments)


@pytest.mark.skipif(
    sys.platform != "linux" or not ON_X86, reason="cross-compiles from x86-64 Linux"
)
@pytest.mark.parametrize(
    ("processor", "constants"),
    [(WINDOWS, ONE_CONSTANT), (MACOS, ONE_CONSTANT), (LINUX_ARM, {})],
    ids=["Windows, specialised", "macOS, specialised", "Arm, general"],
)
def test_code_for_each_platform_loads_and_has_no_fma(processor, constants):
    code = build_for_processor(processor, "link_and_load_kernel", constants)
    assert processor == WINDOWS or count_fma_instructions(code) == 0


@pytest.mark.skipif(sys.platform != "linux" or not ON_X86, reason="needs x86-64 Linux")
def test_code_for_avx2_has_no_masked_stores():
    code = build_for_processor(
        Processor(HOST_PROCESSOR.triple, "znver3", "+avx2"), "emit_assembly", ONE_CONSTANT
    ).decode()
    assert "vblendvps" in code
    assert not re.findall(r"maskmov.*\)$", code, re.MULTILINE)


OTHER_PROCESSORS = {
    "baseline x86-64": (Processor(HOST_PROCESSOR.triple, "x86-64", ""), ON_X86),
    "Haswell": (
        Processor(HOST_PROCESSOR.triple, "haswell", "+avx2"),
        "+avx2" in HOST_PROCESSOR.features,
    ),
    "Graviton 3": (LINUX_ARM, ON_EMULATED_ARM),
    "macOS": (MACOS, ON_EMULATED_ARM),
}
RUNNABLE = {
    name: processor for name, (processor, is_runnable) in OTHER_PROCESSORS.items() if is_runnable
}


@pytest.fixture(params=["host", *RUNNABLE])
def processor(request, monkeypatch):
    selected = RUNNABLE.get(request.param, HOST_PROCESSOR)
    if selected == MACOS:
        register_libc_symbols()
    monkeypatch.setattr(cpu, "get_host_processor", lambda: selected)
    for name in ("_create_registry", "get_cpu_lane_count"):
        monkeypatch.setattr(devices, name, functools.cache(getattr(devices, name).__wrapped__))
    yield
    assert devices.get_kernel_registry().device.processor == selected


def test_each_processor_gives_the_pinned_bits(processor):
    assert compute_results_digest() == FINGERPRINTS[MODEL_VERSION]


def compute_digest_with_rules():
    values = {"agents": 12, "neighbours": 4, "rewiring": 0.3, "noise@2200": 0.1, "steps": 2600}
    # The digest was pinned with a formula that does not use `max_strength`.
    rules = Path("rules.py")
    rules.write_text(RULES.read_text().replace("(strength - max_strength)", "strength"))
    digest = hashlib.sha256()
    for seeds in (1, 40):  # a single run has its agents across lanes
        results = fastlex.sweep("concepts-1999", rules=rules, seeds=seeds, measures="all", **values)
        for name in PINNED:
            digest.update(np.nan_to_num(results[name].values, nan=-1).astype("<f8").tobytes())
    return digest.hexdigest()[:16]


def test_user_rules_give_the_pinned_bits():
    assert compute_digest_with_rules() == FINGERPRINTS_WITH_RULES[MODEL_VERSION]


@pytest.mark.skipif("FASTLEX_EMULATED" not in os.environ, reason="test_compiling.py covers this")
def test_specialised_user_rules_give_the_pinned_bits(processor, monkeypatch):
    force_kernel_tier(SPECIALIZED, monkeypatch)
    assert compute_digest_with_rules() == FINGERPRINTS_WITH_RULES[MODEL_VERSION]


def test_compiler_stdout_does_not_corrupt_its_result():
    script = "__import__('os').write(1, b'noise') and b'\\r\\n\\x1a\\n'"
    assert call_in_subprocess(Target(), "builtins", "eval", script) == b"\r\n\x1a\n"
