"""Parameter sets for property tests."""

import random

from fastlex.model.parameters import PRESETS
from fastlex.model.worlds import DEFAULT_WORLD

# Of the learner together with the predator world
PARAMETERS, MEASURES = DEFAULT_WORLD.parameter_table, DEFAULT_WORLD.measure_table
DEFAULT_MEASURES = tuple(name for name, measure in MEASURES.items() if measure.is_default)
CONSTANT_PER_RUN = [name for name, parameter in PARAMETERS.items() if parameter.is_constant]
PER_AGENT = [name for name, parameter in PARAMETERS.items() if parameter.is_per_agent]

PARAMETER_CHOICES = {
    "agents": [1, 2, 3, 5, 9, 19],
    "width": [1, 2, 10, 37, 255],
    "arrival": [0.05, 0.1, 0.5, 1.0],
    "duration": [1, 2, 7, 30],
    "visibility": [0.0, 0.5, 0.9, 1.0],
    "value_rate": [0.0, 0.03, 0.3, 1.0],
    "error_bonus": [0.0, 0.2, 2.0],
    "recency_bonus": [0.0, 0.0005, 0.05],
    "split_distance": [0.0, 0.1, 0.4],
    "split_score": [0.0, 0.7, 1.3, 2.2],
    "silent_steps": [0, 1, 70],
    "delay": [0, 1],
    "words": [2, 5, 16, 33, 100],
    "sharpness": [1, 2, 3, 40],
    "invention": [0.0, 0.0, 0.001, 0.3],
    "use_weight": [0.0, 0.25, 0.9, 1.0],
    "use_rate": [0.001, 0.02, 0.3, 1.0],
    "feedback_rate": [0.0, 0.01, 0.5],
    "inhibition": [0.0, 0.5, 1.0, 2.0],
    "forget_below": [0.0, 0.01, 0.2],
    "situation_rate": [0.0, 0.01, 1.0],
    "word_rate": [0.0, 0.01, 1.0],
    "guess_tolerance": [0.1, 0.25, 0.6],
    "error_rate": [0.0, 0.01, 0.9],
    "steps": [333, 400],
    "bin": [7, 64, 150, 1000],
    "communication": [True] * 9 + [False],
    "noise": [0.0, 0.0, 0.0, 0.05, 1.0],
    "hearing": [1.0, 1.0, 1.0, 0.4, 0.0],
    "turnover": [0.0, 0.0, 0.0, 0.003, 0.05],
    "predators": [2, 3, 3, 4, 7],
    "neighbours": [0, 0, 0, 1, 4],
    "rewiring": [0.0, 0.3, 1.0],
    "groups": [1, 1, 1, 2, 3],
    "contact": [0.0, 0.1, 1.0],
    "drift_step": [0, 1, 128, 333],
}


def draw_parameters(seed):
    """Every parameter is drawn, so a new one has to be listed above unless it is a boolean."""
    rng = random.Random(seed)
    drawn = {
        name: rng.choice(
            PARAMETER_CHOICES.get(name, [False, True])
            if p.value_type is bool
            else PARAMETER_CHOICES[name]
        )
        for name, p in PARAMETERS.items()
    }
    return drawn | {"groups": min(drawn["groups"], drawn["agents"])}


def draw_scheduled_changes(seed, steps, count=6):
    """Timed values of any parameters that can have them, at a few steps."""
    rng, later = random.Random(seed), draw_parameters(10**6 + seed)
    change_steps = rng.sample(range(steps), 3)
    names = rng.sample([name for name in PARAMETERS if name not in CONSTANT_PER_RUN], count)
    return {f"{name}@{rng.choice(change_steps)}": later[name] for name in names}


def draw_roles(seed, values, names):
    """Return a role per type of size, with values of `names`. Odd seeds add timed ones."""
    rng, agent_count, drawn = random.Random(seed), values["agents"], {}
    max_size = agent_count // 3
    for suffix in ["", *(f"@{s}" for s in rng.sample(range(values["steps"]), 3 * (seed % 2)))]:
        sizes = {
            "young.count": rng.randint(0, max_size),
            "adult.share": round(rng.uniform(0, max_size) / agent_count, 2),
            "elder.agents": rng.sample(range(agent_count), max_size),
        }
        for size_name, size in sizes.items():
            role, candidates = size_name.partition(".")[0], draw_parameters(rng.getrandbits(32))
            allowed = [name for name in names if not (suffix and name in CONSTANT_PER_RUN)]
            chosen = rng.sample(allowed, min(len(allowed), 2 if suffix else 8))
            drawn |= {f"{role}.{name}{suffix}": candidates[name] for name in chosen}
            drawn[size_name + suffix] = size
    return drawn


def get_preset_values(name, **changes):
    return PRESETS[name] | changes
