"""Output files: concurrent writers, permissions, provenance, CSV formulas and external readers."""

import csv
import json
import os
import re
import shlex
import shutil
import stat
import struct
import subprocess
import sys
import warnings
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import pytest
from helpers import SHORT_RUN_FLAGS, assert_same_runs, list_working_directory, run_short_sweep

import fastlex
from fastlex import FastlexError
from fastlex.cli.display import OutputFiles
from fastlex.storage import merge, writer
from fastlex.sweeps import sweep
from fastlex.utils import files

RESULT_FILE_DOCS = (Path(__file__).parents[1] / "docs" / "result-file.md").read_text("utf-8")
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and locks")


def call_once_after(monkeypatch, module, function_name, callback):
    """Run `callback` when the next call of the function returns, as a concurrent job might."""
    function = getattr(module, function_name)

    def wrapper(*args, **kwargs):
        monkeypatch.setattr(module, function_name, function)
        result = function(*args, **kwargs)
        callback(*args)
        return result

    monkeypatch.setattr(module, function_name, wrapper)


def test_writers_with_node_local_locks_do_not_share_a_temp_file(monkeypatch):
    monkeypatch.setattr(files, "lock_path", lambda _: nullcontext())
    path = Path("a.csv")
    with (
        pytest.raises(FastlexError, match="another fastlex"),
        files.replace_atomically(path) as first,
    ):
        with files.replace_atomically(path) as second:
            second.write_text("second")
        assert first != second
    assert (list_working_directory(), path.read_text()) == (["a.csv"], "second")


def test_runs_are_not_written_to_a_temp_file_with_another_salt(monkeypatch):
    run_short_sweep("other.h5", seeds="5:7").close()
    call_once_after(
        monkeypatch, writer, "create_result_file", lambda p, _: shutil.copyfile("other.h5", p)
    )
    with pytest.raises(FastlexError, match="written over"):
        run_short_sweep("a.h5", seeds=2)
    assert list_working_directory() == ["other.h5"]


@pytest.mark.parametrize(
    ("module", "function_name", "command"),
    [
        (sweep, "create_job", lambda: run_short_sweep("a.h5", seeds=3)),
        (sweep, "run_study", lambda: run_short_sweep("a.h5", seeds=3)),
        (merge, "_merge_headers", lambda: fastlex.merge(["a.h5"], "merged.h5")),
    ],
    ids=["grow", "return", "merge"],
)
def test_runs_of_a_replaced_file_are_not_relabelled(monkeypatch, module, function_name, command):
    other_runs = run_short_sweep("other.h5", seeds="5:8").load()
    run_short_sweep("a.h5", seeds="0:3" if module is merge else 2).close()
    call_once_after(
        monkeypatch, module, function_name, lambda *_: shutil.copyfile("other.h5", "a.h5")
    )
    with pytest.raises(FastlexError, match="written over"):
        command()
    assert_same_runs(fastlex.load("a.h5"), other_runs)
    assert list_working_directory() == ["a.h5", "other.h5"]


def test_abandoned_temp_files_of_the_same_output_are_removed():
    unrelated_names = [".a1.0123abcd.draft.csv", ".a[1].b.0123abcd.draft.csv"]
    for name in (".a[1].0123abcd.draft.csv", ".a[1].ffffffff.draft.csv", *unrelated_names):
        Path(name).touch()
    with files.replace_atomically(Path("a[1].csv")) as temp_path:
        temp_path.write_text("new")
    assert list_working_directory() == [*unrelated_names, "a[1].csv"]


@pytest.fixture
def group_file():
    """A result file with mode 660 and a group that new files do not get."""
    run_short_sweep("a.h5", seeds=2).close()
    path = Path("a.h5")
    groups = ({4242} if os.geteuid() == 0 else set(os.getgroups())) - {path.stat().st_gid}
    if not groups:
        pytest.skip("needs a second group")
    os.chown(path, -1, min(groups))
    os.utime(path, (0, 0))
    path.chmod(0o660)
    return path


@posix
def test_grown_file_keeps_its_group_and_mode(group_file):
    before = group_file.stat()
    run_short_sweep(group_file, seeds=3).close()
    after = group_file.stat()
    assert (after.st_gid, after.st_mode) == (before.st_gid, before.st_mode)
    assert after.st_mtime > before.st_mtime


@posix
def test_another_group_does_not_inherit_the_group_permissions(group_file, monkeypatch):
    def deny_chown(*_):
        raise PermissionError

    monkeypatch.setattr(os, "chown", deny_chown)
    run_short_sweep(group_file, seeds=3).close()
    assert stat.S_IMODE(group_file.stat().st_mode) == 0o600


@pytest.mark.skipif(sys.platform != "linux", reason="needs POSIX ACLs")
def test_replaced_file_keeps_its_acl_and_owner():
    path, attribute, no_id = Path("a.csv"), "system.posix_acl_access", 2**32 - 1
    path.touch()
    # (tag, permissions, id) of the owner, a named user, the group, the mask and others
    entries = (1, 6, no_id), (2, 4, os.geteuid()), (4, 0, no_id), (16, 4, no_id), (32, 0, no_id)
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    try:
        os.setxattr(path, attribute, acl)
    except OSError:
        pytest.skip("needs a file system with ACLs")
    owner = os.geteuid() or 4242  # only root can keep another user's ownership
    os.chown(path, owner, -1)
    with files.replace_atomically(path) as temp_path:
        temp_path.write_text("new")
    assert (os.getxattr(path, attribute), path.stat().st_uid) == (acl, owner)


def test_provenance_has_the_command_line_only_of_the_fastlex_command(cli, monkeypatch):
    command = f"sweep concepts-1999 {SHORT_RUN_FLAGS} --seeds 2 -o a.h5"
    cli(command)
    monkeypatch.setattr(sys, "argv", ["train.py", "--token", "example-secret"])
    run_short_sweep("a.h5", seeds=3).close()
    fastlex.merge(["a.h5"], "b.h5")
    assert b"example-secret" not in Path("b.h5").read_bytes()
    provenance = json.loads(fastlex.load("b.h5").attrs["provenance"])
    assert provenance[0]["command"] == f"fastlex {command}"


def test_merge_reports_gaps_in_the_seeds(cli):
    for name, seeds in (("a", "2:4"), ("b", "4:6"), ("c", "6:8,9")):
        run_short_sweep(f"{name}.h5", seeds=seeds).close()
    with pytest.warns(UserWarning, match="no input file has 4:6, 8:9"):
        fastlex.merge(["a.h5", "c.h5"], "ac.h5")
    with warnings.catch_warnings(action="error", category=UserWarning):
        fastlex.merge(["a.h5", "b.h5"], "ab.h5")
    assert "with seeds 2:6" in cli("merge a.h5 b.h5 -o ab.h5")


def read_csv_rows(path):
    with Path(path).open(encoding="utf-8", newline="") as stream:
        return list(csv.reader(stream))


def test_export_escapes_a_formula_in_csv_but_not_in_parquet():
    results = run_short_sweep(seeds=2)
    results["=1+1"] = results.success * 0 - 1
    for path in ("a.csv", "a.parquet"):
        fastlex.export(results, path)
    header, first_row, *_ = read_csv_rows("a.csv")
    assert (header[-1], first_row[-1]) == ("'=1+1", "-1")
    assert pd.read_parquet("a.parquet").columns[-1] == "=1+1"


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_tables_of_commands_escape_formulas_in_cells(dtype):
    formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1", "\uff1d1"]
    frame = pd.DataFrame({"@name": pd.Series([*formulas, "a=1", None], dtype=dtype), "x": -0.5})
    OutputFiles(Path("a.csv"), None, overwrite=False).write_table(frame)
    expected_cells = [*(f"'{formula}" for formula in formulas), "a=1", ""]
    assert read_csv_rows("a.csv") == [["'@name", "x"], *([c, "-0.5"] for c in expected_cells)]


@posix
def test_documented_readers_take_no_file_lock(monkeypatch):
    """On Windows, a reader's lock would make the writes of a running sweep fail."""
    import fcntl

    run_short_sweep("a.h5", seeds=2).close()
    with Path("a.h5").open("rb") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)
        exec(re.search(r"```python\n(.*?)```", RESULT_FILE_DOCS, re.S)[1], {})


@pytest.mark.skipif(not shutil.which("h5repack"), reason="needs the HDF5 tools")
def test_documented_h5repack_command_copies_an_attribute_over_64_kb():
    expected = run_short_sweep("part.h5", seeds=1)
    fastlex.merge(["part.h5"] * 400, "a.h5")
    assert len(fastlex.load("a.h5").attrs["provenance"]) > 2**16
    command = shlex.split(re.search(r"^h5repack .*", RESULT_FILE_DOCS, re.M)[0])
    subprocess.run(command, check=True)
    assert_same_runs(fastlex.load(command[-1]), expected)
