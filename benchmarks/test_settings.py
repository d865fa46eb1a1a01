"""The speed of sweeps on one thread, relative to scalar C or to the unchanged preset."""

import shutil
from pathlib import Path

import pytest

from benchmarks.baselines import scalar_c
from benchmarks.processes import run_fastlex
from benchmarks.rates import (
    compare_with_scalar_c,
    format_comparison,
    format_label,
    measure_preset_rate,
    measure_scalar_rate,
    measure_sweep_rate,
    measure_warm_rate,
)
from benchmarks.tables import ROOT
from fastlex import load
from fastlex.model.parameters import BASE_PRESETS

for_each_preset = pytest.mark.parametrize("preset", BASE_PRESETS)
needs_gcc = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")

CHANGED_SETTINGS = [{"duration": 1}, {"duration": 50}]
CHANGED_SETTINGS += [{"agents": 2}, {"agents": 20}, {"agents": 250}]
CHANGED_SETTINGS += [{"words": 8}, {"words": 100}, {"invention": 0.01}, {"visibility": 0.6}]
CHANGED_SETTINGS += [{"count_words": True, "agents": 60}, {"words": 32, "invention": 0.01}]


@needs_gcc
@for_each_preset
@pytest.mark.parametrize("changes", CHANGED_SETTINGS, ids=format_label)
def test_against_scalar_c(run_once, record_cell, preset, changes):
    record_cell(
        "settings",
        format_label(changes),
        preset,
        run_once(lambda: compare_with_scalar_c(preset, changes)),
    )


@needs_gcc
@pytest.mark.parametrize("changes", [{}, {"words": 100}], ids=format_label)
def test_literal_preset(run_once, record_cell, changes):
    name = "concepts-1999-literal"
    row = f"`{name}`, {format_label(changes)}" if changes else f"`{name}`"
    record_cell(
        "settings", row, "concepts-1999", run_once(lambda: compare_with_scalar_c(name, changes))
    )


@needs_gcc
@for_each_preset
def test_one_large_run(run_once, record_cell, preset):
    changes = {"agents": 200, "steps": 500_000, "bin": 5000}
    rate = run_once(lambda: measure_sweep_rate(preset, changes, 1))
    baseline_rate = measure_scalar_rate(BASE_PRESETS[preset] | changes | {"steps": 50_000})
    record_cell("settings", "one run of 200 agents", preset, format_comparison(rate, baseline_rate))


@needs_gcc
@for_each_preset
@pytest.mark.parametrize(
    "kind", ["a design with different parameters in every run", "a design over 2 to 250 agents"]
)
def test_designs(run_once, record_cell, preset, kind):
    bounds = {"duration": (2, 40), "use_rate": (0.02, 0.2), "feedback_rate": (0.003, 0.03)}
    bounds |= {"agents": (2, 250)} if "agents" in kind else {"words": (8, 24)}
    run_count = round(1e9 / (126 if "agents" in kind else 5) / BASE_PRESETS[preset]["steps"])
    lines = "".join(f"{name} = {list(limits)}\n" for name, limits in bounds.items())
    Path("a.toml").write_text(
        f'preset = "{preset}"\nseeds = 1\n[design]\n'
        f'kind = "lhs"\nsamples = {run_count}\n[design.bounds]\n{lines}'
    )
    rate = 1000 / run_once(lambda: run_fastlex("sweep a.toml --threads 1")).seconds
    with load("a.h5") as points:
        sample = [
            BASE_PRESETS[preset] | {name: points[name].values[i].item() for name in bounds}
            for i in range(run_count // 30)
        ]
    seconds = sum(scalar_c.simulate(parameters, 1)[1] for parameters in sample)
    agent_steps = sum(parameters["agents"] * parameters["steps"] for parameters in sample)
    record_cell("settings", kind, preset, format_comparison(rate, agent_steps / seconds / 1e6))


CONDITION_AGENT_STEPS = 3e8
CONDITIONS = [{"noise": 0.01}, {"hearing": 0.5}, {"turnover": 1e-4}, {"predators": 7}]
CONDITIONS += [{"memory": True}, {"bin": 10}, {"agents": 12, "groups": 3, "contact": 0.01}]
CONDITIONS += [{"slow.count": 2, "slow.use_rate": 0.015}]


def format_share_of_preset(preset, rate):
    return f"{rate / measure_preset_rate(preset, CONDITION_AGENT_STEPS):.0%}"


@for_each_preset
@pytest.mark.parametrize("changes", CONDITIONS, ids=format_label)
def test_conditions(run_once, record_cell, preset, changes):
    rate = run_once(lambda: measure_warm_rate(preset, changes, CONDITION_AGENT_STEPS))
    record_cell("conditions", format_label(changes), preset, format_share_of_preset(preset, rate))


@for_each_preset
def test_large_network(run_once, record_cell, preset):
    changes = {"agents": 10_000, "neighbours": 4, "rewiring": 0.1, "steps": 20_000}
    rate = run_once(lambda: measure_sweep_rate(preset, changes, 1))
    record_cell(
        "conditions",
        "one run of 10,000 agents with 4 neighbours",
        preset,
        format_share_of_preset(preset, rate),
    )


FLOOR_RULE = """parameters = {"floor": 0.0}

def new_use(use, heard, use_rate, floor):
    if heard:
        return use + use_rate * (1 - use)
    return use + use_rate * (floor - use)
"""
EXAMPLES = ROOT / "examples" / "rules"
OPTIONS = {
    "recording `all` measures": "--measures all",
    "a user's `new_use` equal to the default": "--rules floor.py",
    "the example measure": f"--rules {EXAMPLES / 'synonyms.py'}",
}


@for_each_preset
@pytest.mark.parametrize("row", OPTIONS)
def test_rules_and_measures(run_once, record_cell, preset, row):
    Path("floor.py").write_text(FLOOR_RULE)
    run_fastlex(f"sweep {preset} --seeds 1 {OPTIONS[row]} -o linked.h5")
    options = f"--threads 1 {OPTIONS[row]}"
    rate = run_once(lambda: measure_warm_rate(preset, {}, CONDITION_AGENT_STEPS, options))
    record_cell("conditions", row, preset, format_share_of_preset(preset, rate))
