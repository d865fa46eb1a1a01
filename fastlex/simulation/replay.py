"""Recomputing a stored run, and verifying it against its file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastlex.config.seeds import MAX_SEED, format_seed_ranges
from fastlex.errors import FastlexError, Option
from fastlex.model.measures import PREFERRED_WORD, list_built_in_arrays
from fastlex.model.rules import Rules, get_rules_directory, read_source
from fastlex.model.worlds import World, load_world
from fastlex.parsing.values import parse_int
from fastlex.simulation.simulation import Simulation
from fastlex.storage.measure_probes import CHANGE_HINT
from fastlex.storage.reader import ResultFile
from fastlex.utils.files import PathLike


def _locate_run(
    file: ResultFile, seed: Any, at: Mapping[str, Any] | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the run's seed index and point index, each as an array of length 1."""
    study = file.study
    seed = study.seeds[0] if seed is None else parse_int(seed, "seed", 0, MAX_SEED)
    seed_indices = np.flatnonzero(study.seeds == seed)
    point_indices = study.points.select_indices(at)
    if not len(seed_indices):
        raise FastlexError(
            f"{file.path} has no seed {seed}. It has {format_seed_ranges(study.seeds)[:200]}."
        )
    if len(point_indices) > 1:
        values = (
            {"point": point_indices[0]}
            if study.points.design
            else study.points.get_values(point_indices[0])
        )
        example = Option("at", {name: np.asarray(value).item() for name, value in values.items()})
        raise FastlexError(
            t"{len(point_indices):,} points of {file.path} match. Pick one, as in {example}"
        )
    if not file.done[seed_indices[0], point_indices[0]]:
        raise FastlexError(
            f"The run with seed {seed} in {file.path} is not done, so it cannot be replayed."
        )
    return seed_indices, point_indices


def _get_matching_world(file: ResultFile, argument: Any) -> World:
    """Return the user's world if it has the stored text, which is never run."""
    if (world := load_world(argument)) == file.study.world:
        return world
    if file.study.world.is_default:
        raise FastlexError(
            t"{file.path} was made with the papers' world, so leave out {Option('world')}."
        )
    raise FastlexError(
        t"{file.path} was made with {'its own' if argument is None else 'another'} world. Pass it "
        t"with {Option('world', ..., flag='--world FILE')}. "
        t"`fastlex info FILE --world` prints it; read it before you run it."
    )


def _get_matching_rules(file: ResultFile, rules: Any, world: World) -> Rules:
    """Return the stored rules if `rules` has their text. They may predate newer checks."""
    text = read_source(rules).text
    if file.study.rules == Rules(text, world=world):
        return replace(file.study.rules, world=world, directory=get_rules_directory(rules))
    if not file.study.rules:
        raise FastlexError(
            t"{file.path} was made with the papers' rules, so leave out {Option('rules')}."
        )
    raise FastlexError(
        t"{file.path} was made with {'other' if text else 'its own'} rules. Pass them with "
        t"{Option('rules', ..., flag='--rules FILE')}. "
        t"`fastlex info FILE --rules` prints them; read them before you run them."
    )


def _verify_run(
    run: Simulation, file: ResultFile, seed_indices: np.ndarray, point_indices: np.ndarray
) -> None:
    measures, words = run.measures(), run.preferred_words()
    computed = {name: measures[name].values for name in file.study.measures if name in measures}
    computed |= {name: run.history(name).values for name in file.array_measures}
    for name, values in (computed | {PREFERRED_WORD: words}).items():
        stored = file.read(name, seed_indices, point_indices, *map(slice, values.shape))[0, 0]
        if not np.array_equal(stored, values, equal_nan=True):
            hint = CHANGE_HINT if name in file.study.user_measures else "Was the file changed?"
            raise FastlexError(f"The run's {name} differs from that in {file.path}. {hint}")


def replay(
    path: PathLike,
    *,
    seed: Any = None,
    at: Mapping[str, Any] | None = None,
    step: Any = None,
    rules: Any = None,
    world: Any = None,
) -> Simulation:
    """Recompute a stored run, and verify it against the file.

    Parameters
    ----------
    path : path
        The result file.
    seed : int, optional
        The run's seed. The default is the file's first.
    at : dict, optional
        Varied values that select one point, such as {"duration": 3}.
    step : int, optional
        The step of the returned simulation. The default is the end of the run.
    rules : path, function or list of functions, optional
        The rules that made the file, if they are user-defined. fastlex never executes the text
        that a result file stores, so they must be passed again.
    world : path or module, optional
        The world that made the file, if it is not the papers' world.

    Returns
    -------
    Simulation
    """
    with ResultFile(path) as file:
        file.check_model_identity()
        study, (seed_indices, point_indices) = file.study, _locate_run(file, seed, at)
        step = None if step is None else parse_int(step, "step", 0, study.fixed_values["steps"])
        parameters = study.get_point_values(point_indices[0])
        run = Simulation(
            study.preset,
            study.seeds[seed_indices[0]],
            rules=_get_matching_rules(file, rules, _get_matching_world(file, world)),
            network=study.network,
            **parameters,
        )
        for name in set(list_built_in_arrays(study.role_names)).intersection(study.measures):
            run.history(name)  # starts recording, so that the run is computed once
        result = run if step is None else run.advance(step).copy()
        _verify_run(run.advance(), file, seed_indices, point_indices)
    return result
