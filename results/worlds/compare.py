"""One figure and three tables from the sweeps in this directory."""

from pathlib import Path

import pandas as pd
from matplotlib import pyplot

import fastlex

DIRECTORY = Path(__file__).parent
EXAMPLES = "hue", "storm", "forage"
LABELS = {
    "success": "Success",
    "blind_right_share": "Share right while blind",
    "seeing_right_share": "Share right while seeing",
}


def summarize_files(paths, **options):
    summaries = {
        name: fastlex.summary(DIRECTORY / f"{path}.h5", **options) for name, path in paths.items()
    }
    return pd.concat(summaries, names=["world"]).reset_index("world")


def describe_condition(row):
    if row.senses_blindness:
        return f"{row.world}: senses its blindness"
    if row.world == "storm":
        return "storm: reads calm"
    return "hue: reads a random hue" if row.random_illusion else "hue: reads hue 0"


summarize_files(
    {name: f"example-{name}" for name in EXAMPLES},
    measure="success,situations,mutual_information,accuracy",
).to_csv(DIRECTORY / "examples.csv", index=False)

paths = {"hue": "hue", "storm": "storm"}
summarize_files(paths, measure=[*LABELS, "mutual_information"]).to_csv(
    DIRECTORY / "blindness.csv", index=False
)
gains = summarize_files(paths, measure=list(LABELS), versus={"communication": False})
gains.to_csv(DIRECTORY / "blindness-gains.csv", index=False)

figure, panels = pyplot.subplots(1, 3, figsize=(10.5, 2.8), sharey=True, layout="constrained")
for axes, (measure, label) in zip(panels, LABELS.items(), strict=True):
    rows = gains[gains["measure"] == measure]
    axes.barh(
        [describe_condition(row) for row in rows.itertuples()],
        rows["value"],
        xerr=[rows["value"] - rows["low"], rows["high"] - rows["value"]],
        color=["#006BA4" if value > 0 else "#FF800E" for value in rows["value"]],
    )
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set(title=label, xlabel="With words, minus silent")
    axes.locator_params(axis="x", nbins=4)
    axes.spines[["top", "right"]].set_visible(False)
panels[0].set(ylabel="A blind agent in")
panels[0].invert_yaxis()
figure.savefig(DIRECTORY / "blindness.png", dpi=200)
