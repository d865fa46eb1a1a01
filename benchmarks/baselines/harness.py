"""The command line and report that the baselines share."""

import argparse
from collections import namedtuple

from fastlex.model.parameters import BASE_PRESETS
from fastlex.model.worlds import DEFAULT_WORLD

MEASURES = (
    "success", "signal_use", "coherence", "specificity", "blind_onsets", "blind_onsets_right",
    "blind_onsets_safe", "situations", "ideal_trees",
)  # fmt: skip
Params = namedtuple("Params", DEFAULT_WORLD.parameter_table)


def parse_arguments(description):
    """Return the preset's parameters, and the other arguments."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("preset", choices=BASE_PRESETS)
    parser.add_argument("--runs", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    return Params(**BASE_PRESETS[args.preset]), args


def print_report(series, p, wall_seconds, cpu_seconds):
    """Print the means of `series[run, bin, measure]` over the last 30% of bins, then the rate."""
    run_count, bin_count, _ = series.shape
    for name, mean in zip(
        MEASURES, series[:, bin_count * 7 // 10 :].mean(axis=(0, 1)), strict=True
    ):
        print(f"{name:20s} {mean:8.4f}")
    print(f"wall {wall_seconds:.1f} s, CPU {cpu_seconds:.1f} s")
    print(f"{run_count * p.steps * p.agents / wall_seconds / 1e6:.3f} million agent-steps/s")
