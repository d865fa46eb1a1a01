"""One run that can be stepped and inspected, on the engine that sweeps use."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from fastlex.config.seeds import MAX_SEED
from fastlex.errors import FastlexError, resolve_name
from fastlex.kernels.compiler.cache import compute_toolchain_digest
from fastlex.kernels.roles import get_agent_values, get_role_names, list_agent_roles
from fastlex.kernels.runtime import readout
from fastlex.kernels.runtime.engine import Snapshot
from fastlex.model.array_measures import get_array_measures, get_measure_definitions
from fastlex.model.measures import (
    LEXICON,
    check_role_variant,
    compute_bin_ends,
    list_built_in_arrays,
)
from fastlex.model.names import (
    format_scheduled_name,
    normalize_parameter_keys,
    parse_scheduled_name,
    resolve_parameter,
)
from fastlex.model.networks import load_network
from fastlex.model.parameters import MAX_BINS
from fastlex.model.roles import resolve_agent_lists
from fastlex.model.rules import load_rules
from fastlex.model.settings import (
    check_changes,
    resolve_parameters,
    resolve_preset_name,
    validate_combination,
)
from fastlex.model.trees import Node, Situation, build_tree
from fastlex.model.words import SYLLABLES
from fastlex.parsing.values import parse_int
from fastlex.plotting.captions import describe_run
from fastlex.simulation.batch_runner import BatchRunner
from fastlex.storage.pickling import decode_state, encode_state
from fastlex.utils.files import PathLike, validate_output_path
from fastlex.utils.progress import ProgressReporter

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure

    from fastlex.plotting.animation import RunAnimation

MAX_TRACED_ROWS, PLOTTED_STEP_COUNT, MAX_PLOTTED_TREES, ANIMATED_BIN_COUNT = 10**7, 250, 6, 100


class _ReadOnlyDict(dict[str, Any]):
    def _raise_read_only(self, *_: Any, **__: Any) -> NoReturn:
        raise FastlexError("Simulation.parameters is read-only. Use Simulation.set(name=value).")

    __setitem__ = __delitem__ = __ior__ = update = setdefault = _raise_read_only
    pop = popitem = clear = _raise_read_only

    def __reduce__(self) -> Any:
        return dict, (dict(self),)


def _make_read_only(values: np.ndarray) -> np.ndarray:
    """Writing to a returned array would not change the run, so make it an error."""
    values.flags.writeable = False
    return values


class Simulation:
    """One run that can be stepped, inspected, copied and pickled.

    Its results are bit-identical to those of the same run in any sweep.

    Parameters
    ----------
    preset : str
        The name of the preset that provides the default parameter values.
    seed : int
        The seed of the run's random numbers.
    rules : path, function or list of functions, optional
        User-defined rules and measures.
    world : path or module, optional
        A world file. The default is the papers' world.
    network : path, dict or NetworkX graph, optional
        Who hears whom. A dict has the keys `file`, `columns` and `directed`.
    **parameters
        Model parameters that override the preset, including timed ones as `NAME@STEP`.

    Examples
    --------
    >>> run = Simulation("lexicon-1998", seed=3, steps=4000).advance(2500)
    >>> run.step, len(run.situations(agent=0))
    (2500, 4)
    """

    def __init__(
        self,
        preset: str,
        seed: int | str = 0,
        *,
        rules: Any = None,
        world: Any = None,
        network: Any = None,
        **parameters: Any,
    ) -> None:
        self._rules, self._network = load_rules(rules, world), load_network(network)
        self._preset = resolve_preset_name(preset, parameters, self._rules)
        self._seed = parse_int(seed, "seed", 0, MAX_SEED)
        self._requested_arrays: list[str] = []  # built-in ones, which `history` starts to record
        self._create_runner(self._resolve_parameters(parameters))

    def _create_runner(self, values: dict[str, Any]) -> None:
        measures = get_measure_definitions(self._rules, get_role_names(values))
        self._runner = BatchRunner(
            values,
            np.array([self.seed]),
            [*measures, *self._requested_arrays],
            self._rules,
            self._network,
            tracing=True,
        )
        self._runner.engine.advance(0)

    def _recompute_steps(self, changes: dict[str, Any], array_names: list[str]) -> None:
        """Recompute the steps so far with further values or built-in arrays.

        An interruption changes nothing.
        """
        rerun = self.restarted()
        rerun._requested_arrays = [*self._requested_arrays, *array_names]
        rerun._create_runner(self.parameters | changes)
        rerun.advance(self.step)
        self._requested_arrays, self._runner = rerun._requested_arrays, rerun._runner

    def _resolve_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        values = resolve_parameters(
            self.preset, parameters, rules=self._rules, network=self._network
        )
        validate_combination(values, self._rules.world, self._network)
        return values

    def __repr__(self) -> str:
        progress = f"step {self.step:,} of {self._end_step:,}"
        return f"<Simulation {self.preset}, seed {self.seed}, {progress}>"

    @property
    def _arguments(self) -> dict[str, Any]:
        return dict(self.parameters, rules=self._rules, network=self._network)

    @property
    def _description(self) -> str:
        return describe_run(self.preset, self.seed, self.parameters, self._rules, self._network)

    def __getstate__(self) -> dict[str, Any]:
        """Only built-in types and arrays, so that a pickle does not depend on internal modules."""
        return encode_state(
            self.preset,
            self.seed,
            self._arguments,
            compute_toolchain_digest(),
            self._runner.take_snapshot(),
        )

    def __setstate__(self, state: dict[str, Any] | tuple[Any, ...]) -> None:
        preset, seed, arguments, digest, snapshot = decode_state(state)
        Simulation.__init__(self, preset, seed, **arguments)
        if digest == compute_toolchain_digest():
            self._restore_snapshot(snapshot)
        else:  # the table layout may differ, so recompute the run
            self.advance(int(snapshot["step"]))

    def __copy__(self) -> Simulation:
        """Share the rules, so that their text is not executed again."""
        duplicate = self.restarted()
        duplicate._restore_snapshot(self._runner.take_snapshot())
        return duplicate

    def _restore_snapshot(self, snapshot: Snapshot) -> None:
        self._runner.restore_snapshot(snapshot)
        self._runner.engine.advance(0)

    @property
    def preset(self) -> str:
        """The name of the preset that provides the default parameter values."""
        return self._preset

    @property
    def seed(self) -> int:
        """The seed of the run's random numbers."""
        return self._seed

    @property
    def parameters(self) -> dict[str, Any]:
        """The values at step 0, and each later change as `NAME@STEP`. Read-only."""
        return _ReadOnlyDict(self._runner.parameters)

    @property
    def step(self) -> int:
        """The number of steps done."""
        return self._runner.step

    @property
    def user_measure_names(self) -> tuple[str, ...]:
        """The names of the measures that the rules define."""
        return self._rules.measures

    @property
    def _end_step(self) -> int:
        return self._runner.parameters["steps"]

    def restarted(self) -> Simulation:
        """Return the same run at step 0, with the same timed changes."""
        return Simulation(self.preset, self.seed, **self._arguments)

    def copy(self) -> Simulation:
        """Return an independent copy at the same step."""
        return copy.copy(self)

    def set(self, **parameters: Any) -> Simulation:
        """Change parameters from the current step on, and return `self`.

        Parameters
        ----------
        **parameters
            The new values. A key `NAME@STEP` schedules a change for a later step.
        """
        changes = {}
        for name, value in normalize_parameter_keys(parameters, "set", self._rules).items():
            base, step = parse_scheduled_name(name)
            step = self.step if step is None else step
            if step < self.step:
                raise FastlexError(f"{name} is in the past: {self.step:,} steps are done.")
            definition = resolve_parameter(format_scheduled_name(base, step), self._rules)
            changes[definition.name] = definition.parse_value(value)
        changes, schedule = resolve_agent_lists(changes, self._network), self._runner.schedule
        check_changes(schedule, changes, self._rules.world, self._network)
        adds_role = get_role_names([*schedule.names, *changes]) != get_role_names(schedule.names)
        if adds_role or any(parse_scheduled_name(name)[1] == 0 for name in changes):
            # Roles and the values at step 0 determine array shapes, which a copy must reproduce.
            self._recompute_steps(changes, [])
        else:
            self._runner.add_changes(changes)
        return self

    def advance(self, steps: int | None = None) -> Simulation:
        """Advance the run, and return `self`.

        Parameters
        ----------
        steps : int, optional
            The number of steps. The default is all remaining steps.
        """
        remaining_steps = self._end_step - self.step
        stop_step = self.step + parse_int(
            remaining_steps if steps is None else steps, "steps", 0, remaining_steps
        )
        with self._track_progress(stop_step, "Running") as advance_to:
            advance_to(stop_step)
        return self

    @contextmanager
    def _track_progress(self, stop_step: int, label: str) -> Iterator[Callable[[int], None]]:
        """Yield a function that advances to a step, and reports progress towards `stop_step`."""
        start_step = self.step

        def advance_to(step: int) -> None:
            for _ in self._runner.advance_in_slices(step):
                reporter.update(label, (self.step - start_step) / (stop_step - start_step))

        with closing(ProgressReporter()) as reporter:
            yield advance_to

    def trace(self, steps: int) -> pd.DataFrame:
        """Advance the run, and return a table with one row per step and agent.

        Parameters
        ----------
        steps : int
            The number of steps. The table may have up to 10 million rows.
        """
        from fastlex.simulation.traces import record_trace

        max_steps = min(self._end_step - self.step, MAX_TRACED_ROWS // self.parameters["agents"])
        return record_trace(self._runner, self._network, parse_int(steps, "steps", 0, max_steps))

    def situations(self, agent: int = 0) -> list[Situation]:
        """Return an agent's situations with their scores and leaves, numbered as in a trace.

        Parameters
        ----------
        agent : int
            The agent's index.
        """
        engine = self._runner.engine
        agent = parse_int(agent, "agent", 0, self.parameters["agents"] - 1)
        use_weight = get_agent_values(engine.parameters, "use_weight")[agent].item()
        situations = readout.read_situations(engine.get_state(), agent, engine.world, use_weight)
        return list(map(Situation.from_engine, situations))

    def tree(self, agent: int = 0) -> Node:
        """Return the root of an agent's tree, which prints as text.

        Parameters
        ----------
        agent : int
            The agent's index.
        """
        spec = self._runner.engine.world
        return build_tree(self.situations(agent), list(spec.enabled_sensors), list(spec.actions))

    def roles(self) -> list[str]:
        """Return each agent's role in the last step, which is "others" if it has none."""
        return list_agent_roles(self._runner.engine.parameters)

    def preferred_words(self) -> np.ndarray:
        """Return word indices as read-only [agent, meaning], with -1 for no word."""
        return _make_read_only(readout.read_preferred_words(self._runner.engine.get_state(), 1)[0])

    def strengths(self) -> np.ndarray:
        """Return read-only [agent, meaning, word], for the situations at the agents' sensors."""
        return _make_read_only(self._runner.engine.get_frame().strengths[0].copy())

    def lexicon(self) -> pd.DataFrame:
        """Return the preferred words as syllables: a row per agent and a column per meaning."""
        import pandas as pd

        words = np.array([*SYLLABLES, "-"])[self.preferred_words()]
        columns = list(self._runner.engine.world.meanings)
        return pd.DataFrame(words, columns=columns).rename_axis("agent")

    def _get_past_bin_ends(self) -> np.ndarray:
        end_steps = compute_bin_ends(self.parameters)
        return end_steps[end_steps <= self.step]

    def measures(self) -> pd.DataFrame:
        """Return every scalar measure for the bins that have ended, indexed by step."""
        import pandas as pd

        end_steps, series = self._get_past_bin_ends(), self._runner.get_series()
        columns = {name: v[0, : len(end_steps)] for name, v in series.items() if v.ndim == 2}
        return pd.DataFrame(columns, pd.Index(end_steps, name="step"))

    def history(self, measure: str = LEXICON) -> xr.DataArray:
        """Return an array-valued measure for the bins that have ended. It is read-only.

        The first call for a built-in measure recomputes the steps so far, and starts recording it.

        Parameters
        ----------
        measure : str
            "lexicon", "understanding", "ROLE.understanding", or a user-defined array.
        """
        import xarray as xr

        role_names = get_role_names(self.parameters)
        known_names = [
            *list_built_in_arrays(role_names),
            *get_measure_definitions(self._rules, role_names),
        ]
        check_role_variant(measure, known_names)
        name = resolve_name(measure, known_names, "measure")
        definitions = get_array_measures(self._rules, [name])
        if name not in definitions:
            raise FastlexError(f"{name} is one number per bin. Use Simulation.measures().")
        if name not in self._runner.get_series():
            self._recompute_steps({}, [name])
        end_steps = self._get_past_bin_ends()
        values = _make_read_only(self._runner.get_series()[name][0, : len(end_steps)])
        axes = dict(
            zip(definitions[name].axis_names, map(np.arange, values.shape[1:]), strict=True)
        )
        return xr.DataArray(values, {"step": end_steps, **axes}, ("step", *axes), name)

    def _iterate_mean_strengths(self) -> Iterator[tuple[int, np.ndarray]]:
        rerun = self.restarted()
        with rerun._track_progress(self.step, "Recomputing word strengths") as advance_to:
            for step in np.unique(
                np.linspace(0, self.step, PLOTTED_STEP_COUNT).astype(int)
            ).tolist():
                advance_to(step)
                yield step, rerun.strengths().mean(axis=0)

    def plot(self, agent: int | None = None) -> Figure:
        """Plot trees, and the word strengths of each meaning up to the current step.

        Parameters
        ----------
        agent : int, optional
            The agent whose tree is drawn. The default is the first six agents.

        Returns
        -------
        matplotlib.figure.Figure
            A figure that is registered with pyplot, so a notebook displays it.
        """
        from fastlex.plotting.figure import register_with_pyplot
        from fastlex.plotting.run_figure import plot_run

        agents = range(self.parameters["agents"])[:MAX_PLOTTED_TREES] if agent is None else [agent]
        trees = {a: self.tree(a) for a in agents}
        caption = f"{self._description}, step {self.step:,}"
        history, meanings = self._iterate_mean_strengths(), list(self._runner.engine.world.meanings)
        return register_with_pyplot(plot_run(trees, history, meanings, self.parameters, caption))

    def animate(
        self,
        out: PathLike | None = None,
        *,
        start: int = 0,
        stop: int | None = None,
        overwrite: bool = False,
    ) -> RunAnimation:
        """Animate the agents and their words. The simulation does not advance.

        A range of up to 100 steps is shown whole, and a longer one as ten scenes.

        Parameters
        ----------
        out : path, optional
            A .gif or .html file to write. A notebook displays the result without one.
        start : int
            The first step.
        stop : int, optional
            The step after the last. The default is the current step if that is after `start`,
            and otherwise the end of the run.
        overwrite : bool
            Whether to replace an `out` that has other contents.
        """
        from fastlex.plotting.animation import ANIMATION_SUFFIXES, RunAnimation
        from fastlex.plotting.paper_field import FieldPanel
        from fastlex.plotting.sensor_panel import SensorPanel
        from fastlex.simulation.animation_frames import generate_frames

        path = None if out is None else validate_output_path(out, True, ANIMATION_SUFFIXES)
        start = parse_int(start, "start", 0, self._end_step - 1)
        default_stop = self.step if self.step > start else self._end_step
        stop = parse_int(default_stop if stop is None else stop, "stop", start + 1, self._end_step)
        finer_bins = {"bin": max(stop // ANIMATED_BIN_COUNT, -(-self._end_step // MAX_BINS))}
        rerun = Simulation(self.preset, self.seed, **self._arguments | finer_bins)
        panel_class = FieldPanel if self._rules.world.is_default else SensorPanel
        with rerun._track_progress(stop, "Recording frames") as advance_to:
            frames = list(generate_frames(rerun._runner, advance_to, start, stop, panel_class))
        spec = self._runner.engine.world
        animation = RunAnimation(
            frames, rerun.measures(), self.parameters, self._description, spec, panel_class
        )
        if path:
            animation.write(path, overwrite)
        return animation


# A pickle records this module name, so it must be the public one, which never changes.
Simulation.__module__ = "fastlex"
__test__ = {"Simulation": Simulation.__doc__}  # doctest skips classes of other modules
