"""Byte-exact standard output, and streams that tolerate a closed pipe."""

import os
import sys
from typing import Any, TextIO


def print_source(text: str) -> None:
    """Write `text` as UTF-8 without newline translation, regardless of the console's encoding."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())


class BrokenPipeSafeStream:
    """Discards output after a write error, such as a pipe that `head` has closed."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError:
            # Otherwise, flushing the remaining buffer would fail again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
