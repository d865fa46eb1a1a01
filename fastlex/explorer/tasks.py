"""Background work that the next request cancels."""

import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from fastlex.errors import CLI_FORMAT, FastlexError
from fastlex.utils.invocation import is_on_command_line


def format_error(error: Exception) -> str:
    """Return the text for the page. An unexpected error also prints its traceback."""
    if isinstance(error, FastlexError):
        return format(error, CLI_FORMAT if is_on_command_line() else "")
    traceback.print_exception(error)
    return f"{type(error).__name__}: {error}"


class Task:
    """Threads that share a cancellation flag, an error message and named outputs."""

    def __init__(self) -> None:
        self.error = ""
        self.outputs: dict[str, Any] = {}
        self._cancel_event = threading.Event()
        self._threads: list[threading.Thread] = []

    def start_thread(self, function: Callable[[Task], object]) -> Task:
        """Call `function` with this task in a new thread. An exception cancels the task."""

        def run_function() -> None:
            try:
                function(self)
            except CancelledError:
                pass
            except Exception as error:
                self.error = self.error or format_error(error)
                self.cancel()

        thread = threading.Thread(target=run_function, name="fastlex-explore", daemon=True)
        thread.start()
        self._threads.append(thread)
        return self

    def cancel(self) -> None:
        self._cancel_event.set()

    def raise_if_cancelled(self, timeout_seconds: float = 0) -> None:
        """Raise `CancelledError` if the task is cancelled now or within `timeout_seconds`."""
        if self._cancel_event.wait(timeout_seconds):
            raise CancelledError

    @contextmanager
    def acquire_lock(self, lock: Any) -> Iterator[None]:
        """Hold `lock`, unless the task is cancelled while it waits."""
        while not lock.acquire(timeout=0.05):
            self.raise_if_cancelled()
        try:
            self.raise_if_cancelled()
            yield
        finally:
            lock.release()

    def wait(self) -> Task:
        for thread in self._threads:
            thread.join()
        return self
