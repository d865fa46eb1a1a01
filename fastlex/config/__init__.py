"""Validation of user input (flags, TOML, keywords) and its conversion to a `Study`."""
