"""Measure the kernel's speed with roles, relative to none: `python -m benchmarks.roles`.

The role has everyone's values, so both workers compute the same runs, which is checked. The timing
is that of other_release.py.
"""

from benchmarks import tables
from benchmarks.other_release import (
    AGENT_STEPS,
    MEASURES,
    STEP_COUNT,
    call_workers,
    compare_workers,
    start_worker,
)
from benchmarks.rates import get_run_count
from fastlex.model.parameters import BASE_PRESETS
from fastlex.model.worlds import DEFAULT_WORLD

PER_AGENT = [name for name, p in DEFAULT_WORLD.parameter_table.items() if p.is_per_agent]
# Row -> (agents, the role's parameters, whether its default measures are recorded)
ROWS = {
    "a role's own `use_rate`": (5, ["use_rate"], False),
    "a role's own `visibility`, and its default measures": (5, ["visibility"], True),
    "a role's own `use_rate`, with 40 agents": (40, ["use_rate"], False),
    "a role's own `word_rate`": (5, ["word_rate"], False),
    "a role's own `single_strength`": (5, ["single_strength"], False),
    "a role's own `feedback_all`": (5, ["feedback_all"], False),
    "a role's own value of every parameter": (5, PER_AGENT, False),
}


def measure_relative_speed(with_role, without_role, preset, row):
    agent_count, names, has_measures = ROWS[row]
    changes = {"agents": agent_count, "steps": STEP_COUNT}
    role = {"role.share": 0.4} | {f"role.{name}": BASE_PRESETS[preset][name] for name in names}
    measures = MEASURES + [f"role.{name}" for name in MEASURES] * has_measures
    run_count = get_run_count(preset, changes, AGENT_STEPS)
    call_workers([with_role], "create_runs", preset, changes | role, run_count, measures)
    call_workers([without_role], "create_runs", preset, changes, run_count, MEASURES)
    return compare_workers(with_role, without_role, f"{preset} with {row}")


def main():
    rows = {}
    with start_worker(tables.ROOT) as with_role, start_worker(tables.ROOT) as without_role:
        for row in ROWS:
            rows[row] = {
                preset: f"{measure_relative_speed(with_role, without_role, preset, row):.0%}"
                for preset in BASE_PRESETS
            }
            print(row, *rows[row].values(), flush=True)
    tables.publish_table("roles", rows)


if __name__ == "__main__":
    main()
