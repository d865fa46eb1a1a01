"""Result files and pickles of earlier releases open under the current parameter names."""

import io
import json
import pickle
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import assert_same_runs, mark_unfinished

import fastlex
from fastlex import FastlexError
from fastlex.model.rules import Rules
from fastlex.storage.migration import get_renames, migrate_rules

DATA = Path(__file__).parent / "data"
GRID, DESIGN, RESERVED = (DATA / f"release-2-{n}.h5" for n in ("grid", "design", "reserved-names"))
HISTORY_NAMES = DATA / "release-2-history-names.h5"


def read_stored_spec(path):
    with h5py.File(path) as file:
        return json.loads(file.attrs["spec"])


def migrate_text(text, **parameters):
    rules = Rules(text, parameters)
    return migrate_rules(rules, get_renames(["tolerance", *parameters], rules))


def test_varied_and_timed_tolerance_can_be_selected():
    results = fastlex.load(GRID)
    selected = results.success.sel({"guess_tolerance": 0.9, "guess_tolerance@300": 0.1})
    with h5py.File(GRID) as file:
        np.testing.assert_array_equal(selected, file["success"][:, 2])
    fastlex.export(GRID, "a.csv", at={"guess_tolerance": 0.9})
    assert set(pd.read_csv("a.csv")["guess_tolerance"]) == {0.9}


@pytest.mark.parametrize(
    "derive",
    [
        lambda results: results,
        lambda results: results.success,
        lambda results: results.sel(seed=0).mean("step")["success"],
        lambda results: (2 * results.success).isel(seed=0),
        lambda results: pickle.loads(pickle.dumps(results.load())).copy(),
    ],
)
def test_sel_refuses_the_old_name(derive):
    with pytest.raises(FastlexError, match=r"Write guess_tolerance=0\.9"):
        derive(fastlex.load(GRID)).sel(tolerance=0.9)


def test_sel_accepts_only_valid_uses_of_xarray_keywords():
    results = fastlex.load(GRID)
    selected = results.success.sel(guess_tolerance=0.89, method="nearest", tolerance=0.1)
    assert selected.equals(results.success.sel(guess_tolerance=0.9))
    for kwargs in ({"seed": 0}, {"method": "nearest"}):
        with pytest.raises(FastlexError, match="Write guess_tolerance"):
            results.sel(tolerance=0.9, **kwargs)
    with pytest.raises(FastlexError, match="Write method_=4"):
        fastlex.load(RESERVED).sel(method=4, seed=0)


def test_guarded_variable_shares_assignments_with_its_dataset():
    results = fastlex.load(GRID).load()
    results.success[0], results.success.attrs["units"] = -1, "share"
    assert (results.success[0] == -1).all()
    assert results.success.units == "share"
    assert type(fastlex.load(DATA / "format-2.h5")) is xr.Dataset


def test_mixed_file_is_not_strict_and_has_no_script_arguments(cli):
    Path("a.toml").write_text(cli(f"info {GRID} --spec"), "utf-8")
    Path("rules.py").write_text(cli(f"info {GRID} --rules"), "utf-8")
    shutil.copyfile(GRID, "grown.h5")
    cli("sweep a.toml --seeds 3 -o grown.h5")
    cli("sweep a.toml --seeds 2:3 -o new.h5")
    assert read_stored_spec("new.h5")["rules"]["strict"]
    fastlex.merge([GRID, "new.h5"], "old-new.h5")
    fastlex.merge(["new.h5", GRID], "new-old.h5")
    assert b"write_release_2_samples" in GRID.read_bytes()
    for path in map(Path, ("grown.h5", "old-new.h5", "new-old.h5")):
        assert not read_stored_spec(path)["rules"]["strict"]
        assert b"write_release_2_samples" not in path.read_bytes()
        assert b"fastlex sweep a.toml" in path.read_bytes()


def test_reserved_user_names_get_a_trailing_underscore():
    results = fastlex.load(RESERVED)
    with h5py.File(RESERVED) as file:
        np.testing.assert_array_equal(results.indexers_.sel(method_=4), file["indexers"][:, 1])
    parameters = json.loads(results.attrs["spec"])["parameters"]
    expected = {"guess_tolerance": 0.25, "guess_tolerance_": 0.5, "drop_@400": True}
    assert expected.items() <= parameters.items()


@pytest.mark.filterwarnings("ignore:Cannot verify that the measure")
@pytest.mark.parametrize(
    "sample", [GRID, DESIGN, RESERVED, HISTORY_NAMES], ids=lambda path: path.stem
)
def test_sample_replays_resumes_grows_and_merges(cli, sample):
    original = fastlex.load(sample).load()
    shutil.copyfile(sample, "a.h5")
    Path("a.toml").write_text(cli("info a.h5 --spec"), "utf-8")
    rules = None if sample == DESIGN else Path("rules.py")
    if rules:
        rules.write_text(cli("info a.h5 --rules"), "utf-8")
    assert fastlex.replay(sample, seed=1, at={"point": 1}, rules=rules).step == 600

    mark_unfinished("a.h5", np.s_[0])
    cli("sweep a.toml -o a.h5")
    assert_same_runs(fastlex.load("a.h5"), original)

    cli("sweep a.toml --seeds 3 -o a.h5")
    cli("sweep a.toml --seeds 1:3 -o new.h5")
    fastlex.merge([sample, "new.h5"], "merged.h5")
    assert_same_runs(fastlex.load("merged.h5"), fastlex.load("a.h5"))
    # Release 2 refuses a file with a parameter that it does not know.
    spec = read_stored_spec("a.h5")
    assert "guess_tolerance" in [*spec["parameters"], *spec["varied"]]


def test_file_grows_with_rules_that_the_user_updated(cli):
    shutil.copyfile(GRID, "a.h5")
    Path("a.toml").write_text(cli("info a.h5 --spec"), "utf-8")
    command = "sweep a.toml --seeds 3 --rules mine.py -o a.h5"
    old_text = read_stored_spec(GRID)["rules"]["text"]
    helper, rule = old_text.split("\n\n\n")
    updated_text = f"{helper}\n\n{rule.replace('tolerance', 'guess_tolerance')}"

    Path("mine.py").write_text(old_text)
    assert "guess_tolerance" in cli(command, status=1)
    Path("mine.py").write_text(updated_text.replace("2 *", "3 *"))
    assert "rules differ" in cli(command, status=1)
    Path("mine.py").write_text(updated_text)
    fastlex.replay("a.h5", at={"point": 0}, rules="mine.py")
    assert "Computed 4 runs" in cli(command)
    assert cli("info a.h5 --rules") == updated_text


def test_only_identifiers_are_renamed():
    template = (
        "parameters = dict({1}=1)  # method\r\n"
        'def measure_a(step, {0}, {1}):\r\n    "tolerance"\r\n'
        '    return f("語", {0}, method={1}).tolerance + parameters["{1}"]\r\n'
    )
    migrated = migrate_text(template.format("tolerance", "method"), method=1.0)
    assert migrated.text == template.format("guess_tolerance", "method_")
    assert migrated.parameters == {"method_": 1.0}


def test_rules_that_are_still_valid_keep_their_text():
    text = "def was_right(error):\n    tolerance = 0.1\n    return error < tolerance\n"
    assert migrate_text(text).text == text


def test_update_that_confuses_two_variables_is_not_equal():
    template = "def was_right(error, {0}):\n    {1} = 0.1\n    return error < {0}\n"
    migrated = migrate_text(template.format("tolerance", "tolerance"))
    assert migrated != Rules(template.format("guess_tolerance", "tolerance"))


@pytest.mark.parametrize(
    "options",
    [
        {"tolerance": 0.1},
        {"tolerance@300": 0.1},
        {"vary": {"tolerance": [0.1, 0.2]}},
        {"points": [{"tolerance": 0.1}]},
        {"design": {"kind": "sobol", "samples": 2, "bounds": {"tolerance": [0, 1]}}},
    ],
)
def test_old_name_in_new_input_is_refused_with_the_new_name(options):
    with pytest.raises(FastlexError, match="'guess_tolerance'"):
        fastlex.sweep("concepts-1999", **options)


def test_old_name_in_a_selection_is_refused_with_the_new_name():
    with pytest.raises(FastlexError, match="'guess_tolerance'"):
        fastlex.summary(GRID, at={"tolerance": 0.9})


def load_release_2_simulation():
    return pickle.loads((DATA / "release-2-simulation.pickle").read_bytes())


def test_release_2_pickle_continues_with_the_same_bits():
    run = load_release_2_simulation()
    assert (run.step, run.parameters["guess_tolerance@250"]) == (350, 0.1)
    actual = run.advance().measures().rename(columns={"indexers_": "indexers"})
    expected = pd.read_csv(DATA / "release-2-simulation-measures.csv", index_col="step")
    for name, values in expected.items():
        np.testing.assert_array_equal(actual[name], values.astype(actual[name].dtype), name)


def test_pickle_imports_only_numpy_and_the_public_class():
    imported_names = set()

    class RecordingUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            imported_names.add(f"{module}.{name}")
            return super().find_class(module, name)

    run = load_release_2_simulation()
    restored = RecordingUnpickler(io.BytesIO(pickle.dumps(run))).load()
    assert {n for n in imported_names if not n.startswith("numpy.")} == {"fastlex.Simulation"}
    assert restored.advance().measures().equals(run.advance().measures())


def test_user_names_of_the_history_measures_get_a_trailing_underscore(cli):
    results = fastlex.load(HISTORY_NAMES)
    assert results.drift_step_.values.tolist() == [0.5, 900]
    parameters = json.loads(results.attrs["spec"])["parameters"]
    assert (parameters["drift_step"], parameters["spoken_meaning_"]) == (0, 1)
    run = pickle.loads(HISTORY_NAMES.with_suffix(".pickle").read_bytes())
    assert (run.step, run.parameters["drift_step_"], run.parameters["drift_step"]) == (350, 900, 0)
    measures = run.advance().measures()
    with h5py.File(HISTORY_NAMES) as file:
        for name in ("fidelity", "lexicon", "understanding", "word_drift"):
            np.testing.assert_array_equal(results[f"{name}_"], file[name], name)
            np.testing.assert_allclose(measures[f"{name}_"], file[name][1, 1], 1e-6, err_msg=name)
    assert "lexicon_" in cli(f"summary {HISTORY_NAMES}")
