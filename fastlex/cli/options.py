"""The commands' arguments and options. Numbers arrive as text, so that 1e4 is understood."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from fastlex.errors import FastlexError


def _make_argument(name: str, help: str) -> Any:
    return typer.Argument(metavar=name, help=help, show_default=False)


def make_option(usage: str, help: str, callback: Any = None) -> Any:
    """`usage` is the flag names followed by an optional metavar, as in "--out -o FILE"."""
    names = [word for word in usage.split() if word.startswith("-")]
    metavar = None if usage.endswith(names[-1]) else usage.split()[-1]
    return typer.Option(*names, metavar=metavar, help=help, show_default=False, callback=callback)


def _make_output_option(metavar: str, help: str) -> Any:
    return make_option(f"--out -o {metavar}", help)


def _join_seeds(values: list[str] | None) -> list[str] | None:
    from fastlex.config.seeds import join_seed_options

    return join_seed_options(values) if values else None


def _make_single_file_option(flag: str, metavar: str, help: str) -> Any:
    """Create a file option that rejects repetition. Typer would silently keep the last value."""

    def check_single_use(path: Path | None) -> Path | None:
        if sum(word.partition("=")[0] == flag for word in sys.argv) > 1:
            raise FastlexError(f"{flag} is given twice. Put everything in one file.")
        return path

    return make_option(f"{flag} {metavar}", help, check_single_use)


def collect_network_options(
    file: Path | None, columns: str | None, directed: bool | None
) -> dict[str, Any] | None:
    """Return the `network` argument for the network flags that were given."""
    options = {"file": file, "columns": columns, "directed": directed}
    return {key: value for key, value in options.items() if value is not None} or None


OptionalText = str | None
OptionalTextList = list[str] | None
OptionalPath = Path | None

ResultPath = Annotated[Path, _make_argument("FILE", "A result file.")]
ResultPaths = Annotated[
    list[Path], _make_argument("FILES", "Files that differ only in seeds and points.")
]
Preset = Annotated[str, _make_argument("PRESET", "A preset, as `fastlex params` lists them.")]
PresetOrSpec = Annotated[
    str, _make_argument("PRESET_OR_SPEC", "A preset, or the path of a TOML spec.")
]

# What to run
Set = Annotated[
    OptionalTextList,
    make_option(
        "--set NAME=VALUE",
        "Change a parameter: from a step on as NAME@STEP, for a role as ROLE.NAME. Repeatable.",
    ),
]
_VALUES = "A list a,b,c, or start:stop:step, or log:start:stop:count. Several make a grid."
Vary = Annotated[OptionalTextList, make_option("--vary NAME=VALUES", _VALUES)]
Points = Annotated[
    OptionalPath, _make_single_file_option("--points", "CSV", "A table with one row per point.")
]
Rules = Annotated[
    OptionalPath,
    _make_single_file_option("--rules", "FILE", "Your own rules; see `fastlex rules`."),
]
World = Annotated[
    OptionalPath,
    _make_single_file_option("--world", "FILE", "Your own world; see `fastlex world`."),
]
_NETWORK = "Who hears whom: an edge list, or GraphML, GEXF, GML, Pajek or Matrix Market."
Network = Annotated[OptionalPath, _make_single_file_option("--network", "FILE", _NETWORK)]
_NETWORK_COLUMNS = "The edge list's source and target columns: headings, or numbers from 1."
NetworkColumns = Annotated[OptionalText, make_option("--network-columns A,B", _NETWORK_COLUMNS)]
_DIRECTED = "Whether only an edge's target hears its source. Default: as the file says, else both."
Directed = Annotated[bool | None, make_option("--directed/--undirected", _DIRECTED)]
_SEEDS = "Seeds 0 to N-1, or A to B-1. Default: 100."
Seeds = Annotated[OptionalTextList, make_option("--seeds N|A:B", _SEEDS, _join_seeds)]
_RUNS = "Runs per setting. Default: 1000."
RunsPerSetting = Annotated[OptionalTextList, make_option("--seeds N|A:B", _RUNS, _join_seeds)]
RecordedMeasures = Annotated[
    OptionalTextList,
    make_option(
        "--measures NAMES", "What to keep, as in default,accuracy or all; for a role, ROLE.NAME."
    ),
]

# Where to run it
Threads = Annotated[OptionalText, make_option("--threads N", "Default: every core.")]
_DEVICE = "Default: cpu. With cuda, threads are batches on the GPU, and 8 by default."
Device = Annotated[str, make_option("--device cpu|cuda", _DEVICE)]
Scheduler = Annotated[OptionalText, make_option("--scheduler ADDRESS", "Run on this Dask cluster.")]
DryRun = Annotated[bool, make_option("--dry-run", "Only estimate runs, disk, memory and time.")]

# What to look at
_AT = "Only the points with these values; point=N picks by number. Repeatable."
At = Annotated[OptionalTextList, make_option("--at NAME=VALUES", _AT)]
_MEASURE = "Measures to use; `fastlex params` lists them."
Measure = Annotated[OptionalTextList, make_option("--measure -m NAMES", _MEASURE)]
_AFTER = "Use the bins that end after this step. Default: the second half."
After = Annotated[OptionalText, make_option("--after STEP", _AFTER)]
_KIND = (
    "series, curve, heatmap, scatter, lexicon, understanding or ROLE.understanding. "
    "Default: what suits the file."
)
Kind = Annotated[str, make_option("--kind KIND", _KIND)]
_TABLE = "series (the default), the final words, or an array-valued measure such as lexicon."
Table = Annotated[str, make_option("--table TABLE", _TABLE)]
Spec = Annotated[bool, make_option("--spec", "Print a TOML spec that makes the file again.")]
Seed = Annotated[OptionalText, make_option("--seed SEED", "Default: the first.")]
Step = Annotated[OptionalText, make_option("--step STEP", "Show the state after this many steps.")]
Agent = Annotated[OptionalText, make_option("--agent N", "Show only this agent's tree or turns.")]
Trace = Annotated[OptionalText, make_option("--trace A:B", "Show every turn in steps A to B-1.")]

# What to write
SweepOut = Annotated[
    OptionalPath, _make_output_option("FILE", "Default: the preset's or spec's name, with .h5.")
]
MergeOut = Annotated[Path, _make_output_option("FILE", "The joined file.")]
DirectoryOut = Annotated[Path, _make_output_option("DIRECTORY", "Default: reproduction.")]
FigureOut = Annotated[
    OptionalPath,
    _make_output_option("FILE", "PNG, SVG or PDF. Default: the file's name, with .png."),
]
ExportOut = Annotated[Path, _make_output_option("FILE", "Ends in .csv or .parquet.")]
CsvOut = Annotated[OptionalPath, _make_output_option("FILE", "Write the table as CSV.")]
TraceOut = Annotated[OptionalPath, _make_output_option("FILE", "Write the trace as CSV.")]
Plot = Annotated[OptionalPath, make_option("--plot FILE", "Draw it as PNG, SVG or PDF.")]
Overwrite = Annotated[bool, make_option("--overwrite", "Replace the output if it exists.")]
