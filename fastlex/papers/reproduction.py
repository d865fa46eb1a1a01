"""Both papers' experiments, their figures, and a table of their claims."""

import os
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from fastlex.errors import OVERWRITE, FastlexError, Option
from fastlex.model.parameters import PRESETS
from fastlex.papers import figures
from fastlex.papers.experiments import run_experiments, select_presets
from fastlex.papers.table import build_claims_table, format_markdown
from fastlex.plotting.figure import render_figure
from fastlex.simulation.simulation import Simulation
from fastlex.sweeps.resources import Resources
from fastlex.utils.files import PathLike
from fastlex.utils.idempotent_output import open_idempotent_output

DEFAULT_SEED_COUNT = 1000
FIGURE_NAMES = {1998: ("tree", "success", "lexicon"), 1999: ("benefit",)}  # by paper


def _get_figure_paths(output_directory: Path, name: str) -> list[Path]:
    return [output_directory / f"{name}{suffix}" for suffix in (".png", ".pdf")]


def _check_no_omitted_paper(output_directory: Path, presets: dict[int, str]) -> None:
    """Reject a directory with figures of a paper that the new claims.md would omit."""
    for year in FIGURE_NAMES.keys() - presets.keys():
        for name in FIGURE_NAMES[year]:
            for path in filter(os.path.exists, _get_figure_paths(output_directory, name)):
                raise FastlexError(
                    t"{path} is a figure of the {year} paper, whose tests claims.md would omit. "
                    t"Choose another directory, or add a {year} preset with {Option('preset')}."
                )


def _draw_figures(year: int, preset: str, runs: xr.Dataset) -> list[Figure]:
    """Return the figures in the order of FIGURE_NAMES[year]."""
    if year == 1999:
        return [figures.plot_benefit(preset, runs)]
    run = Simulation(preset, runs["seed"].values[0])
    lexicon = ["coherence", "specificity", "mutual_information", "accuracy", "word_change"]
    return [
        figures.plot_tree(run.advance(int(PRESETS[preset]["silent_steps"]))),
        figures.plot_time_series(preset, runs, ["success", "signal_use"]),
        figures.plot_time_series(preset, runs, lexicon),
    ]


def _write_outputs(contents: dict[Path, bytes], overwrite: bool) -> None:
    """Write all files, or none if an existing file differs and `overwrite` is false."""
    hint = t"The runs are saved; use {OVERWRITE} to redraw."
    for path in sorted(contents, key=os.path.exists, reverse=True):  # compare before writing any
        with open_idempotent_output(path, overwrite, hint) as stream:
            stream.write(contents[path])


def reproduce(
    out: PathLike,
    *,
    preset: Any = None,
    seeds: Any = DEFAULT_SEED_COUNT,
    threads: Any = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Run the papers' experiments, draw their figures, and test their claims.

    Parameters
    ----------
    out
        The output directory. Its result files resume and grow like those of `sweep`.
    preset
        A preset name, or one per paper. Only the experiments and claims of those presets' papers
        are used. Default: paper-1998 and paper-1999.
    seeds
        The seeds per setting, as in `sweep`.
    threads
        The number of threads. Default: one per core.
    overwrite
        Whether to replace figures and claims.md that differ. Result files are never replaced.

    Returns
    -------
    pandas.DataFrame
        One row per test, with `paper`, `claim`, `test`, `value`, `low`, `high`, `verdict` and
        `preset`. `babble` and `babble_verdict` are the 1998 results with random words.
    """
    output_directory, presets = Path(out).expanduser(), select_presets(preset)
    _check_no_omitted_paper(output_directory, presets)
    runs = run_experiments(output_directory, presets, seeds, Resources(threads))
    table = build_claims_table(presets, runs)
    run_count = next(iter(runs.values())).sizes["seed"]
    contents = {output_directory / "claims.md": format_markdown(table, run_count).encode()}
    for year, preset_name in presets.items():
        paper_figures = _draw_figures(year, preset_name, runs[preset_name])
        for name, figure in zip(FIGURE_NAMES[year], paper_figures, strict=True):
            for path in _get_figure_paths(output_directory, name):
                contents[path] = render_figure(figure, path.suffix)
    _write_outputs(contents, overwrite)
    return table
