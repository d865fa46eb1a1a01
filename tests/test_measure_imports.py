"""What a rules file with measures imports and reads when it is executed."""

import pickle
import sys
from pathlib import Path

import pytest
from helpers import SHORT_RUN, run_short_sweep

import fastlex
from fastlex import FastlexError, Simulation

TOP_LEVEL_IMPORT = """
import scaling

def measure_scale():
    return scaling.SCALE
"""
LOCAL_IMPORT = """
def measure_scale():
    from scaling import SCALE
    return SCALE
"""
TOP_LEVEL_READ = """
import numpy as np

SCALE = float(np.loadtxt("scale.txt"))

def measure_scale():
    return SCALE
"""


def unload_helpers():
    for name in ("scaling", "constants"):
        sys.modules.pop(name, None)


@pytest.fixture(autouse=True)
def isolated_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    unload_helpers()


def write_project(name, scale, text=TOP_LEVEL_IMPORT):
    Path(name).mkdir()
    Path(name, "constants.py").write_text(f"SCALE = {scale}")
    Path(name, "scaling.py").write_text("from constants import SCALE")
    Path(name, "rules.py").write_text(text)
    return Path(name, "rules.py")


@pytest.mark.parametrize("text", [TOP_LEVEL_IMPORT, LOCAL_IMPORT], ids=["top level", "local"])
def test_a_measure_imports_modules_beside_its_file(text):
    rules = write_project("first", 3, text)
    assert (run_short_sweep(seeds=2, rules=rules).scale == 3).all()


def test_replay_growth_and_pickles_find_the_modules():
    rules = write_project("first", 3)
    run_short_sweep("a.h5", seeds=1, rules=rules).close()
    Path("run").write_bytes(pickle.dumps(Simulation("concepts-1999", rules=rules, **SHORT_RUN)))
    original_path = [entry for entry in sys.path if entry != str(rules.resolve().parent)]
    for get_values in (
        lambda: fastlex.replay("a.h5", rules=rules).measures().scale,
        lambda: run_short_sweep("a.h5", seeds=2, rules=rules).scale,
        lambda: pickle.loads(Path("run").read_bytes()).advance().measures().scale,
    ):
        unload_helpers()
        sys.path[:] = original_path
        assert (get_values() == 3).all()


@pytest.mark.parametrize("name", ["scaling", "constants"])
def test_a_module_of_the_same_name_from_another_directory_is_refused(name):
    run_short_sweep(seeds=1, rules=write_project("first", 3))
    rules = write_project("second", 4)
    if name == "constants":  # only an indirect import conflicts
        rules.write_text("import second_only\n\ndef measure_scale():\n    return 1\n")
        Path("second/second_only.py").write_text("import constants")
    with pytest.raises(FastlexError, match=f"`import {name}` gives .*first.* instead of .*second"):
        run_short_sweep(seeds=1, rules=rules)


def test_replay_names_an_edited_module_as_the_cause():
    rules = write_project("first", 3)
    run_short_sweep("a.h5", seeds=1, rules=rules).close()
    Path("first/constants.py").write_text("SCALE = 40")
    unload_helpers()
    with pytest.raises(FastlexError, match=r"scale differs .* A module that it imports"):
        fastlex.replay("a.h5", rules=rules)


def test_each_sweep_reads_a_top_level_data_file_again():
    Path("rules.py").write_text(TOP_LEVEL_READ)
    Path("scale.txt").write_text("1")
    run_short_sweep("a.h5", seeds=1, rules="rules.py").close()
    simulation = Simulation("concepts-1999", rules="rules.py", **SHORT_RUN).advance(300)
    Path("scale.txt").write_text("2")
    assert (run_short_sweep(seeds=1, rules="rules.py").scale == 2).all()
    with pytest.raises(FastlexError, match="The measure scale no longer gives"):
        run_short_sweep("a.h5", seeds=2, rules="rules.py")
    assert (simulation.copy().advance().measures().scale == 1).all()
