"""Detecting that a user's measure has changed although the text of the rules has not.

A measure can import modules and read files, which a result file does not store. A measure probe
holds its values on fixed synthetic inputs. It is compared with a tolerance, because NumPy's
results differ in the last bits between processors.
"""

import json
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fastlex.errors import FastlexError
from fastlex.kernels.roles import split_role
from fastlex.storage.schema import Header

type MeasureProbe = Mapping[
    str, Any
]  # [step][run] values, by measure name or by `format_probe_key`
PROVENANCE_KEY = "measure_probe"
RELATIVE_TOLERANCE = 1e-5
CHANGE_HINT = "A module that it imports or a file that it reads has probably been edited."


def format_probe_key(measure_name: str, point: Mapping[str, Any]) -> str:
    """Return "NAME at noise=0.2". Result files store these keys, so the format must not change."""
    return f"{measure_name} at " + ", ".join(f"{name}={point[name]}" for name in sorted(point))


def find_unprobed_measure(
    names: Iterable[str], first: MeasureProbe, second: MeasureProbe
) -> str | None:
    """Return a measure for which the probes have no key in common, if there is one."""
    probed_names = {key.partition(" ")[0] for key in first.keys() & second.keys()}
    return next((name for name in names if split_role(name)[1] not in probed_names), None)


def find_changed_measure(first: MeasureProbe, second: MeasureProbe) -> str | None:
    """Return a key that both probes have with different values, if there is one."""
    for name in sorted(first.keys() & second.keys()):
        expected, actual = (np.asarray(probe[name], float) for probe in (first, second))
        scale = np.nanmax(np.abs(expected), initial=0)
        tolerances = {"rtol": RELATIVE_TOLERANCE, "atol": 0.1 * RELATIVE_TOLERANCE * scale}
        if expected.shape != actual.shape or not np.allclose(
            actual, expected, equal_nan=True, **tolerances
        ):
            return name
    return None


def read_measure_probe(header: Header) -> MeasureProbe:
    """Return the union of the file's probes. Releases 1 and 2 stored none."""
    texts = dict.fromkeys(entry.get(PROVENANCE_KEY, "{}") for entry in header.provenance)
    return {key: values for text in texts for key, values in json.loads(text).items()}


def check_same_measures(headers: Mapping[str, Header]) -> None:
    """Raise if the probes of two files differ. `headers` is keyed by file name."""
    known_values: dict[str, Any] = {}
    paths_by_key: dict[str, str] = {}
    for path, header in headers.items():
        probe = read_measure_probe(header)
        if key := find_changed_measure(known_values, probe):
            raise FastlexError(
                f"{paths_by_key[key]} conflicts with {path}: the measure {key} gave different "
                f"values for the same inputs. {CHANGE_HINT}"
            )
        for key in probe.keys() - known_values.keys():
            known_values[key], paths_by_key[key] = probe[key], path


def warn_about_unprobed_measures(headers: Mapping[str, Header]) -> None:
    """Warn if a file's user measure cannot be compared with that of the first file."""
    (first_path, first), *others = headers.items()
    names = first.study.user_measures
    first_probe = read_measure_probe(first)
    for path, header in others:
        if name := find_unprobed_measure(names, first_probe, read_measure_probe(header)):
            warnings.warn(
                f"Cannot verify that the measure {name} is the same in {first_path} and {path}: "
                "they have no probe of it in common. Check that the modules that it imports and "
                "the files that it reads were not edited between the sweeps.",
                stacklevel=3,
            )
            return
