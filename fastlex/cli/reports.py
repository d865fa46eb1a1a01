"""What the commands print about result files, plans and parameters."""

import shutil
from pathlib import Path

import numpy as np

from fastlex.analysis.quantities import describe_derived_measures
from fastlex.analysis.summaries import compute_means
from fastlex.cli.display import (
    format_count,
    format_number,
    print_stdout,
    print_table,
    truncate_text,
)
from fastlex.cli.role_reports import print_role_means
from fastlex.config.seeds import format_seed_ranges
from fastlex.config.study import Study
from fastlex.errors import FastlexError
from fastlex.model.measures import ARRAY_MEASURES, FINAL_STATE, SITUATION_INTERVALS
from fastlex.model.parameters import BASE_PRESETS, PRESET_VARIANTS
from fastlex.model.worlds import DEFAULT_WORLD, World
from fastlex.parsing.values import format_value
from fastlex.storage.reader import REPAIR_HINT, ResultFile
from fastlex.storage.schema import estimate_file_bytes
from fastlex.sweeps.estimates import estimate_resources
from fastlex.sweeps.jobs import Job
from fastlex.sweeps.planning import Plan
from fastlex.sweeps.progress import format_duration
from fastlex.sweeps.resources import get_usable_memory
from fastlex.sweeps.sweep import SweepStatistics
from fastlex.utils.files import format_size

SHOWN_POINTS, SHOWN_GAPS = 16, 5
SUMMARY_MEASURES = ("success", "signal_use", "coherence", "specificity", "situations")
START_BYTES = 110e6  # Python and its libraries


def build_parameter_table(world: World = DEFAULT_WORLD) -> tuple[list[str], list[tuple[str, ...]]]:
    presets = list(map(world.get_preset_values, BASE_PRESETS))
    rows = [
        (
            name,
            *(format_value(preset[name]) for preset in presets),
            parameter.range_text,
            parameter.source,
            parameter.description,
        )
        for name, parameter in world.parameter_table.items()
    ]
    return ["parameter", *BASE_PRESETS, "range", "source", "meaning"], rows


def build_variant_table() -> tuple[list[str], list[tuple[str, ...]]]:
    rows: list[tuple[str, ...]] = [
        (name, base_bytes, ", ".join(f"{n}={format_value(value)}" for n, value in changes.items()))
        for name, (base_bytes, changes) in PRESET_VARIANTS.items()
    ]
    return ["further preset", "starts from", "changes"], rows


def build_measure_table(world: World = DEFAULT_WORLD) -> tuple[list[str], list[tuple[str, ...]]]:
    rows: list[tuple[str, ...]] = [
        (name, "by default" if measure.is_default else "on request", measure.description)
        for name, measure in world.measure_table.items()
    ]
    rows += [(name, "on request", array.description) for name, array in ARRAY_MEASURES.items()]
    rows += [(SITUATION_INTERVALS, "on request", FINAL_STATE[SITUATION_INTERVALS][2])]
    rows += [(name, "derived", text) for name, text in describe_derived_measures(world).items()]
    return ["measure", "recorded", "meaning"], rows


def print_sweep_summary(statistics: SweepStatistics, request: Study, out: Path) -> None:
    if statistics.run_count:
        rate = f"{statistics.agent_steps / statistics.seconds / 1e6:,.0f} million agent-steps/s"
        runs, time = format_count(statistics.run_count, "run"), format_duration(statistics.seconds)
        print_stdout(f"Computed {runs} in {time} ({rate}) into {out}.")
    else:
        print_stdout(f"{out} already has these runs.")
    with ResultFile(out) as file:
        if other_count := int(file.done.sum()) - request.run_count:
            print_stdout(
                f"The file has {format_count(other_count, 'other run')} too, "
                "which the means include."
            )
        _print_means(file)
        print_missing_runs(file)


def _print_means(file: ResultFile) -> None:
    study = file.study
    points = np.arange(min(len(study.points), SHOWN_POINTS))
    names = [*SUMMARY_MEASURES, *list(study.world.shares)[:1]]
    window, means = compute_means(file, points, names)
    labels = {"point": points} if study.points.design else study.points.columns
    columns = {name: list(map(format_value, values[points])) for name, values in labels.items()}
    label_columns = dict(columns)
    columns |= {"runs": [f"{runs:,}" for runs in file.done[:, points].sum(axis=0)]}
    columns |= {
        name: list(map(format_number, v))
        for name, v in means.items()
        if "." not in name and not np.isnan(v).all()
    }
    print_stdout(f"\nMeans over {window}:")
    print_table(list(columns), zip(*columns.values(), strict=True))
    print_role_means(file, points, label_columns, names)
    if hidden_count := len(study.points) - len(points):
        print_stdout(f"... and {format_count(hidden_count, 'more point')}; see fastlex summary.")


def print_missing_runs(file: ResultFile) -> None:
    incomplete_points = np.flatnonzero(~file.done.all(axis=0))
    if not len(incomplete_points):
        return
    print_stdout(
        f"{format_count(int((~file.done).sum()), 'run')} missing, "
        f"at {format_count(len(incomplete_points), 'point')}:"
    )
    for point in incomplete_points[:SHOWN_GAPS]:
        seeds = truncate_text(format_seed_ranges(file.study.seeds[~file.done[:, point]]))
        print_stdout(
            f"  {file.study.points.format_label(point) or 'the only point'}: seeds {seeds}"
        )
    print_stdout(
        "To compute them, sweep the spec that `fastlex info FILE --spec` prints, into this file."
    )


def print_estimates(job: Job, out: Path, threads: int) -> None:
    plan = Plan(job.study, job.pending_mask, "cpu", threads, get_usable_memory())
    seeds, points = job.study.shape
    size, free = (
        estimate_file_bytes(job.study, job.situation_capacity),
        shutil.disk_usage(out.parent).free,
    )
    shape = f"{format_count(points, 'point')} x {format_count(seeds, 'seed')}"
    print_stdout(f"Runs:   {job.study.run_count:,} ({shape}), {plan.run_count:,} to compute")
    print_stdout(f"Disk:   {format_size(size)}, with {format_size(free)} free")
    estimate, base_bytes = estimate_resources(plan), START_BYTES + 3 * job.study.run_count
    memory = f"about {format_size(base_bytes + estimate.initial_bytes)}"
    if estimate.max_bytes:
        max_size = format_size(base_bytes + estimate.max_bytes)
        memory += f" at first, but the trees keep splitting, and may take {max_size} or more"
    print_stdout(f"Memory: {memory}")
    time = format_duration(estimate.seconds)
    print_stdout(f"Time:   about {time} on {format_count(plan.worker_count, 'thread')} of this CPU")


def print_file_info(file: ResultFile) -> None:
    study = file.study
    changed = [f"{name}={format_value(value)}" for name, value in study.preset_overrides.items()]
    print_stdout(f"File:     {file.path}, {format_size(file.path.stat().st_size)}")
    print_stdout(f"Versions: format {file.format_version}, model {file.header.model.version}")
    print_stdout(f"Runs:     {file.done.sum():,} of {study.run_count:,} done")
    print_stdout(f"Preset:   {', '.join([study.preset, *changed])}")
    print_stdout(
        f"Seeds:    {len(study.seeds):,} ({truncate_text(format_seed_ranges(study.seeds))})"
    )
    print_stdout(f"Points:   {len(study.points):,} ({study.points.kind})")
    for name, values in study.points.axes.items():
        span = f"{len(values):,} values from {values[0]:.6g} to {values[-1]:.6g}"
        print_stdout(
            f"          {name}: "
            f"{', '.join(map(format_value, values)) if len(values) <= 12 else span}"
        )
    print_stdout(
        f"Steps:    {study.fixed_values['steps']:,} in {format_count(len(file.steps), 'bin')}"
    )
    print_stdout(f"Measures: {', '.join(study.measures)}")
    for name, measure in file.array_measures.items():
        dataset = file.datasets[name]
        axes = map("{}: {:,}".format, ("step", *measure.axis_names), dataset.shape[2:], strict=True)
        print_stdout(f"          {name} ({', '.join(axes)}), {format_size(dataset.nbytes)}")
    if not study.world.is_default:
        line_count = format_count(len(study.world.text.splitlines()), "line")
        print_stdout(f"World:    {truncate_text(study.world.name)}, {line_count} (see --world)")
    if study.rules:
        print_stdout(
            f"Rules:    its own, {format_count(len(study.rules.text.splitlines()), 'line')} "
            "(see --rules)"
        )
    if study.network:
        links = format_count(len(study.network.links), "one-way link")
        print_stdout(f"Network:  {format_count(study.network.agent_count, 'agent')}, {links}")
    for entry in file.header.provenance[-5:]:
        command = truncate_text(entry["command"], 300)
        print_stdout(f"Made:     {entry['time']}, fastlex {entry['fastlex']}: {command}")
    print_missing_runs(file)
    if (
        file.format_version > 1
        and (damaged := np.argwhere(file.done & ~file.find_intact_runs())).size
    ):
        raise FastlexError(f"{file.describe_damage(damaged)} {REPAIR_HINT}")
