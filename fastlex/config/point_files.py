"""Reading of point tables, in the formats of spreadsheets, pandas, R and NumPy."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fastlex.config.point_lists import PointRows, is_index_column, is_optional_column
from fastlex.errors import FastlexError
from fastlex.model.names import resolve_parameter
from fastlex.model.parameters import BOOL_LITERALS, Parameter, ParameterValue
from fastlex.model.rules import Rules
from fastlex.parsing.text_tables import Line, prefix_errors, read_table_lines
from fastlex.parsing.values import parse_decimal

_VALUE = re.compile(rf"(?i)[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?%?|{'|'.join(BOOL_LITERALS)}")
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,200 may be 1200 or 1.2
_GROUPED_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}([.,'\u2019\s])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_DECIMAL = re.compile(r"(?i)[-+]?\d*([.,])\d+(e[-+]?\d+)?\s?%?")
_R_ROW_NAME = re.compile(r'"[^"]*"[\s,;][^"]')
MAX_TITLE_LINES = 1000


def _is_parameter(cell: str, rules: Rules) -> bool:
    with suppress(FastlexError):
        return bool(resolve_parameter(cell.partition("@")[0], rules))
    return False


def _split_names(line: Line, rules: Rules) -> list[str]:
    """Split `line` into column names, ignoring the comment prefix that NumPy writes."""
    bare = Line(line.number, re.sub(r"^\s*[#%]+ *", "", line.text))
    if bare.separator == " " and _is_parameter(bare.text.strip('" '), rules):
        return [bare.text.strip('" ')]  # one name, such as "use rate"
    return bare.split_cells(bare.separator)


def _find_header(lines: list[Line], rules: Rules) -> Line:
    """Find the last line above the values that names a parameter, preferring non-comments."""
    leading_lines, candidates = [], list[Line]()
    for line in lines[:MAX_TITLE_LINES]:
        cells = [cell for cell in _split_names(line, rules) if cell]
        is_value = [bool(_VALUE.fullmatch(cell)) for cell in cells]
        if not line.is_comment and (
            all(is_value) or (candidates and any(is_value) and all(is_value[1:]))
        ):
            break
        leading_lines.append(line)
        is_name = [_is_parameter(cell, rules) for cell in cells]
        is_prose = line.separator == " " and sum(is_name) < len(is_name) / 2
        if any(is_name) and not is_prose:
            candidates.append(line)
    if not leading_lines:
        raise FastlexError("the first row must name the parameters, as in agents,noise.")
    return max(candidates or leading_lines, key=lambda line: (not line.is_comment, line.number))


def _detect_decimal_mark(cells: Iterable[str], separator: str) -> str | None:
    """Return the decimal mark of `cells`, or None if it is ambiguous."""
    matches = (_DECIMAL.fullmatch(cell) for cell in cells if not _AMBIGUOUS_NUMBER.fullmatch(cell))
    marks = {match[1] for match in matches if match} or ({"."} if separator == "," else set())
    return marks.pop() if len(marks) == 1 else None


def _has_thousands(cell: str, column: Parameter, decimal_mark: str | None) -> bool:
    """Whether the separator in a `cell` such as 1,200 is a thousands separator."""
    mark = cell[-4]
    if decimal_mark:
        return mark != decimal_mark and column.max_value >= 1000
    if column.max_value < 1000 or (column.value_type is float and mark == "."):
        return False
    if column.value_type is int and not cell.endswith("000"):
        return True
    raise FastlexError(
        f"{column.name} is {cell}, which may be thousands or decimals. Write plain digits."
    )


def _parse_cell(cell: str, column: Parameter, decimal_mark: str | None) -> ParameterValue:
    if not cell:
        raise FastlexError(f"{column.name} is empty.")
    grouped = _GROUPED_NUMBER.fullmatch(cell)
    if grouped and (
        not _AMBIGUOUS_NUMBER.fullmatch(cell) or _has_thousands(cell, column, decimal_mark)
    ):
        cell = cell.replace(grouped[1], "")
    cell = cell.replace(",", ".") if _DECIMAL.fullmatch(cell) else cell
    if cell.endswith("%") and column.value_type is float:
        return column.parse_varied_value(parse_decimal(cell[:-1], column.name) / 100)
    return column.parse_varied_value(cell)


def _resolve_columns(names: list[str], rules: Rules) -> dict[int, Parameter]:
    named_columns = {
        index: n for index, n in enumerate(names) if n and not is_index_column(n, rules)
    }
    try:
        columns = {index: resolve_parameter(name, rules) for index, name in named_columns.items()}
    except FastlexError as error:
        raise FastlexError(t"{error} Every column must be a parameter.") from None
    if len({column.name for column in columns.values()}) < len(columns):
        raise FastlexError("a parameter has two columns.")
    return columns


def _parse_point(
    cells: list[str], names: list[str], columns: dict[int, Parameter], decimal_mark: str | None
) -> dict[str, ParameterValue]:
    for index, cell in enumerate(cells):
        is_index = index == 0 and not _DECIMAL.fullmatch(cell)
        if cell and not is_index and not any(names[index : index + 1]):
            raise FastlexError(
                f"column {index + 1} has a value but no parameter name. "
                "Is a name missing, or does a number have a comma in it?"
            )
    point = {}
    for index, column in columns.items():
        cell = cells[index] if index < len(cells) else ""
        if cell not in ("", "NA", "nan", "NaN") or not is_optional_column(column.name):
            point[column.name] = _parse_cell(cell, column, decimal_mark)
    return point


def read_points(path: Path, rules: Rules) -> PointRows:
    """Read a header of parameter names and one row per point. Some cells may be empty."""
    lines = list(read_table_lines(path))
    with prefix_errors(path):
        header = _find_header(lines, rules)
        names = _split_names(header, rules)
        body = [line for line in lines if line.number > header.number and not line.is_comment]
        if not body:
            raise FastlexError("it needs a row of parameter names, then a row per point.")
        # NumPy's header is free text, so its rows may have another separator.
        separator = (body[0] if header.is_comment and names[1:] else header).separator
        rows = {line.number: line.split_cells(separator) for line in body}
    if len(rows[body[0].number]) == len(names) + 1 and _R_ROW_NAME.match(body[0].text):
        names = ["", *names]
    with prefix_errors(f"{path}, line {header.number}"):
        columns = _resolve_columns(names, rules)
    mark, points = (
        _detect_decimal_mark({cell for row in rows.values() for cell in row}, separator),
        [],
    )
    for line, cells in rows.items():
        if cells != names:  # concatenated tables repeat the header
            with prefix_errors(f"{path}, line {line}"):
                points.append(_parse_point(cells, names, columns, mark))
    return points
