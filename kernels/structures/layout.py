"""Every piece of state, declared once. Offsets on the host and in compiled code follow from it.

A block is an int32 array [row, lane]. It holds tables of records, and each field of a record is
one row. A lane holds one run or, with `agents_across_lanes`, some of one run's agents (see
lane_mapping.py). Fields are 0 initially unless they declare another value.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal, NamedTuple

from fastlex.kernels.frontend.world_interface import (
    MAX_ACTION_COUNT,
    MAX_COUNTER_COUNT,
    MAX_SENSOR_COUNT,
)
from fastlex.kernels.target import Target

# Annotations for the handles of records.py, which exist only in compiled code
type Run = Any  # a block: the "run" record, with the tables, parameters and settings
type Record = Any  # one record of a table

NONE = -1  # no word, situation or meaning
EMPTY_SLOT = 1 << 20  # the word of an unused slot; it sorts after all real words

AGENT_TILE = 5  # agent rows per phase: their instructions overlap, and their state fits in L1
SITUATION_TILE = 4  # situations whose loops are unrolled; most agents have this many
QUEUE_ROWS = 32
STREAMS = WORLD_STREAM, AGENT_STREAM = range(2)
KEY_FACTOR = 0x9E3779B9  # an agent's `rng_key` is its id times this


class HearingMode(IntEnum):
    """The algorithm that counts heard words (see hearing.py)."""

    BROADCAST = 0
    PER_SPEAKER = 1
    PER_COLUMN = 2
    GRAPH = 3


@dataclass(frozen=True)
class Field:
    """A 32-bit field. Its `dtype` "scalar" is an int32 that is stored once for all lanes.

    A field that `is_temporary` need not keep its value between kernel calls.
    """

    dtype: Literal["float", "int", "scalar"]
    initial_value: int = 0
    is_temporary: bool = False


FLOAT, INT = Field("float"), Field("int")
OPTIONAL_INT = Field("int", NONE)
TEMPORARY_FLOAT = Field("float", is_temporary=True)
TEMPORARY_INT = Field("int", is_temporary=True)
TEMPORARY_SCALAR = Field("scalar", is_temporary=True)


@dataclass(frozen=True)
class Table:
    """An array of records with named axes.

    With `struct_of_arrays` each field is contiguous, so that loops read consecutive rows.
    """

    axes: tuple[str, ...]
    fields: Mapping[str, Field]
    struct_of_arrays: bool = False

    @property
    def record_stride(self) -> int:
        """The rows per record. It is odd, so that the hot fields map to all cache sets."""
        return 1 if self.struct_of_arrays else len(self.fields) | 1

    def get_field_index(self, name: str) -> int:
        return list(self.fields).index(name)


class Placement(NamedTuple):
    """A field that a GPU keeps in registers or in shared memory (see runtime/placement.py).

    `shape` has a length per axis of the table. Along an axis that `is_partial`, the entries from
    that length on stay in the block.
    """

    table: str
    field: str
    is_shared: bool
    shape: tuple[int, ...]
    is_partial: tuple[bool, ...]


# A field named `max_X` is the maximum of X over the lanes, and bounds the loops over X.
RUN_FIELDS = {
    "run_index": INT,  # in the batch
    "step": INT,  # as of the end of the last kernel call
    "step_seed": TEMPORARY_INT,
    "must_return": TEMPORARY_SCALAR,  # after the present step, for a resize or a failure
    "failed_rule_mask": INT,  # rules that have returned NaN or infinity
    "failure_code": INT,  # of the first failed check in the world's functions, or 0
    "failure_value": INT,
    # Words
    "utterance_count": TEMPORARY_INT,  # that reach the present hearer
    "heard_slot_count": TEMPORARY_SCALAR,
    "slot_count": INT,
    "max_slot_count": TEMPORARY_SCALAR,
    "target_slot_count": INT,  # as of the last maintenance
    "opaque_zeros": INT,  # see heard_words.py
    # The sample queue
    "queue_length": TEMPORARY_SCALAR,
    "has_test_request": TEMPORARY_SCALAR,
    "requested_cell": TEMPORARY_SCALAR,  # only on a GPU
    "true_meaning": TEMPORARY_INT,  # only for the mutual information
}

AGENT_FIELDS = {
    # Written by the host
    "id": INT,
    "rng_key": INT,
    "group_start": INT,  # the range of ids of its group
    "group_stop": INT,
    "first_edge": INT,  # its range in the array `speakers`
    "edge_count": INT,
    "subset_index": INT,  # see subsets.py
    # Persistent state of the learner
    "birth_step": INT,
    "reward_sum": FLOAT,  # since the last maintenance or end of a bin
    "finished_reward_sum": FLOAT,  # a copy, which the other lanes can read
    "trust_count": INT,  # in the present bin
    "mean_error": FLOAT,
    "decay": FLOAT,  # of its situation frequencies (see moving_average.py)
    "situation_count": INT,
    "max_situation_count": TEMPORARY_SCALAR,
    "leaf_count": INT,
    "max_leaf_count": TEMPORARY_SCALAR,
    "spoken_word": OPTIONAL_INT,
    "position": FLOAT,
    # Of the present step
    "sensors": TEMPORARY_INT,  # one bit field per sensor: see boxes.py
    "perceived_situation": TEMPORARY_INT,
    "upper_half_bits": TEMPORARY_INT,  # per sensor, then per action: set in an upper half
    "guessed_situation": TEMPORARY_INT,  # or NONE
    "deciding_slot": TEMPORARY_INT,
    "trusts": TEMPORARY_INT,
    "leaf_tag": TEMPORARY_INT,
    "leaf_index": TEMPORARY_INT,  # on a GPU, or with a user's `score_leaf`
    "reward": TEMPORARY_FLOAT,
    "error": TEMPORARY_FLOAT,
    "was_right": TEMPORARY_INT,
    "learning_situation": TEMPORARY_INT,  # or NONE
    # Only for traces
    "belief": FLOAT,
    "deciding_word": INT,
    **{f"action{index}": INT for index in range(MAX_ACTION_COUNT)},
    # Only for the accuracy measure
    "decoded_meaning": INT,
}

# `countdown` is described in sample_queue.py, and `tag` in packing.py.
LEAF_FIELDS = {"tag": INT, "value": FLOAT, "priority": FLOAT, "countdown": INT}
AVERAGE_FIELDS = {"base": FLOAT, "delta": FLOAT}

PERSISTENT_TABLES = {
    "run": Table((), RUN_FIELDS),
    # With `has_role_values`, each agent has a set. A value may be the bits of a float32.
    "parameter": Table(("parameter_sets", "parameters"), {"value": INT}),
    "stream": Table(("streams",), dict.fromkeys("abcd", INT)),
    "agent": Table(("agents",), AGENT_FIELDS),
    # The fields of the world file's classes, which only generated code reads and writes
    "world_field": Table(("world_fields",), {"value": INT}),
    "agent_field": Table(("agents", "agent_fields"), {"value": INT}),
    "counter": Table(("agents", "counters"), {"value": INT}),  # of the world's events in this bin
    # What each agent said `delay` steps ago, and where
    "utterance": Table(
        ("agents",),
        {"word": OPTIONAL_INT, "position": FLOAT, "id": INT, "rng_key": INT},
        struct_of_arrays=True,
    ),
    # `low`, `high` and `middle` are packed like `sensors`. packing.py describes `origin`.
    "situation": Table(
        ("agents", "situations"),
        dict.fromkeys(("low", "high", "middle", "origin", "meaning"), INT) | AVERAGE_FIELDS,
    ),
    "leaf": Table(
        ("agents", "leaves"),
        LEAF_FIELDS | {"situation": INT, "origin": INT},
        struct_of_arrays=True,
    ),
    # Inputs of a user's `choose_word`: see speech_values.py
    "speech_value": Table(("speech_values", "situations"), {"speech": FLOAT, "silence": FLOAT}),
    # Inputs of a user's `score_leaf`: see leaf_selection.py
    "leaf_history": Table(
        ("leaf_histories", "leaves"),
        {"error": FLOAT, "chosen_step": INT, "chosen_count": INT},
        struct_of_arrays=True,
    ),
    "slot": Table(
        ("slots",),
        {
            "word": Field("int", EMPTY_SLOT),
            "indices": INT,  # its own index in every lane; a load is faster than a broadcast
            # For the present hearer. Read them with `heard_words.get_heard_word`.
            "count": INT,
            "share": FLOAT,
            "inverse_frequency": FLOAT,
            # For the present speaker
            "strength": FLOAT,
            "preceding_weight": FLOAT,
            "decoded_meaning": INT,  # only for the understanding matrix
        },
        struct_of_arrays=True,
    ),
    # In float32, because 16 bits cannot represent an update at a rate of 0.0003
    "association": Table(
        ("agents", "situations", "slots"),
        {"use": FLOAT, "success": FLOAT},
        struct_of_arrays=True,
    ),
    # A listener owns one set of word frequencies. Each agent is one or, if all agents have always
    # heard the same words, the whole run is.
    "listener": Table(("listeners",), {"update_count": INT, "decay": FLOAT}),
    "slot_frequency": Table(("listeners", "words"), AVERAGE_FIELDS, struct_of_arrays=True),
    "word_frequency": Table(("listeners", "words"), {"base": FLOAT}),
    "preference": Table(
        ("agents", "meanings"),
        dict.fromkeys(("word", "previous_word", "reference_word"), OPTIONAL_INT),
    ),
    "traced_words": Table(("agents", "traced_pages"), {"bits": INT}),  # a bit per heard word
}
# These hold nothing between kernel calls.
SCRATCH_TABLES = {
    "best_leaf": Table(("agents", "situations"), LEAF_FIELDS | {"runner_up_priority": FLOAT}),
    "leaf_mask": Table(("agents", "situations"), {"bits": INT}),
    "warp_total": Table(("warp_totals",), {"value": INT}),
    "page": Table(("pages",), {"counts": INT, "slotted_mask": INT}),
    "speaker_page": Table(("pages", "listeners"), {"counts": INT}),
    "column_page": Table(("columns", "pages"), {"counts": INT}),
    "heard_slot": Table(("slots",), {"slot": INT}),
    "compaction": Table(("slots",), {"is_known": INT, "shift_distance": INT}),
    "transposed_slot": Table(("slots",), {"word": INT}),
    "noise_candidate": Table(("listeners",), {"speaker": INT}),
    "marginal": Table(("marginals",), {"count": INT}),
    "world_draw": Table(("world_draws",), {"bits": INT}),
    "queue": Table(("queue",), {"sample": INT}),
}
TABLES = PERSISTENT_TABLES | SCRATCH_TABLES
INPUT_TABLES = "run", "parameter", "stream", "agent", "utterance"  # the host writes some fields
# These axes have one entry per agent if their setting is true, and otherwise one per run.
SHAREABLE_AXES = {"listeners": "per_agent_word_frequencies", "parameter_sets": "has_role_values"}
# Without its setting, the run's single entry on one of these is unused.
SHAREABLE_AXES |= {"leaf_histories": "needs_leaf_history", "speech_values": "needs_speech_values"}

# Arrays outside the blocks, with their dtypes. They are indexed by `run_index`.
ARRAYS = {
    "histograms": "int32",  # [histogram, run, cell]: see reward_histograms.py
    "histogram_counts": "int32",  # [run]
    "storage_indices": "int32",  # [run, agent id]: see runtime/state.py
    "speakers": "int32",  # [edge]: agent ids
    "pairs": "int32",  # [pair, 2]: ids of linked agents of the same group
    "pair_ranges": "int32",  # [run, 2]: start and stop in `pairs`
    "series_columns": "int32",  # [subset, measure or counter]: its column in `series`, or NONE
    "meanings": "int32",  # [meaning, 2]: packed sensor values, and the mask of their fields
    "reward_levels": "float64",  # [level]
    "reward_thresholds": "float32",  # [level - 1]: the midpoints of adjacent levels
    "series": "float64",  # [column, run, bin]
    "frame_strengths": "float32",  # 1 + [frame, run, agent id, meaning, word]: see frames.py
    "frame_agents": "float32",  # 1 + [frame, run, agent id, each meaning's word, then its position]
    "utterance_counts": "int64",  # [run, subset, meaning, word]
    "lexicon": "int8",  # [run, bin, agent id, meaning]
    "matrix_indices": "int32",  # [subset]: its index in `understanding`, or NONE
    "understanding": "float32",  # [matrix, run, bin, spoken meaning, understood meaning]
    "understanding_sums": "int64",  # see history.py
    "needs_host": "int32",  # [1]: set for a resize, or if a rule or a world check has failed
}
# These are 0 in step 0, so the host need not upload them.
OUTPUT_ARRAYS = [
    "series",
    "frame_strengths",
    "frame_agents",
    "utterance_counts",
    "lexicon",
    "understanding",
]

# Settings are integers that runtime/code_paths.py derives from the parameters and the rules.
_CODE_PATH_SETTINGS = (
    *("block_size", "lanes_per_run", "has_padding_lanes"),
    *("agents_across_lanes", "hearer_tile_size", "page_count", "count_shift"),
    *("hearing_mode", "per_agent_word_frequencies", "has_noise"),
    *("has_role_values", "has_success_scores", "needs_share"),
    *("user_rule_mask", "needs_scale", "needs_max_strength"),
    *("needs_leaf_history", "needs_speech_values"),
    *("updates_all_heard_words", "keeps_zero_score", "has_cheap_score_update"),
    *("counts_utterances", "records_frames", "tracing", "world_draw_count", "counter_count"),
    # From worlds/spec.py
    *("sensor_count", "action_count", "level_count", "lowest_bits", "guard_bits"),
    *("guard_positions", "guard_sum_shift", "guard_sum_factor"),
    *("action_shifts", "action_bit_counts", "histogram_shift"),
    *(f"sensor_shift{index}" for index in range(MAX_SENSOR_COUNT)),
)
SETTINGS = (
    *_CODE_PATH_SETTINGS,
    *("agent_row_count", "max_word_count", "column_count", "min_visited_slot_count"),
    *("meaning_count", "sensor_bounds", "action_bounds", "ring_length_bits"),
    *(f"sensor_size{index}" for index in range(MAX_SENSOR_COUNT)),
)
# The settings and shared parameters, and the agents' parameters, that select branches
CODE_PATHS = (*_CODE_PATH_SETTINGS, "groups")
CODE_PATH_PARAMETERS = (
    *("single_strength", "sensor_prior", "feedback_all", "proportional_feedback", "count_words"),
    "sharpness",
)
# Sizes that are never compiled in, so that batches of different sizes share a kernel
EXTENTS = (
    *("run_count", "padded_run_count", "bin_count", "frame_count", "block_row_count"),
    *("histogram_stride", "subset_count", "situation_limit", "leaf_limit", "histogram_limit"),
    "records_lexicon",
)


def get_agent_tile_size(target: Target) -> int:
    """A GPU overlaps threads instead."""
    return 1 if target.is_gpu else AGENT_TILE


def get_parameter_row(parameter_index: int) -> int:
    """Return a parameter's row in a block, for the first set of parameters."""
    return TABLES["run"].record_stride + parameter_index


def get_column_stride(target: Target) -> int:
    """Return the entries per subset in the array `series_columns`: measures, then counters."""
    return len(target.measures) + MAX_COUNTER_COUNT


def get_header_names(target: Target) -> list[str]:
    """Return the names of the header: the int64 values that all runs of a batch share."""
    names = [*SETTINGS, *EXTENTS, *target.shared_parameters, *ARRAYS]
    for name, table in TABLES.items():
        names += [f"{name}_field_stride"] * table.struct_of_arrays
        names += [f"{name}_start", *(f"{name}_stride{i}" for i in range(len(table.axes) - 1))]
    return names
