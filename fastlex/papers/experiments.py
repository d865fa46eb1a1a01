"""The sweeps that the papers' claims are tested on."""

from pathlib import Path
from typing import Any

import xarray as xr

from fastlex.config.specs import build_study
from fastlex.config.study import Study, merge_studies
from fastlex.errors import FastlexError
from fastlex.model.parameters import get_base_presets
from fastlex.model.settings import resolve_preset_name
from fastlex.parsing.values import parse_nested_list
from fastlex.storage.dataset import build_dataset
from fastlex.storage.reader import ResultFile
from fastlex.sweeps.resources import Resources
from fastlex.sweeps.sweep import run_study
from fastlex.utils.files import wrap_os_errors

DEFAULT_PRESETS = {1998: "paper-1998", 1999: "paper-1999"}
PAPER_YEARS = {"lexicon-1998": 1998, "concepts-1999": 1999}  # by base preset
LATE_START_STEP_1999 = 35_000  # the last three bins

_BABBLE, _NO_FEEDBACK = {"invention": 1e6}, {"feedback_rate": 0}
# The points of the 1998 experiment. In babble every word is drawn at random.
CONDITIONS_1998: dict[str, dict[str, Any]] = {
    "the preset": {},
    "no feedback": _NO_FEEDBACK,
    "babble": _BABBLE,
    "silent": {"communication": False},
    "babble, no feedback": _BABBLE | _NO_FEEDBACK,
}
EXPERIMENTS: dict[int, dict[str, Any]] = {
    1998: {
        "points": list(CONDITIONS_1998.values()),
        "measures": "default,mutual_information,accuracy,word_change",
    },
    1999: {"vary": {"duration": [1, 2, 3, 5, 10, 20, 50]}},
}


def select_presets(names: Any) -> dict[int, str]:
    """Map each paper's year to its preset among `names`. None selects DEFAULT_PRESETS."""
    if names is None:
        return DEFAULT_PRESETS
    presets: dict[int, str] = {}
    for preset in map(resolve_preset_name, parse_nested_list(names, "preset")):
        year = PAPER_YEARS[get_base_presets(preset)[0]]
        if presets.setdefault(year, preset) != preset:
            raise FastlexError(
                f"{presets[year]} and {preset} are both presets of the {year} paper, so their "
                "figures have the same file names. Reproduce each into its own output directory."
            )
    if not presets:
        raise FastlexError("The list of presets is empty. Name at least one preset.")
    return dict(sorted(presets.items()))


def select_condition(runs: xr.Dataset, name: str) -> xr.Dataset:
    """Return the runs of the 1998 experiment for the key `name` of CONDITIONS_1998."""
    return runs.isel(point=list(CONDITIONS_1998).index(name))


def _check_existing_file(study: Study, path: Path) -> None:
    with ResultFile(path) as file:
        try:
            merge_studies([file.study, study], ["it", "this experiment"])
            file.check_model_identity()
        except FastlexError as error:
            cause = "was made by release 1" if file.format_version == 1 else "holds other runs"
            raise FastlexError(
                t"{path} {cause}, and {error} Choose another directory, or delete that file."
            ) from None


def run_experiments(
    output_directory: Path, presets: dict[int, str], seeds: Any, resources: Resources
) -> dict[str, xr.Dataset]:
    """Run or resume the sweeps, and return by preset name the runs of `seeds` only."""
    studies = {
        output_directory / f"{preset}.h5": build_study(
            {"preset": preset, "seeds": seeds, **EXPERIMENTS[year]}
        )
        for year, preset in presets.items()
    }
    for path in filter(Path.exists, studies):
        _check_existing_file(studies[path], path)
    with wrap_os_errors("create", output_directory):
        output_directory.mkdir(parents=True, exist_ok=True)
    datasets = {}
    for path, study in studies.items():
        run_study(study, path, resources, overwrite=False, progress=True)
        with build_dataset(ResultFile(path), study) as runs:
            datasets[study.preset] = runs.load()
    return datasets
