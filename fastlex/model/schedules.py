"""Timed parameter values, indexed by step, so that no lookup has to scan all of them."""

import math
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from fastlex.model.names import format_scheduled_name, parse_scheduled_name


class Schedule:
    """`values` has every `NAME` and `NAME@STEP`. `initial_values` has only the former."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values: dict[str, Any] = {}
        self.initial_values: dict[str, Any] = {}
        self._changes_by_step: dict[int, dict[str, Any]] = {}
        self._steps: list[int] = []
        self._steps_by_name: dict[str, list[int]] = defaultdict(list)
        self.update(values)

    def update(self, values: Mapping[str, Any]) -> None:
        self.values |= values
        for name, value in values.items():
            base_name, step = parse_scheduled_name(name)
            if step is None:
                self.initial_values[base_name] = value
                continue
            if step not in self._changes_by_step:
                self._changes_by_step[step] = {}
                insort(self._steps, step)
            if base_name not in self._changes_by_step[step]:
                insort(self._steps_by_name[base_name], step)
            self._changes_by_step[step][base_name] = value

    @property
    def names(self) -> list[str]:
        """The parameters that have a value at any step, without `@STEP`."""
        return list(dict.fromkeys([*self.initial_values, *self._steps_by_name]))

    def get_changes(self, step: int) -> Mapping[str, Any]:
        """Return the values that take effect at `step`, by name without `@STEP`."""
        return self._changes_by_step.get(step, {})

    def find_next_change(self, start: int, name: str | None = None) -> float:
        """Return the first step from `start` on that changes `name` (None: any), or infinity."""
        steps = self._steps if name is None else self._steps_by_name.get(name, [])
        index = bisect_left(steps, start)
        return steps[index] if index < len(steps) else math.inf

    def select_interval(self, names: Collection[str], start: int, stop: float) -> dict[str, Any]:
        """Return the values of `names` at `start`, and their `NAME@STEP` changes before `stop`.

        A role's parameter may have no value yet at `start`.
        """
        selected = {}
        for name in names:
            steps = self._steps_by_name.get(name, [])
            index = bisect_right(steps, start)
            source = self._changes_by_step[steps[index - 1]] if index else self.initial_values
            if name in source:
                selected[name] = source[name]
            for step in steps[index : bisect_left(steps, stop)]:
                selected[format_scheduled_name(name, step)] = self._changes_by_step[step][name]
        return selected

    def iterate_stages(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yield step 0 and each later step with a change, with all values in effect from then."""
        values = self.initial_values
        for step in dict.fromkeys([0, *self._steps]):
            values = {**values, **self.get_changes(step)}
            yield step, values
