"""A result file as a lazy xarray dataset."""

import json
from threading import Lock
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from fastlex.config.points import GRID
from fastlex.config.study import Study, merge_studies
from fastlex.errors import FastlexError
from fastlex.storage.reader import ResultFile, make_replaced_error
from fastlex.storage.schema import DONE, DONE_VARIABLE, build_inner_axes
from fastlex.storage.selection_guard import choose_dataset_class
from fastlex.storage.spec import encode_spec
from fastlex.utils.files import PathLike

_open_lock = Lock()


class _FileHandle:
    """A dataset's file, which is reopened on demand after closing or unpickling."""

    def __init__(self, file: ResultFile) -> None:
        self._file: ResultFile | None = file
        self._path, self._salt, self.done = file.path.absolute(), file.salt, file.done

    def get_open_file(self) -> ResultFile:
        with _open_lock:
            if self._file is None:
                file = ResultFile(self._path)
                if file.salt != self._salt or (self.done & ~file.done).any():
                    file.close()
                    raise FastlexError(
                        f"{self._path} has been replaced since it was loaded. Load it again."
                    )
                file.done, self._file = self.done, file
            return self._file

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_file": None}

    def __deepcopy__(self, _: Any) -> _FileHandle:
        return self


class _LazyRunArray(BackendArray):
    """One variable, with the `point` axis reshaped to the grid. xarray's `unstack` is not lazy.

    `seed_indices` is [seed] and `point_indices` has the grid's shape. Both index into the file.
    """

    def __init__(
        self,
        handle: _FileHandle,
        name: str,
        seed_indices: np.ndarray,
        point_indices: np.ndarray,
        inner_shape: list[int],
        is_complete: bool,
    ) -> None:
        self.handle, self.name, self.seed_indices, self.point_indices = (
            handle,
            name,
            seed_indices,
            point_indices,
        )
        self.shape = (len(seed_indices), *point_indices.shape, *inner_shape)
        stored_dtype = handle.get_open_file().datasets[name].dtype
        self.needs_nan_mask = stored_dtype.kind == "i" and not is_complete  # integers have no NaN
        self.dtype = np.dtype(np.float32) if self.needs_nan_mask else stored_dtype

    def __getitem__(self, key: Any) -> Any:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.OUTER, self._read
        )

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        indexers = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        shape = [len(indexer) for indexer in indexers if indexer.ndim]
        if 0 in shape:
            return np.empty(shape, self.dtype)
        seeds, *other_indexers = map(np.atleast_1d, indexers)
        axes, inner_axes = (
            other_indexers[: self.point_indices.ndim],
            other_indexers[self.point_indices.ndim :],
        )
        seed_indices, point_indices = (
            self.seed_indices[seeds],
            np.ravel(self.point_indices[np.ix_(*axes)]),
        )
        seeds, seed_order = _find_unique(seed_indices)
        points, point_order = _find_unique(point_indices)
        bounds = [slice(indexer.min(), indexer.max() + 1) for indexer in inner_axes]
        values = self.handle.get_open_file().read(self.name, seeds, points, *bounds)
        for axis, indexer in enumerate(
            [seed_order, point_order, *(i - i.min() for i in inner_axes)]
        ):
            if values.shape[axis] != len(indexer) or (np.diff(indexer) != 1).any():
                values = values.take(indexer, axis)
        if self.needs_nan_mask:
            values = values.astype(self.dtype)
            values[~self.handle.done[np.ix_(seed_indices, point_indices)]] = np.nan
        return values.reshape(shape)


def _find_unique(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Like `np.unique` with `return_inverse`, but skips the sort if `indices` is increasing."""
    if (np.diff(indices) > 0).all():
        return indices, np.arange(len(indices))
    return np.unique(indices, return_inverse=True)


def _build_attributes(file: ResultFile, study: Study) -> dict[str, Any]:
    return {
        "format": "fastlex",
        "format_version": file.format_version,
        "model_version": file.header.model.version,
        "design": study.points.kind,
        "spec": json.dumps(encode_spec(study)),
        "fingerprint": json.dumps(file.header.model.fingerprint),
        "provenance": json.dumps(file.header.provenance),
    }


def build_dataset(file: ResultFile, study: Study) -> xr.Dataset:
    """Return the runs of `study`, whose seeds and points must all be in `file`."""
    if study is not file.study:
        union = merge_studies([file.study, study], [str(file.path), "this sweep"])
        if union.run_count > file.study.run_count:
            raise make_replaced_error(file.path)
    coordinates: dict[str, Any]
    if study.points.kind == GRID:
        axes = coordinates = study.points.axes
    else:
        axes = {"point": np.arange(len(study.points))}
        coordinates = axes | {name: ("point", v) for name, v in study.points.columns.items()}
    grid_shape, dimensions = tuple(map(len, axes.values())), ("seed", *axes)
    inner_axes = build_inner_axes(study, file.header.situation_capacity)
    coordinates = {"seed": study.seeds, **coordinates, **inner_axes}
    if study.network:
        coordinates["label"] = ("agent", list(study.network.labels))

    handle, (seed_indices, point_indices) = _FileHandle(file), study.find_indices_in(file.study)
    done, data = file.done[seed_indices][:, point_indices], {}
    for name, variable in file.variables.items():
        sizes = [len(inner_axes[axis]) for axis in variable.axes]
        runs = _LazyRunArray(
            handle, name, seed_indices, point_indices.reshape(grid_shape), sizes, bool(done.all())
        )
        lazy: Any = indexing.LazilyIndexedArray(runs)
        attrs = {"description": variable.description}
        if name in study.measure_definitions:
            attrs["long_name"] = study.measure_definitions[name].label
        values: Any = indexing.CopyOnWriteArray(lazy)
        data[name] = xr.Variable((*dimensions, *variable.axes), values, attrs)
    data[DONE] = xr.Variable(
        dimensions, done.reshape(-1, *grid_shape), {"description": DONE_VARIABLE.description}
    )
    dataset = choose_dataset_class(coordinates)(data, coordinates, _build_attributes(file, study))
    dataset.set_close(handle.close)
    return dataset


def load(path: PathLike) -> xr.Dataset:
    """Open a result file lazily: values are read when they are used.

    Parameters
    ----------
    path
        The result file.

    Returns
    -------
    xarray.Dataset
        A variable per measure, with NaN for unfinished runs. A grid has the dimensions (seed, one
        per varied parameter, step). Any other design has (seed, point, step), with the varied
        parameters as coordinates of `point`.
    """
    file = ResultFile(path)
    return build_dataset(file, file.study)
