"""The grouping of a study's parameters into controls, and the values of each slider."""

import math
from collections.abc import Iterable

from fastlex.config.study import Study
from fastlex.explorer.settings import get_initial_values
from fastlex.model.names import resolve_parameter
from fastlex.model.parameters import CONSTANT_PER_SWEEP, LEARNER_PARAMETERS, Parameter

MAIN_GROUP = "World and population"
MANTISSAS = (1, 1.5, 2, 3, 5, 7)
RANGE_FACTOR = 20  # a slider spans the initial value divided and multiplied by it
MAX_STUDY_VALUES = 50


def _list_round_numbers(low: float, high: float) -> list[float]:
    exponents = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    numbers = (float(f"{mantissa}e{exponent}") for exponent in exponents for mantissa in MANTISSAS)
    return [number for number in numbers if low <= number <= high]


def list_slider_values(
    parameter: Parameter, initial_value: float, study_values: Iterable[float] = ()
) -> list[float]:
    """Return sorted valid values: `initial_value`, `study_values`, and round numbers around them.

    The range of a parameter can span many orders of magnitude, so the spacing is logarithmic.
    """
    is_integer = parameter.value_type is int
    magnitude = abs(initial_value) or (5 if is_integer else 0.02)
    values = [0, *_list_round_numbers(magnitude / RANGE_FACTOR, magnitude * RANGE_FACTOR)]
    if is_integer:
        values += range(1, 11 if magnitude <= 10 * RANGE_FACTOR else 1)
        values = [int(value) for value in values if value == int(value)]
    elif parameter.max_value == 1 or magnitude < 1 <= magnitude * RANGE_FACTOR:
        values = [value for value in values if not 0.1 < value < 1]
        values += [index / 20 for index in range(2, 21)]
    if initial_value < 0:
        values += [-value for value in values]
    values += [initial_value, *study_values]
    return sorted({v for v in values if parameter.min_value <= v <= parameter.max_value})


def list_study_values(study: Study, name: str, max_count: int = MAX_STUDY_VALUES) -> list[float]:
    """Return the values over which `study` varies `name`, or none if they exceed `max_count`."""
    values = (
        sorted(set(study.points.columns[name].tolist())) if name in study.points.columns else []
    )
    return values if len(values) <= max_count else []


def group_parameters(study: Study) -> dict[str, list[Parameter]]:
    """Return the parameters by group title. MAIN_GROUP is first, with the varied ones on top."""
    titles = MAIN_GROUP, "Channel and network", "Learning", "Run length"
    groups: dict[str, list[Parameter]] = {title: [] for title in titles}
    for name in dict.fromkeys([*study.points.columns, *get_initial_values(study)]):
        parameter = resolve_parameter(name, study.rules)
        if name in study.points.columns or name not in LEARNER_PARAMETERS or name == "agents":
            title = MAIN_GROUP
        elif name in CONSTANT_PER_SWEEP:
            title = "Run length"
        else:
            title = "Channel and network" if parameter.source == "extension" else "Learning"
        groups[title].append(parameter)
    return {title: parameters for title, parameters in groups.items() if parameters}
