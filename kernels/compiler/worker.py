"""The compiler subprocess. It reads a pickled call from stdin, and writes the result to stdout."""

import gc
import os
import pickle
import threading
from importlib import import_module


def _redirect_descriptor(descriptor: int, replacement: int) -> int:
    """Point `descriptor` at `replacement`, and return a duplicate of the original."""
    original = os.dup(descriptor)
    os.dup2(replacement, descriptor)
    return original


def _exit_with_parent(pipe: int) -> None:
    """Block until the parent's end of `pipe` closes, which it does however the parent exits."""
    os.read(pipe, 1)
    os._exit(1)


if __name__ == "__main__":
    gc.disable()  # it takes a quarter of Numba's time, and frees little
    # On Windows, a library that inspects stdin during a blocking read hangs when it is loaded.
    input_descriptor = _redirect_descriptor(0, os.open(os.devnull, os.O_RDONLY))
    output_descriptor = _redirect_descriptor(1, 2)  # printed text must not mix with the result
    with open(input_descriptor, "rb", closefd=False) as call:
        module, function, arguments = pickle.load(call)
    threading.Thread(target=_exit_with_parent, args=[input_descriptor], daemon=True).start()
    with open(output_descriptor, "wb", closefd=False) as output:
        output.write(getattr(import_module(module), function)(*arguments))
    os._exit(0)
