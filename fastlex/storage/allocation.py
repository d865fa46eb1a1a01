"""Creating an empty result file: the header is written, and the space for all runs is allocated."""

import io
import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from fastlex.model.names import resolve_parameter
from fastlex.storage import checksums, schema
from fastlex.storage.provenance import redact_commands
from fastlex.storage.schema import Header
from fastlex.storage.spec import encode_spec
from fastlex.utils import interrupts
from fastlex.versions import FORMAT_VERSION


class _DeferredErrorFile(io.FileIO):
    """Records a write error instead of raising it: HDF5 can crash after a failed write."""

    write_error: OSError | None = None
    requested_size: int | None = None  # from HDF5's last `truncate`, which is deferred too

    def write(self, data: Any) -> int:
        remaining = view = memoryview(data).cast("B")
        try:
            while remaining:
                remaining = remaining[super().write(remaining) :]
        except OSError as error:
            self.write_error = error
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        self.requested_size = size
        return size or 0


def _encode_json(value: Any) -> np.ndarray:
    """Return a fixed-length string. HDF5 can loop forever on a corrupt variable-length one."""
    return np.array(json.dumps(value), "S")


def _write_header(file: h5py.File, header: Header) -> int:
    """Write the header and return its salt."""
    study = header.study
    contents = encode_spec(study), header.model.fingerprint, redact_commands(header.provenance)
    texts = dict(zip(schema.JSON_ATTRIBUTES, map(_encode_json, contents), strict=True))
    file.attrs.update(
        format="fastlex",
        format_version=FORMAT_VERSION,
        model_version=header.model.version,
        design=study.points.kind,
        **texts,
    )
    axes = {"seed": study.seeds, "point": np.arange(len(study.points))}
    axes |= schema.build_inner_axes(study, header.situation_capacity)
    columns = {
        n: v.view(np.int8) if v.dtype == bool else v for n, v in study.points.columns.items()
    }
    arrays = axes | columns
    if network := study.network:
        arrays |= {schema.LINKS: network.links, schema.LABELS: _encode_json(network.labels)}
    file.update(arrays)
    part_checksums = checksums.compute_part_checksums(texts | arrays)
    file[schema.PART_CHECKSUMS] = _encode_json(part_checksums)
    for axis in axes:
        file[axis].make_scale(axis)
    for name in columns:
        file[name].dims[0].attach_scale(file["point"])
        file[name].attrs["description"] = resolve_parameter(name, study.rules).description
    return checksums.compute_salt(part_checksums)


def _allocate_dataset(file: h5py.File, name: str, shape: list[int], dtype: str) -> h5py.Dataset:
    """Allocate contiguous storage now, so that writing a run never modifies HDF5's metadata."""
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    return file.create_dataset(name, shape, dtype, dcpl=properties, fill_time="never")


def _allocate_run_datasets(file: h5py.File, header: Header) -> list[tuple[int, int, np.ndarray]]:
    """Return the byte offset, the element count and the fill value of each dataset."""
    study, variables = header.study, schema.get_variables(header.study)
    fill_values = [
        (
            _allocate_dataset(file, schema.RUN_CHECKSUMS, [*study.shape, len(variables)], "uint32"),
            0.0,
        )
    ]
    for name, variable in (variables | {schema.DONE: schema.DONE_VARIABLE}).items():
        axes = ("seed", "point", *variable.axes)
        dataset = _allocate_dataset(file, name, [len(file[axis]) for axis in axes], variable.dtype)
        dataset.attrs["description"] = variable.description
        for dimension, axis in zip(dataset.dims, axes, strict=True):
            dimension.attach_scale(file[axis])
        if study.points.columns:
            dataset.attrs["coordinates"] = " ".join(study.points.columns)
        fill_values.append((dataset, variable.fill_value))
    return [
        (d.id.get_offset(), d.size, np.array(fill_value, d.dtype)) for d, fill_value in fill_values
    ]


def create_result_file(path: Path, header: Header) -> int:
    """Create the file with all of its space allocated, and return its salt."""
    with (
        _DeferredErrorFile(path, "w+") as raw_file,
        h5py.File(raw_file, "w", libver=("v108", "v108"), track_order=True) as file,
    ):
        salt = _write_header(file, header)
        extents = _allocate_run_datasets(file, header)
    if raw_file.write_error:
        raise raw_file.write_error
    # Write the fill values outside HDF5, so that signals and a full disk are handled promptly.
    with path.open("r+b") as stream:
        if raw_file.requested_size:
            stream.truncate(raw_file.requested_size)
        for offset, size, fill_value in extents:
            chunk = np.full(min(size, schema.CHUNK_BYTES // 8), fill_value)
            stream.seek(offset)
            for start in range(0, size, len(chunk)):
                interrupts.raise_if_interrupted()
                stream.write(chunk[: size - start].data)
    return salt
