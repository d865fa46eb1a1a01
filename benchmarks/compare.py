"""Time fastlex and the baselines on one core, and write the table and the chart.

python -m benchmarks.compare
"""

import tempfile

import pandas as pd

from benchmarks import processes, tables
from benchmarks.rates import get_run_count, measure_sweep_rate
from fastlex.model.parameters import BASE_PRESETS
from fastlex.plotting import figure, style

# Each baseline's module, and the batch sizes to try. The fastest is reported.
BASELINES = {
    "Mesa": ("mesa_agents", [2]),
    "JAX, vmap": ("jax_vmap", [64, 256]),
    "JAX, tuned": ("jax_tuned", [64, 128, 256]),
    "scalar C": ("scalar_c", [256]),
}


def measure_fastlex_rate(preset):
    """Return the rate of the whole command. The first of two sweeps fills the kernel cache."""
    with tempfile.TemporaryDirectory() as directory:
        run_count = get_run_count(preset, {}, 1e9)
        return max(measure_sweep_rate(preset, {}, run_count, cwd=directory) for _ in range(2))


@style.apply_style
def draw_chart(rates):
    figure, panels = style.create_panels(len(rates.columns))
    for axes, preset in zip(panels, rates, strict=True):
        colours = [style.COLOURS[0] if name == "fastlex" else style.GREY for name in rates.index]
        axes.bar_label(axes.barh(rates.index, rates[preset], color=colours), fmt="%.3g", padding=3)
        axes.set(
            title=preset,
            xlabel="Million agent-steps per second, one core",
            xlim=(0, 1.15 * rates.max().max()),
        )
    return figure


def main():
    processes.pin_to_one_core()
    rates = pd.DataFrame(index=[*BASELINES, "fastlex"], columns=list(BASE_PRESETS), dtype=float)
    for preset in BASE_PRESETS:
        for name, (module, batch_sizes) in BASELINES.items():
            rates.loc[name, preset] = max(
                processes.measure_baseline_rate(module, preset, run_count)
                for run_count in batch_sizes
            )
        rates.loc["fastlex", preset] = measure_fastlex_rate(preset)
    directory = tables.ROOT / "results" / "performance"
    rates.round(3).to_csv(directory / "peers.csv", index_label="implementation")
    figure.save_figure(draw_chart(rates), directory / "peers.png")
    rows = rates.map("{:.3g}".format).to_dict("index")
    tables.publish_table("baselines", rows)
    print(tables.format_markdown(rows))


if __name__ == "__main__":
    main()
