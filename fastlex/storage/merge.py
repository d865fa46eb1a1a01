"""Merging result files that differ only in their seeds and points."""

import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from fastlex.config.study import merge_studies
from fastlex.errors import FastlexError
from fastlex.storage.measure_probes import check_same_measures, warn_about_unprobed_measures
from fastlex.storage.provenance import ModelIdentity, build_provenance_entry
from fastlex.storage.reader import ResultFile
from fastlex.storage.schema import Header, inherit_strictness
from fastlex.storage.writer import build_result_file
from fastlex.utils import interrupts
from fastlex.utils.files import PathLike, lock_path, validate_output_path

MAX_LISTED_GAPS = 10


def _find_common_model(models: list[ModelIdentity], paths: list[Path]) -> ModelIdentity:
    """Return the identity with the most fingerprint entries. Raise if another contradicts it."""
    reference = max(models, key=lambda model: len(model.fingerprint))
    for model, path in zip(models, paths, strict=True):
        if difference := model.describe_difference(reference):
            other = paths[models.index(reference)]
            raise FastlexError(f"{path} and {other} were made by different models: {difference}.")
    return reference


def _read_header(path: Path) -> Header:
    interrupts.raise_if_interrupted()
    with ResultFile(path) as file:
        return file.header


def _merge_headers(headers: list[Header], paths: list[Path]) -> Header:
    study = merge_studies([header.study for header in headers], list(map(str, paths)))
    check_same_measures(dict(zip(map(str, paths), headers, strict=True)))
    return Header(
        inherit_strictness(study, headers),
        _find_common_model([header.model for header in headers], paths),
        [
            *(entry for header in headers for entry in header.provenance),
            build_provenance_entry("merge"),
        ],
        max(header.situation_capacity for header in headers),
    )


def _is_merged_already(path: Path, header: Header, sources: list[Path]) -> bool:
    """Whether `path` has this merge's study and runs, as after rerunning a notebook cell."""
    with suppress(FastlexError), ResultFile(path) as merged:
        study = merge_studies([merged.study, header.study], ["", ""])
        same_shape = study.shape == merged.study.shape == header.study.shape
        if not same_shape or merged.header.model.describe_difference(header.model):
            return False
        check_same_measures({"merged": merged.header, "sources": header})
        missing_mask = ~merged.find_intact_runs()
        for source in sources:
            with ResultFile(source) as file:
                if missing_mask[np.ix_(*file.study.find_indices_in(merged.study))][file.done].any():
                    return False
        return True
    return False


def _warn_about_seed_gaps(path: Path, seeds: np.ndarray) -> None:
    """An array job that wrote no file leaves a gap in the seeds, but no unfinished run."""
    gap_indices = np.flatnonzero(np.diff(seeds) > 1)
    if not len(gap_indices):
        return
    ranges = [f"{seeds[i] + 1}:{seeds[i + 1]}" for i in gap_indices[:MAX_LISTED_GAPS]]
    if len(gap_indices) > MAX_LISTED_GAPS:
        ranges.append(f"and {len(gap_indices) - MAX_LISTED_GAPS:,} more ranges")
    warnings.warn(
        f"{path} has a gap in its seeds: no input file has {', '.join(ranges)}. Is a file missing?",
        stacklevel=3,
    )


def merge(files: Iterable[PathLike], out: PathLike, *, overwrite: bool = False) -> int:
    """Merge result files that differ only in their seeds and points.

    The output has every seed at every point. Warns if the seeds are not consecutive.

    Parameters
    ----------
    files
        The result files to merge.
    out
        The output file.
    overwrite
        Whether to replace an existing `out` that does not hold this merge already.

    Returns
    -------
    int
        The number of runs that no input file has. A sweep into `out` computes them.
    """
    paths = [Path(files)] if isinstance(files, str | Path) else list(map(Path, files))
    if not paths:
        raise FastlexError("merge needs at least one file.")
    path = validate_output_path(out, overwrite=True)
    with lock_path(path), interrupts.defer_signals():
        headers = list(map(_read_header, paths))
        header = _merge_headers(headers, paths)
        if overwrite or not _is_merged_already(path, header, paths):
            salts = {source: part.salt for source, part in zip(paths, headers, strict=True)}
            build_result_file(validate_output_path(out, overwrite), header, salts, (), overwrite)
        warn_about_unprobed_measures(dict(zip(map(str, paths), headers, strict=True)))
        _warn_about_seed_gaps(path, header.study.seeds)
        with ResultFile(path) as merged:
            return int(merged.done.size - merged.done.sum())
