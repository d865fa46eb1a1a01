"""The engine's measures and tests against the papers' tables and other libraries."""

from collections import Counter
from itertools import combinations, product
from types import SimpleNamespace

import numpy as np
import pytest
from cases import get_preset_values
from reference.trees import compute_ks_distance, score_split
from scipy import stats
from sklearn.metrics import mutual_info_score

import fastlex
from fastlex.kernels.model import splitting
from fastlex.model.rules import Rules
from fastlex.model.words import SYLLABLES
from fastlex.simulation.batch_runner import BatchRunner

PI, PA, PO, PU, LU = range(5)
# Table 1 of de Jong (1998): the preferred words of four agents for four meanings
TABLE_1 = [[PI, PA, PO, PU], [PI, PA, PA, PA], [LU, PA, PO, PU], [PI, PA, PO, PA]]


def measure_lexicons(lexicons):
    """Grow ideal trees in silence, write the words into them, and let the engine close a bin."""
    parameters = get_preset_values(
        "concepts-1999", agents=len(lexicons), duration=3, silent_steps=4999
    )
    names = ["ideal_trees", "coherence", "specificity"]
    engine = BatchRunner(parameters | {"steps": 5000}, np.array([0]), names, Rules(), None).engine
    engine.advance(4999)
    state = engine.get_state()
    state.view_field("run", "slot_count")[...], state.view_field("slot", "word")[..., :5] = (
        5,
        range(5),
    )
    use = state.read_field("association", "use")
    for agent, words in enumerate(lexicons):
        for situation, low in enumerate(state.read_field("situation", "low")[0, agent, :4]):
            if (word := words[engine.world.unpack_sensors(low)[2]]) is not None:
                use[:, agent, situation, word] = 1
    state.write_field("association", "use", use)
    engine.advance(1)
    ideal, coherence, specificity = engine.get_series()[:, 0, 0]
    assert ideal == 1
    return coherence, specificity


def test_table_1_coherence():
    assert measure_lexicons(TABLE_1)[0] == 0.75


def test_table_2_specificity():
    assert [round(measure_lexicons([words])[1], 2) for words in TABLE_1] == [1, 0.5, 1, 0.83]


def test_a_meaning_without_a_word():
    assert measure_lexicons([[PI, PA, PO, None], [PI, PA, PO, None]]) == (0.75, 0.5)


def draw_histograms(rng, max_count, concentration):
    """Return two arrays of sample counts for 2 to 8 reward levels."""
    weights = [concentration] * rng.integers(2, 9)
    return [rng.multinomial(rng.integers(1, max_count), rng.dirichlet(weights)) for _ in range(2)]


def count_by_level(histogram):
    return Counter(dict(enumerate(histogram.tolist())))


def test_ks_distance_equals_scipy():
    rng = np.random.default_rng(0)
    for _ in range(200):
        histograms = draw_histograms(rng, 300, 0.5)
        samples = (np.repeat(np.arange(len(counts)), counts) for counts in histograms)
        expected = stats.ks_2samp(*samples, method="asymp").statistic
        actual = compute_ks_distance(*map(count_by_level, histograms))
        assert actual == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("max_count", [5, 300, 10**8])
def test_early_exit_never_rejects_a_qualifying_split(max_count, monkeypatch):
    """The kernel's function runs uncompiled here, on an array of counts."""
    monkeypatch.setattr(splitting, "count_samples", lambda _, counts: counts.sum())
    monkeypatch.setattr(splitting, "count_up_to", lambda _, counts, level: counts.cumsum()[level])

    def may_split(counts, min_score):
        run = SimpleNamespace(level_count=len(counts), split_score=np.float32(min_score))
        return splitting._may_split.py_func(run, run, counts)

    rng, rejected_count = np.random.default_rng(0), 0
    for _ in range(300):
        histograms = draw_histograms(rng, max_count, 0.1)
        thresholds = SimpleNamespace(split_distance=0, split_score=0)
        score = score_split(thresholds, *map(count_by_level, histograms))
        assert may_split(sum(histograms), score)
        rejected_count += not may_split(sum(histograms), 1.1 * score)
    assert rejected_count > 30


def test_concept_agreement_equals_enumeration_of_input_pairs():
    options = {"agents": 4, "width": 5, "steps": 400, "bin": 400, "split_score": 0.8}
    simulation = fastlex.Simulation("concepts-1999", 3, split_distance=0.1, **options).advance()
    inputs, is_together = list(product(range(5), range(3), range(4))), []
    for agent in range(4):
        boxes = [set(product(*situation.intervals)) for situation in simulation.situations(agent)]
        labels = np.array([[values in box for box in boxes].index(True) for values in inputs])
        is_together.append(labels[:, np.newaxis] == labels)
    expected = np.mean([first == second for first, second in combinations(is_together, 2)])
    assert 0.5 < expected < 0.99
    assert simulation.measures()["concept_agreement"].item() == pytest.approx(expected)


@pytest.mark.parametrize("changes", [{}, {"predators": 6, "noise": 0.05}, {"turnover": 0.001}])
def test_mutual_information_equals_scikit_learn(changes):
    options = {"steps": 4000, "bin": 1000, "silent_steps": 900} | changes
    swept = fastlex.sweep("concepts-1999", seeds=[7], measures="all", **options).sel(seed=7)
    trace = fastlex.Simulation("concepts-1999", 7, **options).trace(4000).dropna(subset="word")
    bins = [turns for _, turns in trace.groupby(trace["step"] // 1000)]
    expected = [mutual_info_score(turns["predator"], turns["word"]) / np.log(2) for turns in bins]
    np.testing.assert_allclose(swept.mutual_information, expected, rtol=1e-6, atol=1e-9)
    assert swept.words_in_use.values.tolist() == [turns["word"].nunique() for turns in bins]


def test_counted_frequencies_do_not_stall_in_long_runs():
    """With rate 1/t a frequency is a plain count, which the world's averages predict."""
    run = fastlex.Simulation(
        "concepts-1999",
        agents=1,
        situation_rate=0,
        visibility=1,
        steps=10**7,
        bin=10**7,
        communication=False,
    )
    frequencies = [situation.frequency for situation in run.advance().situations()]
    assert sum(frequencies) == pytest.approx(1, abs=1e-4)
    assert frequencies == pytest.approx([1 / 2, 1 / 6, 1 / 6, 1 / 6], abs=2e-3)


def test_agent_draws_are_uniform_and_independent():
    trace = fastlex.Simulation("concepts-1999", split_score=1000, agents=3).trace(20_000)
    actions = (3 * trace["A1"] + trace["A2"]).to_numpy().reshape(-1, 3)
    for first, second in (
        (actions[:, 0], actions[:, 1]),
        (actions[:, 0], actions[:, 2]),
        (actions[1:, 0], actions[:-1, 1]),
    ):
        assert stats.chisquare(np.bincount(9 * first + second, minlength=81)).pvalue > 0.001


def test_syllables_are_distinct_and_none_reads_as_missing():
    assert SYLLABLES[:3] == ("KI", "TA", "BU")
    assert len(set(SYLLABLES) - {"NA"}) == 100
