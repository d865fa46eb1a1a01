"""Selecting runs from a snapshot, and identifying its layout."""

import hashlib
from collections.abc import Mapping

import numpy as np

from fastlex.kernels.runtime.engine import Engine, Snapshot
from fastlex.kernels.structures import layout, packing

SNAPSHOT_VERSION = 1  # increment it when stored values change their meaning but not their layout
RUN_AXES = {"series": 1, "histograms": 1}  # in other arrays, the run is axis 0
SERIES_PREFIX = "measure."


def compute_layout_digest() -> str:
    """Return a digest that changes with the tables and bit packing, but not with the compiler."""
    constants = {name: value for name, value in vars(packing).items() if name.isupper()}
    return hashlib.sha256(
        repr((SNAPSHOT_VERSION, layout.PERSISTENT_TABLES, constants)).encode()
    ).hexdigest()


def select_runs(snapshot: Mapping[str, np.ndarray], run_indices: np.ndarray) -> Snapshot:
    """Return the snapshot of the runs at `run_indices`. `crop_tables` fits it to their batch."""
    selected = dict(snapshot)
    for name, values in snapshot.items():
        axis = RUN_AXES.get(name, 0)
        if values.ndim and values.shape[axis]:  # `step` is 0-d; `utterance_counts` may be empty
            selected[name] = values.take(run_indices, axis)
    return selected


def crop_tables(snapshot: Snapshot, engine: Engine) -> Snapshot:
    """Cut the axes that only other runs of the snapshot's original batch needed.

    The removed words and slots are unused by the engine's runs. If those share one listener, the
    listeners of all their agents are equal.
    """
    sizes = {axis: engine.state.sizes[axis] for axis in ("words", "slots")}
    sizes |= dict.fromkeys(layout.SHAREABLE_AXES.keys() - engine.state.per_agent_axes, 1)
    cropped = dict(snapshot)
    for name, table in layout.PERSISTENT_TABLES.items():
        index = (slice(sizes.get(axis)) for axis in table.axes)
        cropped[f"table_{name}"] = snapshot[f"table_{name}"][:, *index]
    word_count = engine.settings["max_word_count"]
    return cropped | {"utterance_counts": snapshot["utterance_counts"][..., :word_count]}


def save_series(series: Mapping[str, np.ndarray]) -> Snapshot:
    """Return snapshot entries for [run, bin, ...] arrays by measure name."""
    return {SERIES_PREFIX + name: values.copy() for name, values in series.items()}


def restore_series(series: Mapping[str, np.ndarray], snapshot: Snapshot) -> None:
    """Invert `save_series` in place, without the words that only other runs had."""
    for name, values in series.items():
        values[...] = snapshot[SERIES_PREFIX + name][*map(slice, values.shape)]


def find_rows(stored_ids: np.ndarray, requested_ids: np.ndarray) -> np.ndarray | None:
    """Return the indices of `requested_ids` in `stored_ids`, or None if one is missing."""
    if not np.isin(requested_ids, stored_ids).all():
        return None
    order = np.argsort(stored_ids)
    return order[np.searchsorted(stored_ids, requested_ids, sorter=order)]
