"""A trace: a table of what each agent of one run senses, hears and does in each step."""

from typing import Any

import numpy as np
import pandas as pd

from fastlex.kernels.roles import get_role_names, list_agent_roles
from fastlex.kernels.runtime import readout
from fastlex.model.networks import Network
from fastlex.model.roles import convert_labels_to_ids
from fastlex.model.settings import iterate_size_stages
from fastlex.model.words import SYLLABLES
from fastlex.simulation.batch_runner import BatchRunner

TRACE_FIELDS: readout.FieldNames = {
    "agent": (
        *("sensors", "perceived_situation", "spoken_word", "guessed_situation", "deciding_word"),
        *("belief", "trusts", "action0", "action1", "action2", "reward"),
    ),
    "traced_words": ("bits",),
    "world_field": ("value",),
    "agent_field": ("value",),
}


def _format_words(words: np.ndarray) -> pd.Categorical:
    return pd.Categorical.from_codes(words, SYLLABLES).remove_unused_categories()


def _format_word_sets(pages: np.ndarray) -> pd.Categorical:
    """Convert int32 [page, row], with one bit per word, to space-separated syllables per row."""
    codes = np.zeros(pages.shape[1], np.int64)
    for page in pages:
        codes = pd.factorize(codes << 32 | page.view(np.uint32))[0]
    example_rows = np.empty(codes.max(initial=-1) + 1, np.int64)
    example_rows[codes] = np.arange(len(codes))
    bits = (pages.T[example_rows, :, None] >> np.arange(32) & 1).reshape(-1, 32 * len(pages))
    texts = pd.Index([" ".join(SYLLABLES[w] for w in np.flatnonzero(row)) for row in bits], object)
    word_sets = pd.Categorical.from_codes(codes, texts)
    return word_sets.remove_categories("") if "" in texts else word_sets


def _format_roles(runner: BatchRunner, network: Network | None, first_step: int) -> pd.Categorical:
    """Return each row's role, for the steps from `first_step` to the runner's present step."""
    schedule, names = runner.schedule, get_role_names(runner.schedule.names)
    values = schedule.select_interval(schedule.names, first_step, runner.step)
    starts, codes = [], []
    for step, sizes in iterate_size_stages(convert_labels_to_ids(values, network)):
        starts.append(max(step, first_step))
        codes.append(list(map(names.index, list_agent_roles(sizes))))
    step_codes = np.repeat(np.array(codes, np.int8), np.diff([*starts, runner.step]), axis=0)
    return pd.Categorical.from_codes(step_codes.ravel(), names)


def record_trace(runner: BatchRunner, network: Network | None, step_count: int) -> pd.DataFrame:
    """A field of the world file is a column too, unless its name starts with an underscore."""
    first_step, engine = runner.step, runner.engine
    recorded, agent_count = (
        runner.record_fields(step_count, TRACE_FIELDS),
        engine.settings["agents"],
    )
    fields = {name: recorded.pop(name).ravel() for name in TRACE_FIELDS["agent"]}
    belief, sensors = fields["belief"], engine.world.unpack_sensors(fields["sensors"])
    world_fields = readout.unpack_fields(engine, "world", recorded["world_field"])
    agent_fields = readout.unpack_fields(engine, "agent", recorded["agent_field"])
    columns = {
        **dict(zip(engine.world.enabled_sensors, sensors.T, strict=True)),
        "situation": fields["perceived_situation"],
        "word": _format_words(fields["spoken_word"]),
        "heard": _format_word_sets(
            np.vstack([page.ravel() for page in recorded["bits"].transpose(2, 0, 1)])
        ),
        "guess": pd.arrays.IntegerArray(fields["guessed_situation"], belief == 0),
        "deciding_word": _format_words(np.where(belief > 0, fields["deciding_word"], -1)),
        "belief": belief,
        "trusts": fields["trusts"] != 0,
        **{name: fields[f"action{index}"] for index, name in enumerate(engine.world.actions)},
        "reward": fields["reward"].astype(np.float64),
    }
    leading: dict[str, Any] = {
        "step": np.repeat(np.arange(first_step, first_step + step_count), agent_count),
        "agent": np.tile(np.arange(agent_count, dtype=np.int32), step_count),
    }
    if get_role_names(runner.schedule.names):
        leading["role"] = _format_roles(runner, network, first_step)
    for owner, values in (("world", world_fields), ("agent", agent_fields)):
        for name in (name for name in values if not name.startswith("_")):
            heading = f"{owner}.{name}" if name in leading or name in columns else name
            leading[heading] = np.repeat(values[name], agent_count if owner == "world" else 1)
    return pd.DataFrame(leading | columns, copy=False)
