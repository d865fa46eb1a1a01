"""Rates of whole sweeps, in million agent-steps per second."""

from functools import cache

from benchmarks.baselines import scalar_c
from benchmarks.processes import format_set_flags, run_fastlex
from fastlex.model.parameters import PRESETS

WARM_UP_SECONDS = 8  # long enough for the sweep's specialised kernels to reach the cache
SCALAR_SECONDS = 60  # a sweep has the work that scalar C does in this time, to amortise start-up


def format_label(changes):
    text = ", ".join(f"`{name}={str(value).lower()}`" for name, value in changes.items())
    return text or "preset"


def format_ratio(ratio, digits=1):
    return f"{ratio:.{digits}f}\N{MULTIPLICATION SIGN}"


def measure_sweep_rate(preset, changes, run_count, options="--threads 1", **process_options):
    parameters = PRESETS[preset] | changes
    command = (
        f"sweep {preset} {format_set_flags(changes)} --seeds {run_count} {options} --overwrite"
    )
    seconds = run_fastlex(command, **process_options).seconds
    return run_count * parameters["agents"] * parameters["steps"] / seconds / 1e6


def get_run_count(preset, changes, agent_steps):
    """Return the number of runs nearest to `agent_steps` in total that fills 16-lane vectors."""
    parameters = PRESETS[preset] | changes
    return 16 * max(1, round(agent_steps / parameters["agents"] / parameters["steps"] / 16))


def warm_up_cache(preset, changes, options="--threads 1", **process_options):
    agent_steps = 5e8 if "bin" in changes else 3e9  # small bins would need gigabytes of disk
    run_count = get_run_count(preset, changes, agent_steps)
    command = f"sweep {preset} {format_set_flags(changes)} --seeds {run_count} {options}"
    run_fastlex(f"{command} -o warm.h5 --overwrite", timeout=WARM_UP_SECONDS, **process_options)


def measure_warm_rate(preset, changes, agent_steps, options="--threads 1", **process_options):
    """Return the rate of the whole command, with its specialised kernels in the cache."""
    warm_up_cache(preset, changes, options, **process_options)
    return measure_sweep_rate(
        preset, changes, get_run_count(preset, changes, agent_steps), options, **process_options
    )


@cache
def measure_preset_rate(preset, agent_steps):
    return measure_warm_rate(preset, {}, agent_steps)


def measure_scalar_rate(parameters):
    agent_steps_per_run = parameters["agents"] * parameters["steps"]
    run_count = max(1, round(1e7 / agent_steps_per_run))
    return run_count * agent_steps_per_run / scalar_c.simulate(parameters, run_count)[1] / 1e6


def format_comparison(rate, baseline_rate):
    return f"{rate:.0f} ({format_ratio(rate / baseline_rate)})"


def compare_with_scalar_c(preset, changes):
    """Return the rate and its ratio to scalar C, timed before and after to cancel drift."""
    warm_up_cache(preset, changes)
    rate_before = measure_scalar_rate(PRESETS[preset] | changes)
    rate = measure_sweep_rate(
        preset, changes, get_run_count(preset, changes, SCALAR_SECONDS * rate_before * 1e6)
    )
    return format_comparison(
        rate, (rate_before + measure_scalar_rate(PRESETS[preset] | changes)) / 2
    )
