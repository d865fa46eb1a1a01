"""User-defined measures and parameters, and NaN measures, in every output."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SHORT_RUN_FLAGS, run_short_sweep

import fastlex

RULES = """
parameters = {"_floor": 0.02}


def new_use(use, heard, use_rate, _floor):
    return use + use_rate * ((1 if heard else _floor) - use)


def measure_lack_of_synonyms(strengths):
    return -(strengths > 0.1).sum(axis=-1).mean(axis=(1, 2))
"""


def test_a_users_measure_and_parameter_are_like_any_other(cli):
    Path("mine.py").write_text(RULES)
    cli(
        f"sweep concepts-1999 --rules mine.py --vary _floor=0,0.2 {SHORT_RUN_FLAGS} "
        "--seeds 8 -o a.h5"
    )
    Path("mine.py").unlink()
    stored = fastlex.load("a.h5").lack_of_synonyms
    late = stored[..., 1:].mean(["seed", "step"]).values
    assert late[1] < late[0] < 0

    table = fastlex.summary("a.h5").set_index("measure").loc["lack_of_synonyms"]
    np.testing.assert_allclose(table[["_floor", "value"]], np.c_[[0, 0.2], late], rtol=1e-6)
    assert (table["low"] < table["value"]).all() and (table["value"] < table["high"]).all()
    gain = fastlex.summary("a.h5", measure="lack_of_synonyms", versus={"_floor": 0})
    assert gain.loc[0, "value"] == pytest.approx(late[1] - late[0], rel=1e-5)
    assert "time to lack_of_synonyms<-1" in cli("summary a.h5 --time-to 'lack_of_synonyms<-1'")

    cli("export a.h5 -m lack_of_synonyms --at _floor=0.2 -o a.csv")
    column = pd.read_csv("a.csv", dtype=np.float32)["lack_of_synonyms"]
    np.testing.assert_array_equal(column, stored.sel(_floor=0.2).values.ravel())
    (axes,) = fastlex.plot("a.h5", measure="lack_of_synonyms").axes
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("_floor", "lack_of_synonyms")
    np.testing.assert_allclose(axes.lines[0].get_ydata(), late, rtol=1e-6)


def test_a_measure_has_no_value_where_it_does_not_apply():
    runs = run_short_sweep(vary={"groups": [1, 2]}, agents=6, seeds=4, measures="agreement_far")
    table = fastlex.summary(runs)
    assert table["runs"].tolist() == [0, 4]
    assert table[["value", "low", "high"]].isna().sum(axis=1).tolist() == [3, 0]
    assert np.isnan(fastlex.plot(runs).axes[0].lines[0].get_ydata()).tolist() == [True, False]
