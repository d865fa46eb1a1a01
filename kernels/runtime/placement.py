"""Choosing the fields that a specialised GPU kernel keeps in registers and in shared memory.

The kernel loads them from the state when it starts, and stores them when it returns. No choice
affects any result.
"""

import math
from collections.abc import Iterator, Mapping

from fastlex.kernels.structures.layout import (
    SHAREABLE_AXES,
    SITUATION_TILE,
    TABLES,
    HearingMode,
    Placement,
)
from fastlex.kernels.target import WARP_SIZE

MAX_SHARED_BYTES = 47 * 2**10  # per block, which every GPU allows without a request
MAX_REGISTER_PAGES = 2
# The leading entries of these axes are in shared memory. Few agents use more.
SHARED_LENGTHS = {"situations": SITUATION_TILE, "leaves": 14, "slots": 6, "words": 6}
MIN_VISITED_SLOTS = 4

# No other thread may read these fields, nor the temporary ones, which are in registers too.
REGISTER_FIELDS = {
    "run": ("run_index", "failed_rule_mask"),
    "agent": (
        *("id", "rng_key", "birth_step", "reward_sum", "trust_count", "mean_error", "decay"),
        *("spoken_word", "position"),
    ),
}
REGISTER_TABLES = [
    "stream",
    "listener",
    "world_field",
    "agent_field",
    "counter",
    "world_draw",
    "marginal",
]


def get_min_visited_slot_count(settings: Mapping[str, int], sizes: Mapping[str, int]) -> int:
    """Return the number of word slots that a GPU's loops always visit (see word_slots.py)."""
    return min(MIN_VISITED_SLOTS, settings["max_word_count"], sizes["slots"] - 1)


def _list_register_fields(settings: Mapping[str, int]) -> Iterator[tuple[str, str]]:
    for table, names in REGISTER_FIELDS.items():
        fields = TABLES[table].fields.items()
        yield from ((table, name) for name, field in fields if field.is_temporary or name in names)
    if settings["hearing_mode"] == HearingMode.BROADCAST:
        yield from (("utterance", name) for name in ("word", "position"))
    for table in (*REGISTER_TABLES, *["page"] * (settings["page_count"] <= MAX_REGISTER_PAGES)):
        yield from ((table, name) for name in TABLES[table].fields)


def _list_shared_fields(settings: Mapping[str, int]) -> Iterator[tuple[str, str]]:
    """Yield first the fields whose rows are accessed most often."""
    mode = settings["hearing_mode"]
    candidates = (  # table, fields, and whether the kernel uses them
        ("warp_total", ["value"], settings["lanes_per_run"] > WARP_SIZE),
        ("page", ["counts", "slotted_mask"], settings["page_count"] > MAX_REGISTER_PAGES),
        ("utterance", ["word", "position", "id", "rng_key"], mode != HearingMode.BROADCAST),
        ("speaker_page", ["counts"], mode == HearingMode.PER_SPEAKER),
        ("situation", ["low", "high", "middle", "base", "delta"], True),
        ("leaf_mask", ["bits"], True),
        ("slot", ["word", "count", "preceding_weight", "inverse_frequency"], True),
        ("slot", ["strength"], settings["needs_max_strength"]),
        ("slot", ["share"], settings["needs_share"]),
        ("slot_frequency", ["base", "delta"], True),
        ("association", ["use"], True),
        ("association", ["success"], settings["has_success_scores"]),
        ("leaf", ["priority", "tag", "value", "countdown"], True),
    )
    return ((table, name) for table, names, is_used in candidates if is_used for name in names)


def choose_placements(
    settings: Mapping[str, int], sizes: Mapping[str, int]
) -> tuple[Placement, ...]:
    """`sizes` are the lengths of the state's axes."""
    sizes = {**sizes, "pages": settings["page_count"]}

    def place_field(table: str, name: str, is_shared: bool) -> Placement:
        axes = TABLES[table].axes
        shape = tuple(min(sizes[axis], SHARED_LENGTHS.get(axis, sizes[axis])) for axis in axes)
        is_partial = tuple(length < sizes[axis] for axis, length in zip(axes, shape, strict=True))
        return Placement(table, name, is_shared, shape, is_partial)

    def has_one_agent(table: str) -> bool:
        return all(sizes[a] == 1 for a in TABLES[table].axes if a in ("agents", *SHAREABLE_AXES))

    fields = _list_register_fields(settings)
    placements = [place_field(table, name, False) for table, name in fields if has_one_agent(table)]
    free_row_count = MAX_SHARED_BYTES // (4 * settings["block_size"])
    for table, name in _list_shared_fields(settings):
        placement = place_field(table, name, True)
        if has_one_agent(table) and (row_count := math.prod(placement.shape)) <= free_row_count:
            placements.append(placement)
            free_row_count -= row_count
    return tuple(placements)
