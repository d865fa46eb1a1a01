"""The shell commands that reproduce what the page shows."""

import hashlib
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fastlex.config.seeds import format_seed_ranges
from fastlex.config.spec_files import read_spec
from fastlex.config.study import Study
from fastlex.errors import CLI_FORMAT, Option
from fastlex.explorer.settings import COMMUNICATION, filter_measures, get_control_values
from fastlex.model.networks import override_network
from fastlex.model.parameters import PRESETS
from fastlex.parsing.values import format_value
from fastlex.utils.files import PathLike


def quote_for_powershell(word: str) -> str:
    """Return `word` as a literal. PowerShell also treats typographic quotes as quotes."""
    if re.fullmatch(r"[\w./\\-][\w@=:,./\\-]*", word):
        return word
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"


def format_command(name: str, source: PathLike, options: Mapping[str, Any]) -> str:
    """Return a quoted `fastlex` command. `options` maps keywords to values.

    A dict repeats the flag with NAME=VALUE, a list is joined by commas, True is a switch, and None
    or an empty value is omitted.
    """

    def format_argument(value: Any) -> str:
        if isinstance(value, list | tuple):
            return ",".join(map(format_argument, value))
        return format_value(value) if isinstance(value, int | float) else str(value)

    path = str(source)
    words = ["fastlex", name, f"./{path}" if path.startswith("-") else path]
    for keyword, value in options.items():
        flag = format(Option(keyword), CLI_FORMAT)
        if isinstance(value, Mapping):
            words += [w for n, v in value.items() for w in (flag, f"{n}={format_argument(v)}")]
        elif value is True:
            words.append(flag)
        elif value is not None and (argument := format_argument(value)):
            words += [flag, argument]
    return " ".join(map(quote_for_powershell if os.name == "nt" else shlex.quote, words))


@dataclass(frozen=True)
class InputFiles:
    """The flags that name the rules, world and network, and comments on those without a file."""

    options: dict[str, Any] = field(default_factory=dict)
    comments: tuple[str, ...] = ()

    def add_comments(self, *commands: str) -> str:
        return "\n".join([*self.comments, *commands])


def find_input_files(**arguments: Any) -> InputFiles:
    """`arguments` has `rules`, `world` or `network`, as `sweep` takes them."""
    options: dict[str, Any] = {}
    comments = []
    for keyword, value in arguments.items():
        details = value if isinstance(value, Mapping) else {}
        path = details.get("file", getattr(value, "__file__", value))
        if isinstance(path, str | os.PathLike):
            options[keyword] = Path(path).expanduser()
        elif value is not None:
            options[keyword] = f"{keyword}.{'csv' if keyword == 'network' else 'py'}"
            comments.append(f"# First save the {keyword} as {options[keyword]}.")
        if "file" in details and details.get("columns") is not None:
            options["network_columns"] = details["columns"]
        if "file" in details and details.get("directed") is not None:
            options["directed" if details["directed"] else "undirected"] = True
    return InputFiles(options, tuple(comments))


def find_study_files(source: PathLike, **arguments: Any) -> InputFiles:
    """Like `find_input_files`, but use those of the spec `source` where `arguments` has None."""
    path = Path(source).expanduser()
    spec = read_spec(path) if str(source) not in PRESETS and path.is_file() else {}
    if arguments["network"] is not None:
        arguments["network"] = override_network(spec.get("network"), arguments["network"])
    for keyword in ("rules", "world"):
        if isinstance(table := spec.get(keyword), dict):  # an exported spec
            spec[keyword] = path.parent / str(table.get("file"))
    return find_input_files(**{k: spec.get(k) if v is None else v for k, v in arguments.items()})


def _compute_stem(command: str, source: PathLike, options: Mapping[str, Any]) -> str:
    digest = hashlib.sha256(format_command(command, source, options).encode()).hexdigest()
    return f"explore-{digest[:6]}"


def _format_sweep(
    study: Study,
    changes: Mapping[str, Any],
    vary: Mapping[str, Any],
    files: InputFiles,
    measures: list[str],
) -> list[str]:
    options = files.options | {"set": changes, "vary": vary}
    options |= {"seeds": format_seed_ranges(study.seeds), "measures": measures}
    # Each command has its own file, because a sweep rejects a file with other fixed values.
    stem = _compute_stem("sweep", study.preset, options)
    plot_options = {"kind": "series", "measure": measures, "out": f"{stem}.png"}
    return [
        format_command("sweep", study.preset, options | {"out": f"{stem}.h5"}),
        format_command("plot", f"{stem}.h5", plot_options),
    ]


def list_sweep_commands(
    study: Study, files: InputFiles, measures: list[str], with_control: bool
) -> list[str]:
    """Return commands that compute and plot the setting `study`, and optionally its control."""
    measures = filter_measures(measures, study)
    changes, control = study.preset_overrides, get_control_values(study.preset_overrides)
    if with_control and changes.keys() | {COMMUNICATION} == control.keys():
        changes.pop(COMMUNICATION, None)
        return _format_sweep(study, changes, {COMMUNICATION: [False, True]}, files, measures)
    sweeps = [changes, control] if with_control else [changes]
    return [line for values in sweeps for line in _format_sweep(study, values, {}, files, measures)]


def format_step_command(
    command: str, source: PathLike, options: Mapping[str, Any], step: int, agent: int
) -> str:
    """Return a `run` or `replay` command that draws the frame of `step` and the tree after it."""
    options = {**options, "step": step + 1, "agent": agent, "during": f"{step}:{step + 1}"}
    stem = _compute_stem(command, source, options)
    return format_command(
        command, source, options | {"plot": f"{stem}.png", "animate": f"{stem}.gif"}
    )
