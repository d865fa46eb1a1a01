"""The claims and their verdicts, as a data frame and as Markdown."""

from collections.abc import Iterable
from typing import Any

import pandas as pd
import xarray as xr

from fastlex.analysis.formatting import format_estimate
from fastlex.papers.claims import (
    FAILS,
    HOLDS,
    UNDECIDED,
    Claim,
    evaluate_claims_1998,
    evaluate_claims_1999,
)
from fastlex.papers.experiments import select_condition

PREFACE = """# The papers' claims

Made by `fastlex reproduce`, with {runs:,} runs per setting. The presets were chosen with these
claims in mind, so agreement does not confirm them. The papers state them in words; the tests and
their thresholds are ours. A verdict needs the whole 95% interval on one side: Clopper and Pearson's
for a share of runs, and otherwise the conservative t interval of `fastlex summary`. "Late" is the
second half of a 1998 run, and the last 15,000 steps of a 1999 run.
"""
BABBLE_NOTE = """\
Babble is this preset with every word drawn at random. A test that babble passes too is no
evidence of a lexicon. It passes {passed_count} of the {test_count}.
"""
# Measured by the specs in results/gaps
PRESET_LIMITS = {
    "paper-1999": (
        "This preset fails with 1.8 times its `invention`, and in longer runs its share of right "
        "guesses at duration 1 reaches 0.65."
    ),
    "concepts-1999-literal": (
        "This preset fails with 1.8 times its `invention`, and in longer runs its share of right "
        "guesses at duration 1 exceeds 1/3."
    ),
}


def _tabulate_claims(claims: Iterable[Claim]) -> pd.DataFrame:
    rows = [
        (claim.statement, claim.test, *map(float, claim.estimate[:3]), claim.verdict)
        for claim in claims
    ]
    return pd.DataFrame(rows, columns=["claim", "test", "value", "low", "high", "verdict"])


def _evaluate_paper(year: int, preset: str, runs: xr.Dataset) -> pd.DataFrame:
    if year == 1999:
        return _tabulate_claims(evaluate_claims_1999(runs))
    preset_table, babble = (
        _tabulate_claims(
            evaluate_claims_1998(
                preset, select_condition(runs, name), select_condition(runs, control_name)
            )
        )
        for name, control_name in (("the preset", "no feedback"), ("babble", "babble, no feedback"))
    )
    return preset_table.assign(babble=babble["value"], babble_verdict=babble["verdict"])


def build_claims_table(presets: dict[int, str], runs: dict[str, xr.Dataset]) -> pd.DataFrame:
    """One row per test. The babble columns are NaN for the 1999 paper."""
    parts = [
        _evaluate_paper(year, preset, runs[preset]).assign(paper=year, preset=preset)
        for year, preset in presets.items()
    ]
    columns = ["paper", "claim", "test", "value", "low", "high", "verdict", "preset"]
    return pd.concat(parts, ignore_index=True).reindex(
        columns=[*columns, "babble", "babble_verdict"]
    )


def summarize_verdicts(table: pd.DataFrame) -> str:
    """Return the number of tests per verdict, as text."""
    passed, failed, undecided = ((table["verdict"] == v).sum() for v in (HOLDS, FAILS, UNDECIDED))
    if passed == len(table):
        return f"All {passed} tests hold."
    hint = " More seeds may decide those." * bool(undecided)
    return f"{passed} of {len(table)} tests hold ({failed} failed, {undecided} undecided).{hint}"


def _format_row(row: Any) -> dict[str, str]:
    value, interval = format_estimate(row.value, row.low, row.high)
    cells = {"claim": row.claim, "test": row.test, "measured": value, "95% interval": interval}
    cells["verdict"] = row.verdict
    if row.paper == 1998:
        cells["babble"] = f"{row.babble:z.3f}, {row.babble_verdict}"
    return cells


def format_markdown(table: pd.DataFrame, run_count: int) -> str:
    lines = [PREFACE.format(runs=run_count), f"**{summarize_verdicts(table)}**\n"]
    for (paper, preset), rows in table.groupby(["paper", "preset"]):
        lines.append(f"## de Jong ({paper}), with `{preset}`\n")
        if paper == 1998:
            passed_count = (rows["babble_verdict"] == HOLDS).sum()
            lines.append(BABBLE_NOTE.format(passed_count=passed_count, test_count=len(rows)))
        if preset in PRESET_LIMITS:
            lines.append(f"{PRESET_LIMITS[preset]}\n")
        cells = [_format_row(row) for row in rows.itertuples()]
        headings, *body = (f"| {' | '.join(t)} |" for t in (cells[0], *map(dict.values, cells)))
        lines += [headings, "|---" * len(cells[0]) + "|", *body, ""]
    return "\n".join(lines)
