"""Plot minority.csv with a panel per learning rule and a curve per group size."""

from pathlib import Path

import pandas as pd
from matplotlib import pyplot

DIRECTORY = Path(__file__).parent
TITLES_BY_SHARPNESS = {1: "The preset's learning", 2: "Majority learning"}
PREDICTED_CRITICAL_SHARE = 3 - 2 * 2**0.5

estimates = pd.read_csv(DIRECTORY / "minority.csv").query("measure == 'adoption'")
pyplot.style.use("tableau-colorblind10")
figure, panels = pyplot.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
for axes, (sharpness, title) in zip(panels, TITLES_BY_SHARPNESS.items(), strict=True):
    curves = estimates[estimates["sharpness@20000"] == sharpness].groupby("agents")
    for (agent_count, rows), marker in zip(curves, "os^D", strict=True):
        axes.errorbar(
            rows["zealot.share"],
            rows["value"],
            yerr=[rows["value"] - rows["low"].clip(0), rows["high"].clip(upper=1) - rows["value"]],
            marker=marker,
            markersize=4,
            capsize=2,
            label=f"{agent_count} agents",
        )
    axes.set(title=title, xlabel="Share of zealots")
    axes.spines[["top", "right"]].set_visible(False)
panels[1].axvline(PREDICTED_CRITICAL_SHARE, color="black", linestyle=":", label="predicted share")
panels[0].set(ylabel="Adoption, with 95% interval")
panels[1].legend(frameon=False, loc="lower right")
figure.savefig(DIRECTORY / "minority.png", dpi=200)
