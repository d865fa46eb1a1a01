"""Comparing a simulation with the reference model, step by step."""

from pathlib import Path

import numpy as np
from reference.float32_interpreter import load_rule_functions
from reference.run import ReferenceRun

from fastlex.model.measures import LEARNER_MEASURES
from fastlex.model.words import SYLLABLES
from fastlex.simulation.simulation import Simulation

COMPARISON_INTERVAL = 37  # steps between comparisons of the whole state; coprime to 64


def get_nonzero_scores(array):
    return {word: float(score) for word, score in enumerate(array) if score}


def assert_same_state(simulation, run):
    for a, agent in enumerate(run.agents):
        frequencies = agent.situation_frequency.get_values()
        expected = [
            (
                s.box,
                f,
                get_nonzero_scores(s.use),
                get_nonzero_scores(s.success),
                [(x.box, x.value) for x in s.leaves],
            )
            for s, f in zip(agent.situations, frequencies, strict=True)
        ]
        assert expected == [
            (s.intervals, s.frequency, s.use, s.success, [(x.intervals, x.value) for x in s.leaves])
            for s in simulation.situations(a)
        ]
    expected = [[-1 if word is None else word for word in words] for words in run.get_lexicons()]
    assert simulation.preferred_words().tolist() == expected


def describe_turn(run, agent):
    """Return the agent's row of a trace. None stands for a missing value or NaN."""
    (word, _), spaces = run.utterances[agent.id], run.world.spaces
    fields = run.world.get_traced_fields(agent)
    return {
        **{name: value if value == value else None for name, value in fields.items()},
        **({"role": run.roles[agent.id]} if run.prefixes[1:] else {}),
        **dict(zip(spaces.sensor_names, agent.sensors, strict=True)),
        "word": None if word is None else SYLLABLES[word],
        "heard": " ".join(SYLLABLES[word] for word in sorted(agent.heard)) or None,
        "belief": agent.belief,
        "trusts": agent.trusts,
        **dict(zip(spaces.action_names, agent.action, strict=True)),
        "reward": agent.reward,
    }


def assert_same_turns(simulation, run, step_count):
    trace = simulation.trace(step_count)
    rows = iter(np.where(trace.isna(), None, trace.to_numpy(object)))
    for step in range(run.step_index, run.step_index + step_count):
        run.run_step()
        for agent in run.agents:
            expected, row = describe_turn(run, agent), dict(zip(trace, next(rows), strict=True))
            differences = {n: (row[n], value) for n, value in expected.items() if value != row[n]}
            assert not differences, f"step {step}, agent {agent.id}: {differences}"


def list_arrays(run):
    return ["lexicon", *(f"{prefix}understanding" for prefix in run.prefixes)]


def assert_same_measures(measures, run):
    assert run.bins[0].keys() >= LEARNER_MEASURES.keys()
    for name in run.bins[0].keys() - set(list_arrays(run)).difference(measures):
        actual = np.asarray(measures[name])
        expected = np.array([values[name] for values in run.bins], actual.dtype)
        # The kernel sums logarithms in another order; all else is exact.
        tolerance = 2e-7 if name.endswith("mutual_information") else 0
        np.testing.assert_allclose(actual, expected, tolerance, tolerance**2, err_msg=name)


def create_reference_run(parameters, seed, network=None, rules=None, world=None):
    links = None if network is None else network.links.tolist()
    functions = load_rule_functions(Path(rules).read_text("utf-8")) if rules else {}
    world_text = world and Path(world).read_text("utf-8")
    return ReferenceRun(parameters, seed, links, functions, world_text, network and network.labels)


def assert_matches_reference(parameters, seed, network=None, rules=None, world=None):
    """`rules` and `world` are paths. A second simulation runs in one uninterrupted call."""
    options = {"network": network, "rules": rules, "world": world}
    traced, uninterrupted = (
        Simulation("lexicon-1998", seed, **options, **parameters) for _ in range(2)
    )
    run = create_reference_run(traced.parameters, seed, **options)
    for name in list_arrays(run):
        uninterrupted.history(name)  # starts recording
    while remaining_count := parameters["steps"] - run.step_index:
        assert_same_turns(traced, run, min(COMPARISON_INTERVAL, remaining_count))
        assert_same_state(traced, run)
    assert_same_state(uninterrupted.advance(), run)
    assert_same_measures(traced.measures(), run)
    arrays = {name: uninterrupted.history(name) for name in list_arrays(run)}
    assert_same_measures({**uninterrupted.measures(), **arrays}, run)
    return run
