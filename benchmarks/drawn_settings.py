"""Random settings that differ from a preset in several parameters at once."""

from scipy.stats import qmc

from fastlex.model.parameters import BASE_PRESETS

DRAW_COUNT, SEED = 12, 2028
DRAWN_PRESETS = *BASE_PRESETS, "concepts-1999-literal"


def interpolate_logarithmically(low, high, fraction):
    return low * (high / low) ** fraction


def get_changes(agents, words, duration, invention, visibility, count_words):
    """Map arguments in [0, 1) to parameter values. The last three are set only if under 0.5."""
    changes = {
        "agents": round(interpolate_logarithmically(2, 250, agents)),
        "words": round(interpolate_logarithmically(8, 100, words)),
        "duration": round(interpolate_logarithmically(1, 50, duration)),
    }
    if invention < 0.5:
        changes["invention"] = round(interpolate_logarithmically(1e-4, 0.03, 2 * invention), 4)
    if visibility < 0.5:
        changes["visibility"] = round(0.5 + visibility, 1)
    if count_words < 0.5:
        changes["count_words"] = True
    return changes


_SAMPLES = sorted(qmc.LatinHypercube(6, rng=SEED).random(DRAW_COUNT).tolist())
DRAWN_SETTINGS = [get_changes(*sample) for sample in _SAMPLES]
