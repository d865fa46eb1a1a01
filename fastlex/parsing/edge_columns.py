"""Detection of an edge list's header, and of its source and target columns."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from fastlex.errors import FastlexError, Option
from fastlex.parsing.agent_labels import NUMBER_PATTERN
from fastlex.parsing.text_tables import Line

# Headings of the source and target columns, in lower case and without punctuation
END_HEADINGS = (
    ("source", "target"), ("source", "destination"), ("origin", "destination"), ("from", "to"),
    ("src", "dst"), ("ego", "alter"), ("speaker", "hearer"), ("sender", "receiver"),
    ("fromnodeid", "tonodeid"), ("node1", "node2"), ("nodea", "nodeb"), ("agent1", "agent2"),
    ("id1", "id2"),
)  # fmt: skip
NUMERIC_END_HEADINGS = (("i", "j"), ("u", "v"))  # above text, these could be agents' names
DEFAULT_HEADINGS = (("v1", "v2"), ("x1", "x2"), ("0", "1"))  # R's and pandas's, for any table
MAX_TITLE_LINES = 50
COLUMNS_OPTION = Option("network", {"file": ..., "columns": ...}, flag="--network-columns")
COLUMNS_HINT = (
    t"Name the source and target columns with {COLUMNS_OPTION} (in a spec, the "
    t"network's key `columns`): two headings, or two numbers from 1 if there is no header."
)

type Columns = tuple[str, str] | tuple[int, int]  # headings, or zero-based indices


class Layout(NamedTuple):
    separator: str
    first_line: int  # the number of the first line that can hold an edge
    header: list[str]  # empty if there is none
    column_count: int
    endpoint_columns: tuple[int, ...]  # the column indices of source and target
    weight_column: int | None = None


def normalize_heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.lower())


def _get_pattern(cell: str) -> str:
    """Replace digits by 0, so that node3 and node12 match, as do all numbers."""
    return "0" if NUMBER_PATTERN.fullmatch(cell) else re.sub(r"\d+", "0", cell)


def _match_headings(cells: list[str], rows: list[list[str]], columns: Columns | None) -> list[int]:
    """Return the source and target indices if `cells` is a header that names them, else []."""
    keys = list(map(normalize_heading, cells))
    pairs = list(END_HEADINGS)
    if rows:  # alone, `0 1` is an edge
        pairs += [pair for pair in DEFAULT_HEADINGS if pair == tuple(filter(None, keys))]
    if rows and sum(bool(NUMBER_PATTERN.fullmatch(cell)) for cell in rows[-1]) >= 2:
        pairs += NUMERIC_END_HEADINGS
    headings = [normalize_heading(name) for name in columns or () if isinstance(name, str)]
    pairs = [(headings[0], headings[1])] if headings else pairs
    names = [name for pair in pairs if {*pair} <= {*keys} for name in pair]
    if sum(map(keys.count, names)) != 2:
        return []
    patterns = {_get_pattern(cell) for row in rows for cell in row}
    ends = list(map(keys.index, names))
    resembles_edge = cells[0] and any(_get_pattern(cells[index]) in patterns for index in ends)
    return [] if resembles_edge and not headings else ends


def _find_header(lines: list[Line], separator: str, columns: Columns | None) -> Layout | None:
    table = [(line.number, line.split_cells(separator)) for line in lines if not line.is_comment]
    for line in lines[:MAX_TITLE_LINES]:
        header = Line(line.number, re.sub(r"^\s*[#%]+ *", "", line.text)).split_cells(separator)
        if line.is_comment and len(header) != len(table[-1][1]):
            continue  # prose, not a commented header
        if ends := _match_headings(header, [row for _, row in table if row != header], columns):
            body = [row for number, row in table if number > line.number]
            row_numbers = [row[0] for row in body if len(row) > len(header)]
            if body and row_numbers == [str(index + 1) for index in range(len(body))]:
                # R's write.table gives its row numbers no heading.
                header, ends = ["", *header], [index + 1 for index in ends]
            if columns and isinstance(columns[0], int):
                ends = list(map(int, columns))
            keys = list(map(normalize_heading, header))
            weight = keys.index("weight") if "weight" in keys else None
            return Layout(separator, line.number + 1, header, len(header), tuple(ends), weight)
    return None


def _check_first_row(
    line: Line, rows: list[list[str]], ends: Sequence[int], is_named: bool
) -> None:
    """Reject `rows[0]`, the cells of `line`, if it may be a title or an unrecognised header.

    `is_named` says that the user chose the columns `ends` by number, which implies no header.
    """
    first, *others = ({_get_pattern(row[i]) for i in ends if i < len(row)} for row in rows)
    below = set[str]().union(*others)
    has_unique_names = bool(below) and not first & below
    has_text_above_numbers = any(
        _get_pattern(cell) != "0" and set(map(_get_pattern, cells_below)) == {"0"}
        for cell, *cells_below in zip_longest(*rows, fillvalue="0")
    )
    description = f"{line.number}, {line.text.strip()!r},"
    if has_text_above_numbers or (has_unique_names and not is_named):
        raise FastlexError(
            t"line {description} may be a title, a header or an edge. Put `# ` before a title. "
            t"{COLUMNS_HINT}"
        )
    if has_unique_names:
        warnings.warn(
            f"Line {description} is read as an edge. If it is a header, name the network's "
            "columns by their headings instead of by number.",
            stacklevel=1,
        )


def find_layout(lines: list[Line], columns: Columns | None) -> Layout:
    """Infer the layout from the first `lines` of a file. `columns` is the user's choice."""
    data_lines = [line for line in lines if not line.is_comment]
    separator = Counter(line.separator for line in reversed(data_lines)).most_common(1)[0][0]
    if layout := _find_header(lines, separator, columns):
        return layout
    if columns and isinstance(columns[0], str):
        raise FastlexError(f"no header has one column {columns[0]!r} and one {columns[1]!r}.")
    rows = [line.split_cells(separator) for line in data_lines]
    ends, width = tuple(map(int, columns or (0, 1))), max(len(rows[0]), 2)
    if width > 2 and not columns:
        raise FastlexError(
            t"it is not certain which of its {width} columns hold the ends of an edge. If it is "
            t"a matrix, save it in Matrix Market format (.mtx), or pass a NetworkX graph. "
            t"Otherwise it needs a row per edge. {COLUMNS_HINT}"
        )
    _check_first_row(data_lines[0], rows, ends, is_named=bool(columns))
    has_weights = width > 2 and max(ends) < 2  # the layout of NetworkX, igraph and KONECT
    return Layout(separator, 1, [], width, ends, 2 if has_weights else None)
