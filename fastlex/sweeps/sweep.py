"""Running a sweep: computing the requested runs that its result file lacks.

Starting, resuming and growing are one procedure, `run_study`:

1. jobs.py compares the request with the file. A run is pending unless the file has it with its
   `done` flag set and a valid checksum.
2. checkpoints.py finds the pending runs that an interrupted sweep saved at some step.
3. planning.py puts those runs first, and divides the other pending runs into batches.
4. execution.py runs each batch (batches.py) from its checkpoint or step 0, on threads or on Dask.
5. `_write_results` commits finished batches to the file, and then deletes their checkpoints.

A run's results depend only on its parameters and seed, so an interruption never changes them.
"""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastlex.config.spec_files import load_study
from fastlex.config.study import Study
from fastlex.kernels.frontend.source import RuleError
from fastlex.simulation.devices import precompile_kernel
from fastlex.storage.reader import ResultFile, make_replaced_error
from fastlex.storage.writer import BatchResult, ResultWriter, build_result_file
from fastlex.sweeps.checkpoints import CheckpointStore
from fastlex.sweeps.execution import ThreadWorkers, Workers, execute_plan
from fastlex.sweeps.fingerprint import compute_fingerprint
from fastlex.sweeps.jobs import Job, create_job
from fastlex.sweeps.planning import Plan
from fastlex.sweeps.progress import track_progress
from fastlex.sweeps.resources import Resources, get_usable_memory
from fastlex.utils import interrupts
from fastlex.utils.files import PathLike, check_disk_space, lock_path, validate_output_path

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class SweepStatistics:
    run_count: int = 0
    agent_steps: float = 0
    seconds: float = 0


def _start_workers(
    job: Job, resources: Resources, checkpoints: CheckpointStore
) -> tuple[Plan, Workers]:
    """Plan the pending runs, start the workers and, for local threads, compile the kernel.

    Call it before `defer_signals`, so that Ctrl-C interrupts the compilation.
    """
    device, partial_batches = resources.device, checkpoints.find_partial_batches(job.pending_mask)
    make_plan = partial(Plan, job.study, job.pending_mask, device, partial_batches=partial_batches)
    if resources.scheduler is None:
        plan = make_plan(resources.threads, get_usable_memory())
        checkpoints.has_snapshot_memory = plan.has_snapshot_memory
        precompile_kernel(device, job.study.rules)
        compute_fingerprint()  # fill its cache
        return plan, ThreadWorkers(plan.worker_count, device, checkpoints)
    from fastlex.sweeps.cluster import ClusterWorkers

    cluster = ClusterWorkers(resources.scheduler, device, job, checkpoints)
    # Workers may still be in the job queue, so plan for at least two threads.
    return make_plan(max(2, cluster.count_threads())), cluster


def _write_results(
    batch_results: Iterator[BatchResult | None], job: Job, path: Path, checkpoints: CheckpointStore
) -> int:
    """Write each batch as it finishes, and return the salt that identifies the file."""
    next(batch_results)  # submit the first batches, which run while the file is built
    salt = job.salt
    if salt is None:
        sources = {path: job.existing_header.salt} if job.existing_header else {}
        # Replace an existing file only when the new one has a finished batch.
        is_overwriting = job.overwrite and path.exists()
        first_results = [next(filter(None, batch_results))] if is_overwriting else []
        may_replace = job.overwrite or bool(sources)
        salt = build_result_file(path, job.build_header(), sources, first_results, may_replace)
    try:
        with closing(ResultWriter(path, salt)) as writer:
            for result in batch_results:
                if result:
                    writer.write(*result)
                if result and checkpoints.has_any_run(run_indices := result[0]):
                    writer.commit()
                    checkpoints.discard(run_indices)
                writer.commit_if_due()
    except RuleError:
        # An empty file with the faulty rules would conflict with the corrected ones.
        with ResultFile(path) as file:
            is_empty = not job.existing_header and file.salt == salt and not file.done.any()
        if is_empty:
            path.unlink()
        raise
    return writer.salt


def run_study(
    request: Study, out: PathLike, resources: Resources, *, overwrite: bool, progress: bool
) -> SweepStatistics:
    path, statistics = validate_output_path(out, overwrite=True), SweepStatistics()
    with lock_path(path):
        job = create_job(request, path, overwrite)
        check_disk_space(path, job.required_disk_bytes)
        checkpoints = CheckpointStore(path, job.study, job.measure_probe)
        salt = job.existing_header.salt if job.existing_header else None
        if job.pending_mask.any():
            plan, workers = _start_workers(job, resources, checkpoints)
            with (
                interrupts.defer_signals(),
                closing(workers),
                track_progress(plan, progress) as report_progress,
            ):
                start_time = time.monotonic()
                salt = _write_results(
                    execute_plan(plan, workers, report_progress), job, path, checkpoints
                )
            statistics = SweepStatistics(
                plan.run_count, plan.agent_steps, time.monotonic() - start_time
            )
        with ResultFile(path) as file:
            file.check_salt(salt)
            if (job.pending_mask & ~file.done).any():  # replaced by an earlier copy of itself
                raise make_replaced_error(path)
            checkpoints.remove_obsolete_files(file.done, overwrite)
    return statistics


def sweep(
    preset: PathLike,
    *,
    vary: Mapping[str, Any] | None = None,
    points: Any = None,
    design: Mapping[str, Any] | None = None,
    seeds: Any = None,
    measures: Any = None,
    rules: Any = None,
    world: Any = None,
    network: Any = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    device: str = "cpu",
    scheduler: Any = None,
    progress: bool = True,
    **parameters: Any,
) -> xr.Dataset:
    """Run every seed at every point, and return the results as `load` does.

    Parameters
    ----------
    preset : str or path
        A preset's name, or the path of a TOML spec, which the other arguments override.
    vary : dict, optional
        The values of each varied parameter. The points are all their combinations.
    points : list of dict, DataFrame or path, optional
        A table with one point per row. Each is combined with every point of `vary`.
    design : dict, optional
        How to sample the points, with the keys `kind`, `samples`, `bounds` and `seed`, as in the
        `[design]` table of a spec.
    seeds : int, str, range or list, optional
        A count, a range such as "500:1000", or the seeds themselves. The default is 100.
    measures : str or list of str, optional
        The measures to record, which may include "default" and "all".
    rules : path, function or list of functions, optional
        A rules file, or the functions that define the user's rules and measures.
    world : path or module, optional
        A world file. The default is the papers' world.
    network : path, dict or NetworkX graph, optional
        Which agents hear each other. A dict has the keys `file`, `columns` and `directed`. The
        agents' names become the coordinate `label`.
    out : path, optional
        The result file. If it exists, only the runs that it lacks are computed.
    overwrite : bool
        Whether to replace `out` instead of adding to it.
    threads : int, optional
        The number of concurrent batches. The default is one per usable core, or 8 on a GPU.
    device : {"cpu", "cuda"}
        The device that runs the kernel.
    scheduler : str or distributed.Client, optional
        A Dask scheduler's address or a client, to compute on its workers.
    progress : bool
        Whether to print progress to stderr.
    **parameters
        Model parameters that override the preset, including timed ones as `NAME@STEP`.

    Returns
    -------
    xarray.Dataset
        Only the requested runs: lazy with `out`, and otherwise in memory.

    Examples
    --------
    >>> results = sweep("concepts-1999", vary={"duration": [1, 10]}, seeds=4, steps=10_000)
    >>> dict(results.coherence.sizes)
    {'seed': 4, 'duration': 2, 'step': 2}
    """
    from fastlex.storage.dataset import build_dataset

    options = {
        "vary": vary,
        "points": points,
        "design": design,
        "seeds": seeds,
        "measures": measures,
    }
    study = load_study(preset, set=parameters, rules=rules, world=world, network=network, **options)
    resources = Resources(threads, device, scheduler)

    def run_and_load(path: PathLike) -> xr.Dataset:
        run_study(study, path, resources, overwrite=overwrite, progress=progress)
        return build_dataset(ResultFile(path), study)

    if out is not None:
        return run_and_load(out)
    with (
        tempfile.TemporaryDirectory() as directory,
        run_and_load(Path(directory, "sweep.h5")) as results,
    ):
        return results.load()
