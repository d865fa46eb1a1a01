"""The on-disk cache of compiled code, and the subprocess that compiles it.

Numba's own cache would miss an edit in another file, and would need Numba to be imported.
"""

import hashlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import llvmlite

from fastlex.errors import FastlexError
from fastlex.kernels.target import TARGET_VARIABLE, Target

DIGEST_BYTES = 32
LOCK_TIMEOUT_SECONDS = 180
MAX_FILE_COUNT = 500


@cache
def compute_toolchain_digest() -> str:
    """Return a hash of the kernels' sources and the compilers' versions."""
    numba = Path(str(getattr(find_spec("numba"), "origin", ""))).with_name("_version.py")
    digest = hashlib.sha256(f"{llvmlite.__version__} {sys.platform}".encode())
    for source in [numba, *sorted(Path(__file__).parents[1].rglob("*.py"))]:
        digest.update(source.read_text("utf-8").encode())  # this normalises line endings
    return digest.hexdigest()


def call_in_subprocess(target: Target, module: str, function: str, *arguments: Any) -> bytes:
    """Call `module.function(*arguments)` in a new process that compiles for `target`."""
    environment = {name: v for name, v in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {
        TARGET_VARIABLE: target.to_json(),
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "NUMBA_OPT": "0",
    }
    command, pipe = [sys.executable, "-P", "-m", "fastlex.kernels.compiler.worker"], subprocess.PIPE
    directory = Path(__file__).parent  # Numba would read a .numba_config.yaml in the user's
    with tempfile.TemporaryFile() as log:
        with subprocess.Popen(
            command, cwd=directory, env=environment, stdin=pipe, stdout=pipe, stderr=log
        ) as child:
            assert child.stdin and child.stdout
            with suppress(OSError):  # it has exited, and its log has the cause
                child.stdin.write(pickle.dumps((module, function, arguments)))
                child.stdin.flush()
            code = child.stdout.read()
        if child.returncode:
            log.seek(0)
            cause = log.read().decode(errors="replace")[-3000:]
            raise FastlexError(f"Compiling the model failed:\n{cause}")
    return code


class KernelCache:
    """Checksummed files, least recently used out. If unwritable, every process compiles anew."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def _get_path(self, key: object) -> Path:
        digest = hashlib.sha256(f"{compute_toolchain_digest()} {key!r}".encode()).hexdigest()
        return self.directory / f"kernel-{digest[:32]}.bin"

    def read(self, key: object) -> bytes | None:
        with suppress(OSError):
            content = self._get_path(key).read_bytes()
            if hashlib.sha256(content[DIGEST_BYTES:]).digest() == content[:DIGEST_BYTES]:
                with suppress(OSError):
                    self._get_path(key).touch()
                return content[DIGEST_BYTES:]
        return None

    def get_or_build(self, key: object, build: Callable[[], bytes]) -> bytes:
        if code := self.read(key):
            return code
        from filelock import FileLock

        path = self._get_path(key)
        with ExitStack() as stack:
            with suppress(OSError, NotImplementedError):
                self.directory.mkdir(parents=True, exist_ok=True)
                stack.enter_context(
                    FileLock(path.with_suffix(".lock"), timeout=LOCK_TIMEOUT_SECONDS)
                )
            if code := self.read(key):  # another process held the lock and built it
                return code
            code = build()
            with suppress(OSError):
                path.write_bytes(hashlib.sha256(code).digest() + code)
                self._evict_files()
        return code

    def _evict_files(self) -> None:
        files = sorted(self.directory.glob("kernel-*.bin"), key=lambda path: path.stat().st_mtime)
        for path in files[:-MAX_FILE_COUNT]:
            path.unlink()
            path.with_suffix(".lock").unlink(missing_ok=True)
