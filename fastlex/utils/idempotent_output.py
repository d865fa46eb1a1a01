"""Writing a figure or a table so that repeating the same call needs no `overwrite`."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fastlex.errors import OVERWRITE, FastlexError, Message
from fastlex.utils.files import replace_atomically, wrap_os_errors

CONFLICT_HINT = t"Choose another name, or use {OVERWRITE}."


class _ComparingStream(io.RawIOBase):
    """Compares the written bytes with an existing file, and raises at the first difference."""

    def __init__(self, existing: Any, conflict_error: FastlexError) -> None:
        self._existing, self._conflict_error, self._is_equal = existing, conflict_error, True

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        new = bytes(data)
        if self._is_equal and self._existing.read(len(new)) != new:
            self._is_equal = False  # a writer may continue writing while it closes
            raise self._conflict_error
        return len(new)

    def check_complete(self) -> None:
        if not self._is_equal or self._existing.read(1):
            raise self._conflict_error


@contextmanager
def open_idempotent_output(
    path: Path, overwrite: bool, hint: Message = CONFLICT_HINT
) -> Iterator[Any]:
    """Yield a binary stream. Without `overwrite`, an existing file must equal what is written."""
    if overwrite or not path.exists():
        with replace_atomically(path) as temp_path, temp_path.open("wb") as stream:
            yield stream
        return
    conflict_error = FastlexError(t"{path} exists and differs. {hint}")
    with wrap_os_errors("read", path), path.open("rb") as existing:
        comparison = _ComparingStream(existing, conflict_error)
        yield comparison
        comparison.check_complete()
