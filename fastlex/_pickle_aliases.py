"""The module names under which release 2 pickled a `Simulation`, for `pickle.load` to import."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

# Each old module, with the present module of its classes. Packages have no classes.
_ALIASES = {
    "fastlex.runs": None,
    "fastlex.runs.simulation": "fastlex.simulation.simulation",
    "fastlex.kernels.plain": None,
    "fastlex.kernels.plain.program": "fastlex.kernels.frontend.program",
    "fastlex.kernels.plain.source": "fastlex.kernels.frontend.source",
}


class _AliasModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        target = _ALIASES[self.__name__]
        if target is None or name not in ("Simulation", "Program", "Source"):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(import_module(target), name)


def register_aliases() -> None:
    sys.modules.update({name: _AliasModule(name) for name in _ALIASES})
