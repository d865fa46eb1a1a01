"""Damaged files, and files that change under a sweep or a reader."""

import multiprocessing
import os
import pickle
import random
import shutil
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import (
    SHORT_RUN_FLAGS,
    assert_same_runs,
    list_working_directory,
    mark_unfinished,
    run_short_sweep,
)

import fastlex
from fastlex import FastlexError
from fastlex.storage import checksums, writer
from fastlex.storage.reader import ResultFile
from fastlex.sweeps.execution import ThreadWorkers
from fastlex.utils import files, portability

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, or deleting an open file")
SWEEP = f"sweep concepts-1999 {SHORT_RUN_FLAGS} --vary agents=3,5 -o a.h5"


def flip_bit(path, name, byte=0):
    with h5py.File(path) as file:
        offset = file[name].id.get_offset() + byte
    content = bytearray(Path(path).read_bytes())
    content[offset] ^= 2
    Path(path).write_bytes(content)


def test_no_flipped_bit_gives_a_wrong_value():
    options = {"vary": {"agents": [3, 5]}, "seeds": 3, "measures": "success,blind_onsets"}
    with run_short_sweep("a.h5", **options) as results:
        expected = results.load()
    content, rng, refused_count = Path("a.h5").read_bytes(), random.Random(0), 0
    nonzero_offsets = [offset for offset in range(len(content)) if content[offset]]
    for offset in rng.sample(nonzero_offsets, 400):
        damaged = bytearray(content)
        damaged[offset] ^= 1 << rng.randrange(8)
        Path("b.h5").write_bytes(damaged)
        try:
            with fastlex.load("b.h5") as results:
                results.load()
        except FastlexError:
            refused_count += 1
            continue
        assert results.attrs == expected.attrs
        assert_same_runs(*(r.drop_vars("done").where(results.done) for r in (results, expected)))
    assert refused_count > 200


@pytest.mark.parametrize("dtype", ["int8", "int16", "float32", "float64"])
def test_run_checksum_covers_every_bit_the_index_and_the_salt(dtype):
    size = 7 * np.dtype(dtype).itemsize
    flipped = np.packbits(np.eye(8 * size + 1, 8 * size, dtype=bool), axis=1).view(dtype)
    first = np.zeros(len(flipped), int)
    cases = (first, 0), (first + 1, 0), (first, 1)
    sums = np.concatenate(
        [checksums.compute_run_checksums(flipped, run_indices, salt) for run_indices, salt in cases]
    )
    assert len({0, *sums}) == 1 + 3 * len(flipped)


@pytest.mark.parametrize("name", ["seed", "step", "agents"])
def test_a_damaged_axis_is_named(cli, name):
    cli(f"{SWEEP} --seeds 4")
    flip_bit("a.h5", name)
    assert f"a.h5 is damaged: `{name}` fails its checksum" in cli("info a.h5", status=1)


def test_a_damaged_spec_is_named(cli):
    cli(f"{SWEEP} --seeds 4")
    with h5py.File("a.h5", "r+") as file:
        file.attrs["spec"] = np.bytes_(file.attrs["spec"].replace(b'"width": 10', b'"width": 12'))
    assert "`spec` fails its checksum" in cli("summary a.h5", status=1)


@pytest.mark.parametrize("seeds", [4, 6])
def test_a_damaged_run_is_named_and_computed_again(cli, seeds):
    cli(f"{SWEEP} --seeds 4")
    flip_bit("a.h5", "success", 12 * 5)
    message = "the run with seed 2, agents=5 fails its checksum"
    for command in ("info a.h5", "summary a.h5", "export a.h5 -o a.csv"):
        assert message in cli(command, status=1)
    assert "agents=5: seeds 2:3" in cli("merge a.h5 -o b.h5")
    output = cli(f"{SWEEP} --seeds {seeds}")
    assert message in output
    assert f"Computed {1 + 2 * (seeds - 4)} run" in output
    assert_same_runs(fastlex.load("a.h5"), run_short_sweep(vary={"agents": [3, 5]}, seeds=seeds))


def test_values_are_synced_before_done_flags_are_written(monkeypatch):
    run_short_sweep("a.h5", seeds=3).close()
    with h5py.File("a.h5", "r+") as file:
        file["success"][1] = file["done"][1] = 0
    states_at_sync = []

    def record_state(_):
        with ResultFile("a.h5") as file:
            is_done, file.done[1] = file.done[1, 0], True
            states_at_sync.append((is_done, file.find_intact_runs()[1, 0]))

    monkeypatch.setattr(portability, "sync_to_disk", record_state)
    run_short_sweep("a.h5", seeds=3).close()
    assert states_at_sync == [(False, True), (True, True)]


def call_before_first_batch(monkeypatch, action):
    """Call `action` before the next sweep collects and stores its first batch."""
    collect = ThreadWorkers.collect

    def collect_after_action(*arguments):
        monkeypatch.setattr(ThreadWorkers, "collect", collect)
        action()
        return collect(*arguments)

    monkeypatch.setattr(ThreadWorkers, "collect", collect_after_action)


@posix
@pytest.mark.parametrize("action", [lambda *_: Path("a.h5").unlink(), os.replace, shutil.copyfile])
def test_sweep_stops_if_its_file_is_deleted_or_replaced(monkeypatch, action):
    run_short_sweep("other.h5", seeds=3, noise=0.5).close()
    other = Path("other.h5").read_bytes()
    call_before_first_batch(monkeypatch, lambda: action("other.h5", "a.h5"))
    with pytest.raises(FastlexError, match="deleted, moved or written over"):
        run_short_sweep("a.h5", seeds=3)
    assert not Path("a.h5").exists() or Path("a.h5").read_bytes() == other


def test_sweep_detects_replacement_by_an_older_copy(monkeypatch):
    run_short_sweep("a.h5", seeds=3).close()
    mark_unfinished("a.h5", ...)
    old_bytes, close = Path("a.h5").read_bytes(), writer.ResultWriter.close
    monkeypatch.setattr(
        writer.ResultWriter, "close", lambda w: close(w) or w.path.write_bytes(old_bytes)
    )
    with pytest.raises(FastlexError, match="written over"):
        run_short_sweep("a.h5", seeds=3)


def test_overwriting_keeps_the_old_file_until_there_is_a_new_run(cli, monkeypatch):
    def raise_interrupt():
        raise KeyboardInterrupt

    cli(f"{SWEEP} --seeds 2")
    before = Path("a.h5").read_bytes()
    call_before_first_batch(monkeypatch, raise_interrupt)
    assert "a.h5 is as it was" in cli(f"{SWEEP} --seeds 3 --overwrite", status=130)
    assert Path("a.h5").read_bytes() == before
    assert list_working_directory() == ["a.h5"]


def test_second_writer_is_refused(grid_file, spawn):
    with files.replace_atomically(Path("a.csv")) as temp_path:
        temp_path.write_text("mine")
        other_process = spawn("-m", "fastlex", "export", grid_file, "-o", "a.csv")
        assert "Another fastlex process is writing a.csv" in other_process.communicate()[0]
    assert Path("a.csv").read_text() == "mine"
    assert list_working_directory() == ["a.csv"]


@pytest.mark.parametrize("first", [{"vary": {"agents": [2, 3, 6], "delay": [0, 1]}}, {"points": [
    {"agents": agents, "delay": delay} for agents in (6, 3, 2) for delay in (1, 0)
]}])  # fmt: skip
def test_sweep_returns_only_the_requested_runs(first):
    run_short_sweep("a.h5", seeds=5, **first).close()
    mark_unfinished("a.h5", 0)
    for request in (
        {"vary": {"delay": [0, 1], "agents": [2, 3]}, "seeds": [1, 3]},
        {"points": [{"agents": 3, "delay": 1}, {"agents": 2, "delay": 0}], "seeds": "4:7"},
    ):
        returned, expected = run_short_sweep("a.h5", **request), run_short_sweep(**request)
        assert returned.equals(expected)
        assert returned.attrs["spec"] == expected.attrs["spec"]
        assert returned.preferred_word.dtype == expected.preferred_word.dtype


def test_repeated_merge_is_idempotent_and_never_overwrites():
    for name, seeds in (("a", "0:2"), ("b", "2:4"), ("c", "4:5")):
        run_short_sweep(f"{name}.h5", seeds=seeds).close()
    mark_unfinished("b.h5", 0)
    assert fastlex.merge(["a.h5", "b.h5"], "all.h5") == 1
    merged = Path("all.h5").read_bytes()
    assert fastlex.merge(["a.h5", "b.h5"], "all.h5") == 1
    run_short_sweep("b.h5", seeds="2:4").close()
    for parts in ("ab", "ac", "a"):
        with pytest.raises(FastlexError, match="exists"):
            fastlex.merge([f"{part}.h5" for part in parts], "all.h5")
    assert Path("all.h5").read_bytes() == merged


def count_wrong_reads(results, expected, failure_flag):
    for seed in np.random.default_rng(os.getpid()).integers(len(expected), size=300):
        with suppress(FastlexError):
            if np.array_equal(results.success[seed], expected[seed]):
                continue
        failure_flag.value = 1


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_readers_are_independent(grid_file):
    results, context = fastlex.load(grid_file), multiprocessing.get_context("fork")
    arguments = results, fastlex.load(grid_file).success.values, context.Value("b", 0)
    readers = [context.Process(target=count_wrong_reads, args=arguments) for _ in range(4)]
    for action in (context.Process.start, context.Process.join):
        list(map(action, readers))
    assert [reader.exitcode for reader in readers] == [0] * 4
    assert not arguments[2].value


@posix
def test_reader_ignores_the_descriptor_offset():
    Path("a").write_bytes(b"0123456789")
    with portability.SharedReader(Path("a")) as reader:
        reader.seek(3)
        os.lseek(reader._file.fileno(), 7, os.SEEK_SET)  # as a fork would
        assert reader.read(2) + reader.read(1) == b"345"


def test_reopened_dataset_refuses_a_replaced_file():
    results, expected = run_short_sweep("a.h5", seeds=3), run_short_sweep(seeds=3)
    lazy = pickle.dumps(results)
    results.close()
    assert_same_runs(results, expected)
    loaded = pickle.dumps(results.load())
    results.close()

    mark_unfinished("a.h5", 1)
    with pytest.raises(FastlexError, match="has been replaced"):
        pickle.loads(lazy).load()
    run_short_sweep("a.h5", seeds=3, noise=0.5, overwrite=True).close()
    with pytest.raises(FastlexError, match="has been replaced"):
        pickle.loads(lazy).load()
    Path("a.h5").unlink()
    assert_same_runs(pickle.loads(loaded), expected)


def test_a_dataset_does_not_read_a_file_that_was_copied_over_its_own():
    run_short_sweep("b.h5", seeds=3, noise=0.5).close()
    results = run_short_sweep("a.h5", seeds=3)
    shutil.copyfile("b.h5", "a.h5")
    with pytest.raises(FastlexError, match="fails its checksum"):
        results.load()
