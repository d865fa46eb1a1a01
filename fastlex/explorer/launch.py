"""The `explore` function, which validates its source and starts the page's server."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py

from fastlex.config.spec_files import load_study
from fastlex.errors import FastlexError, Option
from fastlex.explorer.commands import find_study_files
from fastlex.explorer.result_session import ResultSession
from fastlex.explorer.session import StudySession
from fastlex.model.parameters import PRESETS
from fastlex.parsing.text_tables import read_text
from fastlex.parsing.values import parse_int
from fastlex.storage.reader import ResultFile
from fastlex.sweeps.resources import Resources
from fastlex.utils.files import PathLike

if TYPE_CHECKING:
    from fastlex.explorer.server import ExplorerServer


def _is_result_file(source: PathLike) -> bool:
    path = Path(source).expanduser()
    has_suffix = path.suffix.lower() in (".h5", ".hdf5")
    return has_suffix or (str(source) not in PRESETS and path.is_file() and h5py.is_hdf5(path))


def _prepare_result_sessions(
    source: PathLike, options: Mapping[str, Any], rules: Any, world: Any
) -> Callable[[], ResultSession]:
    """Reject `options`, which apply only to a study, and files that cannot be read."""
    for name, value in options.items():
        if value is not None and not (isinstance(value, Mapping) and not value):
            raise FastlexError(t"{source} is a result file, so leave out {Option(name)}.")
    ResultFile(source).close()
    for path in (rules, world):
        if isinstance(path, str | os.PathLike):
            read_text(Path(path).expanduser())
    return partial(ResultSession, source, rules, world)


def start_server(
    source: PathLike, options: dict[str, Any], files: dict[str, Any], threads: Any, port: Any
) -> ExplorerServer:
    """`files` has `rules`, `world` and `network`, and `options` the other flags of `load_study`."""
    if find_spec("panel") is None:
        raise FastlexError(
            'The explorer needs Panel. In the fastlex directory, run: pip install ".[explore]"'
        )
    if not isinstance(source, str | os.PathLike):
        raise FastlexError(
            "source must be a preset's name, or the path of a spec or of a result file, "
            f"not a {type(source).__name__}."
        )
    port = parse_int(port, "port", 0, 65535)
    create_session: Callable[[], ResultSession | StudySession]
    if _is_result_file(source):
        options = options | {"network": files["network"], "threads": threads}
        create_session = _prepare_result_sessions(source, options, files["rules"], files["world"])
    else:
        study, thread_count = load_study(source, **options, **files), Resources(threads).threads
        input_files = find_study_files(source, **files)
        create_session = partial(StudySession, study, input_files, thread_count)
    from fastlex.explorer.server import ExplorerServer

    return ExplorerServer(create_session, Path(source).name, port)


def explore(
    source: PathLike,
    *,
    vary: Mapping[str, Any] | None = None,
    points: Any = None,
    seeds: Any = None,
    measures: Any = None,
    rules: Any = None,
    world: Any = None,
    network: Any = None,
    threads: int | None = None,
    port: int = 0,
    browser: bool | None = None,
    **parameters: Any,
) -> ExplorerServer:
    """Serve a page on 127.0.0.1 that explores a preset, a spec or a result file.

    The server runs in a background thread. It needs the extra `explore`.

    Parameters
    ----------
    source : str or path
        A preset's name, or the path of a TOML spec or of a result file.
    vary, points, seeds, measures, network, threads
        As in `sweep`. The page starts at the first point. They do not apply to a result file.
    rules, world
        As in `sweep`. To replay the runs of a result file, pass the rules and the world that made
        it, because fastlex never executes the text that a result file stores.
    port : int
        The TCP port. The default, 0, selects a free one.
    browser : bool, optional
        Whether to open the page in a web browser. The default is to do so outside a notebook.
    **parameters
        Initial values of model parameters, which override the preset.

    Returns
    -------
    ExplorerServer
        A notebook displays it as the page. It has `url`, `wait()` and `stop()`.
    """
    options = {"vary": vary, "points": points, "seeds": seeds, "measures": measures}
    files = {"rules": rules, "world": world, "network": network}
    server = start_server(source, options | {"set": parameters}, files, threads, port)
    if browser or (browser is None and "ipykernel" not in sys.modules):
        server.open_browser()
    return server
