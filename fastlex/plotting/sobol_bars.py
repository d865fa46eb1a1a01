"""Sobol indices as bars."""

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fastlex.plotting import style


@style.apply_style
def plot_sobol_indices(frame: pd.DataFrame) -> Figure:
    measures = frame.groupby("measure", sort=False)
    figure, panels = style.create_panels(len(measures), extra_width=0.6)
    rows = panels[0].get_gridspec().nrows  # type: ignore[union-attr]
    figure.set_figheight(rows * (0.9 + 0.24 * frame["parameter"].nunique()) + 0.7)
    for axes, (name, table) in zip(panels, measures, strict=True):
        table = table.sort_values("total")
        for i, (order, label) in enumerate((("total", "Total"), ("first", "First order"))):
            y = np.arange(len(table)) + 0.2 - 0.4 * i
            axes.barh(y, table[order], 0.4, color=style.COLOURS[4 * i], label=label)
            limits = table[f"{order}_low"], table[f"{order}_high"]
            axes.hlines(y, *limits, mpl.rcParams["text.color"], linewidth=0.8)
        axes.set_yticks(range(len(table)), table["parameter"])
        axes.axvline(0, color=style.GREY, linewidth=0.6)
        axes.set(title=frame.attrs["labels"][name], xlabel="Share of variance")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    style.add_caption(figure, "Sobol indices; lines are 95% bootstrap intervals.")
    style.fit_labels(figure)
    return figure
