"""The rules that users can replace, and the inputs of each."""

FLOAT_TYPE, INT_TYPE, BOOL_TYPE = "float", "int", "bool"

_SPECIFIC_INPUTS = {
    "word_weight": {
        **dict.fromkeys(
            ("strength", "use", "success", "posterior", "scale", "max_strength"), FLOAT_TYPE
        ),
        "word": INT_TYPE,
    },
    "choose_word": {
        **dict.fromkeys(("word", "meaning", "other_word"), INT_TYPE),
        **dict.fromkeys(("strength", "use", "success", "chance"), FLOAT_TYPE),
        **dict.fromkeys(("speech_value", "silence_value"), FLOAT_TYPE),
    },
    "trusts": {"belief": FLOAT_TYPE, "chance": FLOAT_TYPE, "agrees": BOOL_TYPE},
    "score_leaf": dict.fromkeys(
        ("value", "error", "age", "count", "total_count", "chance", "shared_chance"), FLOAT_TYPE
    ),
    "was_right": dict.fromkeys(("error", "mean_error", "reward"), FLOAT_TYPE),
    "new_use": {
        "use": FLOAT_TYPE,
        "heard": BOOL_TYPE,
        "share": FLOAT_TYPE,
        "said": BOOL_TYPE,
        "reward": FLOAT_TYPE,
        "word": INT_TYPE,
    },
    "new_score": {
        "score": FLOAT_TYPE,
        **dict.fromkeys(("guessed", "right", "deciding"), BOOL_TYPE),
        **dict.fromkeys(("share", "count", "utterances", "reward"), FLOAT_TYPE),
        "word": INT_TYPE,
    },
    "score_split": dict.fromkeys(
        ("distance", "statistic", "lower_count", "upper_count", "lower_mean", "upper_mean"),
        FLOAT_TYPE,
    ),
}
RULE_INPUTS = {rule: inputs | {"agent": INT_TYPE} for rule, inputs in _SPECIFIC_INPUTS.items()}
BOOLEAN_RULES = ("trusts", "was_right")
NONNEGATIVE_RULES = ("word_weight", "new_use", "new_score")  # a result under 0 counts as 0
WORD_RULE = "choose_word"  # it returns an int32, and all other rules a float32
INVALID_WORD = -2  # replaces a result of WORD_RULE that is not an int32
# The names of these rules and inputs are not reserved. A helper function can have the name of such
# a rule, and a parameter the name of such an input.
UNRESERVED_RULES = ("choose_word", "score_leaf", "score_split")
RESERVED_INPUT_NAMES = {
    name for rule, inputs in RULE_INPUTS.items() if rule not in UNRESERVED_RULES for name in inputs
}
# The linked function that analysis.py derives from `score_split`. It takes the same inputs.
UNIFORM_SPLIT_TEST = "may_split_uniform_leaf"
RULE_BITS = {name: 1 << index for index, name in enumerate(RULE_INPUTS)}
MEASURE_PREFIX = "measure_"


def is_entry_point(name: str) -> bool:
    """Return whether a function of that name is a rule or a measure."""
    return name in RULE_INPUTS or name.startswith(MEASURE_PREFIX)
