"""The module boundaries that import contracts cannot express."""

import ast
import re
from pathlib import Path

import pytest

import fastlex
from fastlex.kernels.structures import layout

KERNELS = Path(layout.__file__).parents[1]
WORLD_SIZES = {"sensor_count", "action_count", "level_count", "meaning_count"}
LOOP_BOUNDS = {
    name
    for table in layout.TABLES.values()
    for name, field in table.fields.items()
    if field.dtype == "scalar"
}
STORAGE_NAMES = {*layout.SETTINGS, *layout.EXTENTS, *layout.SCRATCH_TABLES, *LOOP_BOUNDS}
STORAGE_NAMES |= {"LANE_COUNT", "TARGET", "BLOCK_SIZE", "AGENT_TILE", "SITUATION_TILE"}
STORAGE_NAMES |= {"HearingMode", "view_lane", "view_gathered", "extract_lane"}


def find_storage_names(source):
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute):
            names.add(node.attr)
        elif isinstance(node, ast.alias):
            names.add(node.name)
    return names & STORAGE_NAMES - WORLD_SIZES


@pytest.mark.parametrize("path", sorted(KERNELS.glob("model/*.py")), ids=lambda path: path.stem)
def test_model_reads_no_layout_flag_lane_count_or_device(path):
    assert not find_storage_names(path.read_text("utf-8"))


def test_check_detects_flags_bounds_and_imports():
    source = "from simd import LANE_COUNT\nif run.tracing: range(run.max_slot_count * run.words)"
    assert find_storage_names(source) == {"LANE_COUNT", "tracing", "max_slot_count"}


def test_only_the_papers_modules_mention_the_predator_world():
    pattern = re.compile(r"(?i:predator)|blind_(onset|arrival)|stay_action|\b(S[1-4]|A[12])\b")
    matches = {
        path.relative_to(root).as_posix()
        for root in (Path(fastlex.__file__).parent, KERNELS)
        for path in root.rglob("*.py")
        if pattern.search(path.read_text("utf-8").replace('"predator.py"', ""))
    }
    assert {name for name in matches if not name.startswith(("papers/", "kernels/"))} == {
        "worlds/predator.py",
        "model/parameters.py",  # the presets
        "sweeps/fingerprint.py",  # the probes
        "plotting/paper_field.py",  # the 1999 paper's Figure 3
    }


def test_only_two_modules_import_numba_internals():
    importers = {
        path.name
        for path in KERNELS.rglob("*.py")
        if "numba.core" in path.read_text("utf-8").replace("numba import core", "numba.core")
    }
    assert importers == {"numba_internals.py", "numba_pipeline.py"}
