"""Writing CSV whose text a spreadsheet does not evaluate as a formula."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

# The first characters that start a formula, their full-width forms included
FORMULA_PATTERN = r"^([\t\r\n]|\s*[-+=@\x{FF0D}\x{FF0B}\x{FF1D}\x{FF20}])"


def _escape_formulas(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Prefix an apostrophe to each string that matches FORMULA_PATTERN. Numbers are unchanged."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type not in (pa.string(), pa.large_string()):
        return column
    # A column has few distinct strings, and matching each of its rows would be slow.
    if not pc.any(pc.match_substring_regex(column.unique(), FORMULA_PATTERN)).as_py():
        return column
    return pc.replace_substring_regex(column, FORMULA_PATTERN, r"'\1", max_replacements=1)


def _escape_table(table: pa.Table) -> pa.Table:
    names = _escape_formulas(pa.array(table.column_names, pa.string())).to_pylist()
    return pa.table(list(map(_escape_formulas, table.columns)), names)


class CsvWriter:
    """Wraps PyArrow's CSV writer, and escapes formulas in the header and in the cells."""

    def __init__(self, stream: Any, schema: pa.Schema) -> None:
        self._writer = csv.CSVWriter(stream, _escape_table(schema.empty_table()).schema)

    def __enter__(self) -> CsvWriter:
        return self

    def __exit__(self, *_: Any) -> None:
        self._writer.close()

    def write_table(self, table: pa.Table) -> None:
        self._writer.write_table(_escape_table(table))
