"""Opening a source of results: the path of a result file, or a dataset."""

import os
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from fastlex.errors import FastlexError
from fastlex.storage.reader import ResultFile
from fastlex.storage.results import Results
from fastlex.utils.files import PathLike

if TYPE_CHECKING:
    import xarray as xr

type ResultSource = PathLike | xr.Dataset


@contextmanager
def _open_source(source: ResultSource) -> Iterator[Results]:
    if isinstance(source, str | os.PathLike):
        with ResultFile(source) as file:
            yield Results.from_file(file)
    else:
        from fastlex.storage.selections import wrap_dataset

        yield wrap_dataset(source)


@contextmanager
def open_results(source: ResultSource, *, require_complete: bool = False) -> Iterator[Results]:
    """Warn if some runs are unfinished. Raise if all are, or if `require_complete` is set."""
    with _open_source(source) as results, closing(results.progress):
        if message := results.describe_missing_runs():
            if require_complete or not results.done.any():
                raise FastlexError(f"{message} Repeat the sweep to compute the rest.")
            warnings.warn(f"{message} Only those are used.", stacklevel=4)
        yield results
