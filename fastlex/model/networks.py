"""User-supplied networks, which determine which agents hear each other."""

import math
import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fastlex.errors import FastlexError, Option
from fastlex.model import graph_files
from fastlex.model.parameters import MAX_AGENTS
from fastlex.parsing.agent_labels import is_missing, sort_labels
from fastlex.parsing.edge_columns import Columns
from fastlex.parsing.edge_lists import Edges, read_edges
from fastlex.parsing.text_tables import prefix_errors
from fastlex.parsing.values import validate_keys

MAX_LINKS = 2 * 10**6  # an undirected edge is two links


@dataclass(frozen=True, eq=False)
class Network:
    """`links` is int32 [link, (hearer, speaker)], sorted, without duplicates or self-loops.

    Every agent also hears itself. `labels` are the user's agent names, indexed by agent id.
    """

    links: np.ndarray
    labels: tuple[str, ...]

    @property
    def agent_count(self) -> int:
        return len(self.labels)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Network)
            and self.labels == other.labels
            and np.array_equal(self.links, other.links)
        )

    def to_adjacency_lists(self) -> dict[str, list[str]]:
        """Map each agent's label to the labels of the agents that it hears."""
        heard: dict[str, list[str]] = {label: [] for label in self.labels}
        for hearer, speaker in self.links.tolist():
            heard[self.labels[hearer]].append(self.labels[speaker])
        return heard


def _link_agents(labels: Sequence[str], pairs: Iterable[Sequence[str]], mutual: bool) -> Network:
    """Build a network from (hearer, speaker) `pairs`. `mutual` adds the reverse links."""
    if not 1 <= len(labels) <= MAX_AGENTS:
        raise FastlexError(f"it has {len(labels):,} agents, and must have 1 to {MAX_AGENTS:,}.")
    indices = {label: index for index, label in enumerate(labels)}
    if len(indices) < len(labels):
        raise FastlexError("two agents have the same name, as text.")
    try:
        ends = np.fromiter((indices[end] for pair in pairs for end in pair), np.int32)
    except KeyError as error:
        raise FastlexError(f"{error} is heard, but is not one of the agents.") from None
    hearers, speakers = np.vstack([ends.reshape(-1, 2), ends[::-1].reshape(-1, 2)][: 1 + mutual]).T
    codes = np.unique((hearers * len(labels) + speakers)[hearers != speakers])
    links = np.column_stack(np.divmod(codes, len(labels)))
    if len(links) > MAX_LINKS:
        raise FastlexError(
            f"it has {len(links):,} links, counting an edge as two. The limit is {MAX_LINKS:,}."
        )
    return Network(links, tuple(labels))


def _check_weights(weights: set[float]) -> None:
    """Weights are ignored, so reject those that may mean "no edge": NaN, 0 or negative."""
    numbers = {weight for weight in weights if not math.isnan(weight)}
    if numbers and (min(numbers) <= 0 or numbers != weights):
        problem = f"the weight {min(numbers):g}" if min(numbers) <= 0 else "no weight"
        raise FastlexError(
            f"an edge has {problem}. Weights are not used, so it would count like any other. "
            "Remove such edges, or the weights."
        )
    if len(numbers) > 1:
        warnings.warn("The network's weights are not used: all edges count alike.", stacklevel=1)


def _build_network(edges: Edges, mutual: bool) -> Network:
    _check_weights(edges.weights)
    return _link_agents(sort_labels(edges.labels), edges.links, mutual)


def _parse_columns(value: Any) -> Columns:
    names = value.split(",") if isinstance(value, str) else value
    names = [str(name).strip() for name in names] if isinstance(names, list | tuple) else []
    if len(names) == 2 and all(names) and names[0] != names[1]:
        if all(re.fullmatch(r"[1-9][0-9]{0,5}", name) for name in names):
            return int(names[0]) - 1, int(names[1]) - 1
        if not any(map(str.isdigit, names)):
            return names[0], names[1]
    raise FastlexError(
        "The network's columns must be two different headings, or two different column numbers "
        f"from 1, not {value!r}."
    )


def _load_file(options: Mapping[str, Any]) -> Network:
    options = validate_keys(options, "network", ("file", "columns", "directed"))
    file, columns, directed = map(options.get, ("file", "columns", "directed"))
    if not isinstance(file, str | os.PathLike):
        raise FastlexError(
            t"The network's columns and direction apply to a file. Give its path with "
            t"{Option('network', ..., flag='--network FILE')}, or as the network's key `file`."
        )
    if directed not in (None, True, False):
        raise FastlexError(f"The network's `directed` must be true or false, not {directed!r}.")
    path = Path(file).expanduser()
    if not graph_files.is_graph_file(path):
        ends = None if columns is None else _parse_columns(columns)
        edges = read_edges(path, ends, directed, MAX_LINKS)
        with prefix_errors(path):
            return _build_network(edges, mutual=False)
    if columns is not None:
        raise FastlexError(f"{path} is not a table, so it has no columns to name.")
    edges, is_directed = graph_files.read_graph_file(path)
    with prefix_errors(path):
        if directed and not is_directed:
            raise FastlexError("it declares an undirected graph, so its edges have no direction.")
        return _build_network(edges, mutual=not (is_directed if directed is None else directed))


def _load_adjacency_lists(table: Mapping[str, Any]) -> Network:
    hears = table.get("hears")
    if (
        len(table) > 1
        or not isinstance(hears, Mapping)
        or not all(isinstance(v, list | tuple) for v in hears.values())
    ):
        raise FastlexError("as a table it must hold only `hears`, with a list of names per agent.")
    _check_nodes(hears)
    pairs = ((str(hearer), str(speaker)) for hearer in hears for speaker in hears[hearer])
    return _link_agents(list(map(str, hears)), pairs, mutual=False)


def _check_nodes(nodes: Iterable[Any]) -> None:
    for node in nodes:
        if node is None or (not isinstance(node, str) and is_missing(str(node))):
            raise FastlexError(f"the node {node} is a missing value. Remove it and its edges.")


def override_network(source: Any, overrides: Any) -> Any:
    """Apply `overrides` to a spec's network. Options without a file apply to the spec's file."""
    if not isinstance(overrides, Mapping) or overrides.keys() & {"file", "hears"}:
        return overrides
    return {**(source if isinstance(source, Mapping) else {"file": source}), **overrides}


def load_network(source: Any) -> Network | None:
    """Load a network from a path, a NetworkX graph or a dictionary. None gives None.

    The dictionary is {"file": path, "columns": ..., "directed": ...} or {"hears": {name: [names]}}.
    """
    if source is None or isinstance(source, Network):
        return source
    if isinstance(source, str | os.PathLike):
        return _load_file({"file": source})
    if isinstance(source, Mapping) and source.keys() & {"file", "columns", "directed"}:
        return _load_file(source)
    with prefix_errors("The network"):
        if hasattr(source, "is_directed") and hasattr(source, "edges"):
            _check_nodes(source.nodes)
            return _build_network(graph_files.get_edges(source), mutual=not source.is_directed())
        if isinstance(source, Mapping):
            return _load_adjacency_lists(source)
    raise FastlexError(
        f"network must be the path of a file or a NetworkX graph, not this {type(source).__name__}."
    )
