"""The command that serves the interactive page."""

import sys
from typing import Annotated

import typer

from fastlex.cli import options as o
from fastlex.cli.display import print_stdout
from fastlex.parsing.values import parse_assignments

_SOURCE = "A preset, or the path of a TOML spec or of a result file."
Source = Annotated[str, typer.Argument(metavar="SOURCE", help=_SOURCE, show_default=False)]
Port = Annotated[o.OptionalText, o.make_option("--port N", "On 127.0.0.1. Default: a free one.")]
NoBrowser = Annotated[bool, o.make_option("--no-browser", "Only print the page's address.")]


def explore(
    source: Source,
    changes: o.Set = None,
    vary: o.Vary = None,
    points: o.Points = None,
    seeds: o.Seeds = None,
    measures: o.RecordedMeasures = None,
    rules: o.Rules = None,
    world: o.World = None,
    network: o.Network = None,
    network_columns: o.NetworkColumns = None,
    directed: o.Directed = None,
    threads: o.Threads = None,
    port: Port = None,
    no_browser: NoBrowser = False,
) -> None:
    """Change parameters in a web browser and see many runs respond, or browse a result file.

    Example: `fastlex explore concepts-1999`
    """
    from fastlex.explorer.launch import start_server

    flags = {"set": parse_assignments(changes, "--set"), "vary": parse_assignments(vary, "--vary")}
    graph = o.collect_network_options(network, network_columns, directed)
    options = {**flags, "points": points, "seeds": seeds, "measures": measures}
    files = {"rules": rules, "world": world, "network": graph}
    with start_server(source, options, files, threads, port or 0) as server:
        print_stdout(f"Exploring {source} at {server.url}\nPress Ctrl-C to stop.")
        sys.stdout.flush()
        if not no_browser:
            server.open_browser()
        server.wait()
