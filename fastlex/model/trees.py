"""An agent's situations and action leaves as a tree, for printing and plotting."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from fastlex.model.words import format_word


@dataclass(frozen=True)
class Leaf:
    """A region of the action space within a situation.

    Attributes
    ----------
    intervals : tuple of range
        The values of each action that it covers.
    value : float
        The expected reward of an action in it.
    origin : tuple of (int, int) or None
        The index of the leaf that it was split from, and the dimension. None for the first leaf.
    """

    intervals: tuple[range, ...]
    value: float
    origin: tuple[int, int] | None = field(repr=False)


@dataclass(frozen=True)
class Situation:
    """A region of the sensor space, and what the agent has learnt in it.

    Attributes
    ----------
    intervals : tuple of range
        The values of each sensor that it covers.
    frequency : float
        The agent's estimate of how often it occurs.
    use, success, strength : dict of int to float
        The scores of its known words, by word index.
    leaves : tuple of Leaf
        Its partition of the action space.
    origin : tuple of (int, int) or None
        The index of the situation that it was split from, and the sensor. None for the first.
    """

    intervals: tuple[range, ...]
    frequency: float
    use: dict[int, float]
    success: dict[int, float]
    strength: dict[int, float]
    leaves: tuple[Leaf, ...]
    origin: tuple[int, int] | None = field(repr=False)

    @classmethod
    def from_engine(cls, fields: dict[str, Any]) -> Situation:
        fields = fields | {"leaves": tuple(Leaf(**leaf) for leaf in fields["leaves"])}
        return cls(**fields)

    @property
    def word(self) -> str:
        """The strongest word."""
        return format_word(max(self.strength, key=self.strength.__getitem__, default=-1))


@dataclass
class Node:
    """A node of an agent's tree.

    Attributes
    ----------
    test : str
        The condition on the edge from its parent, such as "hue < 16". Empty for the root.
    children : list of Node
        The lower and upper half if it is split, else empty.
    situation : Situation or None
        The situation whose action tree starts here.
    leaf : Leaf or None
        The action leaf that ends here. An unsplit situation has both.
    """

    test: str = ""
    children: list[Node] = field(default_factory=list)
    situation: Situation | None = None
    leaf: Leaf | None = None

    def label(self) -> str:
        parts = [self.test or "all"]
        if self.situation:
            parts.append(f"says {self.situation.word}, frequency {self.situation.frequency:.2f}")
        if self.leaf:
            parts.append(f"value {self.leaf.value:.2f}")
        return "  ".join(parts)

    def _format_lines(self) -> Iterator[str]:
        yield self.label()
        for child in self.children:
            first, rest = ("└─ ", "   ") if child is self.children[-1] else ("├─ ", "│  ")
            for index, line in enumerate(child._format_lines()):
                yield (rest if index else first) + line

    def __repr__(self) -> str:
        return "\n".join(self._format_lines())


def _replay_splits(
    root: Node, parts: Sequence[Situation] | Sequence[Leaf], names: Sequence[str]
) -> list[Node]:
    """Replay the splits under `root` in order, and return the terminal node of each part."""
    terminals = [root]
    for part in parts[1:]:
        assert part.origin
        parent, dimension = part.origin
        name, threshold = names[dimension], part.intervals[dimension].start
        terminals[parent].children = lower, upper = [
            Node(f"{name} < {threshold}"),
            Node(f"{name} ≥ {threshold}"),
        ]
        terminals[parent] = lower
        terminals.append(upper)
    return terminals


def build_tree(
    situations: Sequence[Situation], sensor_names: Sequence[str], action_names: Sequence[str]
) -> Node:
    root = Node()
    for node, situation in zip(
        _replay_splits(root, situations, sensor_names), situations, strict=True
    ):
        node.situation = situation
        for terminal, leaf in zip(
            _replay_splits(node, situation.leaves, action_names), situation.leaves, strict=True
        ):
            terminal.leaf = leaf
    return root
