"""Wrote the samples release-2-history-names.*. It needs fastlex 2.0.0. Never replace a sample."""

import pickle
from pathlib import Path

import fastlex

RULES = """parameters = {"drift_step": 2.5, "spoken_meaning": 1.0}


def measure_fidelity(strengths, drift_step):
    return strengths.max(axis=3).mean(axis=(1, 2)) * drift_step


def measure_lexicon(preferred_words, spoken_meaning):
    return (preferred_words >= 0).mean(axis=(1, 2)) + spoken_meaning


def measure_understanding(step):
    return step


def measure_word_drift(columns):
    return columns.mean(axis=1)
"""

if __name__ == "__main__":
    assert fastlex.__version__ == "2.0.0"
    Path("rules.py").write_text(RULES, "utf-8")
    options = {"steps": 600, "bin": 200, "silent_steps": 100, "agents": 3, "rules": "rules.py"}
    out = Path("release-2-history-names.h5")
    fastlex.sweep("concepts-1999", vary={"drift_step": [0.5, 900]}, seeds=2, out=out, **options)
    run = fastlex.Simulation("concepts-1999", 1, drift_step=900, **options)
    out.with_suffix(".pickle").write_bytes(pickle.dumps(run.advance(350)))
