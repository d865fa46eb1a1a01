"""The cache, the compiler's process, and specialised kernels."""

import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from cases import draw_parameters, draw_scheduled_changes, get_preset_values
from helpers import SHORT_RUN_FLAGS, assert_same_runs, run_short_sweep, wait_until
from test_determinism import FINGERPRINTS, compute_results_digest

import fastlex
from fastlex.kernels.compiler import registry
from fastlex.kernels.compiler.cache import KernelCache, call_in_subprocess
from fastlex.simulation import devices
from fastlex.versions import MODEL_VERSION


def test_processes_that_start_together_on_an_empty_cache_compile_once(spawn, monkeypatch):
    """It uses one lane, and shares its kernels, so that no other test need compile that width."""
    monkeypatch.setenv("FASTLEX_LANES", "1")
    environment = os.environ | {"FASTLEX_CACHE": "new cache"}
    command = f"-m fastlex sweep lexicon-1998 {SHORT_RUN_FLAGS} --seeds 2 -o".split()
    processes = [spawn(*command, f"{i}.h5", env=environment) for i in range(4)]
    outputs = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0] * 4, outputs
    assert sum("Compiling" in text for text in outputs) == 1
    assert_same_runs(fastlex.load("0.h5"), fastlex.load("3.h5"))
    for path in Path("new cache").glob("*.bin"):
        shutil.copy(path, devices.get_cache_directory())
    assert devices.get_kernel_registry().target.lane_count == 1
    assert compute_results_digest() == FINGERPRINTS[MODEL_VERSION]


def test_a_damaged_or_unwritable_cache_only_costs_a_compile():
    build_calls = []

    def load(directory):
        return KernelCache(Path(directory)).get_or_build(
            "key", lambda: build_calls.append(1) or b"code"
        ), len(build_calls)

    assert load("cache") == load("cache") == (b"code", 1)
    (stored,) = Path("cache").glob("*.bin")
    stored.write_bytes(stored.read_bytes()[:-1])
    assert load("cache") == (b"code", 2)
    Path("file").touch()
    assert load("file/cache") == (b"code", 3)


def test_cache_evicts_the_least_recently_used_kernel(monkeypatch):
    monkeypatch.setattr("fastlex.kernels.compiler.cache.MAX_FILE_COUNT", 2)
    cache = KernelCache(Path("cache"))
    for age, key in enumerate("ab"):
        cache.get_or_build(key, key.encode)
        os.utime(cache._get_path(key), (age, age))
    cache.read("a")
    cache.get_or_build("c", b"c".__bytes__)
    assert [cache.read(key) for key in "abc"] == [b"a", None, b"c"]


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
def test_the_compiler_dies_with_its_parent(spawn):
    environment = os.environ | {"FASTLEX_CACHE": "new cache"}
    parent = psutil.Process(spawn("-m", "fastlex", "run", "lexicon-1998", env=environment).pid)
    wait_until(lambda: any(child.cpu_times().user > 1 for child in parent.children()))
    (compiler,) = parent.children()
    parent.kill()
    cpu_seconds = compiler.cpu_times().user
    with pytest.raises((psutil.NoSuchProcess, EOFError)):
        while compiler.cpu_times().user < cpu_seconds + 1:
            if compiler.status() == psutil.STATUS_ZOMBIE:
                raise EOFError


def test_the_compiler_ignores_a_numba_config_in_the_working_directory(monkeypatch):
    Path(".numba_config.yaml").write_text("disable_jit: 1\n")
    Path("probe.py").write_text("import numba\nread = lambda: b'%d' % numba.config.DISABLE_JIT\n")
    monkeypatch.setattr("sys.path", [".", *sys.path])
    assert call_in_subprocess(devices.get_kernel_registry().target, "probe", "read") == b"0"


def test_a_file_with_only_measures_needs_no_link(monkeypatch):
    def measure_double_step(step):
        return 2 * step

    monkeypatch.setattr(registry, "call_in_subprocess", lambda *_: pytest.fail("linked a kernel"))
    assert run_short_sweep(rules=measure_double_step, seeds=1).double_step.max() == 1200


GENERAL, CODE_PATHS_FIXED, SPECIALIZED = range(3)


def force_kernel_tier(tier, monkeypatch):
    """Make every batch use `tier`, whatever the cache has. Return the list of the specs used."""
    used_specs = []

    def get_kernel(self, specs):
        spec = specs[min(tier, len(specs) - 1)]  # `precompile_kernel` passes only the general one
        if len(set(specs)) == 3:
            used_specs.append(spec)
        if not self._kernels.get(spec):
            self._kernels[spec] = self.device.load_kernel(self.get_kernel_code(spec))
        return self._kernels[spec]

    monkeypatch.setattr(registry.KernelRegistry, "get_fastest_kernel", get_kernel)
    return used_specs


PARAMETER_SETS = [
    get_preset_values(name, steps=3000) for name in ("lexicon-1998", "concepts-1999-literal")
]
PARAMETER_SETS += [get_preset_values("concepts-1999", steps=2500, agents=40, count_words=True)]
PARAMETER_SETS += [draw_parameters(case_index) | {"split_score": 2.2} for case_index in (0, 3)]
PARAMETER_SETS[-1] |= draw_scheduled_changes(0, PARAMETER_SETS[-1]["steps"], count=2)


@pytest.mark.parametrize("parameters", PARAMETER_SETS)
def test_specialised_and_general_kernels_give_equal_results(parameters, monkeypatch):
    fixed_values = {name: value for name, value in parameters.items() if name != "guess_tolerance"}
    options = {"seeds": 8, "vary": {"guess_tolerance": [0.1, 0.3]}, "measures": "all", "threads": 1}
    run_short_sweep(seeds=1)  # computes the fingerprint, whose batches must not count below
    general_specs = force_kernel_tier(GENERAL, monkeypatch)
    general = fastlex.sweep("lexicon-1998", **options, **fixed_values)
    for tier in (CODE_PATHS_FIXED, SPECIALIZED):
        used_specs = force_kernel_tier(tier, monkeypatch)
        assert_same_runs(general, fastlex.sweep("lexicon-1998", **options, **fixed_values))
        assert used_specs and set(used_specs).isdisjoint(general_specs)


def test_a_users_parameter_may_have_the_name_of_a_setting(monkeypatch):
    def trusts(belief, tracing=0.3, run_count=0.1):
        return belief > tracing + run_count

    options = {"rules": trusts, "vary": {"run_count": [0.1, 0.4]}, "seeds": 8, "threads": 1}
    force_kernel_tier(GENERAL, monkeypatch)
    general = run_short_sweep(**options)
    force_kernel_tier(SPECIALIZED, monkeypatch)
    assert_same_runs(general, run_short_sweep(**options))


def test_long_run_switches_to_a_specialised_kernel(monkeypatch):
    parameters = {"steps": 10**7, "value_rate": 0.0123}
    run_short_sweep(seeds=1)
    monkeypatch.setattr(registry, "SPECIALIZE_AFTER_SECONDS", (np.inf, 0))
    run = fastlex.Simulation("concepts-1999", **parameters)
    loaded, spec = devices.get_kernel_registry()._kernels, run._runner.engine.kernel_specs[-1]
    wait_until(lambda: run.advance(100) and loaded[spec])
    run.advance(3000)
    monkeypatch.setattr(registry, "SPECIALIZE_AFTER_SECONDS", (np.inf, np.inf))
    monkeypatch.setitem(loaded, spec, None)
    np.testing.assert_array_equal(run.strengths(), run.restarted().advance(run.step).strengths())
