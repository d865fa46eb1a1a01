"""Reading of edge lists from spreadsheets, pandas, R, NetworkX, igraph, Gephi and KONECT."""

import math
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from sys import intern
from typing import NamedTuple

from fastlex.errors import FastlexError, Option
from fastlex.parsing.agent_labels import MISSING_HINT, NUMBER_PATTERN, is_missing, normalize_labels
from fastlex.parsing.edge_columns import Columns, Layout, find_layout, normalize_heading
from fastlex.parsing.text_tables import Line, prefix_errors, read_table_lines

SAMPLE_LINE_COUNT = 1000
DIRECTED_OPTION = Option("network", {"file": ..., "directed": ...}, "--directed or --undirected")
DIRECTED_HINT = t"Give {DIRECTED_OPTION} (in a spec, the network's key `directed`)."
_NETWORKX_ATTRIBUTES = re.compile(r"[\s,;|]\{('.*)?\}\s*$")
_NETWORKX_WEIGHT = re.compile(r"'weight': (?:np\.\w+\()?([-+]?[\d.]+(e[-+]\d+)?)")
_KONECT_HEADER = re.compile(r"%\s*(sym|asym|bip)\b")
_DIRECTED_COMMENT = re.compile(r"(?i)%\s*asym\b|#\s*directed graph")  # KONECT and SNAP


class Edges(NamedTuple):
    labels: Collection[str]
    links: Iterable[tuple[str, str]]  # (hearer, speaker)
    weights: set[float]  # the distinct values; NaN stands for a missing one


def _strip_networkx_syntax(line: Line, weights: set[str]) -> Line:
    """Move a trailing attribute dictionary's weight to `weights`; quote nodes such as (0, 1)."""
    text = line.text
    if "{" in text and (attributes := _NETWORKX_ATTRIBUTES.search(text)):
        text = text[: attributes.start()]
        weights.update(match[0] for match in _NETWORKX_WEIGHT.findall(attributes[0]))
    if " # " in text and line.separator == " ":
        text = text.partition(" # ")[0]
    if text.startswith("("):
        text = re.sub(r"\(.*?\)", r'"\g<0>"', text)
    return line if text is line.text else Line(line.number, text)


def _iterate_rows(lines: Iterable[Line], layout: Layout) -> Iterator[tuple[int, list[str]]]:
    """Yield each edge's line number and `layout.column_count` cells."""
    separator, first_line, header, width, ends, _ = layout
    if max(ends) >= width:
        raise FastlexError(f"it has {width} columns, so there is no column {max(ends) + 1}.")
    for line in lines:
        cells = line.split_cells(separator)
        if line.number < first_line or cells == header:
            continue
        if line.is_comment:
            is_quoted = line.text.lstrip().startswith('"')
            is_prose = re.match(r"\s*[#%]+\s", line.text)
            if is_prose or not max(ends) < len(cells) <= width:
                continue
            # Only CSV, which has a header and no comment syntax, makes `#owls,hawks` an edge.
            may_be_prose = not is_quoted and (separator == " " or " " in cells[0])
            if not header or 0 not in ends or may_be_prose:
                raise FastlexError(
                    f"line {line.number}, {line.text!r}, may be a comment or an edge. Start a "
                    "comment with `# `, or rename the agent."
                )
        if line.text.count('"') % 2:
            raise FastlexError(
                f"line {line.number} has an unclosed quote. A cell cannot span lines."
            )
        if len(cells) > width or (len(cells) < width and not header):
            raise FastlexError(
                f"line {line.number} has a cell count of {len(cells)}, not the table's {width}."
            )
        yield line.number, cells + [""] * (width - len(cells))


def _find_direction_column(header: list[str]) -> int | None:
    """Gephi's `Type` column says whether each edge is directed."""
    keys = list(map(normalize_heading, header))
    if {"speaker", "sender"} & {*keys} or any("direct" in key for key in keys):
        raise FastlexError(t"its header suggests one-way links. {DIRECTED_HINT}")
    return keys.index("type") if "type" in keys else None


def _check_edge_types(line_numbers: dict[str, int]) -> None:
    """If a `Type` column holds directions, each cell must. `line_numbers` is keyed by cell."""
    if any("direct" in cell.lower() for cell in line_numbers):
        for cell, number in line_numbers.items():
            if cell.lower() not in ("directed", "undirected"):
                raise FastlexError(
                    t"line {number} has the type {cell!r}, not Directed or Undirected. Correct "
                    t"it, or override the column with {DIRECTED_OPTION}."
                )


def _parse_weight(cell: str) -> float:
    return float(cell.replace(",", ".")) if NUMBER_PATTERN.fullmatch(cell) else math.nan


def _parse_edges(
    lines: Iterator[Line], columns: Columns | None, directed: bool | None, max_links: int
) -> Edges:
    weights = set[str]()
    lines = (_strip_networkx_syntax(line, weights) for line in lines)
    sample = list(islice(lines, SAMPLE_LINE_COUNT))
    if all(line.is_comment for line in sample):
        raise FastlexError("it has no edges.")
    konect = _KONECT_HEADER.match(sample[0].text)
    if konect and konect[1] == "bip":
        raise FastlexError(
            "it is bipartite: its two columns number different sets of nodes. Give the sets "
            "distinct names, or project the graph onto one of them."
        )
    layout = find_layout(sample, columns or (konect and (0, 1)))
    if directed is None and any(_DIRECTED_COMMENT.match(line.text) for line in sample):
        directed = True
    direction_column = _find_direction_column(layout.header) if directed is None else None
    source_column, target_column = layout.endpoint_columns
    line_numbers: dict[str, int] = {}  # of each name's first occurrence
    type_line_numbers: dict[str, int] = {}
    links = set[tuple[str, str]]()
    for number, cells in _iterate_rows(chain(sample, lines), layout):
        source, target = intern(cells[source_column]), intern(cells[target_column])
        line_numbers.setdefault(source, number)
        line_numbers.setdefault(target, number)
        if layout.weight_column is not None and source != target:
            weights.add(cells[layout.weight_column])
        if direction_column is not None:
            type_line_numbers.setdefault(cells[direction_column], number)
            directed = cells[direction_column].lower() == "directed"
        if source != target:
            links.add((target, source))
            if not directed:
                links.add((source, target))
        if len(links) > max_links:
            raise FastlexError(
                f"by line {number:,} it exceeds the limit of {max_links:,} links, counting an "
                "undirected edge as two."
            )
    if not line_numbers:
        raise FastlexError("it has no edges.")
    _check_edge_types(type_line_numbers)
    for cell, number in line_numbers.items():
        if is_missing(cell):
            raise FastlexError(
                f"line {number} lacks one end of its edge: the cell is {cell!r}."
                + f" {MISSING_HINT}" * cell.isalpha()
            )
    labels = normalize_labels(line_numbers)
    return Edges(
        set(labels.values()),
        ((labels[hearer], labels[speaker]) for hearer, speaker in links),
        set(map(_parse_weight, weights)),
    )


def read_edges(path: Path, columns: Columns | None, directed: bool | None, max_links: int) -> Edges:
    """`columns` and `directed` override the file. Reading stops once `max_links` is exceeded."""
    lines = read_table_lines(path)
    with prefix_errors(path):
        return _parse_edges(lines, columns, directed, max_links)
