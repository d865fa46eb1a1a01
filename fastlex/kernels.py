"""Stands in for the link `kernels` in a checkout without links, as on Windows."""

from pathlib import Path

__path__ = [str(Path(__file__).parents[1] / "kernels")]
