"""The record of which model and which commands produced a result file."""

import platform
import re
import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from fastlex.utils.invocation import is_on_command_line
from fastlex.versions import RELEASE

# Format 1 has no fingerprint. This digest was computed with release 1, which wrote that format.
FORMAT_1_FINGERPRINT = {"release 1": "880e1f300c68b469"}
LIBRARIES = ("numpy", "numba", "llvmlite", "scipy")
SAFE_COMMAND_PATTERN = re.compile(r"fastlex(\.exe)?( |$)|fastlex\.\w+\(\) in Python$")
REDACTED_COMMAND = "a Python program"


@dataclass(frozen=True)
class ModelIdentity:
    """`fingerprint` has a digest of the model's behaviour for each set of probe runs."""

    version: int
    fingerprint: Mapping[str, str]

    def describe_difference(self, other: ModelIdentity) -> str:
        """Return how the models differ, or "". Only the probe sets that both have are compared."""
        if self.version != other.version:
            return f"model version {self.version} against {other.version}"
        shared = self.fingerprint.keys() & other.fingerprint.keys()
        if any(self.fingerprint[probes] != other.fingerprint[probes] for probes in shared):
            return f"both are model version {self.version}, but the same test runs differ"
        return ""


def _get_command(action: str) -> str:
    """The arguments of a program that imports fastlex may hold secrets, so they are not stored."""
    if is_on_command_line():
        return shlex.join(["fastlex", *sys.argv[1:]])
    return f"fastlex.{action}() in Python"


def redact_commands(provenance: list[dict[str, str]]) -> list[dict[str, str]]:
    """Remove the command lines of users' programs, which releases 1 and 2 stored."""
    return [
        entry
        if SAFE_COMMAND_PATTERN.match(entry["command"])
        else entry | {"command": REDACTED_COMMAND}
        for entry in provenance
    ]


def build_provenance_entry(action: str) -> dict[str, str]:
    from importlib.metadata import version

    return {
        "action": action,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "command": _get_command(action),
        "fastlex": RELEASE,
        "python": platform.python_version(),
        **{library: version(library) for library in LIBRARIES},
        "platform": f"{platform.system()} {platform.machine()}",
    }
