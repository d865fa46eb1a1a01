"""A world file: its parameters, its measures, and its spaces for given parameter values."""

import os
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from fastlex.errors import FastlexError
from fastlex.kernels.frontend.interface import BOOL_TYPE, FLOAT_TYPE, INT_TYPE
from fastlex.kernels.frontend.source import Source
from fastlex.kernels.frontend.world_program import WorldProgram, get_space_parameters, parse_world
from fastlex.kernels.worlds import spec as spec_module
from fastlex.kernels.worlds.spec import WorldSpec, build_world_spec
from fastlex.model import world_declarations as declarations
from fastlex.model.function_sources import read_module_source
from fastlex.model.measures import LEARNER_MEASURES, Measure, Share
from fastlex.model.parameters import (
    LEARNER_PARAMETERS,
    PAPER_WORLD_SOURCES,
    PRESETS,
    Parameter,
    ParameterValue,
    get_base_presets,
)
from fastlex.model.world_checks import (
    check_constants_unchanged,
    check_world_names,
    check_world_source,
)
from fastlex.parsing.text_tables import read_text

FILE_NAME = "<world>"
VALUE_TYPES = {bool: BOOL_TYPE, int: INT_TYPE, float: FLOAT_TYPE}

type SpaceValues = tuple[ParameterValue, ...]  # of the arguments of `get_spaces`, in their order


@dataclass(frozen=True)
class World:
    """The text of a world file, and what it declares. Two are equal if their texts are.

    Only `get_spec` runs the text. A world that was read from a result file has `stored_specs`
    instead, and never runs it.
    """

    text: str
    origin: str = field(default="the world", compare=False)  # for messages
    stored_specs: Mapping[SpaceValues, WorldSpec] | None = field(default=None, compare=False)

    def __reduce__(self) -> Any:
        """Leave out the cached properties."""
        return _restore_world, (self.text, self.origin, self.stored_specs)

    @property
    def is_default(self) -> bool:
        """Whether this is the papers' world, unedited."""
        return self == DEFAULT_WORLD

    @cached_property
    def source(self) -> Source:
        return parse_world(self.text, self.origin)

    @cached_property
    def defaults(self) -> dict[str, ParameterValue]:
        return declarations.read_defaults(self.source)

    @cached_property
    def space_parameters(self) -> tuple[str, ...]:
        """The parameters of `get_spaces`. They are constant within a run and within a batch."""
        return get_space_parameters(self.source)

    @cached_property
    def parameter_table(self) -> dict[str, Parameter]:
        """The learner's parameters and the world's."""
        own = declarations.read_parameters(self.source, self.space_parameters)
        if self.is_default:
            own = {n: replace(p, source=PAPER_WORLD_SOURCES[n]) for n, p in own.items()}
        return {"agents": LEARNER_PARAMETERS["agents"], **own, **LEARNER_PARAMETERS}

    @cached_property
    def measure_table(self) -> dict[str, Measure]:
        """The learner's measures and the world's counts, in the order of a result file."""
        measures = list(LEARNER_MEASURES.values())
        if not self.is_default:  # a reward can be any number
            measures[0] = replace(measures[0], min_value=-inf, max_value=inf)
        position = list(LEARNER_MEASURES).index("situations")
        measures[position:position] = declarations.read_counters(self.source)
        return {measure.name: measure for measure in measures}

    @cached_property
    def presets(self) -> dict[str, dict[str, ParameterValue]]:
        """The values that replace `defaults`, by preset."""
        return declarations.read_presets(self.source, self.parameter_table)

    @cached_property
    def shares(self) -> dict[str, Share]:
        return declarations.read_shares(self.source)

    @property
    def name(self) -> str:
        """The name of the file without its directory, or of the module."""
        return Path(self.origin).name

    def get_preset_values(self, preset: str) -> dict[str, ParameterValue]:
        """Return a preset's values, with those of the papers' world replaced by this world's."""
        values = {name: PRESETS[preset][name] for name in LEARNER_PARAMETERS} | self.defaults
        for base in get_base_presets(preset):
            values |= self.presets.get(base, {})
        return values

    @cached_property
    def default_spec(self) -> WorldSpec:
        """It has the names of the sensors and actions, which no parameter can change."""
        if self.stored_specs is not None:
            return next(iter(self.stored_specs.values()))
        return self._call_get_spaces({name: self.defaults[name] for name in self.space_parameters})

    @cached_property
    def program(self) -> WorldProgram:
        types = ((n, VALUE_TYPES[p.value_type]) for n, p in self.parameter_table.items())
        names = tuple(self.default_spec.sensors), tuple(self.default_spec.actions)
        return WorldProgram(self.text, tuple(types), *names, self.origin)

    @cached_property
    def _specs(self) -> dict[SpaceValues, WorldSpec]:
        return dict(self.stored_specs or {})

    @cached_property
    def _namespace(self) -> dict[str, Any]:
        namespace = {"__name__": "world"}
        exec(compile(self.text, FILE_NAME, "exec"), namespace)
        return namespace

    def _call_get_spaces(self, values: Mapping[str, ParameterValue]) -> WorldSpec:
        function = self.source.functions["get_spaces"]
        call = f"get_spaces({', '.join(f'{name}={value}' for name, value in values.items())})"
        try:
            spec = build_world_spec(self._namespace["get_spaces"](**values))
        except FastlexError as error:
            raise self.source.make_error(function, f"{call}: {error}") from None
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno or 1 for frame in frames if frame.filename == FILE_NAME]
            message = f"{type(error).__name__}: {error}\nThis was in {call}."
            raise self.source.make_error(lines[-1] if lines else function, message) from None
        check_constants_unchanged(self.source, self._namespace)
        return spec

    def get_spec(self, parameters: Mapping[str, Any]) -> WorldSpec:
        """Return the spaces for one value of each of `space_parameters`."""
        key = tuple(np.asarray(parameters[name]).item() for name in self.space_parameters)
        if key not in self._specs:
            if self.stored_specs is not None:
                raise FastlexError(f"The result file has no spaces for {self._describe(key)}.")
            spec = self._call_get_spaces(dict(zip(self.space_parameters, key, strict=True)))
            names = tuple(spec.sensors), tuple(spec.actions)
            if names != (self.program.sensor_names, self.program.action_names):
                raise self.source.make_error(
                    self.source.functions["get_spaces"],
                    f"With {self._describe(key)}, the sensors or actions have other names than "
                    "with the defaults. To switch a sensor off, give it 0 values.",
                )
            self._specs[key] = replace(
                spec, has_integer_positions=self.program.has_integer_positions
            )
        return self._specs[key]

    def _describe(self, key: SpaceValues) -> str:
        return ", ".join(f"{n}={v}" for n, v in zip(self.space_parameters, key, strict=True))

    def _list_space_values(self, parameters: Mapping[str, Any]) -> list[SpaceValues]:
        """Return one key per point, or a single key if none of `space_parameters` is varied."""
        columns = np.broadcast_arrays(*(np.ravel(parameters[n]) for n in self.space_parameters))
        return list(zip(*(column.tolist() for column in columns), strict=True)) or [()]

    def list_meanings(self, parameters: Mapping[str, Any]) -> list[list[str]]:
        """Return the meanings' names for each point, or once if all points have the same spaces."""
        names = {key: list(spec.meanings) for key, spec in self.collect_specs(parameters).items()}
        # A merged grid can have points that no file has run, and so no stored spaces.
        return [names.get(key, []) for key in self._list_space_values(parameters)]

    def collect_specs(self, parameters: Mapping[str, Any]) -> dict[SpaceValues, WorldSpec]:
        """Return the spaces of all points. Each parameter is one value, or an array over points."""
        if self.stored_specs is not None:
            return dict(self.stored_specs)
        keys = dict.fromkeys(self._list_space_values(parameters))
        return {
            key: self.get_spec(dict(zip(self.space_parameters, key, strict=True))) for key in keys
        }


def _restore_world(text: str, origin: str, stored_specs: Any) -> World:
    world = World(text, origin, stored_specs)
    return DEFAULT_WORLD if world.is_default else world


_DEFAULT_PATH = Path(spec_module.__file__).with_name("predator.py")
DEFAULT_WORLD = World(_DEFAULT_PATH.read_text(encoding="utf-8"), "The papers' world")


def read_world_text(world: str | os.PathLike[str] | ModuleType) -> tuple[str, str]:
    """Return the text of a path or a module, and its name for messages."""
    if isinstance(world, ModuleType):
        return read_module_source(world, parse_world), world.__name__
    if isinstance(world, str | os.PathLike):
        return read_text(Path(world).expanduser()), str(world)
    raise FastlexError(
        f"world must be the path of a world file, or a module, not a {type(world).__name__}."
    )


def load_world(argument: Any) -> World:
    """Return the checked world of a path or a module. None stands for the papers' world."""
    if argument is None or isinstance(argument, World):
        return argument or DEFAULT_WORLD
    world = World(*read_world_text(argument))
    if world.is_default:
        return DEFAULT_WORLD
    try:
        check_world_source(world.source)
        check_world_names(world.source, world.default_spec)
        world.program.procedures, world.shares, world.presets, world.measure_table  # noqa: B018
    except FastlexError as error:  # a notebook would show a page of the translator's calls
        raise error.with_traceback(None) from None
    return world
