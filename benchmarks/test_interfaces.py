"""The time and memory of each command and public function, at three input sizes."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import h5py
import pytest

import fastlex
from benchmarks import processes
from benchmarks.processes import time_call

SIZES = {"tiny": 0.002, "typical": 1, "ten times": 10}
SPEC = """preset = "concepts-1999"
seeds = {seeds}
set = {{ agents = 4, width = 14, steps = 4000, bin = 40, silent_steps = 1000 }}
vary = {{ duration = [2, 4, 8, 16, 32], visibility = [0.75, 0.8, 0.85, 0.95] }}
"""
BOUNDS = {"use_rate": [0.05, 0.2], "arrival": [0.05, 0.2], "value_rate": [0.05, 0.2]}

# Each job as a command and as a Python call. Both take their arguments from the fixture `inputs`.
JOBS = {
    "sweep": ("sweep {spec} -o new.h5", lambda inputs: fastlex.sweep(inputs.spec, out="new.h5")),
    "resume a tenth": (
        "sweep {spec} -o gaps.h5",
        lambda inputs: fastlex.sweep(inputs.spec, out="gaps.h5"),
    ),
    "grow by a tenth": (
        "sweep {spec} -o grown.h5 --seeds {grown_seed_count}",
        lambda inputs: fastlex.sweep(inputs.spec, out="grown.h5", seeds=inputs.grown_seed_count),
    ),
    "merge two halves": (
        "merge {low} {high} -o all.h5",
        lambda inputs: fastlex.merge([inputs.low, inputs.high], "all.h5"),
    ),
    "info; load a point": (
        "info {file}",
        lambda inputs: fastlex.load(inputs.file).success.sel(duration=8, visibility=0.8).values,
    ),
    "summary": ("summary {file}", lambda inputs: fastlex.summary(inputs.file)),
    "summary, versus and time-to": (
        "summary {file} --versus duration=2 --time-to coherence>=0.9 --hold 200",
        lambda inputs: fastlex.summary(
            inputs.file, versus={"duration": 2}, time_to="coherence>=0.9", hold=200
        ),
    ),
    "plot": ("plot {file} -o a.png", lambda inputs: fastlex.plot(inputs.file, "a.png")),
    "export CSV": ("export {file} -o a.csv", lambda inputs: fastlex.export(inputs.file, "a.csv")),
    "export Parquet": (
        "export {file} -o a.parquet",
        lambda inputs: fastlex.export(inputs.file, "a.parquet"),
    ),
    "sensitivity": ("sensitivity {sobol}", lambda inputs: fastlex.sensitivity(inputs.sobol)),
    "run": (
        "run lexicon-1998 --set agents=7 --set steps={steps}",
        lambda inputs: fastlex.Simulation("lexicon-1998", agents=7, steps=inputs.steps).advance(),
    ),
    "replay": ("replay {long}", lambda inputs: fastlex.replay(inputs.long)),
    "trace": (
        "replay {long} --trace 0:{steps} -o a.csv",
        lambda inputs: fastlex.replay(inputs.long, step=0).trace(inputs.steps),
    ),
    "timed noise on an edge list": (
        "sweep lexicon-1998 --network {edges} --set noise@3000=0.2 --set steps=4000 --seeds 2",
        lambda inputs: fastlex.sweep(
            "lexicon-1998", network=inputs.edges, seeds=2, steps=4000, **{"noise@3000": 0.2}
        ),
    ),
}


@pytest.fixture(scope="module", params=SIZES)
def inputs(request, tmp_path_factory):
    directory, scale = tmp_path_factory.mktemp("inputs"), SIZES[request.param]
    seeds, agents = max(2, round(500 * scale)), 4 + round(900 * scale)
    inputs = SimpleNamespace(
        size=request.param,
        spec=directory / "spec.toml",
        edges=directory / "edges.csv",
        grown_seed_count=seeds * 11 // 10 + 1,
        steps=round(50_000 * scale),
        **{name: directory / f"{name}.h5" for name in ("low", "high", "file", "sobol", "long")},
    )
    inputs.edges.write_text(
        "".join(f"{a},{(a * k + 1) % agents}\n" for a in range(agents) for k in (1, 7))
    )
    inputs.spec.write_text(SPEC.format(seeds=seeds))
    fastlex.sweep(inputs.spec, seeds=range(seeds // 2), out=inputs.low)
    fastlex.sweep(inputs.spec, seeds=range(seeds // 2, seeds), out=inputs.high)
    fastlex.merge([inputs.low, inputs.high], inputs.file)
    design = {
        "kind": "saltelli",
        "samples": 2 ** round(2000 * scale).bit_length(),
        "bounds": BOUNDS,
    }
    fastlex.sweep(
        "concepts-1999", design=design, seeds=1, steps=1000, silent_steps=500, out=inputs.sobol
    )
    fastlex.sweep("lexicon-1998", seeds=1, agents=7, steps=inputs.steps, out=inputs.long)
    yield inputs
    shutil.rmtree(directory)


@pytest.fixture
def job(request, inputs):
    command, call = JOBS[request.param]
    for name in ("grown.h5", "gaps.h5"):
        if name in command:
            shutil.copy(inputs.file, name)
    if "gaps.h5" in command:
        with h5py.File("gaps.h5", "r+") as file:
            file["done"][::10] = 0
    yield SimpleNamespace(
        name=request.param, command=command.format(**vars(inputs)), call=lambda: call(inputs)
    )
    for path in Path().glob("*.*"):
        path.unlink()


for_each_job = pytest.mark.parametrize("job", JOBS, indirect=True)


@for_each_job
def test_command(run_once, record_cell, job, inputs):
    record_cell(
        "commands", job.name, inputs.size, run_once(lambda: processes.run_fastlex(job.command))
    )


@for_each_job
def test_call(run_once, record_cell, job, inputs):
    for name in fastlex.__all__:
        getattr(fastlex, name)  # imports are not timed
    record_cell("calls", job.name, inputs.size, f"{run_once(lambda: time_call(job.call)):.2f} s")


@pytest.mark.parametrize(
    ("row", "command"),
    [("reproduce", "reproduce -o out"), ("animate", "run concepts-1999 --animate a.gif")],
)
def test_commands_of_one_size(run_once, record_cell, row, command):
    record_cell("commands", row, "typical", run_once(lambda: processes.run_fastlex(command)))
