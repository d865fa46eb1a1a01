"""The speed of sweeps relative to scalar C, on the settings of drawn_settings.py."""

import pytest

from benchmarks.drawn_settings import DRAWN_PRESETS, DRAWN_SETTINGS
from benchmarks.rates import compare_with_scalar_c, format_label
from benchmarks.test_settings import needs_gcc


@needs_gcc
@pytest.mark.parametrize("preset", DRAWN_PRESETS)
@pytest.mark.parametrize("changes", DRAWN_SETTINGS, ids=format_label)
def test_against_scalar_c(run_once, record_cell, preset, changes):
    comparison = run_once(lambda: compare_with_scalar_c(preset, changes))
    record_cell("drawn", format_label(changes), preset, comparison)
