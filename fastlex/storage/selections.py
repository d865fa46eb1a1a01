"""Adapting a dataset from `load` or `sweep`, or a selection of one, to the `Results` interface."""

import json
import math
from typing import Any

import numpy as np
import xarray as xr

from fastlex.errors import FastlexError
from fastlex.model.array_measures import get_array_measures
from fastlex.model.measures import FINAL_STATE, PREFERRED_WORD, make_user_measure
from fastlex.storage.results import Results
from fastlex.storage.schema import DONE
from fastlex.storage.spec import decode_rules, decode_spec


def _validate_dataset(dataset: Any) -> xr.Dataset:
    if isinstance(dataset, xr.DataArray):
        raise FastlexError(
            f"Got a DataArray. Pass the Dataset, and select with measure={dataset.name!r}."
        )
    if not isinstance(dataset, xr.Dataset):
        raise FastlexError(
            f"Expected the path of a result file or a Dataset, not {type(dataset).__name__}."
        )
    if "spec" not in dataset.attrs:
        raise FastlexError(
            "The dataset has no attribute 'spec'. Use one from load or sweep, and keep its attrs."
        )
    for axis in ("seed", "step"):
        if axis not in dataset.coords or dataset[axis].dims not in ((), (axis,)):
            raise FastlexError(
                f"The dataset has no axis {axis}. Select from it, but do not average or stack it."
            )
    if empty := [axis for axis, size in dataset.sizes.items() if not size]:
        raise FastlexError(f"The dataset is empty: no {empty[0]} is selected.")
    seeds = np.sort(np.ravel(dataset["seed"]))
    if len(repeated := seeds[1:][np.diff(seeds) == 0]):
        raise FastlexError(
            f"The dataset has seed {repeated[0]} more than once, and its runs would count "
            'as independent. Remove the copies with .drop_duplicates("seed").'
        )
    is_increasing = (np.diff(np.ravel(dataset["step"])) > 0).all()
    return dataset if is_increasing else dataset.drop_duplicates("step").sortby("step")


class _DatasetReader:
    """Flattens the dimensions of the varied parameters into one point axis.

    `inner_axes` has the axes after seed and point of each variable that is not a scalar measure.
    """

    def __init__(
        self, dataset: xr.Dataset, varied: list[str], inner_axes: dict[str, tuple[str, ...]]
    ) -> None:
        self.dataset, self._inner_axes = dataset, inner_axes
        self.array_axes = {axis for axes in inner_axes.values() for axis in axes} - {"step"}
        labels = [dataset[name] for name in (*varied, "point") if name in dataset.coords]
        self.grid_sizes = {axis: size for label in labels for axis, size in label.sizes.items()}
        if extra := set(dataset.dims) - {"seed", "step", *self.grid_sizes, *self.array_axes}:
            raise FastlexError(
                f"The dimension {extra.pop()} is not a varied parameter. Select one value."
            )
        self.seed_count, self.point_count = (
            dataset["seed"].size,
            math.prod(self.grid_sizes.values()),
        )

    def get_point_values(self, name: str) -> np.ndarray:
        return self.dataset.variables[name].set_dims(self.grid_sizes).values.ravel()

    def get_done_mask(self) -> np.ndarray:
        """Return a [seed, point] mask, which is also false where the user has masked a run."""
        done = self.dataset.variables.get(DONE, xr.Variable((), True)) == 1
        run_sizes = {"seed": self.seed_count, **self.grid_sizes}
        done = done.any([axis for axis in done.dims if axis not in run_sizes])
        return done.set_dims(run_sizes).values.reshape(self.seed_count, self.point_count)

    def read(
        self, name: str, seeds: np.ndarray, points: np.ndarray, *inner_slices: slice
    ) -> np.ndarray:
        inner_axes = self._inner_axes.get(name, ("step",))
        grid_indices = (
            np.unravel_index(points, list(self.grid_sizes.values())) if self.grid_sizes else ()
        )
        unique_indices = [np.unique(indices, return_inverse=True) for indices in grid_indices]
        indexers: dict[Any, Any] = {"seed": seeds}
        indexers |= {
            axis: indices
            for axis, (indices, _) in zip(self.grid_sizes, unique_indices, strict=True)
        }
        block = self.dataset.variables[name].isel(indexers, missing_dims="ignore")
        shape = {axis: len(indexer) for axis, indexer in indexers.items()}
        values = block.set_dims(
            shape | {axis: self.dataset[axis].size for axis in inner_axes}
        ).values
        values = (
            values[:, *(order for _, order in unique_indices)]
            if self.grid_sizes
            else values[:, None]
        )
        return values[:, :, *inner_slices]


def wrap_dataset(dataset: Any) -> Results:
    """Treat each variable over seeds and steps as a measure, including those added by the user."""
    dataset = _validate_dataset(dataset)
    spec = json.loads(dataset.attrs["spec"])
    rules = decode_rules(spec)
    arrays = get_array_measures(rules, spec["measures"])
    inner_axes = {name: axes for name, (axes, *_) in FINAL_STATE.items()}
    inner_axes |= {name: ("step", *measure.axis_names) for name, measure in arrays.items()}
    reader = _DatasetReader(dataset, spec["varied"], inner_axes)
    columns = {
        name: reader.get_point_values(name) for name in spec["varied"] if name in dataset.coords
    }
    study = decode_spec(spec, np.ravel(dataset["seed"]), columns)

    axes = {"point": np.arange(reader.point_count)}
    if "point" in dataset.coords:
        axes["point"] = reader.get_point_values("point")
    # An array whose axis the user has reduced or dropped is no longer that measure.
    array_names = [
        name
        for name, names in inner_axes.items()
        if name in dataset
        and all(
            axis in dataset.coords and set(dataset[axis].dims) <= set(dataset[name].dims)
            for axis in names
        )
    ]
    for axis in {"step"}.union(*map(inner_axes.__getitem__, array_names)):
        axes[axis] = np.ravel(dataset[axis])

    required_dims = {*dataset["seed"].dims, *dataset["step"].dims}
    names = [
        str(name)
        for name, variable in dataset.data_vars.items()
        if name != DONE
        and required_dims <= set(variable.dims)
        and not reader.array_axes & set(variable.dims)
    ]
    names = [name for name in names if name not in inner_axes]
    definitions = {name: make_user_measure(name) for name in names} | study.measure_definitions
    measures = {name: definitions[name] for name in names}
    arrays = {name: measure for name, measure in arrays.items() if name in array_names}
    done, has_words = reader.get_done_mask(), PREFERRED_WORD in array_names
    return Results("The dataset", study, measures, axes, done, reader.read, arrays, has_words)
