"""Calling users' `measure_NAME` functions, on arrays of many runs at the end of each bin."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fastlex.errors import FastlexError
from fastlex.kernels.frontend.interface import MEASURE_PREFIX
from fastlex.kernels.frontend.translation import get_arguments
from fastlex.kernels.roles import find_role_members, get_role_values, split_role
from fastlex.kernels.runtime.arrays import Frame
from fastlex.model.array_measures import AXIS_HINT, compute_bin_shape, get_array_measures
from fastlex.model.measures import pad_run_arrays
from fastlex.model.rules import Rules
from fastlex.simulation.rules_namespace import get_namespace, wrap_exception

RELATIVE_TOLERANCE = 1e-5  # NumPy may round a sum differently for another number of runs
CHECKED_SUBSET_COUNT = 32


class UserMeasure:
    """`name` may be `ROLE.NAME`. If `is_optional`, an error gives a warning and NaN instead."""

    def __init__(self, rules: Rules, name: str, *, is_optional: bool = False) -> None:
        self.name, self._rules, self._is_optional = name, rules, is_optional
        self._role, name = split_role(name)
        self._has_warned = False
        self._definition = rules.program.user_source.functions[MEASURE_PREFIX + name]
        self._function = get_namespace(rules)[MEASURE_PREFIX + name]
        self.arguments = list(get_arguments(self._definition))
        array_measure = get_array_measures(rules, [name]).get(name)
        self._axes = array_measure.axes if array_measure else ()

    def compute_shape(self, parameters: Mapping[str, Any]) -> tuple[int, ...]:
        """Return the shape of the value for one run and bin, which is () for a scalar."""
        return compute_bin_shape(self._axes, parameters, self._rules.world)

    def _make_error(self, message: str) -> FastlexError:
        return self._rules.program.user_source.make_error(
            self._definition, f"{self._definition.name} {message}"
        )

    def _group_runs(self, parameters: Mapping[str, Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
        """Yield run indices and scalar values, per combination of `words` and the arguments."""
        requested = {n: v for n, v in parameters.items() if n in ("words", *self.arguments)}
        if not (varied := [values for values in requested.values() if np.ndim(values)]):
            yield slice(None), requested
            return
        group_ids = np.unique(varied, axis=1, return_inverse=True)[1].ravel()
        order = np.argsort(group_ids, kind="stable")
        for indices in np.split(order, np.flatnonzero(np.diff(group_ids[order])) + 1):
            first = indices[0]
            yield indices, {n: v[first].item() if np.ndim(v) else v for n, v in requested.items()}

    def _convert_parameter(self, name: str, value: Any) -> Any:
        """User parameters are stored as floats, since a default of 0 may be varied to 0.3."""
        is_integer = name in self._rules.integer_parameters and float(value).is_integer()
        return int(value) if is_integer else value

    def _make_shape_error(self, expected: tuple[int, ...], actual: tuple[int, ...]) -> FastlexError:
        axis_names = ", ".join(["run", *(axis.name for axis in self._axes)])
        content = f"the axes ({axis_names})" if self._axes else "one number per run"
        message = (
            f"has to return {content}, so the shape {expected}, not {actual}. "
            "The first axis of its arrays is the run."
        )
        if len(actual) > len(expected):
            message += (
                " To return an array per run, declare its other axes, as in "
                f'`-> Annotated[np.ndarray, "agent", "meaning"]`. {AXIS_HINT}'
            )
        return self._make_error(message)

    def _call(
        self, arrays: dict[str, np.ndarray], scalars: dict[str, Any], shape: tuple[int, ...]
    ) -> np.ndarray:
        """Return values of `shape`. A function without array inputs may omit the run axis."""
        arguments = {name: (scalars | arrays)[name] for name in self.arguments}
        for array in arrays.values():
            array.flags.writeable = False
        try:
            with np.errstate(all="ignore"):  # NaN means that a run has no value
                values = np.asarray(self._function(**arguments), np.float32)
        except Exception as error:
            raise wrap_exception(self._rules, error, self._definition.lineno) from None
        if values.shape != shape and (arrays or values.shape != shape[1:]):
            raise self._make_shape_error(shape, values.shape)
        if np.isinf(values).any():
            raise self._make_error(
                f"returned infinity at step {scalars['step']:,}. Return NaN for a missing value."
            )
        return np.broadcast_to(values, shape)

    def evaluate(self, frame: Frame, parameters: Mapping[str, Any], step: int) -> np.ndarray:
        """Return float32 [run, ...], with NaN for an empty role, and for words that a run lacks."""
        if not self._role:
            return self._evaluate_frame(frame, parameters, step)
        results = self._allocate_results(frame, parameters)
        for runs, role_frame, values in _select_role(frame, parameters, self._role):
            try:
                part = self._evaluate_frame(role_frame, values, step)
                results[runs] = pad_run_arrays(part, results.shape[1:])
            except FastlexError as error:
                context = f"{self.name} failed for a role of size {values['agents']}"
                if not self._is_optional:
                    raise FastlexError(t"{context}: {error}") from None
                if not self._has_warned:
                    warnings.warn(f"{context}, so it is NaN: {error}", stacklevel=2)
                self._has_warned = True
        return results

    def _allocate_results(self, frame: Frame, parameters: Mapping[str, Any]) -> np.ndarray:
        return np.full((len(frame.columns), *self.compute_shape(parameters)), np.nan, np.float32)

    def _evaluate_frame(self, frame: Frame, parameters: Mapping[str, Any], step: int) -> np.ndarray:
        inputs = {name: v for name, v in frame._asdict().items() if name in self.arguments}
        results = self._allocate_results(frame, parameters)
        for run_indices, scalars in self._group_runs(parameters):
            scalars = {n: self._convert_parameter(n, v) for n, v in scalars.items()}
            scalars["step"] = step
            arrays = {name: values[run_indices] for name, values in inputs.items()}
            if "strengths" in arrays:
                arrays["strengths"] = np.ascontiguousarray(
                    arrays["strengths"][..., : scalars["words"]]
                )
            shape = self.compute_shape({**parameters, "words": scalars["words"]})
            values = self._call(arrays, scalars, (len(frame.columns[run_indices]), *shape))
            results[run_indices, *map(slice, shape)] = values
            self._check_independence(arrays, scalars, values, step == parameters["steps"])
        return results

    def _check_independence(
        self, arrays: Any, scalars: Any, values: np.ndarray, is_last_bin: bool
    ) -> None:
        """Measure subsets of the runs again, and compare with the values of the whole batch."""
        tolerance = RELATIVE_TOLERANCE * np.abs(values[~np.isnan(values)]).max(initial=0)
        for indices in _select_subsets(values, scalars["step"], is_last_bin):
            expected = values[indices]
            actual = self._call({n: v[indices] for n, v in arrays.items()}, scalars, expected.shape)
            if not np.allclose(actual, expected, rtol=0, atol=tolerance, equal_nan=True):
                raise self._make_error(
                    "gives a run another value alone than among others. It must not draw random "
                    "numbers, or combine values along the first axis, which is the run."
                )


def _select_role(
    frame: Frame, parameters: Mapping[str, Any], role: str
) -> Iterator[tuple[np.ndarray, Frame, dict[str, Any]]]:
    """Yield per nonzero size of `role`: run indices, the frame of its agents, and its values."""
    is_member = np.broadcast_to(find_role_members(parameters, role), frame.columns.shape)
    sizes, role_values = is_member.sum(axis=1), get_role_values(parameters, role)
    for size in np.unique(sizes[sizes > 0]).tolist():
        runs = np.flatnonzero(sizes == size)
        index = runs[:, np.newaxis], np.nonzero(is_member[runs])[1].reshape(-1, size)
        values = {name: v[runs] if np.ndim(v) else v for name, v in role_values.items()}
        yield runs, Frame(*(array[index] for array in frame)), values | {"agents": size}


def _select_subsets(values: np.ndarray, step: int, is_last_bin: bool) -> Iterator[np.ndarray]:
    """Yield runs to measure again: up to three single runs, and in the last bin all runs."""
    run_count = len(values)
    if run_count > 1:
        random_index = np.random.default_rng(step).integers(run_count)
        extreme_indices = np.array([values.argmin(), values.argmax()]) // values[0].size
        yield from np.unique([*extreme_indices, random_index])[:, np.newaxis]
    if is_last_bin:
        yield from np.array_split(np.arange(run_count)[::-1], min(run_count, CHECKED_SUBSET_COUNT))
