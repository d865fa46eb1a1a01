"""Display names of words."""

_CONSONANTS, _VOWELS = "KTBGPLMDFRSVZHJWYCXQ", "IAUOE"  # no N: R reads NA as missing
SYLLABLES = tuple(
    c + _VOWELS[(i + offset) % 5] for offset in range(5) for i, c in enumerate(_CONSONANTS)
)


def format_word(word: int) -> str:
    """Return the syllable for the index `word`, or "-" for -1 (no word)."""
    return SYLLABLES[word] if word >= 0 else "-"
