"""The `fastlex` command. Each subcommand imports what it needs, so that help is quick."""

import atexit
import gc
import signal
import sys
import warnings
from contextlib import redirect_stderr
from typing import Annotated

import typer

from fastlex import __version__
from fastlex.cli import analysis, comparison, explorer, runs, sweeps
from fastlex.cli.display import print_stderr
from fastlex.cli.streams import BrokenPipeSafeStream
from fastlex.errors import CLI_FORMAT, FastlexError, FastlexWarning
from fastlex.utils import interrupts
from fastlex.utils.invocation import command_line

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)
for command in (
    analysis.reproduce,
    explorer.explore,
    runs.run,
    sweeps.sweep,
    sweeps.params,
    runs.rules,
    runs.world,
    sweeps.info,
    analysis.summary,
    analysis.plot,
    comparison.compare,
    comparison.report,
    runs.replay,
    analysis.export,
    sweeps.merge,
    analysis.sensitivity,
):
    app.command()(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"fastlex {__version__}")
        raise typer.Exit


@app.callback()
def fastlex(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Run de Jong's model of concept and lexicon formation, many seeds at a time.

    Start with: `fastlex reproduce -o out`
    """


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print_stderr(
        format(message, CLI_FORMAT) if isinstance(message, FastlexWarning) else str(message)
    )


def main() -> None:
    # Garbage collection during imports and at exit otherwise takes a sixth of a short sweep.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    for signal_number in interrupts.STOP_SIGNALS:
        if signal.getsignal(signal_number) != signal.SIG_IGN:  # nohup ignores SIGHUP
            signal.signal(signal_number, signal.default_int_handler)
    warnings.showwarning = _show_warning
    # On Windows, a pipe uses a code page that cannot encode most of Unicode.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with command_line(), redirect_stderr(BrokenPipeSafeStream(sys.stderr)):
        try:
            app()
        except FastlexError as error:
            print_stderr(f"Error: {error:{CLI_FORMAT}}")
            sys.exit(1)
