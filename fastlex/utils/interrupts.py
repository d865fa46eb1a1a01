"""Deferring stop signals to points where stopping is safe. h5py can swallow KeyboardInterrupt."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Ctrl-C, a job scheduler's termination request, a closed terminal, and Ctrl-Break on Windows
STOP_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]
_pending_signals: list[int] = []


class _Interrupted(BaseException):
    pass


def raise_if_interrupted() -> None:
    """Exit the enclosing `defer_signals` block if a signal is pending."""
    if _pending_signals and threading.current_thread() is threading.main_thread():
        raise _Interrupted


@contextmanager
def defer_signals() -> Iterator[None]:
    """On a stop signal, exit at the next `raise_if_interrupted`, and then deliver the signal."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handlers = {signal_number: signal.getsignal(signal_number) for signal_number in STOP_SIGNALS}
    handlers = {n: h for n, h in handlers.items() if h not in (None, signal.SIG_IGN)}
    for signal_number in handlers:
        signal.signal(signal_number, lambda received, _: _pending_signals.append(received))
    try:
        yield
    except _Interrupted:
        pass
    finally:
        for signal_number, handler in handlers.items():
            signal.signal(signal_number, handler)
        if _pending_signals:
            received = _pending_signals[0]
            _pending_signals.clear()
            signal.raise_signal(received)
            raise KeyboardInterrupt  # the program's own handler returned
