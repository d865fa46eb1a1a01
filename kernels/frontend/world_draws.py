"""Numbering the call sites of `random` in a world file. Each site has its own draw."""

import ast

from fastlex.kernels.frontend.source import Source

RANDOM_METHODS = ("random", "uniform", "randrange", "randint", "choice", "binomialvariate")


class DrawSites:
    """Sites are numbered in source order. A helper's sites count once for each call of it.

    Attributes
    ----------
    offsets
        For each call in a counted function, the number of that function's sites before it.
    """

    def __init__(self, source: Source) -> None:
        self.offsets: dict[ast.Call, int] = {}
        self._source, self._counts, self._started = source, dict[str, int](), set[str]()

    def count_sites(self, name: str) -> int:
        if name in self._counts:
            return self._counts[name]
        function, total = self._source.functions[name], 0
        if name in self._started:
            message = f"{name} calls itself, which a compiled function cannot."
            raise self._source.make_error(function, message)
        self._started.add(name)
        calls = (node for node in ast.walk(function) if isinstance(node, ast.Call))
        for call in sorted(calls, key=lambda node: (node.lineno, node.col_offset)):
            self.offsets[call] = total
            match call.func:
                case ast.Attribute(_, method) if method in RANDOM_METHODS:
                    total += 1
                case ast.Name(helper) if helper in self._source.functions:
                    total += self.count_sites(helper)
        self._counts[name] = total
        return total
