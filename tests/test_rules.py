"""Runs with user rules match the reference model, and are independent of their batch."""

import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from cases import PARAMETERS, draw_parameters, draw_scheduled_changes, get_preset_values
from comparison import assert_matches_reference
from helpers import (
    SHORT_RUN,
    SHORT_RUN_FLAGS,
    assert_matches_simulation,
    assert_same_runs,
    run_short_sweep,
)
from scipy.stats import entropy

import fastlex
from fastlex import FastlexError
from fastlex.kernels.frontend.interface import RULE_INPUTS
from fastlex.kernels.runtime import code_paths
from fastlex.model.parameters import PRESETS
from fastlex.model.rules import MEASURE_INPUTS, load_rules

ROOT = Path(__file__).parents[1]
EVERY_FEATURE = ROOT / "tests" / "data" / "every_feature.py"
EXAMPLES = sorted(ROOT.glob("examples/rules/*.py"))
# The values under which an example differs from the papers' rules within a short run
EXAMPLE_VALUES = {"liar": {"lies": True}, "zealot": {"committed": True}}
parameters = {"floor": 0.02, "unrelated": 3}
MIN_STRENGTH = 0.1


def new_use(use, heard, use_rate, floor):
    if heard:
        return moved(use, 1, use_rate)
    return moved(use, floor, use_rate)


def moved(use, goal, rate):
    return use + rate * (goal - use)


def measure_synonyms(strengths):
    return np.mean((strengths > MIN_STRENGTH).sum(axis=-1), axis=(1, 2))


FUNCTIONS = [new_use, measure_synonyms]


@pytest.mark.parametrize("case_index", range(16))
def test_every_feature_equals_the_reference(case_index, monkeypatch):
    monkeypatch.setattr(code_paths, "should_vectorize_agents", lambda *_: case_index % 2)
    rng, values = random.Random(case_index), draw_parameters(500 + case_index)
    values |= {"agents": min(values["agents"], 9), "steps": 150, "communication": True}
    values["silent_steps"] = min(values["silent_steps"], 10)  # shorter than an agent's life
    values |= {"floor": rng.choice([0, 0.02, 0.5]), "heat": rng.choice([0.1, 0.3, -2])}
    values |= {"bold": rng.random() < 0.7, "floor@100": 0.3, "bold@120": rng.random() < 0.5}
    values |= draw_scheduled_changes(case_index, 150) if case_index % 3 == 0 else {}
    run = assert_matches_reference(values, seed=case_index, rules=EVERY_FEATURE)
    assert any(situation.use.any() for agent in run.agents for situation in agent.situations)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_examples_are_documented_and_match_the_reference(path):
    assert f"```python\n{path.read_text()}```" in (ROOT / "docs" / "rules.md").read_text("utf-8")
    values = get_preset_values("concepts-1999", steps=500, bin=500, silent_steps=250)
    custom_values = values | EXAMPLE_VALUES.get(path.stem, {})
    assert assert_matches_reference(custom_values, seed=1, rules=path).bins[-1]["signal_use"] > 0
    custom = fastlex.Simulation("concepts-1999", 1, rules=path, **custom_values)
    baseline = fastlex.Simulation("concepts-1999", 1, **values)
    assert not custom.advance().measures().equals(baseline.advance().measures())


def test_docs_list_every_input():
    sections = re.split(r"^#+ ", (ROOT / "docs" / "rules.md").read_text("utf-8"), flags=re.M)
    for heading, inputs in (RULE_INPUTS | {"Measures": MEASURE_INPUTS}).items():
        (section,) = (text for text in sections if text.startswith(f"{heading}\n"))
        assert re.findall(r"^\| `(\w+)`", section, re.M) == list(inputs)


@pytest.mark.parametrize("rules", [FUNCTIONS, EVERY_FEATURE], ids=["floor", "every feature"])
@pytest.mark.parametrize("case_index", range(3))
def test_run_is_independent_of_batch_composition(rules, case_index):
    """With a floor, a word that only another run knows would gain strength if it were visited."""
    rows = [draw_parameters(700 + 100 * case_index + i) for i in range(16)]
    shared = {n: v for n, v in rows[0].items() if PARAMETERS[n].is_shared}
    shared |= {"agents": 3 + case_index, "steps": 3100, "bin": 700}
    points = [
        {n: v for n, v in row.items() if n not in shared}
        | {"split_score": row["split_score"] + 2, "floor": i / 50}
        for i, row in enumerate(rows)
    ]
    options = {"rules": load_rules(rules), **shared}
    batched = fastlex.sweep("lexicon-1998", points=points, seeds=[3, 8], measures="all", **options)
    for index, point in enumerate(points):
        alone = fastlex.Simulation("lexicon-1998", 8, **options, **point).advance()
        assert_matches_simulation(batched.sel(seed=8, point=index), alone)


def test_measure_inputs_match_simulation_state():
    run = fastlex.Simulation("concepts-1999", 2, rules=EVERY_FEATURE, **SHORT_RUN).advance(400)
    synonyms = (run.strengths() > 0.02).sum(axis=-1).mean()
    spread = run.preferred_words().max() + 400 + run.copy().trace(1)["S1"].std(ddof=0)
    assert synonyms > 0
    assert run.measures().loc[400, ["synonyms", "spread"]].tolist() == pytest.approx(
        [synonyms, spread]
    )


def test_printed_default_rules_are_bit_identical_to_presets(cli):
    text = cli("rules")
    Path("mine.py").write_text(text)
    Path("powershell.py").write_text(text, "utf-16", newline="\r\n")
    assert load_rules("powershell.py") == load_rules("mine.py")
    for name in PRESETS:
        options = {"seeds": 9, "measures": "all", "vary": {"count_words": [False, True]}}
        printed = run_short_sweep(preset=name, rules="powershell.py", **options)
        assert_same_runs(run_short_sweep(preset=name, **options), printed)


def test_captured_source_includes_referenced_globals():
    rules = load_rules(FUNCTIONS)
    assert (rules.parameters, rules.measures) == ({"floor": 0.02}, ("synonyms",))
    assert rules.text.startswith("import numpy as np\n\nMIN_STRENGTH = 0.1\n")
    assert rules == load_rules({"measure_synonyms": measure_synonyms, "new_use": new_use})
    assert load_rules([new_use, {"floor": 0.5}]).parameters == {"floor": 0.5}


def test_a_librarys_function_is_imported_by_its_public_name():
    def measure_entropy(strengths):
        return entropy(strengths + 1, axis=-1).mean(axis=(1, 2))

    assert load_rules(measure_entropy).text.startswith("from scipy.stats import entropy")


def test_a_default_may_be_computed():
    Path("mine.py").write_text(
        "TEN = 10\ndef new_use(lower=TEN**-3, upper=1 / 4):\n    return upper"
    )
    assert load_rules("mine.py").parameters == {"lower": 0.001, "upper": 0.25}


def test_sweep_with_rules_can_be_analysed_and_replayed(cli):
    run_short_sweep("a.h5", rules=FUNCTIONS, vary={"floor": [0, 0.2]}, seeds=8).close()
    without, with_floor = fastlex.summary("a.h5", measure="synonyms")["value"]
    assert with_floor > without + 1
    assert "Wrote" in cli("plot a.h5 -m synonyms")
    with pytest.raises(FastlexError, match="made with its own rules"):
        fastlex.replay("a.h5", at={"floor": 0.2})
    assert "other rules" in cli(f"replay a.h5 --at floor=0 --rules '{EVERY_FEATURE}'", status=1)
    Path("mine.py").write_text(cli("info a.h5 --rules"))
    replayed = cli("replay a.h5 --seed 3 --at floor=0.2 --rules mine.py --agent 0")
    alone = cli(
        f"run concepts-1999 --seed 3 --set floor=0.2 --rules mine.py {SHORT_RUN_FLAGS} --agent 0"
    )
    assert "synonyms" in alone
    assert replayed.startswith(alone)


def test_threads_and_dask_give_the_same_runs_and_messages():
    distributed = pytest.importorskip("distributed")
    options = {"rules": FUNCTIONS, "seeds": 70, "vary": {"floor": [0, 0.2]}}
    baseline = run_short_sweep(threads=1, **options)
    assert_same_runs(baseline, run_short_sweep(threads=3, **options))
    cluster_options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, **cluster_options) as cluster:
        address = cluster.scheduler_address
        assert_same_runs(baseline, run_short_sweep(scheduler=address, **options))
        with pytest.raises(FastlexError, match=r"every_feature.py, line \d+:\n.*\n.*NaN"):
            run_short_sweep(scheduler=address, rules=EVERY_FEATURE, heat=0, seeds=2)


def test_documented_commands_run(cli):
    shutil.copytree(ROOT / "examples" / "rules", "examples/rules")
    page = (ROOT / "docs" / "rules.md").read_text("utf-8")
    commands = re.findall(r"^fastlex ([^#>\n]*)(?:> (\S+))?", page, re.M)
    for command, redirected in commands:
        Path(redirected or "printed").write_text(cli(command), "utf-8")
    assert "matches the values stored" in Path("printed").read_text("utf-8")
