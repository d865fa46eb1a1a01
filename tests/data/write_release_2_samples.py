"""Wrote the samples release-2*. It needs fastlex 2.0.0. Never replace a sample."""

import pickle
from pathlib import Path

import fastlex

RULES = '''"""A guess is right within the tolerance. Größe: 語."""

import numpy as np

parameters = {"method": 1.0, "drop": False}


def is_close(error, tolerance):
    return error < tolerance


def was_right(error, tolerance, method, drop):  # tolerance is built in
    return is_close(error * method, tolerance=tolerance) and not drop


def measure_indexers(strengths, tolerance, guess_tolerance=0.5):
    return np.quantile(strengths, 0.9, axis=(1, 2, 3), method="lower") + tolerance * guess_tolerance
'''
SIMPLE_RULES = '''def is_close(error, tolerance):
    return error < tolerance


def was_right(error, tolerance):
    """Stricter than the tolerance."""
    return is_close(2 * error, tolerance)  # half the tolerance
'''

if __name__ == "__main__":
    assert fastlex.__version__ == "2.0.0"
    Path("rules.py").write_text(RULES, "utf-8")
    Path("simple.py").write_text(SIMPLE_RULES, "utf-8")
    short = {"steps": 600, "bin": 200, "silent_steps": 100, "agents": 3}
    options = {"seeds": 2, "measures": ["success", "signal_use"], **short}
    fastlex.sweep(
        "concepts-1999",
        vary={"tolerance": [0.05, 0.9], "tolerance@300": [0.1, 0.6]},
        rules="simple.py",
        out="release-2-grid.h5",
        **options,
    )
    fastlex.sweep(
        "concepts-1999",
        design={"kind": "sobol", "samples": 2, "bounds": {"tolerance": [0.05, 0.9]}},
        out="release-2-design.h5",
        **options | {"tolerance@300": 0.1},
    )
    fastlex.sweep(
        "concepts-1999",
        vary={"method": [1, 4]},
        rules="rules.py",
        out="release-2-reserved-names.h5",
        **options | {"measures": ["success", "indexers"], "drop@400": True},
    )
    network = {"hears": {"a": ["b"], "b": ["a", "c"], "c": ["a"]}}
    timed_values = {"tolerance": 0.4, "method@450": 3}
    run = fastlex.Simulation(
        "concepts-1999", 1, rules="rules.py", network=network, **short, **timed_values
    )
    run.advance(250).set(tolerance=0.1).advance(100)
    Path("release-2-simulation.pickle").write_bytes(pickle.dumps(run))
    run.advance().measures().to_csv("release-2-simulation-measures.csv")
