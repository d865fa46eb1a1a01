"""The statistics agree with a separately written program that has other random numbers."""

import shutil

import numpy as np
import pytest
from cases import get_preset_values

import fastlex
from benchmarks.baselines import scalar_c
from benchmarks.tables import EXAMPLE_WORLDS
from fastlex.model.worlds import load_world

needs_gcc = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")

RUN_COUNT = 200
CHANGES = [
    {},
    {"feedback_all": True, "invention": 0.02, "visibility": 0.7, "agents": 3, "sharpness": 3},
]


@needs_gcc
@pytest.mark.parametrize("name", ["lexicon-1998", "concepts-1999"])
@pytest.mark.parametrize("changes", CHANGES)
def test_every_measure_agrees_with_scalar_c_within_sampling_error(name, changes):
    parameters = get_preset_values(name, steps=12_000, bin=3000, **changes)
    runs, (baseline, _) = (
        fastlex.sweep(name, seeds=RUN_COUNT, **parameters),
        scalar_c.simulate(parameters, RUN_COUNT),
    )
    assert_means_agree(runs, baseline, scalar_c.MEASURES)


@needs_gcc
@pytest.mark.parametrize("name", EXAMPLE_WORLDS)
def test_example_worlds_agree_with_scalar_c_within_sampling_error(name):
    path, changes = EXAMPLE_WORLDS[name], {"steps": 6000, "bin": 2000, "split_distance": 0.2}
    parameters = load_world(path).get_preset_values("concepts-1999") | changes
    runs = fastlex.sweep("concepts-1999", world=path, seeds=RUN_COUNT, **changes)
    baseline, _ = scalar_c.simulate(parameters, RUN_COUNT, world_name=name)
    assert_means_agree(runs, baseline, scalar_c.get_measures(name))


def assert_means_agree(runs, baseline, measures):
    for measure, expected in zip(measures, np.moveaxis(baseline, -1, 0), strict=True):
        actual = runs[measure].values
        error = np.sqrt((actual.var(axis=0) + expected.var(axis=0)) / RUN_COUNT)
        assert (abs(actual.mean(axis=0) - expected.mean(axis=0)) <= 4.5 * error + 1e-6).all(), (
            measure
        )
