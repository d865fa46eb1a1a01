"""A million runs of de Jong's model of concept and lexicon formation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastlex._pickle_aliases import register_aliases
from fastlex.versions import RELEASE

__version__ = RELEASE
register_aliases()

if TYPE_CHECKING:
    from fastlex.analysis.sobol import sensitivity
    from fastlex.analysis.summaries import summary
    from fastlex.errors import FastlexError
    from fastlex.explorer.launch import explore
    from fastlex.papers.reproduction import reproduce
    from fastlex.plotting.plot_selection import plot
    from fastlex.reporting.comparison import compare
    from fastlex.reporting.html_report import report
    from fastlex.simulation.replay import replay
    from fastlex.simulation.simulation import Simulation
    from fastlex.storage.dataset import load
    from fastlex.storage.export import export
    from fastlex.storage.merge import merge
    from fastlex.sweeps.sweep import sweep

__all__ = [
    "FastlexError",
    "Simulation",
    "compare",
    "explore",
    "export",
    "load",
    "merge",
    "plot",
    "replay",
    "report",
    "reproduce",
    "sensitivity",
    "summary",
    "sweep",
]

# Imported on first use, so that a command loads only the libraries that it needs.
_MODULE_BY_NAME = {
    "FastlexError": "errors",
    "Simulation": "simulation.simulation",
    "compare": "reporting.comparison",
    "explore": "explorer.launch",
    "export": "storage.export",
    "load": "storage.dataset",
    "merge": "storage.merge",
    "plot": "plotting.plot_selection",
    "replay": "simulation.replay",
    "report": "reporting.html_report",
    "reproduce": "papers.reproduction",
    "sensitivity": "analysis.sobol",
    "summary": "analysis.summaries",
    "sweep": "sweeps.sweep",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'fastlex' has no attribute {name!r}")
    return getattr(import_module(f"fastlex.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
