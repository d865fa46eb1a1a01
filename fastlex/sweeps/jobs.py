"""Comparing a requested study with its result file, to find the runs that are pending."""

import json
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from fastlex.config.study import Study, merge_studies
from fastlex.errors import OVERWRITE, FastlexError
from fastlex.storage.measure_probes import PROVENANCE_KEY, MeasureProbe
from fastlex.storage.provenance import ModelIdentity, build_provenance_entry
from fastlex.storage.reader import ResultFile
from fastlex.storage.schema import (
    INITIAL_SITUATION_CAPACITY,
    Header,
    estimate_file_bytes,
    inherit_strictness,
)
from fastlex.storage.writer import is_writable
from fastlex.sweeps.fingerprint import compute_fingerprint
from fastlex.sweeps.measure_checks import (
    build_probe_batch,
    check_recordable,
    check_stored_measures,
    compute_measure_probe,
)
from fastlex.versions import MODEL_VERSION

CONFLICT_HINT = (
    t"Choose another file, or replace it with {OVERWRITE}. To continue the file's own study, "
    t"sweep the spec that `fastlex info FILE --spec` prints."
)


@dataclass(frozen=True)
class Job:
    study: Study  # the union of the request and the existing file's study
    pending_mask: np.ndarray  # [seed, point]: the runs to compute
    existing_header: Header | None = None  # of the file whose runs are kept
    salt: int | None = None  # a checksum of that file's header; None if a new file has to be built
    overwrite: bool = False  # whether a file that is not `existing_header`'s may be replaced

    @property
    def situation_capacity(self) -> int:
        return (
            self.existing_header.situation_capacity
            if self.existing_header
            else INITIAL_SITUATION_CAPACITY
        )

    @property
    def required_disk_bytes(self) -> int:
        builds_file = self.salt is None and self.pending_mask.any()
        return estimate_file_bytes(self.study, self.situation_capacity) if builds_file else 0

    @cached_property
    def measure_probe(self) -> MeasureProbe:
        return compute_measure_probe(build_probe_batch(self.study))

    def build_header(self) -> Header:
        provenance = [
            *(self.existing_header.provenance if self.existing_header else []),
            build_provenance_entry("sweep"),
        ]
        if self.measure_probe:
            provenance[-1][PROVENANCE_KEY] = json.dumps(self.measure_probe)
        model = ModelIdentity(MODEL_VERSION, compute_fingerprint())
        study = inherit_strictness(
            self.study, [self.existing_header] if self.existing_header else []
        )
        return Header(study, model, provenance, self.situation_capacity)


def _open_result_file(path: Path) -> ResultFile:
    try:
        return ResultFile(path)
    except FastlexError as error:
        raise FastlexError(
            t"{error} Choose another file, or replace it with {OVERWRITE}."
        ) from None


def create_job(request: Study, path: Path, overwrite: bool) -> Job:
    check_recordable(request)
    if overwrite or not path.exists():
        return Job(request, np.ones(request.shape, bool), overwrite=overwrite)
    with _open_result_file(path) as file:
        try:
            study = merge_studies([file.study, request], [str(path), "this sweep"])
        except FastlexError as error:
            raise FastlexError(t"{error} {CONFLICT_HINT}") from None
        check_recordable(study)
        file.check_model_identity(compute_fingerprint())
        intact_mask = file.find_intact_runs()
        is_in_place = study.shape == file.study.shape and is_writable(file)
        pending_mask = np.zeros(study.shape, bool)
        pending_mask[np.ix_(*request.find_indices_in(study))] = True
        pending_mask[np.ix_(*file.study.find_indices_in(study))] &= ~intact_mask
        job = Job(study, pending_mask, file.header, file.salt if is_in_place else None)
        if pending_mask.any():
            check_stored_measures(file, study, intact_mask, job.measure_probe)
    if is_in_place and (damaged := np.argwhere(file.done & pending_mask)).size:
        warnings.warn(
            f"{file.describe_damage(damaged)} Damaged runs are computed again.", stacklevel=2
        )
    return job
