"""Commands that make, describe and join result files."""

import logging
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from fastlex.cli import options as o
from fastlex.cli.display import format_count, print_stderr, print_stdout, print_table, truncate_text
from fastlex.cli.streams import BrokenPipeSafeStream, print_source
from fastlex.errors import FastlexError
from fastlex.parsing.values import parse_assignments
from fastlex.utils.files import validate_output_path

RESUME_HINT = "To go on, repeat the command"
ShowRules = Annotated[bool, typer.Option("--rules", help="Print the text of the file's own rules.")]
ShowWorld = Annotated[bool, typer.Option("--world", help="Print the text of the file's own world.")]


def _get_file_identity(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None


def sweep(
    source: o.PresetOrSpec,
    out: o.SweepOut = None,
    changes: o.Set = None,
    vary: o.Vary = None,
    points: o.Points = None,
    seeds: o.Seeds = None,
    measures: o.RecordedMeasures = None,
    rules: o.Rules = None,
    world: o.World = None,
    network: o.Network = None,
    network_columns: o.NetworkColumns = None,
    directed: o.Directed = None,
    threads: o.Threads = None,
    device: o.Device = "cpu",
    scheduler: o.Scheduler = None,
    dry_run: o.DryRun = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Run many seeds at many points into a file. Repeat the command to resume or grow it.

    Example: `fastlex sweep concepts-1999 --vary duration=1,3,10 --seeds 1000 -o fig4.h5`
    """
    from fastlex.cli import reports
    from fastlex.config.spec_files import load_study
    from fastlex.sweeps.checkpoints import find_checkpoint_files
    from fastlex.sweeps.jobs import create_job
    from fastlex.sweeps.resources import Resources
    from fastlex.sweeps.sweep import run_study

    flags = {"set": parse_assignments(changes, "--set"), "vary": parse_assignments(vary, "--vary")}
    graph = o.collect_network_options(network, network_columns, directed)
    files = {"points": points, "rules": rules, "world": world, "network": graph}
    study = load_study(source, **flags, **files, seeds=seeds, measures=measures)
    resources = Resources(threads, device, scheduler)
    out = validate_output_path(out or f"{Path(source).stem}.h5", overwrite=True)
    if dry_run:
        reports.print_estimates(create_job(study, out, overwrite), out, Resources(threads).threads)
        return
    if scheduler:
        logging.disable(logging.ERROR)  # Dask logs tracebacks for errors that fastlex reports
    previous_identity = overwrite and _get_file_identity(out)
    try:
        statistics = run_study(study, out, resources, overwrite=overwrite, progress=True)
    except KeyboardInterrupt:
        if previous_identity and previous_identity == _get_file_identity(out):
            print_stderr(
                f"Stopped before any run had finished, so {out} is as it was. {RESUME_HINT}."
            )
        else:
            without = " without --overwrite" * overwrite
            print_stderr(f"Stopped. Any finished runs are saved in {out}. {RESUME_HINT}{without}.")
        if paths := find_checkpoint_files(out):
            print_stderr(f"Unfinished runs have checkpoints in {paths[0].parent}.")
        else:
            print_stderr("Unfinished runs have no checkpoint, and will restart at step 0.")
        raise typer.Exit(130) from None
    with redirect_stdout(BrokenPipeSafeStream(sys.stdout)):
        reports.print_sweep_summary(statistics, study, out)


def params(world: o.World = None) -> None:
    """List every parameter, with its range, presets and source, and every measure."""
    from fastlex.cli import reports
    from fastlex.cli.role_reports import print_role_help
    from fastlex.model.worlds import load_world

    loaded_world = load_world(world)
    headings, rows = reports.build_parameter_table(loaded_world)
    print_table(
        [heading.replace("-", "-\n", 1) for heading in headings], rows, wrapped_columns=["meaning"]
    )
    print_stdout()
    print_table(*reports.build_variant_table(), wrapped_columns=["changes"])
    print_stdout()
    print_table(*reports.build_measure_table(loaded_world), wrapped_columns=["meaning"])
    print_role_help(loaded_world)


def info(
    file: o.ResultPath, spec: o.Spec = False, rules: ShowRules = False, world: ShowWorld = False
) -> None:
    """Show what a file holds, how far it is and what made it, and check it for damage.

    Example: `fastlex info fig4.h5 --spec > fig4.toml`
    """
    from fastlex.cli import reports
    from fastlex.config.spec_output import format_toml_spec
    from fastlex.storage.reader import ResultFile

    with ResultFile(file) as results:
        if spec + rules + world > 1:
            raise FastlexError(
                "--spec, --rules and --world each print a file of their own. Choose one."
            )
        if world and results.study.world.is_default:
            raise FastlexError(f"{file} has the papers' world, which `fastlex world` prints.")
        if rules and not results.study.rules:
            raise FastlexError(f"{file} has the papers' rules, which `fastlex rules` prints.")
        if spec:
            print_source(format_toml_spec(results.study))
        elif rules or world:
            print_source(results.study.rules.text if rules else results.study.world.text)
        else:
            reports.print_file_info(results)


def merge(files: o.ResultPaths, out: o.MergeOut, overwrite: o.Overwrite = False) -> None:
    """Join result files, such as those of a job array.

    Example: `fastlex merge part-*.h5 -o all.h5`
    """
    from fastlex.cli import reports
    from fastlex.config.seeds import format_seed_ranges
    from fastlex.storage import merge
    from fastlex.storage.reader import ResultFile

    merge.merge(files, out, overwrite=overwrite)
    with ResultFile(out) as merged:
        runs = format_count(int(merged.done.sum()), "run")
        seeds = truncate_text(format_seed_ranges(merged.study.seeds))
        print_stdout(
            f"Merged {format_count(len(files), 'file')} into {out}: {runs}, with seeds {seeds}."
        )
        reports.print_missing_runs(merged)
