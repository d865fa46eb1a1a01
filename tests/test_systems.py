"""Containers, network file systems, macOS, Windows, closed pipes and closed terminals."""

import errno
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import (
    SHORT_RUN_FLAGS,
    assert_same_runs,
    count_done_runs,
    list_working_directory,
    run_short_sweep,
    wait_until,
)

from fastlex import FastlexError
from fastlex.sweeps import resources
from fastlex.utils import files, portability

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and locks")


@pytest.mark.skipif(sys.platform != "linux", reason="needs cgroups")
def test_the_limits_of_a_job_or_container_are_respected(monkeypatch):
    monkeypatch.setattr("psutil.Process", lambda: SimpleNamespace(cpu_affinity=lambda: range(64)))
    for limit, threads in ((None, 64), (2.5, 3), (0.1, 1), (100, 64)):
        monkeypatch.setattr("proclimits.get_cpu_limit", lambda limit=limit: limit)
        assert resources.Resources().threads == threads
    monkeypatch.setattr("proclimits.get_memory_budget", lambda: SimpleNamespace(available=10**4))
    monkeypatch.setattr("proclimits.describe", lambda: SimpleNamespace(memory_limit_level=None))
    with pytest.raises(FastlexError, match="and 10 kB is free"):
        run_short_sweep(seeds=2)


WITHOUT_FLOCK = """
import fcntl, pathlib, sys
from fastlex.utils.files import lock_path
def flock(*_): raise OSError({error_number}, "no locks")
fcntl.flock = flock
with lock_path(pathlib.Path("a.h5")):
    print("locked", flush=True)
    sys.stdin.read()
"""


@posix
@pytest.mark.parametrize("error_number", [errno.ENOSYS, errno.ENOLCK])
def test_marker_file_replaces_unsupported_flock(spawn, monkeypatch, error_number):
    def flock(*_):
        raise OSError(error_number, "no locks")

    run_short_sweep(seeds=1)  # loads the model
    monkeypatch.setattr("fcntl.flock", flock)
    lock_holder = spawn(
        "-c", WITHOUT_FLOCK.format(error_number=error_number), stdin=subprocess.PIPE
    )
    assert lock_holder.stdout.readline() == "locked\n"
    with pytest.raises(FastlexError, match=r"If none is running, delete .*\.a\.h5\.owner"):
        run_short_sweep("a.h5", seeds=2)
    lock_holder.kill(), lock_holder.wait()
    marker = Path(".a.h5.owner").read_text()
    assert run_short_sweep("a.h5", seeds=2).done.all()
    assert list_working_directory() == ["a.h5"]

    Path(".a.h5.owner").write_text(marker.replace(socket.gethostname(), "another-node"))
    with pytest.raises(FastlexError, match="or was killed"):
        run_short_sweep("a.h5", seeds=3)


def test_macos_uses_f_fullfsync(monkeypatch):
    calls = []

    def fcntl(descriptor, request):
        calls.append(request)
        if descriptor == 2:
            raise OSError(errno.ENOTSUP, "a network volume")

    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "fcntl", SimpleNamespace(fcntl=fcntl, F_FULLFSYNC="full"))
        patch.setattr(os, "fsync", lambda _: calls.append("plain"))
        patch.setattr(portability, "sys", SimpleNamespace(platform="darwin"))
        portability.sync_to_disk(1), portability.sync_to_disk(2)
    assert calls == ["full", "full", "plain"]


def test_a_file_grows_and_is_overwritten_while_earlier_results_are_held():
    first, grown = run_short_sweep("a.h5", seeds=2), run_short_sweep("a.h5", seeds=3)
    other = run_short_sweep("a.h5", seeds=2, noise=0.5, overwrite=True)
    assert_same_runs(first, run_short_sweep(seeds=2))
    assert_same_runs(grown, run_short_sweep(seeds=3))
    assert_same_runs(other, run_short_sweep(seeds=2, noise=0.5))


@pytest.mark.parametrize("content", ["new", None])
def test_windows_renames_an_open_file_before_replacing_it(monkeypatch, content):
    def replace(temp_path, path):
        if path.exists():
            raise PermissionError(errno.EACCES, "in use")
        temp_path.rename(path)

    monkeypatch.setattr(Path, "replace", replace)
    monkeypatch.setattr(portability, "sys", SimpleNamespace(platform="win32"))
    Path("a").write_text("old")
    if content:
        Path("draft").write_text(content)
        portability.replace_file(Path("draft"), Path("a"))
    else:
        with pytest.raises(FileNotFoundError):
            portability.replace_file(Path("draft"), Path("a"))
    assert (list_working_directory(), Path("a").read_text()) == (["a"], content or "old")


def test_unencodable_output_is_escaped(spawn):
    command = f"-m fastlex sweep lexicon-1998 {SHORT_RUN_FLAGS} --seeds 2 -o 語.h5".split()
    process = spawn(*command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "into \\u8a9e.h5" in process.communicate()[0]
    assert process.returncode == 0


def test_sweep_continues_after_a_broken_pipe(spawn):
    code = (
        "import fastlex.cli as c, fastlex.sweeps.progress as p; p.FIRST_LOG_SECONDS = 0; c.main()"
    )
    process = spawn("-c", code, *f"sweep lexicon-1998 {SHORT_RUN_FLAGS} --seeds 50 -o a.h5".split())
    process.stdout.close()
    assert (process.wait(), count_done_runs("a.h5")) == (0, 50)


BLOCK_DURING_CREATION = """
import fastlex.cli as c, fastlex.storage.writer as w, fastlex.utils.interrupts as i
create = w.create_result_file
def create_and_block(*arguments):
    create(*arguments)
    while True: i.raise_if_interrupted()
w.create_result_file = create_and_block
c.main()
"""


@posix
def test_sighup_leaves_no_temp_file(spawn):
    def restore_sighup():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    process = spawn(
        "-c",
        BLOCK_DURING_CREATION,
        "sweep",
        "lexicon-1998",
        "-o",
        "a.h5",
        preexec_fn=restore_sighup,
    )
    wait_until(lambda: files.find_temp_files(Path("a.h5")))
    process.send_signal(signal.SIGHUP)
    assert (process.wait(), list_working_directory()) == (130, [])
