"""Atomic file replacement, write locks, and checks on output paths."""

import errno
import glob
import os
import secrets
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fastlex.errors import OVERWRITE, FastlexError, Option, resolve_name
from fastlex.utils import portability

PathLike = str | os.PathLike[str]
FIGURE_SUFFIXES = (".png", ".svg", ".pdf")
LOCK_UNSUPPORTED_ERRNOS = (
    errno.ENOSYS,
    errno.ENOLCK,
    errno.EOPNOTSUPP,
    errno.EINVAL,
    524,
)  # 524: Cray's DVS
TEMP_NAME = ".{}.{}.draft{}"  # stem, random token, suffix
TEMP_TOKEN_BYTES = 4
_held_locks: set[tuple[Path, int, int]] = set()


def format_size(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


@contextmanager
def wrap_os_errors(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise FastlexError(f"Cannot {verb} {path}: {cause}.") from None


def validate_output_path(path: PathLike, overwrite: bool, suffixes: tuple[str, ...] = ()) -> Path:
    """Return `path` with `~` and a symlink resolved. Raise if no file may be written there."""
    path = Path(path).expanduser()
    with wrap_os_errors("write", path):
        path = path.resolve() if path.is_symlink() else path
        if suffixes:
            resolve_name(path.suffix or "(none)", suffixes, "file ending")
        if not path.parent.is_dir():
            raise FastlexError(f"Cannot write {path}: the directory {path.parent} does not exist.")
        if path.exists() and not path.is_file():
            raise FastlexError(f"Cannot write {path}: it is a directory or a device, not a file.")
        if path.exists() and not overwrite:
            raise FastlexError(t"{path} exists. Choose another name, or use {OVERWRITE}.")
    return path


def _acquire_lock(path: Path) -> tuple[Any, Path]:
    """Take an OS lock, which is released on exit, or a marker file if locks are unsupported."""
    from filelock import FileLock, SoftFileLock, Timeout

    lock_file = path.absolute().with_name(f".{path.name}.lock")
    busy_message = f"Another fastlex process is writing {path}"
    try:
        (lock := FileLock(lock_file, blocking=False, fallback_to_soft=False)).acquire()
        return lock, lock_file
    except Timeout:
        raise FastlexError(f"{busy_message}.") from None
    except OSError as error:
        if error.errno not in LOCK_UNSUPPORTED_ERRNOS:
            raise
    marker_file = lock_file.with_suffix(".owner")
    try:
        # The timeout lets filelock remove the marker of a dead process on the same host.
        (soft_lock := SoftFileLock(marker_file, timeout=0.2)).acquire()
        return soft_lock, lock_file
    except Timeout:
        raise FastlexError(
            f"{busy_message}, or was killed. If none is running, delete {marker_file}."
        ) from None


@contextmanager
def lock_path(path: Path) -> Iterator[None]:
    """Exclude other writers of `path`, or raise if there is one. Reentrant within a thread."""
    lock_key = path.absolute(), os.getpid(), threading.get_ident()
    if lock_key in _held_locks:
        yield
        return
    with wrap_os_errors("write", path):
        lock, lock_file = _acquire_lock(path)
    _held_locks.add(lock_key)
    try:
        yield
    finally:
        _held_locks.remove(lock_key)
        with suppress(OSError):  # unlink first, so that no process locks a file about to be deleted
            lock_file.unlink()
        lock.release()


def find_temp_files(path: Path) -> list[Path]:
    """Return the temporary files that `replace_atomically(path)` has created in any process."""
    token_pattern = "[0-9a-f]" * 2 * TEMP_TOKEN_BYTES
    pattern = TEMP_NAME.format(glob.escape(path.stem), token_pattern, glob.escape(path.suffix))
    return list(path.parent.glob(pattern))


def _remove_temp_files(path: Path) -> None:
    """Call with the lock on `path` held. The files were then left by killed processes.

    Where locks are local to a node, their writer may be alive. It then stops with an error.
    """
    for temp_path in find_temp_files(path):
        with suppress(OSError):
            temp_path.unlink()


def check_disk_space(path: Path, size: int) -> None:
    with wrap_os_errors("write", path):
        _remove_temp_files(path)
        free_bytes = shutil.disk_usage(path.parent).free
    if size > free_bytes:
        raise FastlexError(
            t"Not enough disk space: {path} needs {format_size(size)}, "
            t"and {format_size(free_bytes)} is free. "
            t"Free some, record fewer {Option('measures')}, or set a larger bin."
        )


def _sync_path(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        portability.sync_to_disk(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block succeeds."""
    token = secrets.token_hex(TEMP_TOKEN_BYTES)
    temp_path = path.with_name(TEMP_NAME.format(path.stem, token, path.suffix))
    with lock_path(path), wrap_os_errors("write", path):
        _remove_temp_files(path)
        temp_path.touch(exist_ok=False)
        try:
            yield temp_path
            _sync_path(temp_path, os.O_RDWR)
            if path.exists():
                portability.copy_permissions(path, temp_path)
            portability.replace_file(temp_path, path)
        except OSError, FastlexError:
            if temp_path.exists():
                raise
            raise FastlexError(
                f"Cannot write {path}: its temporary file was deleted. Is another fastlex process "
                "writing it? Give each job its own output file."
            ) from None
        finally:
            with suppress(OSError):
                temp_path.unlink()
    with suppress(OSError):  # not every system can sync a directory
        _sync_path(path.parent, os.O_RDONLY)
