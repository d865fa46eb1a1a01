"""The fingerprint keeps runs of different models out of one file."""

from dataclasses import replace
from pathlib import Path

import pytest
from cases import MEASURES, PARAMETERS
from helpers import SHORT_RUN_FLAGS

from fastlex.model.parameters import LEGACY_DEFAULTS
from fastlex.storage.provenance import FORMAT_1_FINGERPRINT
from fastlex.sweeps import fingerprint
from fastlex.sweeps.fingerprint import PROBES, compute_fingerprint, compute_probe_digest

SWEEP = f"sweep concepts-1999 {SHORT_RUN_FLAGS}"


@pytest.fixture
def clear_fingerprint_cache():
    yield compute_fingerprint.cache_clear
    compute_fingerprint.cache_clear()


def test_fingerprint_matches_format_1():
    assert compute_fingerprint().items() >= FORMAT_1_FINGERPRINT.items()


def test_released_probe_digests_are_unchanged():
    assert compute_fingerprint().items() >= {
        ("release 2", "88e6cb9f01781b83"),
        ("society", "96ca37241c3afa6e"),
        ("network", "4e853f68a05d322c"),
        ("release 3", "f37bc9dda1f294a4"),
        ("roles and history", "c6af16c2609f77b1"),
    }


def test_every_measure_is_probed():
    assert set(MEASURES) <= {name for probes in PROBES.values() for name in probes.measures}


@pytest.mark.parametrize("name", PARAMETERS)
def test_fingerprint_depends_on_each_parameter(name):
    label, probes = next(item for item in PROBES.items() if name in item[1].values)
    constant_values = [LEGACY_DEFAULTS.get(name, probes.values[name][-1])]
    assert (
        compute_probe_digest(replace(probes, values={**probes.values, name: constant_values}))
        != compute_fingerprint()[label]
    )


def test_an_edited_model_cannot_add_to_a_file(cli, monkeypatch, clear_fingerprint_cache):
    cli(f"{SWEEP} --seeds 2 -o a.h5")
    before, run_batch = Path("a.h5").read_bytes(), fingerprint.run_batch

    def run_edited_batch(batch, device):
        return run_batch(replace(batch, parameters={**batch.parameters, "word_rate": 0.1}), device)

    monkeypatch.setattr(fingerprint, "run_batch", run_edited_batch)
    clear_fingerprint_cache()
    cli(f"{SWEEP} --seeds 2:4 -o b.h5")
    for command in (f"{SWEEP} --seeds 2 -o a.h5", f"{SWEEP} -o a.h5", "merge a.h5 b.h5 -o c.h5"):
        assert "the same test runs differ" in cli(command, status=1)
    assert Path("a.h5").read_bytes() == before


def test_added_probe_set_is_compatible_with_existing_files(
    cli, monkeypatch, clear_fingerprint_cache
):
    cli(f"{SWEEP} --seeds 2 -o a.h5")
    monkeypatch.setitem(PROBES, "later", replace(PROBES["release 1"], count=1))
    clear_fingerprint_cache()
    cli(f"{SWEEP} --seeds 2:4 -o b.h5")
    assert "4 runs" in cli("merge a.h5 b.h5 -o c.h5")
    assert "Computed 1 run" in cli(f"{SWEEP} --seeds 3 -o a.h5")
