"""Parsing and validation of flags and TOML specs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SHORT_RUN_FLAGS, assert_same_runs

import fastlex
from fastlex import FastlexError
from fastlex.config.spec_files import load_study
from fastlex.simulation import devices

SWEEP = "sweep concepts-1999"


def parse_varied_values(name, value):
    return load_study("concepts-1999", vary={name: value}).points.columns[name].tolist()


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("visibility", "0.2:0.3:0.025", [0.2, 0.225, 0.25, 0.275, 0.3]),
        ("duration", "10, 1,3,", [1, 3, 10]),
        ("duration", "1:3:1,1e4,20_000", [1, 2, 3, 10_000, 20_000]),
        ("duration", "[1, 2]", [1, 2]),
        ("duration", np.array([2.0, 1.0]), [1, 2]),
        ("duration", range(1, 3), [1, 2]),
        ("duration", 7, [7]),
        ("agents", "log:2:200:3", [2, 20, 200]),
        ("noise", "0,log:1e-3:0.1:3", [0, 0.001, 0.01, 0.1]),
        ("duration", "1,100", [1, 100]),
        ("noise", np.arange(0, 0.4, 0.1), [0, 0.1, 0.2, 0.3]),
        ("noise", np.arange(0.3, -0.01, -0.1), [0, 0.1, 0.2, 0.3]),
        ("noise", np.arange(0.9, 0.9995, 0.001), [n / 1000 for n in range(900, 1000)]),
        ("noise", np.float32([0.1, 0.7]), [0.1, 0.7]),
        ("noise", [1 / 3, 1e-20, 0.1 * 7], [1e-20, 1 / 3, 0.7]),
        ("duration", np.geomspace(1, 64, 7), [1, 2, 4, 8, 16, 32, 64]),
        ("memory", "True,no", [False, True]),
    ],
)
def test_values(name, value, expected):
    assert parse_varied_values(name, value) == expected


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (3, [0, 1, 2]),
        ("2e0", [0, 1]),
        ("5:7", [5, 6]),
        ([9], [9]),
        ({9, 4}, [4, 9]),
        ("9,", [9]),
        ("8,1:3", [1, 2, 8]),
        (range(4, 9, 4), [4, 8]),
        (f"{2**63 - 1}:{2**63}", [2**63 - 1]),
    ],
)
def test_seeds(value, expected):
    assert load_study("concepts-1999", seeds=value).seeds.tolist() == expected


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sweep concept-1999", "Did you mean 'concepts-1999'"),
        ("sweep fig4.h5", "is a result file, not a spec"),
        ("sweep missing.toml", "Cannot read missing.toml: No such file"),
        (f"{SWEEP} --set durration=3", "'durration'. Did you mean 'duration'"),
        (f"{SWEEP} --set agents=10001", "agents must be from 1 to 10,000"),
        (f"{SWEEP} --set agents=2.5", "agents must be an integer"),
        (f"{SWEEP} --set agents", "--set takes name=value"),
        (f"{SWEEP} --set agents=2 --set agents=3", "agents is given twice"),
        (f"{SWEEP} --set agents=2,3", "agents must be a number"),
        (f"{SWEEP} --set use_rate=nan", "use_rate must be a finite"),
        (f"{SWEEP} --set use_rate=1e999999999", "use_rate must be a finite"),
        (f"{SWEEP} --set memory=2", "memory must be true or false"),
        (f"{SWEEP} --set steps=1e8 --set bin=1", "Use a larger bin"),
        (
            f"{SWEEP} --set feedback_rate=0.5 --vary inhibition=1,3",
            "feedback_rate times inhibition",
        ),
        (f"{SWEEP} --vary visibility=0:1:0", "visibility=0:1:0 must rise"),
        (f"{SWEEP} --vary visibility=1:0:0.1", "visibility=1:0:0.1 must rise"),
        (f"{SWEEP} --vary visibility=0:1:-0.1", "visibility=0:1:-0.1 must rise"),
        (f"{SWEEP} --vary visibility=0:1", "visibility=0:1 is not a range"),
        (f"{SWEEP} --vary visibility=0:inf:1", "visibility's range must be a finite"),
        (f"{SWEEP} --vary visibility=0:1:1e-12", "visibility=0:1:1e-12 has more than"),
        (f"{SWEEP} --vary noise=log:0:1:3", "noise=log:0:1:3 must rise from a start above 0"),
        (f"{SWEEP} --vary duration=", "duration has an empty list"),
        (f"{SWEEP} --vary duration=1,2,1.0", "duration has the value 1 more than once"),
        (f"{SWEEP} --vary duration=1,2 --set duration=3", "duration is both set and varied"),
        (f"{SWEEP} --vary steps=10,20", "steps is the same for a whole sweep"),
        (f"{SWEEP} --vary silent_steps=1,000", "has 1,000, but commas separate values"),
        (f"{SWEEP} --vary noise=0,05", "has 0,05, but commas separate values"),
        (f"{SWEEP} --set steps=10,000", "without commas"),
        (f"{SWEEP} --seeds 0:1,000", "without commas"),
        (f"{SWEEP} --seeds 10 --seeds 20", "10 may be a count or a seed"),
        (f"{SWEEP} --points a.csv --points=b.csv", "--points is given twice"),
        (f"{SWEEP} --set agents=4 --vary groups=2,5", "groups=5 is more than agents=4"),
        ("sweep lexicon-1998-feedback", "has been removed: use lexicon-1998."),
        (f"{SWEEP} --seeds 0", "number of seeds must be an integer from 1"),
        (f"{SWEEP} --seeds 2.5", "number of seeds must be an integer"),
        (f"{SWEEP} --seeds 9:3", "seeds 9:3 is empty"),
        (f"{SWEEP} --seeds 1,000", "without commas"),
        (f"{SWEEP} --seeds 1,500", "without commas"),
        (f"{SWEEP} --seeds 0:5,3", "seeds has 3 twice"),
        (f"{SWEEP} --seeds 1e12", "seeds make 1,000,000,000,000 runs"),
        (
            f"{SWEEP} --seeds 1e6 --vary duration=1:1e6:1",
            "values of duration make 1,000,000,000,000 runs",
        ),
        (f"{SWEEP} --measures coherance", "Did you mean 'coherence'"),
        (f"{SWEEP} --threads 0", "threads must be an integer"),
        (f"{SWEEP} --device tpu", "Unknown device 'tpu'"),
        (f"{SWEEP} -o nowhere/a.h5", "the directory nowhere does not exist"),
        (f"{SWEEP} -o .", "it is a directory"),
        ("run lexicon-1998 --seed -1", "seed must be an integer"),
        ("run lexicon-1998 --set seed=1", "Unknown parameter 'seed'"),
    ],
)
def test_bad_input_is_refused_before_anything_is_compiled_or_written(
    cli, monkeypatch, command, message
):
    monkeypatch.setattr(devices, "_create_registry", lambda *_: pytest.fail("reached the compiler"))
    assert message in cli(command, status=1)
    assert not list(Path().iterdir())


SPEC = 'preset = "concepts-1999"\nseeds = 3\n[set]\nagents = 20\n[vary]\nduration = [1, 3]\n'


def load_spec_text(text, **flags):
    Path("study.toml").write_text(text, encoding="utf-8", newline="")
    return load_study("study.toml", **flags)


def test_flags_override_a_spec():
    study = load_spec_text(SPEC, seeds="5", set={"duration": "7"}, vary={"agents": "2,3"})
    assert (study.shape, study.fixed_values["duration"], list(study.points.columns)) == (
        (5, 2),
        7,
        ["agents"],
    )


def test_spec_with_byte_order_mark_and_crlf():
    study = load_spec_text("\ufeff" + SPEC.title().replace("\n", "\r\n\r\n"))
    assert (study.shape, study.fixed_values["agents"], study.preset) == (
        (3, 2),
        20,
        "concepts-1999",
    )


DESIGN = 'preset = "lexicon-1998"\n[design]\nkind = "{}"\nsamples = {}\n[design.bounds]\n{}\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SPEC.replace("seeds", "seads"), "'seads'. Did you mean 'seeds'"),
        (SPEC.replace("[set]\n", ""), r"agents.*\[set\]"),
        (SPEC + "seeds = 4", "seeds.*above the first"),
        (SPEC.replace("[1, 3]", "[]"), "duration has an empty list"),
        (SPEC.replace("[1, 3]", "[1, 3"), "not valid TOML"),
        (SPEC.replace("[1, 3]", "[[1], [3]]"), "duration must be a number"),
        (SPEC.replace("20", "true"), "agents must be a number"),
        (SPEC + "agents = [1, 2]", "agents is both set and varied"),
        (SPEC + "noise@100 = [0, 1]", "Put a timed name in quotes"),
        (SPEC + "memory = [True]", "in lower case"),
        (SPEC + "noise = 0:1:0.5", "Put text and ranges in quotes"),
        (SPEC + "noise = 0,5", "without commas"),
        (SPEC.replace('"', "\u201d"), "straight quotes"),
        (r'points = "C:\Users\a.csv"', "Write a path with /"),
        ("seeds = 3", "needs a preset"),
        ('preset = "lexicon-1998"\nset = 3', "set must be a table"),
        (SPEC + "[[point]]\nwords = 4\n[[point]]\nwords = 4", "Point 2 repeats"),
        (SPEC + "[[point]]\nwords = 1", "Point 1: words must be from"),
        (DESIGN.format("sobol", 100, "noise = [0, 1]"), "power of 2, such as 128"),
        (DESIGN.format("sobel", 8, "noise = [0, 1]"), "Did you mean 'sobol'"),
        (DESIGN.format("sobol", 8, "noise = [1, 0]"), "bounds of noise must rise"),
        (DESIGN.format("sobol", 8, "noise = 1"), r"bounds of noise must be \[low, high\]"),
        (DESIGN.format("sobol", 8, ""), "design needs bounds"),
    ],
)
def test_bad_specs(text, message):
    with pytest.raises(FastlexError, match=message):
        load_spec_text(text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_spec_in_any_unicode_encoding(encoding):
    Path("study.toml").write_text("# Müller\n" + SPEC, encoding=encoding)
    assert load_study("study.toml").fixed_values["agents"] == 20


def test_a_spec_in_a_legacy_encoding():
    Path("study.toml").write_text("# Müller\n" + SPEC, encoding="cp1252")
    with pytest.raises(FastlexError, match="Save it as UTF-8"):
        load_study("study.toml")


@pytest.mark.parametrize(
    ("flags", "seeds", "measures"),
    [
        ("--seeds 2 --measures accuracy --measures success", [0, 1], {"accuracy", "success"}),
        ("--seeds 7:9 --seeds 1,3 --measures success,", [1, 3, 7, 8], {"success"}),
    ],
)
def test_repeated_flags_accumulate(cli, flags, seeds, measures):
    cli(f"{SWEEP} {flags} {SHORT_RUN_FLAGS} -o a.h5")
    with fastlex.load("a.h5") as results:
        assert results.seed.values.tolist() == seeds
        assert results.data_vars.keys() & {"accuracy", "success", "coherence"} == measures


def test_points_from_a_data_frame_cross_with_a_grid():
    frame = pd.DataFrame({"agents": [3, 2], "width": [6, 4]})
    points = load_study("concepts-1999", points=frame, vary={"delay": [0, 1]}).points
    assert [tuple(points.get_values(i).values()) for i in range(4)] == [
        (3, 6, 0),
        (3, 6, 1),
        (2, 4, 0),
        (2, 4, 1),
    ]


def test_a_latin_hypercube_fills_every_stratum():
    columns = load_spec_text(
        DESIGN.format("lhs", 20, 'noise = [0, 1]\nagents = [1, 4]\nuse_rate = "log:1e-4:1"')
    ).points.columns
    assert sorted((columns["noise"] * 20).astype(int)) == list(range(20))
    assert np.bincount(columns["agents"]).tolist() == [0, 5, 5, 5, 5]
    assert np.histogram(np.log10(columns["use_rate"]), 4, (-4, 0))[0].tolist() == [5] * 4


@pytest.mark.parametrize(
    "text",
    [
        SPEC + 'noise = "0,log:1e-5:0.1:3"\nmemory = [true]',
        SPEC + "[[point]]\nwords = 4\n[[point]]\nwidth = 3",
        DESIGN.format("saltelli", 4, 'noise = "log:1e-5:1"\nmemory = [false, true]'),
        'preset = "lexicon-1998"\nmeasures = ["accuracy"]',
    ],
)
def test_exported_spec_reproduces_the_file(cli, text):
    Path("first.toml").write_text(text)
    cli(f"sweep first.toml --seeds 4,7:9 {SHORT_RUN_FLAGS}")
    Path("second.toml").write_text(cli("info first.h5 --spec"))
    cli("sweep second.toml")
    assert_same_runs(fastlex.load("first.h5"), fastlex.load("second.h5"))
    assert "already has these runs" in cli("sweep second.toml -o first.h5")
