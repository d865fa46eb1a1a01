"""Obverter speaking: an agent prefers the words that it would itself understand."""


def word_weight(posterior, sharpness):
    return posterior**sharpness
