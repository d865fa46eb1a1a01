"""One figure and one table from the sweeps of duration.toml under each set of rules."""

from pathlib import Path

import pandas as pd
from matplotlib import pyplot

import fastlex

DIRECTORY = Path(__file__).parent
RULES = ("papers", "reinforcement", "softmax", "obverter")
LABELS = {
    "right_share": "Share right at blind onsets",
    "accuracy": "Accuracy",
    "success": "Success",
}

summaries = {
    name: fastlex.summary(DIRECTORY / f"{name}.h5", measure=list(LABELS), after=35_000)
    for name in RULES
}
table = pd.concat(summaries, names=["rules"]).reset_index("rules")
table.to_csv(DIRECTORY / "duration.csv", index=False)

# Silence is the same under any rules.
lines = {name: rows[rows["communication"]] for name, rows in summaries.items()}
silent = summaries["papers"].query("not communication and measure == 'success'")
pyplot.style.use("tableau-colorblind10")
figure, panels = pyplot.subplots(1, 3, figsize=(10.5, 3.2), layout="constrained")
for axes, (measure, label) in zip(panels, LABELS.items(), strict=True):
    for (name, rows), marker in zip((lines | {"silent": silent}).items(), "os^Dx", strict=True):
        measure_rows = rows[rows["measure"] == measure]
        (line,) = axes.plot(
            measure_rows["duration"], measure_rows["value"], marker=marker, ms=4, label=name
        )
        axes.fill_between(
            measure_rows["duration"],
            measure_rows["low"],
            measure_rows["high"],
            fc=line.get_c(),
            alpha=0.2,
        )
    axes.set(xscale="log", xlabel="duration", ylabel=label)
    axes.set_xticks(silent["duration"], silent["duration"])
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", frameon=False)
figure.savefig(DIRECTORY / "duration.png", dpi=200)
