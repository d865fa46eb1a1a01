"""Parsers for command-line values, text tables and edge lists."""
