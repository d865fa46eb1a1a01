"""File operations that differ between Linux, macOS and Windows."""

import io
import os
import secrets
import shutil
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any


def sync_to_disk(descriptor: int) -> None:
    """Block until written data is durable. On macOS, fsync does not flush the drive's cache."""
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):  # network volumes refuse it
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def _open_replaceable(path: str, flags: int) -> int:
    """Open for reading. Windows allows a rename or delete only with FILE_SHARE_DELETE."""
    if sys.platform != "win32":
        return os.open(path, flags)
    import _winapi
    import msvcrt

    share_read_write_delete = 7
    access = _winapi.GENERIC_READ, share_read_write_delete
    handle = _winapi.CreateFile(path, *access, _winapi.NULL, _winapi.OPEN_EXISTING, 0, _winapi.NULL)
    return msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT)


class SharedReader(io.RawIOBase):
    """A read-only file that other processes may replace, and forks may read concurrently."""

    def __init__(self, path: Path) -> None:
        self._file, self._position = io.FileIO(str(path), opener=_open_replaceable), 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            offset += os.fstat(self._file.fileno()).st_size
        self._position = offset + self._position * (whence == os.SEEK_CUR)
        return self._position

    def readinto(self, buffer: Any) -> int:
        if hasattr(os, "preadv"):  # a fork shares the descriptor's offset with its parent
            byte_count = os.preadv(self._file.fileno(), [buffer], self._position)
        else:
            self._file.seek(self._position)
            byte_count = self._file.readinto(buffer)
        self._position += byte_count
        return byte_count

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
        super().close()


def copy_permissions(source: Path, target: Path) -> None:
    """Give `target` the mode, ACL, group and owner of `source`, as far as this user may."""
    source_stat = source.stat()
    if sys.platform != "win32":
        with suppress(OSError):  # needs membership of the group
            os.chown(target, -1, source_stat.st_gid)
    shutil.copystat(source, target)  # on Linux, the ACL is an extended attribute
    os.utime(target)  # copystat also copies the modification time
    if target.stat().st_gid != source_stat.st_gid:
        # Another group must not gain the rights of the original one.
        mode = stat.S_IMODE(source_stat.st_mode)
        target.chmod(mode & ~stat.S_IRWXG | mode & (mode & stat.S_IRWXO) << 3)
    if sys.platform != "win32":
        with suppress(OSError):  # needs root
            os.chown(target, source_stat.st_uid, -1)


def replace_file(temp_path: Path, path: Path) -> None:
    """Rename onto `path`. Windows cannot replace an open file, so that is renamed first."""
    try:
        temp_path.replace(path)
    except PermissionError:
        if sys.platform != "win32":
            raise
        backup_path = path.rename(path.with_name(f".{path.name}.{secrets.token_hex(4)}.old"))
        try:
            temp_path.replace(path)
        except BaseException:
            backup_path.rename(path)
            raise
        with suppress(OSError):
            backup_path.unlink()  # takes effect when its last reader closes it
