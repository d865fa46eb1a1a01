"""Compare an NVIDIA GPU's results with the CPU's, and time it, in about five minutes.

    python -m benchmarks.gpu

Needs the extras gpu and test, nvcc, and JAX for CUDA. To profile the kernel:

    ncu --set full --launch-skip 20 --launch-count 1 \\
        fastlex sweep concepts-1999 --device cuda --seeds 20000 --threads 1
"""

import sys
import tempfile
from pathlib import Path

import fastlex
from benchmarks import processes, tables
from benchmarks.baselines import cuda_c
from benchmarks.rates import format_ratio, measure_sweep_rate
from fastlex.model.parameters import BASE_PRESETS

sys.path.append(str(tables.ROOT / "tests"))
from cases import draw_parameters, draw_scheduled_changes, get_preset_values
from helpers import assert_same_runs, mark_unfinished

MIN_SECONDS, INITIAL_RUN_COUNT = 30, 2**17


def generate_cases():
    yield from BASE_PRESETS.values()
    # These thresholds split every leaf, which forces the tables to grow.
    yield get_preset_values("lexicon-1998", steps=3000, split_score=0, split_distance=0)
    yield get_preset_values(
        "concepts-1999", steps=3000, rules=tables.ROOT / "tests/data/every_feature.py"
    )
    short = get_preset_values("concepts-1999", steps=400, silent_steps=100, bin=70, split_score=1.0)
    yield short | {"a.count": 1, "a.count@150": 3, "a.noise": 0.1, "measures": "all,a.all"}
    for agents in (32, 40, 500, 700):  # a whole warp, a block, and two rows of a block
        society = {"groups": 2, "count_words": True, "noise": 0.05, "turnover": 0.002}
        yield from (short | {"agents": agents, "seeds": 4} | extra for extra in ({}, society))
    for seed in range(40):
        parameters = draw_parameters(seed)
        yield parameters | (
            draw_scheduled_changes(seed, parameters["steps"]) if seed % 4 == 0 else {}
        )


def check_results_match_cpu(directory):
    for parameters in generate_cases():
        options = {
            "seeds": 100,
            "measures": "all,situation_intervals,lexicon,understanding",
            "progress": False,
        }
        options |= parameters
        assert_same_runs(
            *(fastlex.sweep("lexicon-1998", device=d, **options) for d in ("cuda", "cpu"))
        )
    path = Path(directory, "mixed.h5")
    with fastlex.sweep("lexicon-1998", seeds=100, out=path) as results:
        expected = results.load()
    mark_unfinished(path, slice(50))
    assert_same_runs(fastlex.sweep("lexicon-1998", seeds=100, out=path, device="cuda"), expected)
    print("The GPU's results equal the CPU's, bit for bit.", flush=True)


def measure_gpu_rate(name, directory):
    """Return the rate of a sweep of at least MIN_SECONDS. Shorter sweeps fill the kernel cache."""
    million_agent_steps, run_count = (
        BASE_PRESETS[name]["agents"] * BASE_PRESETS[name]["steps"] / 1e6,
        INITIAL_RUN_COUNT,
    )
    while True:
        rate = measure_sweep_rate(name, {}, run_count, "--device cuda -o long.h5", cwd=directory)
        if run_count > INITIAL_RUN_COUNT and run_count * million_agent_steps / rate >= MIN_SECONDS:
            break
        run_count = max(run_count + 1, round(1.5 * MIN_SECONDS * rate / million_agent_steps))
    # Only long sweeps use the specialised kernels, so check their results too.
    seeds = range(0, run_count, run_count // 500)
    sample = fastlex.sweep(name, seeds=seeds, out=Path(directory, "long.h5"))
    assert_same_runs(sample, fastlex.sweep(name, seeds=seeds))
    print(f"{name}: {run_count:,} runs at {rate:,.0f}; a sample equals the CPU's.", flush=True)
    return rate


def main():
    with tempfile.TemporaryDirectory() as directory:
        check_results_match_cpu(directory)
        rates = {name: measure_gpu_rate(name, directory) for name in BASE_PRESETS}
    jax_rates = {
        name: processes.measure_baseline_rate("jax_tuned", name, 2**16) for name in BASE_PRESETS
    }
    rows = {
        "JAX, tuned": {name: f"{jax_rates[name]:,.0f}" for name in BASE_PRESETS},
        "CUDA C": {n: f"{cuda_c.measure_rate(n, INITIAL_RUN_COUNT):,.0f}" for n in BASE_PRESETS},
        "fastlex": {
            n: f"{rates[n]:,.0f} ({format_ratio(rates[n] / jax_rates[n])})" for n in BASE_PRESETS
        },
    }
    print(f"Million agent-steps per second:\n{tables.format_markdown(rows)}")


if __name__ == "__main__":
    main()
