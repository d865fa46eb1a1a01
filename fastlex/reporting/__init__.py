"""Comparisons of two result files, and HTML reports."""
