"""`reproduce`: the verdicts, their values, and its output files."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from helpers import enable_specialization, mark_unfinished

import fastlex
from fastlex.analysis.intervals import Estimate
from fastlex.papers.claims import FAILS, HOLDS, UNDECIDED, Claim, evaluate_claims_1998
from fastlex.papers.table import summarize_verdicts

SEED_COUNT = 128
# Value and verdict with SEED_COUNT runs, then babble's value and verdict
EXPECTED_1998 = {
    "Trees split only S3, into four situations": (0.964, HOLDS, 0.964, HOLDS),
    "Success drops when signalling starts": (0.051, UNDECIDED, 0.064, HOLDS),
    "Success then recovers": (0.035, HOLDS, -0.092, FAILS),
    "Success ends only slightly lower": (-0.009, HOLDS, 0.124, FAILS),
    "Signals decide about half of the turns": (0.575, HOLDS, 0.408, HOLDS),
    "Coherence rises before specificity": (0.875, HOLDS, 0.312, FAILS),
    "Coherence and specificity both reach 1 for a while": (0.961, HOLDS, 0.000, FAILS),
    "Coherence then varies between 0.8 and 1": (0.999, HOLDS, 0.036, FAILS),
    "Feedback is what repairs homonyms": (0.676, HOLDS, 0.016, FAILS),
    "The words inform": (1.407, HOLDS, 0.017, FAILS),
    "The lexicon lasts": (0.010, HOLDS, 0.592, FAILS),
}
# Value and verdict. The undecided tests hold with the default 1,000 seeds.
EXPECTED_1999 = {
    "At duration 1, well under 1/3 of guesses are right": (0.007, HOLDS),
    "From duration 3, more than 1/3 are right": (0.749, HOLDS),
    "The share rises with duration": (0.251, HOLDS),
    "At duration 10, guesses are perfect": (1.000, HOLDS),
    "At duration 20, guesses are perfect": (0.992, UNDECIDED),
    "At duration 50, guesses are perfect": (0.993, UNDECIDED),
    "Read loosely: at duration 10, they are nearly perfect": (1.000, HOLDS),
    "Duration 10 converges faster than 3": (0.002, UNDECIDED),
    "Duration 20 converges faster than 10": (0.096, HOLDS),
    "Duration 50 converges faster than 20": (0.188, HOLDS),
}


@pytest.fixture(scope="module")
def reproduced(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("papers")
    with enable_specialization():
        return output_directory, fastlex.reproduce(output_directory, seeds=SEED_COUNT).set_index(
            "claim"
        )


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (0.45, 0.55, HOLDS),
        (0.35, 0.45, UNDECIDED),
        (0.1, 0.3, FAILS),
        (0.7, 0.8, FAILS),
        (np.nan, np.nan, UNDECIDED),
    ],
)
def test_a_verdict_needs_the_whole_interval(low, high, verdict):
    assert Claim("", "", Estimate((low + high) / 2, low, high, 9), 0.4, 0.6).verdict == verdict


def test_verdicts_and_values_match_expected(reproduced):
    table = reproduced[1]
    assert len(table) == len(EXPECTED_1998) + len(EXPECTED_1999) == 21
    assert table["preset"].unique().tolist() == ["paper-1998", "paper-1999"]
    for claim, expected in EXPECTED_1998.items():
        actual = table.loc[claim, ["value", "verdict", "babble", "babble_verdict"]]
        assert tuple(actual) == pytest.approx(expected, abs=0.001), claim
    for claim, expected in EXPECTED_1999.items():
        actual = table.loc[claim, ["value", "verdict"]]
        assert tuple(actual) == pytest.approx(expected, abs=0.001), claim


def test_verdict_summary_counts_only_tests_that_hold(reproduced):
    table = reproduced[1]
    assert summarize_verdicts(table) == (
        "17 of 21 tests hold (0 failed, 4 undecided). More seeds may decide those."
    )
    assert summarize_verdicts(table.assign(verdict=FAILS)).endswith("(21 failed, 0 undecided).")
    assert summarize_verdicts(table.assign(verdict=HOLDS)) == "All 21 tests hold."


@pytest.mark.parametrize(
    ("preset", "test_count", "claim", "expected", "figure_names"),
    [
        ("lexicon-1998", 11, "Success drops", 0.035, ["lexicon", "success", "tree"]),
        ("concepts-1999-literal", 10, "At duration 1,", 0.042, ["benefit"]),
    ],
)
def test_preset_option_tests_only_that_presets_paper(
    cli, preset, test_count, claim, expected, figure_names
):
    with enable_specialization():
        lines = cli(f"reproduce -o . --seeds 32 --preset {preset}").splitlines()
    assert any(f" of {test_count} tests hold" in line for line in lines)
    (claim_index,) = (index for index, line in enumerate(lines) if claim in line)
    assert float(lines[claim_index + 2].split()[1]) == pytest.approx(expected, abs=0.012)
    assert [path.stem for path in Path().glob("*.h5")] == [preset]
    assert sorted(path.stem for path in Path().glob("*.png")) == figure_names


@pytest.mark.parametrize(
    ("preset", "message"),
    [
        ("paper-199", "Unknown preset"),
        (["paper-1999", "concepts-1999"], "both presets of the 1999 paper"),
        ([], "preset"),
    ],
)
def test_invalid_presets_are_rejected_before_any_output(preset, message):
    with pytest.raises(fastlex.FastlexError, match=message):
        fastlex.reproduce("out", preset=preset)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("preset", "name"), [("concepts-1999", "tree.png"), ("lexicon-1998", "benefit.pdf")]
)
def test_directory_with_the_other_papers_figures_is_rejected(preset, name):
    Path(name).touch()
    with pytest.raises(fastlex.FastlexError, match=f"{name} is a figure of the"):
        fastlex.reproduce(".", preset=preset, seeds=1, overwrite=True)
    assert list(Path().iterdir()) == [Path(name)]


def test_claims_1998_on_synthetic_series():
    def build_series(*values_and_lengths):
        return np.repeat(values_and_lengths[::2], values_and_lengths[1::2])

    series = {
        "ideal_trees": [build_series(0, 9, 1, 1, 0, 90), build_series(0, 9, 0.5, 1, 0, 90)],
        "success": [build_series(0, 5, 0.9, 5, 0.7, 5, 0, 35, 0.85, 50)] * 2,
        "signal_use": [build_series(0, 50, 0.45, 50)] * 2,
        "coherence": [build_series(0, 20, 1, 70, 0.75, 10), build_series(0, 40, 1, 60)],
        "specificity": [
            build_series(0, 30, 1, 10, 0.5, 60),
            build_series(0, 30, 1, 19, 0.5, 1, 0, 50),
        ],
        "mutual_information": [build_series(0, 50, 1.5, 50)] * 2,
        "word_change": [build_series(1, 50, 0.25, 50)] * 2,
    }
    runs = xr.Dataset(
        {name: (("seed", "step"), np.float32(values)) for name, values in series.items()},
        {"step": np.arange(200, 20_001, 200)},
    )
    values = [
        claim.estimate.value for claim in evaluate_claims_1998("paper-1998", runs, runs * 0.2)
    ]
    assert values == pytest.approx(
        [0.75, 0.2, 0.05, 0.05, 0.45, 0.5, 0.5, 0.9, 0.2, 1.5, 0.25], 1e-5
    )


def test_only_requested_seeds_are_used_and_edited_output_is_kept(reproduced, cli):
    shutil.copytree(reproduced[0], "out")
    for path in Path("out").glob("*.h5"):
        mark_unfinished(path, np.s_[16:])
    Path("out/claims.md").write_text("my notes")
    assert "claims.md exists and differs" in cli("reproduce -o out --seeds 2", status=1)
    assert Path("out/claims.md").read_text() == "my notes"
    output = cli("reproduce -o out --seeds 2 --overwrite")
    assert "with 2 runs per setting" in Path("out/claims.md").read_text()
    assert "babble gives" in output
    verdicts = {line.split()[0] for line in output.splitlines() if "are perfect" in line}
    assert verdicts == {"UNDECIDED"}


@pytest.mark.parametrize("flag", ["", "--overwrite"])
def test_release_1_file_is_rejected_and_kept(cli, flag):
    old, path = Path(__file__).parent / "data" / "format-1.h5", Path("paper-1998.h5")
    shutil.copy(old, path)
    output = cli(f"reproduce -o . {flag}", status=1)
    assert "made by release 1" in output and "Choose another directory" in output
    assert list(Path().iterdir()) == [path] and path.read_bytes() == old.read_bytes()


def test_feedback_to_every_heard_word_can_give_right_guesses():
    runs = fastlex.sweep("concepts-1999-figure2", vary={"duration": [1, 10, 50]}, seeds=32)
    first, *later = fastlex.summary(runs, measure="right_share", after=35_000)["value"]
    assert first < 1 / 3 and min(later) > 0.95
