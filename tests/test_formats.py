"""What a result file stores, and compatibility with older and newer formats."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from cases import MEASURES, PARAMETERS
from helpers import SHORT_RUN, SHORT_RUN_FLAGS, assert_same_runs, mark_unfinished, run_short_sweep

import fastlex
from fastlex import FastlexError
from fastlex.config.spec_files import load_study
from fastlex.model.networks import Network
from fastlex.model.rules import Rules
from fastlex.storage.provenance import ModelIdentity
from fastlex.storage.reader import ResultFile
from fastlex.storage.schema import Header
from fastlex.storage.writer import build_result_file
from fastlex.sweeps.jobs import create_job

DATA = Path(__file__).parent / "data"
SWEEP = f"sweep concepts-1999 {SHORT_RUN_FLAGS} -o a.h5"
TEXT = 'parameters = {"floor": 0.5, "shy": False}\r\n# Größe, 語\t \nopen("executed", "w")\n\n'
RULES = Rules(TEXT, {"floor": 0.5, "shy": False}, ("synonyms",))
RING = Network(np.array([[0, 1], [1, 2], [2, 0]], np.int32), ("Zoë", "=1+1", "c"))


def create_empty_file(path, rules=RULES, network=RING, **changes):
    """Write a file whose study uses every feature, without running the model."""
    vary = {"noise@300": [0, 0.5], "count_words@100": [False, True]}
    vary |= {"shy": [False, True]} if rules else {}
    study = load_study(
        "concepts-1999", set=SHORT_RUN | changes, vary=vary, rules=rules, network=network
    )
    build_result_file(Path(path), Header(study, ModelIdentity(1, {}), []), {})
    return study


def test_study_round_trips_without_executing_its_rules(cli):
    study = create_empty_file("a.h5", **{"floor@200": 0.25})
    with ResultFile("a.h5") as file:
        stored = file.study
    assert (stored.fixed_values, stored.measures, stored.network) == (
        study.fixed_values,
        study.measures,
        RING,
    )
    assert (stored.rules.text, stored.rules.parameters) == (TEXT, RULES.parameters)
    for name, values in study.points.columns.items():
        np.testing.assert_array_equal(stored.points.columns[name], values, strict=True)
    assert cli("info a.h5 --rules") == TEXT
    assert "3 agents, 3 one-way links" in cli("info a.h5")
    results = fastlex.load("a.h5")
    assert results.synonyms.dims == ("seed", "noise@300", "count_words@100", "shy", "step")
    assert results.label.values.tolist() == list(RING.labels)
    with xr.open_dataset("a.h5", engine="h5netcdf") as plain:
        assert json.loads(plain.attrs["spec"])["rules"]["text"] == TEXT
        assert plain["noise@300"].dims == ("point",)
    fastlex.merge(["a.h5"], "b.h5")
    assert cli("info b.h5 --rules") == TEXT
    assert not Path("executed").exists()


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"rules": replace(RULES, text=TEXT + "#")}, "the texts of their rules differ"),
        ({"rules": None}, "only one has rules"),
        ({"network": replace(RING, links=RING.links[:2])}, "their networks differ"),
        ({"network": replace(RING, labels=("a", "b", "c"))}, "their networks differ"),
        ({"network": None, "agents": 3}, "only one has a network"),
        ({"noise@5": 0.1}, "noise@5 is not set against 0.1"),
    ],
)
def test_other_rules_networks_or_timed_values_are_refused(other, message):
    create_empty_file("a.h5")
    request = create_empty_file("b.h5", **other)
    with pytest.raises(FastlexError, match=message):
        fastlex.merge(["a.h5", "b.h5"], "c.h5")
    with pytest.raises(FastlexError, match=message):
        create_job(request, Path("a.h5"), overwrite=False)


def test_provenance_names_the_numerical_libraries_without_importing_them(spawn):
    import llvmlite
    import scipy

    code = f"import fastlex, sys; fastlex.sweep('lexicon-1998', seeds=1, out='a.h5', **{SHORT_RUN})"
    output = spawn("-c", f"{code}; print('numba' in sys.modules)").communicate()[0]
    assert output.endswith("False\n")
    (entry,) = json.loads(fastlex.load("a.h5").attrs["provenance"])
    assert (entry["llvmlite"], entry["scipy"]) == (llvmlite.__version__, scipy.__version__)
    assert entry["numba"][0].isdigit()


@pytest.mark.parametrize(("table", "name"), [(PARAMETERS, "turnover"), (MEASURES, "success")])
def test_unknown_stored_name_is_reported(cli, table, name):
    cli(f"{SWEEP} --seeds 2")
    original = dict(table)
    try:
        del table[name]
        for command in ("info a.h5", "merge a.h5 -o b.h5"):
            assert f"newer fastlex: this one does not know {name}" in cli(command, status=1)
    finally:
        table.clear()
        table.update(original)


@pytest.mark.parametrize("name", ["format-1.h5", "format-1-removed-preset.h5"])
def test_a_file_of_release_1_resumes_grows_and_merges(cli, name):
    old = fastlex.load(DATA / name)
    shutil.copyfile(DATA / name, "a.h5")
    mark_unfinished("a.h5", np.s_[0])
    Path("a.toml").write_text(cli("info a.h5 --spec"))
    cli("sweep a.toml -o a.h5")
    resumed = fastlex.load("a.h5")
    assert resumed.done.all()
    assert (old.attrs["format_version"], resumed.attrs["format_version"]) == (1, 3)
    assert_same_runs(
        resumed.drop_vars("done").where(old.done), old.drop_vars("done").where(old.done)
    )

    shutil.copyfile(DATA / name, "grown.h5")
    cli("sweep a.toml --seeds 40:42 -o grown.h5")
    cli("sweep a.toml --seeds 40:42 -o new.h5")
    with pytest.warns(UserWarning, match="gap in its seeds"):
        fastlex.merge([DATA / name, "new.h5"], "merged.h5")
    assert_same_runs(fastlex.load("merged.h5"), fastlex.load("grown.h5"))
    assert fastlex.load("merged.h5").done.sum() == old.done.sum() + 2 * old.done[0].size


def test_format_2_sample_loads_and_resumes_with_its_rules(cli):
    old = fastlex.load(DATA / "format-2.h5").load()
    assert dict(old.synonyms.sizes) == {"seed": 3, "floor": 2, "noise@300": 2, "step": 3}
    assert old.label.values.tolist() == ["Zoë", "b", "c", "d"]
    assert (old.synonyms.notnull().all("step") == old.done).all()
    assert int(old.done.sum()) == 11

    shutil.copyfile(DATA / "format-2.h5", "a.h5")
    mark_unfinished("a.h5", np.s_[0])
    Path("a.toml").write_text(cli("info a.h5 --spec"), "utf-8")
    assert "needs its rules" in cli("sweep a.toml -o a.h5", status=1)
    Path("rules.py").write_text(cli("info a.h5 --rules"), "utf-8")
    assert "Computed 5 runs" in cli("sweep a.toml -o a.h5")
    resumed = fastlex.load("a.h5").load()
    assert_same_runs(*(runs.drop_vars("done").where(old.done) for runs in (resumed, old)))
    assert "Computed 4 runs" in cli("sweep a.toml --seeds 40:41 -o a.h5")
    grown = fastlex.load("a.h5")
    assert (old.attrs["format_version"], grown.attrs["format_version"]) == (2, 3)
    assert_same_runs(grown.sel(seed=old.seed), resumed)


def test_format_3_sample_loads_and_resumes_with_its_world(cli):
    old = fastlex.load(DATA / "format-3.h5").load()
    assert dict(old.preferred_word.sizes) == {"seed": 3, "bands": 2, "agent": 5, "meaning": 4}
    assert int(old.done.sum()) == 5

    shutil.copyfile(DATA / "format-3.h5", "a.h5")
    mark_unfinished("a.h5", np.s_[0])
    Path("a.toml").write_text(cli("info a.h5 --spec"), "utf-8")
    assert "needs its world" in cli("sweep a.toml -o a.h5", status=1)
    Path("world.py").write_text(cli("info a.h5 --world"), "utf-8")
    assert "Computed 3 runs" in cli("sweep a.toml -o a.h5")
    resumed = fastlex.load("a.h5")
    assert_same_runs(*(runs.drop_vars("done").where(old.done) for runs in (resumed, old)))


def test_file_copied_by_h5py_passes_its_checksums(cli):
    cli(f"{SWEEP} --seeds 2")
    with h5py.File("a.h5") as file, h5py.File("b.h5", "w") as copy:
        copy.attrs.update(dict(file.attrs) | {"note": "mine"})
        for name in file:
            file.copy(name, copy, without_attrs=True)
    assert_same_runs(fastlex.load("b.h5"), run_short_sweep(seeds=2))
