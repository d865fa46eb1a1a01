"""Whether fastlex runs as a command or as a library."""

from collections.abc import Iterator
from contextlib import contextmanager

_on_command_line = False


@contextmanager
def command_line() -> Iterator[None]:
    """Mark the block as a run of the `fastlex` command."""
    global _on_command_line
    previous, _on_command_line = _on_command_line, True
    try:
        yield
    finally:
        _on_command_line = previous


def is_on_command_line() -> bool:
    """Whether the `fastlex` command is running, rather than a program that imports fastlex."""
    return _on_command_line
