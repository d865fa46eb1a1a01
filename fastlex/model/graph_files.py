"""Reading of GraphML, GEXF, GML, Pajek and Matrix Market files, with NetworkX and SciPy."""

import io
import re
from numbers import Real
from pathlib import Path
from typing import Any

from fastlex.errors import FastlexError
from fastlex.model.parameters import MAX_AGENTS
from fastlex.parsing.agent_labels import MISSING_HINT, is_missing
from fastlex.parsing.edge_lists import Edges
from fastlex.parsing.text_tables import read_text

FORMAT_NAMES = {
    ".graphml": "GraphML", ".gexf": "GEXF", ".gml": "GML", ".net": "Pajek", ".paj": "Pajek",
    ".mtx": "Matrix Market",
}  # fmt: skip
UNSUPPORTED_SUFFIXES = (".lgl", ".dot", ".gv", ".adjlist", ".json")


def _get_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_graph_file(path: Path) -> bool:
    """Whether the suffix is that of a graph format other than an edge list."""
    return _get_suffix(path) in (*FORMAT_NAMES, *UNSUPPORTED_SUFFIXES)


def get_edges(graph: Any) -> Edges:
    """Convert a NetworkX graph."""
    weights = (weight for *_, weight in graph.edges(data="weight"))
    return Edges(
        list(map(str, graph.nodes)),
        ((str(target), str(source)) for source, target in graph.edges()),
        {float(weight) for weight in weights if isinstance(weight, Real)},
    )


def _parse_matrix_market(text: str) -> Edges:
    """Entry (i, j) is an edge from i to j. Nodes are numbered from 1, as in the file."""
    from scipy.io import mminfo, mmread
    from scipy.sparse import coo_array

    row_count, column_count, *_ = mminfo(io.StringIO(text))
    if row_count != column_count:
        raise ValueError(f"a {row_count} by {column_count} matrix is bipartite, not an adjacency")
    if row_count > MAX_AGENTS:
        raise ValueError(f"it has {row_count:,} agents, above the limit of {MAX_AGENTS:,}")
    matrix = coo_array(mmread(io.StringIO(text), spmatrix=False))
    labels = [str(index + 1) for index in range(row_count)]
    speakers, hearers = (map(labels.__getitem__, axis.tolist()) for axis in matrix.coords)
    return Edges(labels, zip(hearers, speakers, strict=True), set(map(float, matrix.data.tolist())))


def _parse_pajek(text: str) -> Any:
    import networkx as nx

    # NetworkX gives every edge the direction of the first section, and misreads *Edgeslist.
    sections = re.findall(r"(?m)^\*((?:edges|arcs)\w*)", text.lower())
    if sections not in ([], ["edges"], ["arcs"]):
        raise ValueError("it must have a single *Edges or *Arcs section")
    counts = re.search(r"(?mi)^\*vertices[ \t]+(\d+)([ \t]+\d+)?", text)
    if counts and counts[2]:
        raise ValueError("it is bipartite (two-mode). Project it onto one set of vertices")
    graph = nx.parse_pajek(text)
    # NetworkX merges vertices by label, and adds those that only an edge names.
    undeclared = [node for node, vertex_id in graph.nodes(data="id") if vertex_id is None]
    if counts and len(graph) - len(undeclared) < int(counts[1]):
        raise ValueError("two vertices have the same label")
    if counts and undeclared:
        raise ValueError(f"an edge has the undeclared vertex {undeclared[0]!r}")
    return graph


def _parse_graph(text: str, format_name: str) -> Any:
    import networkx as nx

    if format_name == "GraphML":
        return nx.parse_graphml(text)
    if format_name == "GEXF":
        return nx.read_gexf(io.StringIO(text))
    if format_name == "GML":
        return nx.parse_gml(text, label="label" if re.search(r"\slabel\s", text) else "id")
    return _parse_pajek(text)


def read_graph_file(path: Path) -> tuple[Edges, bool]:
    """Return the edges, and whether they are directed."""
    format_name = FORMAT_NAMES.get(_get_suffix(path))
    if format_name is None:
        raise FastlexError(
            f"{path} is not a list of edges, nor one of {', '.join(FORMAT_NAMES)}. Convert it, "
            "or read it with NetworkX and pass the graph."
        )
    text = read_text(path)
    try:
        if format_name == "Matrix Market":
            return _parse_matrix_market(text), True
        graph = _parse_graph(text, format_name)
    except Exception as error:  # the parsers raise many built-in types for malformed input
        cause = str(error).rstrip(".") or "it ends early"
        raise FastlexError(f"Cannot read {path} as {format_name}: {cause}.") from None
    for node in filter(is_missing, map(str, graph.nodes)):
        raise FastlexError(f"{path}: the node {node!r} is a missing value. {MISSING_HINT}")
    return get_edges(graph), graph.is_directed()
