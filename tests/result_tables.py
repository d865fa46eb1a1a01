"""The tables of results/README.md, each computed from a CSV file in results/.

A table's name is its marker in that page. A row is a label and a pandas query, which must select
one CSV row per column of the table.
"""

import math
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

RESULTS_DIRECTORY = Path(__file__).parents[1] / "results"


def format_decimal(value):
    return np.format_float_positional(value, trim="-")


def format_number(value, number_format):
    text = format(value, number_format).replace("-", "\N{MINUS SIGN}")
    return "not reached" if math.isinf(value) else text


def format_table(
    name, column, rows, *, columns=None, where="index >= 0", number_format=".2f", value="value"
):
    """Return a Markdown table of results/`name`.csv, with the values of `column` as its columns.

    `rows` maps labels to queries, and `where` is a query that applies to every row. `columns`
    selects and orders the columns, and `value` names the CSV column that fills the cells.
    """
    data = pd.read_csv(RESULTS_DIRECTORY / f"{name}.csv")
    lines = []
    for label, query in rows.items():
        cells = data.query(f"({query}) and ({where})").set_index(column)[value]
        assert cells.index.is_unique and len(cells), label
        columns = columns or list(cells.index)
        numbers = (
            format_number(cells[key], number_format) if key in cells else "" for key in columns
        )
        lines.append(f"| {label} | {' | '.join(numbers)} |\n")
    headings = [f"`{key}`" if isinstance(key, str) else format_decimal(key) for key in columns]
    if not isinstance(columns[0], str):
        headings[0] = f"`{column}` = {headings[0]}"
    return f"| | {' | '.join(headings)} |\n|---|{'---:|' * len(columns)}\n{''.join(lines)}"


def build_rows(label, query, values):
    """Return a row per value, with the value in the place of `{}` in `label` and `query`."""
    return {label.format(value): query.format(value) for value in values}


def define_table(*arguments, **options):
    return partial(format_table, *arguments, **options)


def define_invention_table(name, values, factors):
    rows = {
        f"`invention={format_decimal(value)}` ({factor})": f"invention == {value}"
        for value, factor in zip(values, factors, strict=True)
    }
    return define_table(name, "duration", rows, number_format=".3f")


def define_predator_table(year, preset_distance):
    rows = {
        f"`paper-{year}`": f"split_distance == {preset_distance}",
        "with `split_distance=0.1`": "split_distance == 0.1",
    }
    where = "measure == 'ideal_trees'"
    return define_table(f"gaps/predators-{year}", "predators", rows, where=where)


def define_sensitivity_table(name, parameters):
    rows = build_rows("`{}`", "parameter == '{}'", parameters.split())
    return define_table(f"sensitivity/{name}", "measure", rows, value="total")


GRAPH_ROWS = {
    "full graph": "neighbours == 0",
    "ring with 4 neighbours": "neighbours == 4 and rewiring == 0",
    "small world (`rewiring=0.1`)": "rewiring == 0.1",
    "random graph (`rewiring=1`)": "rewiring == 1",
}
INVENTION_FACTORS = ["a third", "0.56 times", "the preset", "1.8 times", "3 times"]

RESULT_TABLES = {
    "invention": define_invention_table(
        "gaps/invention", [0.00006, 0.0001, 0.00018, 0.000324, 0.00054], INVENTION_FACTORS
    ),
    "predators-1998": define_predator_table(1998, 0.4),
    "predators-1999": define_predator_table(1999, 0.27),
    "literal": define_invention_table(
        "gaps/literal", [0.00009, 0.00016, 0.00028, 0.0005, 0.00084], INVENTION_FACTORS
    ),
    "figure2": define_table(
        "gaps/figure2", "duration", {"`concepts-1999-figure2`": "runs > 0"}, number_format=".3f"
    ),
    "departures-1999": define_table(
        "departures/concepts",
        "duration",
        {
            "`concepts-1999`": "not feedback_all and word_rate > 0 and silent_steps > 0",
            "feedback to all heard words": "feedback_all",
            "frequencies as counts": "word_rate == 0",
            "no silent phase": "silent_steps == 0",
        },
    ),
    "departures-1998": define_table(
        "departures/lexicon",
        "measure",
        {
            "`lexicon-1998`": "point == 0",
            "frequencies as counts": "word_rate == 0",
            "no exploration": "error_bonus == 0",
            "no `proportional_feedback`": "not proportional_feedback",
            "control: no feedback": "feedback_rate == 0",
            "control: babble": "invention > 1",
        },
        columns=["success", "specificity", "mutual_information", "accuracy"],
    ),
    "sensitivity-1999": define_sensitivity_table(
        "concepts",
        "split_distance use_rate use_weight feedback_rate guess_tolerance value_rate",
    ),
    "sensitivity-1998": define_sensitivity_table(
        "lexicon", "use_rate feedback_rate forget_below inhibition split_distance word_rate"
    ),
    "benefit-1999": define_table(
        "benefit/concepts",
        "duration",
        {
            f"`visibility={visibility}`, {label}": f"visibility == {visibility} and {query}"
            for visibility in (0.9, 0.8, 0.5)
            for label, query in [("silent", "not communication"), ("with words", "communication")]
        },
        where="measure == 'success' and not memory",
        number_format=".3f",
    ),
    "benefit-1998": define_table(
        "benefit/lexicon",
        "visibility",
        {"silent": "not communication", "with words": "communication"},
        where="measure == 'success'",
        number_format=".3f",
    ),
    "blindness": define_table(
        "worlds/blindness-gains",
        "measure",
        {
            "hue: senses its blindness, as in the example": "world == 'hue' and point == 1",
            "hue: reads hue 0": "world == 'hue' and point == 3",
            "hue: reads a random hue": "world == 'hue' and point == 5",
            "storm: reads calm, as in the example": "world == 'storm' and not senses_blindness",
            "storm: senses its blindness": "world == 'storm' and senses_blindness",
        },
        number_format="+.3f",
    ),
    "rules": define_table(
        "rules/duration",
        "duration",
        build_rows("{}", "rules == '{}'", ["papers", "softmax", "reinforcement", "obverter"]),
        where="measure == 'right_share' and communication",
        number_format=".3f",
    ),
    "size-1998": define_table(
        "population/size-1998",
        "agents",
        {"`lexicon-1998`": "not count_words", "with `count_words`": "count_words"},
        where="measure == 'mutual_information'",
    ),
    "size-1999": define_table(
        "population/size",
        "agents",
        {
            "`concepts-1999`, 16 words": "words == 16 and not count_words",
            "100 words": "words == 100 and not count_words",
            "16 words, with `count_words`": "words == 16 and count_words",
            "100 words, with `count_words`": "words == 100 and count_words",
        },
        where="measure == 'accuracy'",
    ),
    "graph-times": define_table(
        "society/graphs",
        "agents",
        GRAPH_ROWS,
        where="measure.str.startswith('time')",
        number_format=",.0f",
    ),
    "graph-shares": define_table(
        "society/graphs",
        "agents",
        GRAPH_ROWS,
        where="measure.str.startswith('share')",
        number_format=".0%",
    ),
    "replacement": define_table(
        "society/replacement",
        "turnover@20000",
        {
            f"{agents} agents, newborns {label}": f"agents == {agents} and {query}"
            for agents in (5, 20)
            for label, query in [
                ("listen first", "`silent_steps@20000` > 0"),
                ("speak at once", "`silent_steps@20000` == 0"),
            ]
        },
        where="measure == 'word_change'",
        number_format=".0%",
    ),
    "noise": define_table(
        "population/noise",
        "noise",
        build_rows(
            "`{}`", "measure == '{}' and communication", ["accuracy", "right_share", "success"]
        )
        | {"`success`, silent": "measure == 'success' and not communication"},
        number_format=".3f",
    ),
    "turnover": define_table(
        "population/survival",
        "turnover",
        build_rows("`noise={}`", "noise == {}", [0, 0.3, 0.5, 0.7]),
        where="measure == 'accuracy'",
    ),
}


COST_ROWS = {
    "`accepted_cost=0`": "accepted_cost == 0",
    "`accepted_cost=0.2`": "accepted_cost == 0.2",
    "control: always speaking": "accepted_cost == 2 and communication",
    "control: silent": "not communication",
}


def build_point_rows(*labels):
    return {label: f"point == {index}" for index, label in enumerate(labels)}


def build_measure_rows(measures):
    return build_rows("`{}`", "measure == '{}'", measures.split())


AGENT_TABLES = {
    "minority": define_table(
        "agents/minority",
        "zealot.share",
        {
            f"{label}, {agents} agents": f"agents == {agents} and `sharpness@20000` == {sharpness}"
            for label, sharpness in [("the preset's learning", 1), ("majority learning", 2)]
            for agents in (5, 10, 20, 40)
        },
        columns=[0, 0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4],
        where="measure == 'adoption'",
    ),
    "minority-controls": define_table(
        "agents/minority-controls",
        "measure",
        build_point_rows(
            "no agent is committed",
            "zealots keep their existing words",
            "zealots stop speaking",
            "zealots say the new word",
            "the same, until step 25,000",
            "the new word, with `sharpness=2`",
            "the new word, with `feedback_rate=0`",
            "the new word, with both (majority learning)",
        ),
    ),
    "cost-success": define_table(
        "agents/cost", "speech_cost", COST_ROWS, where="measure == 'success'", number_format=".3f"
    ),
    "cost-counts": define_table(
        "agents/cost",
        "speech_cost",
        {
            f"`{measure}`, {label}": f"measure == '{measure}' and {query}"
            for measure in ("calls", "right_choices")
            for label, query in COST_ROWS.items()
        },
        number_format=",.0f",
    ),
    "cost-controls": define_table(
        "agents/cost-controls",
        "accepted_cost",
        build_measure_rows("calls right_choices"),
        columns=[0.2, 0.15, 0.1, 0, -0.1, -0.25],
        number_format=",.0f",
    ),
    "temperature": define_table(
        "agents/temperature",
        "temperature",
        build_measure_rows("accuracy coherence specificity mutual_information success"),
        number_format=".3f",
    ),
    "temperature-controls": define_table(
        "agents/temperature-controls",
        "measure",
        build_point_rows(
            "temperature 0.1, and 0.001 from step 15,000",
            "temperature 0.001, and 0.1 from step 15,000",
            "temperature 0.1, and 0.5 from step 15,000",
            "temperature 0.001, `words=100`",
            "temperature 0.001, `visibility=1`",
            "temperature 0.001, `invention=0.01`",
            "babble",
            "silence",
        ),
        columns=["accuracy", "specificity", "mutual_information", "success"],
        number_format=".3f",
    ),
}
