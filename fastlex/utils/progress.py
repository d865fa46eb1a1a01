"""Progress output on stderr: a live bar on a terminal, and occasional lines in a log."""

import sys
import time
from contextlib import suppress
from typing import Any

PROGRESS_DELAY_SECONDS, MAX_LOG_INTERVAL_SECONDS = 2.0, 60.0


def describe_run_progress(run_count: int, percent: int, finished_count: int) -> str:
    """Runs advance together and finish late, so a `finished_count` of 0 would suggest a stall.

    >>> describe_run_progress(256, 53, 0), describe_run_progress(256, 75, 128)
    ('256 runs: 53% computed', '256 runs: 75% computed, 128 finished')
    """
    text = f"{run_count:,} run{'s' * (run_count != 1)}: {percent}% computed"
    return text + f", {finished_count:,} finished" * bool(finished_count)


class ProgressReporter:
    """Shows nothing for `delay` seconds. The interval between log lines doubles to `max_interval`.

    Without `allow_bar`, a terminal gets log lines too.
    """

    def __init__(
        self,
        delay: float = PROGRESS_DELAY_SECONDS,
        max_interval: float = MAX_LOG_INTERVAL_SECONDS,
        allow_bar: bool = True,
    ) -> None:
        self._start_time, self._next_log_seconds = time.monotonic(), delay
        self._delay, self._max_interval, self._allow_bar = delay, max_interval, allow_bar
        self._bar: Any = None

    def update(self, activity: str, fraction_done: float) -> None:
        self.update_text(f"{activity}: {fraction_done:.0%}", fraction_done)

    def update_text(self, text: str, fraction_done: float, immediately: bool = False) -> None:
        """Update the bar, or print `text` if a log line is due or `immediately` is set."""
        elapsed = time.monotonic() - self._start_time
        if (
            self._bar is None
            and (immediately or elapsed >= self._next_log_seconds)
            and not self.start_bar()
        ):
            self._next_log_seconds = elapsed + min(max(elapsed, self._delay), self._max_interval)
            with suppress(OSError):  # a job outlives the reader of its log
                print(text, file=sys.stderr, flush=True)
        if self._bar is not None:
            self._bar.update(self._bar.task_ids[0], description=text, completed=fraction_done)

    def start_bar(self) -> bool:
        """Start the bar if it is allowed and stderr is a terminal. Return whether it started."""
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        if self._allow_bar and (console := Console(stderr=True)).is_terminal:
            columns = BarColumn(20), TextColumn("{task.description}", markup=False)
            self._bar = Progress(*columns, console=console, transient=True, refresh_per_second=4)
            self._bar.add_task("", total=1)
            self._bar.start()
        return self._bar is not None

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
