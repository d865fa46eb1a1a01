"""The cores and the memory that SLURM or a container leaves to a sweep."""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from fastlex.sweeps import resources

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs cgroups")
MIB = 2**20


@pytest.fixture(autouse=True)
def large_node(monkeypatch):
    """64 cores, 100,000 MiB available, no cgroup limit, and 100 MiB used by this process."""
    process = SimpleNamespace(
        cpu_affinity=lambda: range(64), memory_info=lambda: SimpleNamespace(rss=100 * MIB)
    )
    monkeypatch.setattr("psutil.Process", lambda: process)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=100_000 * MIB))
    monkeypatch.setattr("proclimits.get_cpu_limit", lambda: None)
    monkeypatch.setattr("proclimits.get_memory_budget", lambda: None)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("variables", "expected_cores", "expected_mebibytes"),
    [
        ({}, 64, 100_000),
        ({"CPUS_PER_TASK": "4", "CPUS_ON_NODE": "8", "MEM_PER_NODE": "1000"}, 4, 900),
        ({"CPUS_ON_NODE": "2", "MEM_PER_CPU": "300"}, 2, 500),
        ({"CPUS_ON_NODE": "8", "MEM_PER_NODE": "0"}, 8, 100_000),
        ({"CPUS_ON_NODE": "8", "STEP_TASKS_PER_NODE": "4(x9),3", "MEM_PER_NODE": "800"}, 2, 100),
        ({"CPUS_PER_TASK": "128", "MEM_PER_NODE": "50"}, 64, 0),
        ({"CPUS_PER_TASK": "", "MEM_PER_NODE": "invalid"}, 64, 100_000),
    ],
)
def test_slurm_grants_apply_without_a_cgroup(
    monkeypatch, variables, expected_cores, expected_mebibytes
):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert resources.Resources().threads == expected_cores
    assert resources.get_usable_memory() == expected_mebibytes * MIB


@pytest.mark.parametrize(
    "counters",
    [
        "anon 90\nfile_mapped 100\nactive_file 800\ninactive_file 10\n",
        "active_file 5\nmapped_file 1\ntotal_mapped_file 100\ntotal_active_file 800\n",
    ],
    ids=["cgroup v2", "cgroup v1"],
)
def test_cached_files_count_as_free_memory(monkeypatch, counters):
    Path("memory.stat").write_text(counters)
    monkeypatch.setattr("proclimits.get_memory_budget", lambda: SimpleNamespace(available=50))
    monkeypatch.setattr("proclimits.describe", lambda: SimpleNamespace(memory_limit_level="."))
    assert resources.get_usable_memory() == 750
