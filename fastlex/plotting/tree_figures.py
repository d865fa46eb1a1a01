"""Drawing an agent's tree of situations and action leaves."""

from statistics import mean

from matplotlib.axes import Axes

from fastlex.model.trees import Node
from fastlex.plotting import style


def count_leaves(node: Node) -> int:
    return sum(map(count_leaves, node.children)) or 1


def count_levels(node: Node) -> int:
    return 1 + max(map(count_levels, node.children), default=0)


def get_max_test_length(node: Node) -> int:
    return max([len(node.test), *map(get_max_test_length, node.children)])


def _draw_node(axes: Axes, node: Node, depth: int, top: int) -> float:
    """Draw the subtree with its first leaf in row `top`, and return the y of `node`."""
    child_ys, row = [], top
    for child in node.children:
        child_ys.append(_draw_node(axes, child, depth + 1, row))
        row += count_leaves(child)
    y = mean(child_ys or [top])
    for child_y in child_ys:
        axes.plot(
            [depth, depth + 0.5, depth + 0.5, depth + 1],
            [y, y, child_y, child_y],
            color=style.GREY,
            linewidth=0.7,
        )
    box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": "white"}
    text = node.test or "all"
    if node.situation:
        box |= {"facecolor": "#DCEBF5", "edgecolor": style.COLOURS[0]}
        text += f"\n{node.situation.word}" * bool(node.situation.strength)
    font = {"fontsize": 7, "color": "black", "linespacing": 1}
    axes.text(depth, y, text, font, ha="center", va="center", bbox=box)
    if node.leaf:
        axes.text(
            depth + 0.48,
            y,
            f"{node.leaf.value:.2f}",
            va="center",
            fontsize=7,
            color=style.COLOURS[1],
        )
    return y


def draw_tree(axes: Axes, tree: Node) -> None:
    _draw_node(axes, tree, 0, 0)
    axes.set(xlim=(-0.4, count_levels(tree) + 0.1), ylim=(count_leaves(tree) - 0.3, -0.9))
    axes.set_axis_off()
