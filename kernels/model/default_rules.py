"""The rules of de Jong (1998, 1999). Edit any, and delete those that you leave as they are.

A rule gets, by the names of its arguments, its inputs and any parameter of the model. Declare
parameters of your own as `parameters = {"name": default}`. docs/rules.md lists every input.
"""


def word_weight(strength: float, scale: float, sharpness: int) -> float:
    """How likely a word is to be said. `scale` keeps steep powers from underflowing."""
    return (strength / scale) ** sharpness


def choose_word(word: int) -> int:
    """The word to say, or -1 for silence. `word` was drawn in proportion to its weight."""
    return word


def trusts(belief: float, chance: float) -> bool:
    """Whether the agent acts on what the words suggest, instead of on its senses."""
    return belief > chance


def score_leaf(
    value: float, error: float, age: float, error_bonus: float, recency_bonus: float
) -> float:
    """A leaf's priority. The agent acts within the leaf that has the highest."""
    return value + error_bonus * error + recency_bonus * age


def was_right(
    error: float, mean_error: float, guess_tolerance: float, single_strength: bool
) -> bool:
    """Whether the reward bears the guess out: as well as usual (1998), or closely (1999)."""
    return error <= mean_error if single_strength else error < guess_tolerance


def new_use(use: float, heard: bool, share: float, use_rate: float, count_words: bool) -> float:
    """A word's use in the situation that the agent is in."""
    return moved(use, share if count_words else heard, use_rate)


def new_score(
    score: float,
    guessed: bool,
    right: bool,
    deciding: bool,
    count: float,
    utterances: float,
    feedback_rate: float,
    inhibition: float,
    feedback_all: bool,
    single_strength: bool,
    proportional_feedback: bool,
) -> float:
    """A heard word's success in any situation, or with `single_strength` its use."""
    if not (deciding or feedback_all):
        return score
    rate = feedback_rate / utterances * count if feedback_all else feedback_rate
    if not guessed:
        rate = rate * inhibition if right or single_strength else 0
    rises = right if guessed else not right
    if rises and single_strength and proportional_feedback:
        return score + rate * score * (1 - score)
    return moved(score, rises, rate)


def score_split(
    distance: float, statistic: float, split_distance: float, split_score: float
) -> float:
    """A split's score by the Kolmogorov-Smirnov test. The highest score over 0 is chosen."""
    if distance >= split_distance and statistic >= split_score:
        return 1 + statistic  # over 0 even if the statistic and both thresholds are 0
    return 0


def moved(score: float, goal: float, rate: float) -> float:
    """The score, a share `rate` of the way toward the goal."""
    keep = 1 - rate
    return score * keep + goal * (1 - keep)
