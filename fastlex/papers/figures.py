"""The papers' figures, from many runs."""

from collections.abc import Sequence
from statistics import mean
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from fastlex.analysis.intervals import Estimate
from fastlex.analysis.queries import build_query
from fastlex.model.measures import LEARNER_MEASURES
from fastlex.model.parameters import PRESETS
from fastlex.model.trees import Situation
from fastlex.papers.experiments import LATE_START_STEP_1999, select_condition
from fastlex.plotting import style
from fastlex.plotting.tree_figures import draw_tree
from fastlex.simulation.simulation import Simulation
from fastlex.storage.selections import wrap_dataset

SHARE_LABEL = "Share of right guesses\nwhen blind to a new predator"
CONDITION_STYLES: dict[str, dict[str, Any]] = {
    "the preset": {"color": style.COLOURS[0], "zorder": 3},
    "no feedback": {"color": style.COLOURS[2], "linestyle": "-."},
    "babble": {"color": style.COLOURS[1], "linestyle": "--"},
    "silent": {"color": "black", "linestyle": ":"},
}


def _describe_runs(runs: xr.Dataset) -> str:
    count = f"{runs.sizes['seed']:,} runs per setting"
    return f"{count}. Bands are 95% intervals (conservative t), and may be thinner than the lines."


def _estimate_series(runs: xr.Dataset, name: str) -> Estimate:
    """Return the estimate of the measure `name` as [point, bin]."""
    return (
        build_query(wrap_dataset(runs), None, measure=name)
        .expand_over_bins(slice(None))
        .compute_estimates()[0]
    )


def _draw_partition(axes: Axes, situations: Sequence[Situation]) -> None:
    """Draw the leaves for S1 = S2 = 0 and A1 = 1 (no horizontal move)."""
    colours = ScalarMappable(Normalize(0, 1), "cividis")
    for situation in situations:
        x, y, predator, *_ = situation.intervals
        for leaf in situation.leaves if 0 in x and 0 in y else ():
            sideways, rows = leaf.intervals
            if 1 in sideways:
                corner = predator.start - 0.5, rows.start - 0.5
                axes.add_patch(
                    Rectangle(
                        corner,
                        len(predator),
                        len(rows),
                        facecolor=colours.to_rgba(np.array(leaf.value)),
                        edgecolor="white",
                        linewidth=1.5,
                    )
                )
                axes.text(
                    mean(predator),
                    mean(rows),
                    f"{leaf.value:.2f}",
                    ha="center",
                    va="center",
                    fontsize=8,
                    color="black" if leaf.value > 0.55 else "white",
                )
    types = max(situation.intervals[2][-1] for situation in situations)
    actions = max(leaf.intervals[1].stop for leaf in situations[0].leaves)
    axes.set(
        xlim=(-0.5, types + 0.5), xticks=range(types + 1), xlabel="S3: predator seen (0 is none)"
    )
    axes.set(ylim=(-0.5, actions - 0.5), yticks=range(actions), ylabel="A2: vertical action")
    axes.figure.colorbar(colours, ax=axes, label="Expected reward")


@style.apply_style
def plot_tree(run: Simulation) -> Figure:
    figure, (left, right) = style.create_panels(2, extra_width=0.8)
    draw_tree(left, run.tree(0))
    left.set_title("A learned tree")
    _draw_partition(right, run.situations(0))
    right.set_title("Its partition of the S3 \N{MULTIPLICATION SIGN} A2 plane")
    style.add_caption(
        figure,
        f"{run.preset}, seed {run.seed}, agent 0, step {run.step:,}. "
        "Boxes are situations; numbers are expected rewards.",
    )
    return figure


@style.apply_style
def plot_time_series(preset: str, runs: xr.Dataset, names: list[str]) -> Figure:
    """Plot each measure in `names` for every condition, and the first two for a single run."""
    figure, panels = style.create_panels(len(names) + 1)
    steps, single_run_axes = runs["step"].values, panels[2]
    for axes, name in zip(
        [axes for axes in panels if axes is not single_run_axes], names, strict=True
    ):
        for label, line_style in CONDITION_STYLES.items():
            style.draw_band(
                axes,
                steps,
                _estimate_series(select_condition(runs, label), name).select(0),
                label=label,
                **line_style,
            )
        axes.set(title="Mean of all runs", ylabel=LEARNER_MEASURES[name].label)
    first_run = select_condition(runs, "the preset").isel(seed=0)
    for name, colour in zip(names, (style.COLOURS[0], style.COLOURS[4]), strict=False):
        single_run_axes.plot(
            steps, first_run[name], color=colour, linewidth=1, label=LEARNER_MEASURES[name].label
        )
    single_run_axes.set(
        title=f"One run of the preset (seed {int(first_run['seed'])})", ylim=(-0.02, 1.03)
    )
    single_run_axes.legend(loc="lower right")
    for axes in panels:
        axes.axvspan(0, PRESETS[preset]["silent_steps"], color="#EEEEEE", zorder=0)
        style.configure_step_axis(axes, steps[-1])
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    controls = "In babble, every word is drawn at random. Nobody speaks in the grey steps."
    style.add_caption(figure, f"{preset}, {_describe_runs(runs)} {controls}")
    return figure


def _draw_chance_line(axes: Axes) -> None:
    axes.axhline(1 / 3, color=style.GREY, linestyle=":", linewidth=1.1)
    axes.set_ylim(-0.03, 1.03)


def _label_chance_line(axes: Axes) -> None:
    axes.text(
        1,
        1 / 3 + 0.015,
        "chance, 1/3",
        transform=axes.get_yaxis_transform(),
        ha="right",
        color=style.get_caption_colour(),
        fontsize=8,
    )


@style.apply_style
def plot_benefit(preset: str, runs: xr.Dataset) -> Figure:
    figure, (left, right) = style.create_panels(2, extra_width=1.2)
    durations, steps = runs["duration"].values, runs["step"].values
    series = _estimate_series(runs, "right_share")
    for i, colour in enumerate(style.get_sequential_colours(len(durations))):
        style.draw_band(left, steps, series.select(i), i, color=colour, label=str(durations[i]))
    style.configure_step_axis(left, steps[-1])
    left.set(title=f"{preset}, over time", ylabel=SHARE_LABEL)
    left.legend(title="Duration", reverse=True, loc="center left", bbox_to_anchor=(1, 0.5))
    (late,) = build_query(
        wrap_dataset(runs), None, measure="right_share", after=LATE_START_STEP_1999
    ).compute_estimates()
    style.draw_band(right, durations, late)
    style.configure_parameter_axis(right, "Duration of a predator's stay (steps)", durations)
    right.set(title=f"Steps {LATE_START_STEP_1999:,} to {steps[-1]:,}", ylabel=SHARE_LABEL)
    _draw_chance_line(left)
    _draw_chance_line(right)
    _label_chance_line(right)
    style.add_caption(figure, _describe_runs(runs))
    return figure
