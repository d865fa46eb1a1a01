"""A sweep's progress: a live bar on a terminal, an occasional line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from fastlex.sweeps.planning import Plan
from fastlex.utils.progress import ProgressReporter, describe_run_progress

FIRST_LOG_SECONDS, MAX_LOG_INTERVAL_SECONDS = 2.0, 300.0


def format_duration(seconds: float) -> str:
    for unit, unit_seconds in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * unit_seconds:
            return f"{seconds / unit_seconds:,.1f} {unit}"
    return f"{seconds:.{0 if seconds >= 10 else 1}f} s"


@contextmanager
def track_progress(plan: Plan, is_visible: bool) -> Iterator[Callable[..., None]]:
    run_count, total_work = plan.run_count, plan.work
    reporter = ProgressReporter(FIRST_LOG_SECONDS, MAX_LOG_INTERVAL_SECONDS, allow_bar=is_visible)
    start_time, had_warning = time.monotonic(), False

    def report_progress(
        finished_count: int, agent_steps: float, work_done: float, warning: str
    ) -> None:
        nonlocal had_warning
        elapsed = max(time.monotonic() - start_time, 1e-3)
        percent = int(100 * work_done / total_work) if work_done < total_work else 100
        text = describe_run_progress(run_count, percent, finished_count)
        if warning:
            text += f"; {warning}"
        elif work_done > 0:
            remaining = format_duration(elapsed * max(0, total_work / work_done - 1))
            text += f", {agent_steps / elapsed / 1e6:,.0f}M agent-steps/s, {remaining} left"
        if is_visible or warning:
            reporter.update_text(text, percent / 100, immediately=bool(warning) and not had_warning)
        had_warning = bool(warning)

    if is_visible and plan.resumed_run_count:
        with suppress(OSError):  # stderr may be a closed pipe
            counts = f"{plan.resumed_run_count:,} of {run_count:,}"
            print(f"Resuming {counts} runs from checkpoints.", file=sys.stderr)
    with closing(reporter):
        reporter.start_bar()
        yield report_progress
