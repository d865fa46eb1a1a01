"""The GPU path, as far as it can be checked without a GPU. benchmarks/gpu.py needs one."""

import functools
import gc
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import fake_cuda_driver
import numpy as np
import pytest
from cases import draw_parameters, draw_scheduled_changes, get_preset_values
from helpers import assert_same_runs, mark_unfinished, run_short_sweep

import fastlex
from fastlex.cli.options import Device
from fastlex.kernels.compiler.cache import KernelCache
from fastlex.kernels.compiler.registry import KernelRegistry, KernelSpec
from fastlex.kernels.runtime import cpu, cuda
from fastlex.kernels.target import ENTRY_SYMBOL
from fastlex.model.rules import load_rules
from fastlex.simulation import devices
from fastlex.sweeps import dask_tasks

EXAMPLE = Path(__file__).parent / "data" / "every_feature.py"
CHOICE_RULES = EXAMPLE.with_name("choice_rules.py")


def install_driver(monkeypatch, driver):
    monkeypatch.setitem(sys.modules, "cuda.bindings", driver and SimpleNamespace(driver=driver))
    monkeypatch.setattr(
        devices, "_create_registry", functools.cache(devices._create_registry.__wrapped__)
    )


@pytest.fixture
def fake_gpu(monkeypatch):
    driver, host = fake_cuda_driver.FakeDriver(), cpu.CpuDevice(cpu.get_host_processor())
    install_driver(monkeypatch, driver)
    monkeypatch.setattr(cuda.CudaDevice, "processor", host.processor)
    monkeypatch.setattr(cuda.CudaDevice, "load_kernel", host.load_kernel)
    yield driver
    gc.collect()
    assert not driver.buffers, "device memory was not freed"


@pytest.fixture(
    scope="module",
    params=[None, EXAMPLE, CHOICE_RULES],
    ids=["papers", "user rules", "choice rules"],
)
def ptx(request):
    fake_gpu, cache = (
        SimpleNamespace(processor=cuda.PROCESSOR),
        KernelCache(devices.get_cache_directory()),
    )
    registry = KernelRegistry(fake_gpu, devices.build_target(1, is_gpu=True), cache, print)
    return registry.get_kernel_code(KernelSpec(load_rules(request.param).program)).decode()


@pytest.mark.parametrize("architecture", ["sm_70", "sm_90"])
def test_ptxas_assembles_the_ptx_without_spills(ptx, architecture):
    if not (find_spec("nvidia") and (package := find_spec("nvidia.cuda_nvcc"))):
        pytest.skip("needs ptxas, from nvidia-cuda-nvcc-cu12")
    Path("kernel.ptx").write_text(ptx)
    ptxas = Path(package.submodule_search_locations[0], "bin", "ptxas")
    command = [ptxas, "-v", f"-arch={architecture}", "kernel.ptx"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert int(re.search(r"Used (\d+) registers", report)[1]) <= 128
    assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}


def test_the_ptx_leaves_no_multiply_and_add_to_be_fused(ptx):
    assert ".version 7.0" in ptx and ".extern" not in ptx
    assert f".entry {ENTRY_SYMBOL}(" in ptx
    # The assembler may fuse only those that lack an explicit rounding mode.
    instructions = set(re.findall(r"\b(?:fma|mad|add|sub|mul|div|sqrt|rcp)[\w.]*\.f(?:32|64)", ptx))
    assert "mul.rn.f32" in instructions
    assert all(
        re.fullmatch(r"(add|sub|mul|div|sqrt|rcp)\.rn\.f(32|64)", name) for name in instructions
    ), instructions
    assert ".ftz" not in ptx


PARAMETER_SETS = [get_preset_values(name, steps=2300) for name in ("lexicon-1998", "concepts-1999")]
PARAMETER_SETS += [draw_parameters(case_index) for case_index in range(8)]
PARAMETER_SETS[-1] |= draw_scheduled_changes(0, PARAMETER_SETS[-1]["steps"])
PARAMETER_SETS += [get_preset_values("concepts-1999", steps=400, silent_steps=100, rules=EXAMPLE)]
PARAMETER_SETS += [PARAMETER_SETS[-1] | {"rules": CHOICE_RULES, "turnover": 0.002}]
PARAMETER_SETS += [
    get_preset_values("lexicon-1998", steps=1500, agents=2, split_score=0, split_distance=0)
]


@pytest.mark.parametrize("parameters", PARAMETER_SETS)
def test_the_gpu_kernel_has_the_cpus_bits(fake_gpu, parameters):
    options = {
        "seeds": 35,
        "measures": "all,situation_intervals,lexicon,understanding",
    } | parameters
    assert_same_runs(*(fastlex.sweep("lexicon-1998", device=d, **options) for d in ("cuda", "cpu")))


@pytest.mark.parametrize("shrinks_after_start", [False, True])
def test_cpu_sweep_resumes_on_a_gpu_with_little_memory(fake_gpu, shrinks_after_start):
    options = {"seeds": 200, "steps": 200, "silent_steps": 50, "bin": 1}
    expected = run_short_sweep("a.h5", **options).load()
    mark_unfinished("a.h5", np.s_[20:])
    fake_gpu.free_bytes = 2**30 if shrinks_after_start else 2**25
    devices.get_kernel_registry("cuda")
    fake_gpu.free_bytes = 2**24 if shrinks_after_start else 2**25
    assert_same_runs(run_short_sweep("a.h5", device="cuda", threads=1, **options), expected)


@pytest.mark.parametrize(("taken_slot_count", "expected_index"), [(0, 0), (1, 1), (2, 0)])
def test_a_dask_worker_takes_the_next_gpu(fake_gpu, monkeypatch, taken_slot_count, expected_index):
    indices = []
    fake_gpu.cuDeviceGet = lambda index: (
        indices.append(index) or (fake_cuda_driver.SUCCESS, "handle")
    )
    monkeypatch.setattr(devices, "_gpu_index", 0)
    slots = [dask_tasks.acquire_node_slot(Path.cwd()) for _ in range(taken_slot_count)]
    dask_tasks._select_worker_gpu(SimpleNamespace(local_directory=Path.cwd() / "worker"))
    devices.get_kernel_registry("cuda")
    assert (len(slots), indices) == (taken_slot_count, [expected_index])


def test_the_help_gives_the_number_of_batches():
    assert f"and {cuda.CONCURRENT_BATCH_COUNT} by default" in Device.__metadata__[0].help


def test_an_old_driver_is_refused(fake_gpu, cli):
    fake_gpu.version = 12_090
    assert "supports CUDA 12.9; fastlex needs CUDA 13.0, which is driver R580" in cli(
        "sweep lexicon-1998 --device cuda", status=1
    )


@pytest.mark.parametrize(
    ("driver", "message"),
    [
        (None, 'pip install ".[gpu]"'),
        (
            SimpleNamespace(cuInit=lambda _: (fake_cuda_driver.Status.CUDA_ERROR_NO_DEVICE,)),
            "CUDA_ERROR_NO_DEVICE",
        ),
    ],
)
def test_without_a_usable_gpu_the_message_says_what_is_missing(cli, monkeypatch, driver, message):
    install_driver(monkeypatch, driver)
    assert message in cli("sweep lexicon-1998 --device cuda", status=1)
