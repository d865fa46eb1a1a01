"""On generated worlds, the kernels equal the reference, which calls the functions in CPython.

RANDOM_WORLDS=START:STOP tests a range of generator seeds instead of the default three.
"""

import os
import random
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from cases import draw_parameters, draw_scheduled_changes
from comparison import assert_matches_reference, assert_same_measures, create_reference_run
from test_compiling import CODE_PATHS_FIXED, SPECIALIZED, force_kernel_tier
from test_gpu import fake_gpu  # noqa: F401
from world_generator import PARAMETER_CHOICES, generate_world

import fastlex
from fastlex.kernels.runtime import code_paths
from fastlex.model.networks import load_network
from fastlex.model.parameters import LEARNER_PARAMETERS

WORLD_SEEDS = range(*map(int, os.environ.get("RANDOM_WORLDS", "0:3").split(":")))
EVERY_FEATURE = Path(__file__).parent / "data" / "every_feature.py"


def write_world(world_seed):
    Path("world.py").write_text(generate_world(world_seed))
    return "world.py"


def draw_values(seed, step_count):
    """Return values of the learner's and the world's parameters, with some timed changes."""
    rng, drawn = random.Random(seed), draw_parameters(seed)
    drawn |= draw_scheduled_changes(seed, step_count) if seed % 2 else {}
    values = {n: v for n, v in drawn.items() if n.partition("@")[0] in LEARNER_PARAMETERS}
    values |= {name: rng.choice(choices) for name, choices in PARAMETER_CHOICES.items()}
    values |= {f"{n}@50": rng.choice(PARAMETER_CHOICES[n]) for n in ("offset", "gain", "flag")}
    values |= {"hearing": rng.choice([1.0, 0.3, 0.7]), "turnover": rng.choice([0.0, 0.004])}
    return values | {"steps": step_count, "split_score": rng.choice([0.7, 1.3])}


def assert_sweep_matches_reference(world_seed, **options):
    """Runs with different parameters share a batch, whose last block has padding lanes."""
    world, values = write_world(world_seed), draw_values(2 * world_seed, 100)
    values |= {"agents": 5, "groups": 1, "silent_steps": 20, "communication": True}
    values["drift_step"] %= 100
    vary = {name: PARAMETER_CHOICES[name][:3] for name in ("offset", "gain")}
    fixed = {name: value for name, value in values.items() if name not in vary}
    results = fastlex.sweep(
        "lexicon-1998", world=world, vary=vary, seeds=3, measures="all", **fixed, **options
    )
    for seed, offset, gain in zip(range(3), *vary.values(), strict=True):
        point = {"offset": offset, "gain": gain}
        run = create_reference_run(fixed | point, seed, world=world)
        for _ in range(100):
            run.run_step()
        assert_same_measures(results.sel(seed=seed, **point), run)


@pytest.mark.parametrize("agents_across_lanes", [False, True])
@pytest.mark.parametrize("world_seed", WORLD_SEEDS)
def test_every_step_matches_the_reference(world_seed, agents_across_lanes, monkeypatch):
    monkeypatch.setattr(code_paths, "should_vectorize_agents", lambda *_: agents_across_lanes)
    world, seed = write_world(world_seed), 4 * world_seed + 2 * agents_across_lanes
    assert_matches_reference(draw_values(seed + 1, 130), seed, world=world)
    eager_splits = {"split_distance": 0.0, "split_score": 0.0, "agents": 3, "turnover": 0.0}
    run = assert_matches_reference(draw_values(seed, 130) | eager_splits, seed, world=world)
    assert run.bins[-1]["situations"] > 1


@pytest.mark.usefixtures("lane_mode")
@pytest.mark.parametrize("world_seed", WORLD_SEEDS[1::3])
def test_user_rules_and_a_network_match_the_reference(world_seed):
    network = load_network(nx.gnm_random_graph(6, 14, seed=world_seed, directed=True))
    values = draw_values(world_seed, 130) | {"agents": 6, "neighbours": 0, "rewiring": 0}
    values |= {"communication": True, "silent_steps": 10, "use_weight": 0.5, "forget_below": 0.0}
    run = assert_matches_reference(values, 1, network, EVERY_FEATURE, write_world(world_seed))
    assert np.any([values["signal_use"] for values in run.bins])


@pytest.mark.parametrize(
    ("lane_count", "agents_across_lanes"), [("1", False), *product(["4", "8", "16"], [False, True])]
)
@pytest.mark.parametrize("world_seed", WORLD_SEEDS[::3])
def test_every_vector_width_matches_the_reference(
    world_seed, lane_count, agents_across_lanes, monkeypatch
):
    monkeypatch.setattr(code_paths, "should_vectorize_agents", lambda *_: agents_across_lanes)
    monkeypatch.setenv("FASTLEX_LANES", lane_count)
    assert_sweep_matches_reference(world_seed)


@pytest.mark.parametrize("tier", [CODE_PATHS_FIXED, SPECIALIZED])
@pytest.mark.parametrize("world_seed", WORLD_SEEDS[2::3])
def test_specialised_kernels_match_the_reference(world_seed, tier, monkeypatch):
    force_kernel_tier(tier, monkeypatch)
    assert_sweep_matches_reference(world_seed, threads=1)


@pytest.mark.parametrize("world_seed", WORLD_SEEDS[::3])
def test_the_gpu_kernel_matches_the_reference(world_seed, fake_gpu):  # noqa: F811
    fake_gpu.free_bytes = 2**30  # a histogram of 10 dimensions takes up to 36 kB
    assert_sweep_matches_reference(world_seed, device="cuda")
