"""Roth-Erev reinforcement: scores gather rewards and fade, and words are said in proportion."""


def word_weight(strength):
    return strength


def new_use(use, heard, reward, use_rate):
    return reinforced(use, reward if heard else 0, use_rate)


def new_score(score, guessed, deciding, reward, feedback_rate):
    if not deciding:
        return score
    return reinforced(score, reward if guessed else 0, feedback_rate)


def reinforced(score, reward, fading):
    return (1 - fading) * score + fading * reward
