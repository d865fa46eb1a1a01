"""Console and file output. User text is never interpreted as markup or escape sequences."""

import math
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from fastlex.utils.files import FIGURE_SUFFIXES, replace_atomically, validate_output_path


def escape_unprintable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def print_stdout(text: str = "") -> None:
    print(escape_unprintable(text))


def print_stderr(text: str) -> None:
    print(escape_unprintable(text), file=sys.stderr)


def truncate_text(text: str, length: int = 70) -> str:
    return text if len(text) <= length else f"{text[:length]}..."


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_number(value: float) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:z.3f}"


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[Any]], wrapped_columns: Sequence[str] = ()
) -> None:
    """Print a table. Only `wrapped_columns` wrap on a narrow terminal; nothing is truncated."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    headings, *cells = ([escape_unprintable(str(c)) for c in row] for row in (headings, *rows))
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    min_width = 0
    for heading, *column in zip(headings, *cells, strict=True):
        table.add_column(heading, no_wrap=heading not in wrapped_columns, overflow="fold")
        column_width = max(len(line) for cell in (heading, *column) for line in cell.split("\n"))
        min_width += 2 + (min(column_width, 24) if heading in wrapped_columns else column_width)
    for row in cells:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = max(console.width if console.is_terminal else 160, min_width)
    console.print(table)


class OutputFiles:
    """A command's optional table and figure paths, validated before it does any work."""

    def __init__(self, table: Path | None, figure: Path | None, overwrite: bool) -> None:
        self.table_path: Any = table and validate_output_path(table, overwrite, (".csv",))
        self.figure_path: Any = figure and validate_output_path(figure, overwrite, FIGURE_SUFFIXES)

    def write_table(self, frame: Any) -> None:
        from pyarrow import Table

        from fastlex.utils.csv_output import CsvWriter

        table = Table.from_pandas(frame, preserve_index=False)
        with (
            replace_atomically(self.table_path) as temp_path,
            temp_path.open("wb") as stream,
            CsvWriter(stream, table.schema) as writer,
        ):
            writer.write_table(table)
        print_stdout(f"Wrote {format_count(len(frame), 'row')} to {self.table_path}.")

    def write_figure(self, figure: Any) -> None:
        from fastlex.plotting.figure import save_figure

        save_figure(figure, self.figure_path)
        print_stdout(f"Wrote {self.figure_path}.")
