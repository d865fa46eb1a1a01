"""Declarations of the learner's parameters, and the presets. A world declares its own."""

import re
from dataclasses import dataclass
from typing import Any

from fastlex.errors import FastlexError
from fastlex.kernels.worlds import predator
from fastlex.parsing.values import parse_decimal, round_if_integer, strip_float_error

ParameterValue = bool | int | float

MAX_STEPS = 10**8
MAX_FLOAT32 = 3.4028234663852886e38
MAX_BINS = 10**6
MAX_AGENTS = 10_000
BOOL_LITERALS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Parameter:
    """A parameter's type, range and origin.

    `is_shared` parameters determine the state layout or code path, so all runs of a batch must
    have the same value. `is_constant` ones cannot change during a run. `is_per_agent` ones can
    differ by role.
    """

    name: str
    value_type: type[ParameterValue]
    min_value: float
    max_value: float
    source: str
    description: str
    is_shared: bool = False
    is_constant: bool = False
    is_per_agent: bool = True
    legacy_default: ParameterValue | None = None  # for result files that predate the parameter

    @property
    def dtype(self) -> str:
        return {bool: "bool", int: "int64", float: "float64"}[self.value_type]

    @property
    def range_text(self) -> str:
        if self.value_type is bool:
            return "true or false"
        return f"{self.min_value:,} to {self.max_value:,}"

    def parse_value(self, value: Any) -> ParameterValue:
        """Convert text or a number to `value_type`, and check its range."""
        text = str(value).strip().lower()
        if self.value_type is bool:
            if text in BOOL_LITERALS or re.fullmatch(r"[01](\.0*)?(e\+0+)?", text):
                return BOOL_LITERALS.get(text, text[0] == "1")
            raise FastlexError(f"{self.name} must be true or false, not {str(value)!r}.")
        decimal = parse_decimal(value, self.name)
        # Adding 0 turns -0.0 into 0.0.
        number = round_if_integer(decimal) if self.value_type is int else float(decimal) + 0
        if number is not None and self.min_value <= number <= self.max_value:
            return number
        if number is None and self.min_value <= decimal <= self.max_value:
            raise FastlexError(f"{self.name} must be an integer, not {text}.")
        raise FastlexError(f"{self.name} must be from {self.range_text}, not {text}.")

    def parse_varied_value(self, value: Any) -> ParameterValue:
        """Like `parse_value`, but strip rounding error, so that 0.1 + 0.2 is selected by 0.3."""
        if self.value_type is float and len(text := str(value)) > 12:  # shorter text is exact
            value = strip_float_error(float(parse_decimal(text, self.name)))
        return self.parse_value(value)


def make_unbounded_parameter(name: str, value_type: type[ParameterValue], source: str) -> Parameter:
    """Create a parameter that accepts any bool, int32 or finite float32."""
    limits = {bool: (0, 1), int: (-(2**31), 2**31 - 1), float: (-MAX_FLOAT32, MAX_FLOAT32)}
    return Parameter(name, value_type, *limits[value_type], source, f"defined by the {source}")


def _make_bool(name: str, *fields: Any, **keywords: Any) -> Parameter:
    return Parameter(name, bool, 0, 1, *fields, **keywords)


P = Parameter
# Each parameter of the learner, with its values in the presets lexicon-1998 and concepts-1999
_TABLE = (
    (P("agents", int, 1, MAX_AGENTS,"1999", "agents in a run", is_shared=True, is_constant=True, is_per_agent=False), 5, 5),
    (P("value_rate", float, 0, 1,"ours", "learning rate of a leaf's value"), 0.03, 0.1),
    (P("error_bonus", float, 0, 1000,"ours", "weight of the last error in exploration"), 0.2, 0.2),
    (P("recency_bonus", float, 0, 1000,"ours", "weight of the steps since last chosen"), 0.0005, 0.0005),
    (P("split_distance", float, 0, 1,"ours", "least Kolmogorov-Smirnov distance for a split"), 0.4, 0.4),
    (P("split_score", float, 0, 10**6,"ours", "least scaled KS statistic for a split"), 2.2, 2.2),
    (P("silent_steps", int, 0, MAX_STEPS,"1998", "steps before an agent speaks"), 2000, 2000),
    (P("delay", int, 0, 1,"both", "steps between saying and hearing"), 1, 0),
    (P("words", int, 2, 100,"ours", "possible words", is_constant=True, is_per_agent=False), 10, 16),
    (P("sharpness", int, 1, 100,"1998", "power of strength when choosing a word"), 1, 2),
    (P("invention", float, 0, 10**6,"ours", "weight of saying a random word instead"), 0.0008, 0.0),
    (P("use_weight", float, 0, 1,"ours", "share of use in a word's strength"), 1.0, 0.25),
    (P("use_rate", float, 0, 1,"ours", "learning rate of use"), 0.02, 0.1),
    (P("feedback_rate", float, 0, 1,"ours", "learning rate of feedback"), 0.12, 0.01),
    (P("inhibition", float, 0, 1000,"ours", "factor on the feedback to other situations"), 1.5, 1.0),
    (P("forget_below", float, 0, 1,"ours", "use under which an unheard word is removed"), 0.08, 0.01),
    (P("situation_rate", float, 0, 1,"ours", "least rate of the situation frequencies"), 0.0016, 0.0003),
    (P("word_rate", float, 0, 1,"ours", "least rate of the word frequencies"), 0.03, 0.0003),
    (_make_bool("sensor_prior","both", "whether matching sensors weight the prior", is_shared=True), True, False),
    (_make_bool("single_strength","both", "one strength, or separate use and success", is_shared=True, is_constant=True), True, False),
    (_make_bool("feedback_all","1998", "feedback on every heard word, not just the deciding one", is_shared=True), False, False),
    (_make_bool("proportional_feedback","ours", "whether feedback raises a use in proportion to it, with single_strength", is_shared=True, legacy_default=False), True, False),
    (_make_bool("count_words","ours", "whether use and word frequencies follow a word's share of the utterances", is_shared=True, legacy_default=False), False, False),
    (P("guess_tolerance", float, 0, 1e30, "ours", "error under which a guess is right, without single_strength"), 0.25, 0.25),
    (P("error_rate", float, 0, 1,"ours", "rate of the mean error, with single_strength"), 0.05, 0.01),
    (P("steps", int, 1, MAX_STEPS,"1999", "length of a run", is_shared=True, is_constant=True, is_per_agent=False), 20_000, 50_000),
    (P("bin", int, 1, MAX_STEPS,"both", "steps per recorded bin; the last may be shorter", is_shared=True, is_constant=True, is_per_agent=False), 200, 5000),
    (_make_bool("communication","extension", "false is the control, in which nobody speaks"), True, True),
    (P("noise", float, 0, 1,"extension", "chance that a word is heard as a random one"), 0.0, 0.0),
    (P("hearing", float, 0, 1,"extension", "share of the ring within which a word is heard"), 1.0, 1.0),
    (P("turnover", float, 0, 1,"extension", "chance per step that a newborn replaces an agent"), 0.0, 0.0),
    (P("neighbours", int, 0, MAX_AGENTS - 1,"extension", "nearest agents on a ring that an agent hears; 0 is everyone", is_shared=True, legacy_default=0, is_constant=True, is_per_agent=False), 0, 0),
    (P("rewiring", float, 0, 1,"extension", "chance that a link to a neighbour goes to a random agent instead", legacy_default=0.0, is_constant=True, is_per_agent=False), 0.0, 0.0),
    (P("groups", int, 1, MAX_AGENTS,"extension", "equal groups of agents, which hear each other only on contact", is_shared=True, legacy_default=1, is_constant=True, is_per_agent=False), 1, 1),
    (P("contact", float, 0, 1,"extension", "chance per step and hearer of also hearing the other groups", legacy_default=0.0), 0.0, 0.0),
    (P("drift_step", int, 0, MAX_STEPS,"extension", "step whose words are the reference of word_drift; 0 is the middle of the run", legacy_default=0, is_constant=True, is_per_agent=False), 0, 0),
)  # fmt: skip
LEARNER_PARAMETERS = {parameter.name: parameter for parameter, *_ in _TABLE}
LEGACY_DEFAULTS = {p.name: p.legacy_default for p, *_ in _TABLE if p.legacy_default is not None}
CONSTANT_PER_SWEEP = ("steps", "bin")
# Where the values of the papers' world come from
PAPER_WORLD_SOURCES = {
    "width": "ours", "arrival": "1999", "duration": "1999", "random_duration": "both",
    "visibility": "both", "stay_action": "ours", "predators": "extension", "memory": "extension",
}  # fmt: skip

BASE_PRESETS: dict[str, dict[str, ParameterValue]] = {
    preset: {parameter.name: values[column] for parameter, *values in _TABLE}
    | predator.parameters
    | predator.presets.get(preset, {})
    for column, preset in enumerate(("lexicon-1998", "concepts-1999"))
}
# Preset name -> (base preset, overrides)
PRESET_VARIANTS: dict[str, tuple[str, dict[str, ParameterValue]]] = {
    "concepts-1999-literal": ("concepts-1999", {
        "feedback_all": True, "silent_steps": 0, "situation_rate": 0.0, "word_rate": 0.0,
        "sharpness": 3, "value_rate": 0.04, "error_bonus": 0.35, "recency_bonus": 0.0013,
        "split_distance": 0.26, "split_score": 3.4, "use_weight": 0.07, "use_rate": 0.4,
        "feedback_rate": 0.0045, "inhibition": 1.7, "forget_below": 0.055, "guess_tolerance": 0.07,
        "invention": 0.00028,
    }),
    "concepts-1999-figure2": ("concepts-1999", {
        "feedback_all": True, "value_rate": 0.035, "error_bonus": 0.15, "recency_bonus": 0.00097,
        "split_distance": 0.25, "split_score": 2.6, "words": 63, "invention": 3.2e-06,
        "use_weight": 0.31, "use_rate": 0.023, "feedback_rate": 0.0089, "inhibition": 3.6,
        "forget_below": 0.014, "situation_rate": 0.00011, "word_rate": 0.00016, "guess_tolerance": 0.054,
    }),
    "paper-1998": ("lexicon-1998", {
        "value_rate": 0.05, "use_rate": 0.03, "feedback_rate": 0.04, "inhibition": 8.0,
        "forget_below": 0.18,
    }),
    "paper-1999": ("concepts-1999-literal", {
        "value_rate": 0.028, "error_bonus": 0.45, "recency_bonus": 0.003, "split_distance": 0.27,
        "split_score": 4.1, "invention": 0.00018, "use_weight": 0.065, "use_rate": 0.4,
        "feedback_rate": 0.0036, "inhibition": 0.75, "forget_below": 0.12, "guess_tolerance": 0.06,
    }),
}  # fmt: skip


def get_base_presets(preset: str) -> list[str]:
    """Return the inheritance chain of `preset`: a key of BASE_PRESETS first, `preset` itself last."""
    return (
        [preset]
        if preset in BASE_PRESETS
        else [*get_base_presets(PRESET_VARIANTS[preset][0]), preset]
    )


def _resolve_preset(preset: str) -> dict[str, ParameterValue]:
    root, *variants = get_base_presets(preset)
    overrides = (item for variant in variants for item in PRESET_VARIANTS[variant][1].items())
    return BASE_PRESETS[root] | dict(overrides)


PRESETS = {preset: _resolve_preset(preset) for preset in (*BASE_PRESETS, *PRESET_VARIANTS)}
# Removed preset, which old result files may still name -> its replacement
REMOVED_PRESETS = {"lexicon-1998-feedback": "lexicon-1998"}
