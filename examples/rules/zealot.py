"""Zealots: a committed agent always says one word for one meaning, whatever it has learnt."""

parameters = {"committed": False, "committed_meaning": 1, "committed_word": 0}


def choose_word(word, meaning, committed, committed_meaning, committed_word):
    return committed_word if committed and meaning == committed_meaning else word
