"""Resuming, growing, merging and reading result files."""

import json
import os
import pickle
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from helpers import (
    SHORT_RUN_FLAGS,
    assert_same_runs,
    mark_unfinished,
    recompute_checksums,
    run_short_sweep,
    set_attribute,
)

import fastlex
from fastlex import FastlexError
from fastlex.storage import reader

FORMAT_1 = Path(__file__).parent / "data" / "format-1.h5"
SWEEP = f"sweep concepts-1999 {SHORT_RUN_FLAGS} -o a.h5"


def test_a_finished_file_is_left_untouched(cli):
    cli(f"{SWEEP} --vary duration=1,3 --seeds 5")
    before = Path("a.h5").read_bytes(), Path("a.h5").stat().st_mtime_ns
    assert "already has" in cli(f"{SWEEP} --vary duration=3,1 --seeds 5")
    assert "already has" in cli(f"{SWEEP} --vary duration=3 --seeds 2")
    assert (Path("a.h5").read_bytes(), Path("a.h5").stat().st_mtime_ns) == before


def test_resuming_computes_only_what_is_missing(cli):
    cli(f"{SWEEP} --vary agents=2,3 --seeds 20")
    mark_unfinished("a.h5", np.s_[5:8, 1])
    assert "agents=3: seeds 5:8" in cli("info a.h5")
    assert "3 to compute" in cli(f"{SWEEP} --vary agents=2,3 --seeds 20 --dry-run")
    assert "Computed 3 runs" in cli(f"{SWEEP} --vary agents=2,3 --seeds 20")
    assert_same_runs(fastlex.load("a.h5"), run_short_sweep(vary={"agents": [2, 3]}, seeds=20))


def test_growth_computes_only_what_is_new(cli):
    cli(f"{SWEEP} --vary agents=3,4 --vary delay=1 --seeds 5:10")
    Path("a.h5").chmod(0o640)
    mode = Path("a.h5").stat().st_mode  # Windows supports fewer mode bits
    assert "Computed 62 runs" in cli(f"{SWEEP} --vary delay=0,1 --vary agents=2:4:1 --seeds 12")
    expected = run_short_sweep(vary={"agents": [2, 3, 4], "delay": [0, 1]}, seeds=12)
    assert_same_runs(fastlex.load("a.h5"), expected)
    assert Path("a.h5").stat().st_mode == mode


def test_point_list_and_design_grow():
    run_short_sweep("list.h5", points=[{"words": 9}, {"words": 4}], seeds=2)
    run_short_sweep("list.h5", points=[{"words": 5}, {"words": 9}], seeds=2)
    grown = fastlex.load("list.h5")
    assert_same_runs(grown, run_short_sweep(points=[{"words": w} for w in (9, 4, 5)], seeds=2))

    small = {
        "kind": "saltelli",
        "samples": 4,
        "bounds": {"agents": [2, 3], "memory": [False, True]},
    }
    run_short_sweep("design.h5", design=small, seeds=2)
    larger = {"design": small | {"samples": 8}, "seeds": 3}
    assert_same_runs(run_short_sweep("design.h5", **larger), run_short_sweep(**larger))
    with pytest.raises(FastlexError, match="designs differ"):
        run_short_sweep("design.h5", design=small | {"seed": 1}, seeds=2)


@pytest.mark.parametrize(
    ("flags", "difference"),
    [
        ("--vary duration=1 --set agents=6", "agents is 5 against 6"),
        ("--vary agents=5", "one varies duration, the other agents"),
        ("--vary duration=1 --measures default,accuracy", "the measures accuracy"),
    ],
)
def test_a_conflict_is_refused_unless_overwriting(cli, flags, difference):
    cli(f"{SWEEP} --vary duration=1 --seeds 2")
    before = Path("a.h5").read_bytes()
    assert difference in cli(f"{SWEEP} --seeds 2 {flags}", status=1)
    assert Path("a.h5").read_bytes() == before
    assert "Computed 2 runs" in cli(f"{SWEEP} --seeds 2 {flags} --overwrite")


def test_model_versions_are_never_mixed(cli):
    cli(f"{SWEEP} --seeds 2")
    shutil.copy("a.h5", "b.h5")
    set_attribute("a.h5", "model_version", 0)
    for command in (f"{SWEEP} --seeds 3", "replay a.h5", "merge a.h5 b.h5 -o c.h5"):
        assert "model version" in cli(command, status=1)
    assert fastlex.load("a.h5").done.all()


def test_merge_equals_one_sweep_and_reports_gaps(cli, monkeypatch):
    monkeypatch.setattr(reader, "CHUNK_BYTES", 2000)
    parts = {"a": ([7], "0:6"), "b": ([2], "0:9"), "c": ([7], "4:9")}
    for name, (agents, seeds) in parts.items():
        run_short_sweep(
            f"{name}.h5", vary={"agents": agents}, seeds=seeds, measures="all,situation_intervals"
        )
    assert "agents=7: seeds 6:9" in cli("merge a.h5 b.h5 -o all.h5")
    assert "exists" in cli("merge all.h5 c.h5 -o all.h5", status=1)
    assert "missing" not in cli("merge all.h5 c.h5 -o all.h5 --overwrite")
    assert_same_runs(
        fastlex.load("all.h5"),
        run_short_sweep(vary={"agents": [2, 7]}, seeds=9, measures="all,situation_intervals"),
    )


def test_merge_refuses_conflicts(cli):
    for name, agents in (("a", 5), ("b", 5), ("c", 6)):
        run_short_sweep(f"{name}.h5", seeds=2, agents=agents).close()
    with h5py.File("b.h5", "r+") as file:
        file["success"][1, 0, 0] = 0.123
    recompute_checksums("b.h5")
    assert "agents is 5 against 6" in cli("merge a.h5 c.h5 -o all.h5", status=1)
    assert "differ in success" in cli("merge a.h5 b.h5 -o all.h5", status=1)
    assert not list(Path().glob("*all*.h5"))


def test_unfinished_runs_never_read_as_data():
    run_short_sweep(
        "a.h5", vary={"duration": [1, 3]}, seeds=4, groups=2, measures="all,situation_intervals"
    ).close()
    mark_unfinished("a.h5", np.s_[2, 1])
    results = fastlex.load("a.h5")
    for name, values in results.drop_vars("done").items():
        missing = values.isnull().all(set(values.dims) - {"seed", "duration"})
        assert (missing == ~results.done).all(), name


def test_lazy_indexing_equals_eager_indexing(grid_file, monkeypatch):
    monkeypatch.setattr(reader, "SKIP_BYTES", 30)
    monkeypatch.setattr(reader, "CHUNK_BYTES", 300)
    with h5py.File(grid_file) as file:
        expected = file["success"][:].reshape(24, 3, 2, 5)
    lazy, rng = fastlex.load(grid_file).success, np.random.default_rng(0)
    eager = xr.DataArray(expected, dims=lazy.dims)
    for _ in range(300):
        indexers = {}
        for dimension, size in lazy.sizes.items():
            options = [
                rng.integers(-size, size),
                slice(1, None, 2),
                slice(None, None, -1),
                slice(None),
                rng.integers(size, size=3),
                slice(0),
            ]
            indexers[dimension] = options[rng.choice(6, p=[0.2, 0.15, 0.15, 0.2, 0.28, 0.02])]
        np.testing.assert_array_equal(
            lazy.isel(indexers).values, eager.isel(indexers).values, strict=True
        )
    pairs = {
        "seed": xr.DataArray([3, 1], dims="pair"),
        "duration": xr.DataArray([0, 2], dims="pair"),
    }
    np.testing.assert_array_equal(lazy.isel(pairs), eager.isel(pairs))


def test_loading_reads_only_the_selected_point(grid_file, monkeypatch):
    read, shapes = reader.ResultFile.read, []

    def record_shape(*arguments):
        shapes.append((values := read(*arguments)).shape)
        return values

    monkeypatch.setattr(reader.ResultFile, "read", record_shape)
    results = fastlex.load(grid_file)
    assert results.coherence.sel(duration=5, visibility=0.9).values.shape == (24, 5)
    assert shapes == [(24, 1, 5)]


def test_a_dataset_survives_copying_pickling_and_the_files_growth():
    results = run_short_sweep("a.h5", seeds=3)
    expected = run_short_sweep(seeds=3)
    assert_same_runs(pickle.loads(pickle.dumps(results)), expected)
    run_short_sweep("a.h5", seeds="0:9")
    assert_same_runs(results.copy(deep=True), expected)


def test_plain_xarray_reads_the_file():
    seeds = [1, 2**63 - 1]
    results = run_short_sweep(
        "a.h5", vary={"memory": [False, True], "noise": [0, 0.1]}, seeds=seeds
    )
    with xr.open_dataset("a.h5", engine="h5netcdf") as plain:
        assert plain.success.dims == ("seed", "point", "step")
        assert plain.seed.values.tolist() == seeds
        assert plain.success.noise.values.tolist() == [0, 0.1, 0, 0.1]
        np.testing.assert_array_equal(plain.success.values.ravel(), results.success.values.ravel())
        assert json.loads(plain.attrs["spec"])["parameters"]["steps"] == 600


def test_a_file_that_another_tool_compressed_can_be_read_and_finished():
    expected = run_short_sweep("a.h5", seeds=4).load()
    expected.close()
    mark_unfinished("a.h5", 3)
    with h5py.File("a.h5", "r+") as file:
        values = file.pop("success")[:]
        file.create_dataset("success", data=values, compression="gzip")
    assert_same_runs(run_short_sweep("a.h5", seeds=4), expected)


def test_format_1_sample_loads_completely():
    results = fastlex.load(FORMAT_1)
    assert dict(results.success.sizes) == {"seed": 3, "agents": 2, "memory": 2, "step": 3}
    assert int(results.done.sum()) == 11
    with h5py.File(FORMAT_1) as file:
        done = file["done"][:] == 1
        stored = [name for name in file if file[name].ndim > 2]
        assert len(stored) == 16
        for name in stored:
            np.testing.assert_array_equal(
                results[name].values.reshape(file[name].shape)[done], file[name][:][done]
            )


def write_truncated_file(path):
    path.write_bytes(FORMAT_1.read_bytes()[:-100])


def write_newer_format(path):
    shutil.copyfile(FORMAT_1, path)
    set_attribute(path, "format_version", 99)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (write_truncated_file, "is truncated"),
        (write_newer_format, "format 99, which is newer"),
        (lambda path: path.write_text("seed,success"), "it is not HDF5"),
        (lambda path: path.touch(), "it is not HDF5"),
        (lambda path: h5py.File(path, "w").close(), "is HDF5, but not a fastlex result file"),
    ],
)
def test_unreadable_file_is_reported_and_unchanged(cli, corrupt, message):
    corrupt(Path("a.h5"))
    before = Path("a.h5").read_bytes()
    for command in ("info a.h5", "summary a.h5", "merge a.h5 -o b.h5", SWEEP):
        assert message in cli(command, status=1)
    assert Path("a.h5").read_bytes() == before


@pytest.mark.skipif(os.name == "nt", reason="Windows has no control characters in names")
def test_spaces_accents_and_markup_in_a_path(cli):
    Path("mes études").mkdir()
    output = cli(
        f"sweep lexicon-1998 {SHORT_RUN_FLAGS} --seeds 2 -o 'mes études/[red] é\x1b[2J.h5'"
    )
    assert "mes études/[red] é\\x1b[2J.h5" in output
    assert fastlex.load("mes études/[red] é\x1b[2J.h5").done.all()
