"""Decoding of text files, and splitting of tables into lines and cells."""

import csv
import gzip
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from fastlex.errors import FastlexError
from fastlex.utils.files import wrap_os_errors

SEPARATORS = "\t;,|"  # by precedence; without any, spaces separate cells
_RULE_OR_BLANK = re.compile(r"""[\s,;|:=+"'\x1a-]*|```\w*""")
# Such as #N/A, #DIV/0! or #NAME?, in any language, and the #### of a column that is too narrow
SPREADSHEET_ERROR = re.compile(
    r"#(N/?[ADBV]|[^\sa-z#,;|]{3,}[!?]|#{2,}(?=[,;\t]\w))(?=\"?([\s,;|]|$))"
)


def read_text(path: Path) -> str:
    """Decode a Unicode file, drop its byte-order mark, and convert line endings to \\n.

    A file whose name ends in .gz is decompressed.
    """
    with wrap_os_errors("read", path):
        data = path.read_bytes()
    try:
        data = gzip.decompress(data) if path.suffix.lower() == ".gz" else data
        text = data.decode(json.detect_encoding(data))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise FastlexError(f"{path} is not a valid gzip file: {error}.") from None
    except UnicodeDecodeError:
        raise FastlexError(
            f"{path} is not UTF-8 text. Save it as UTF-8, which for a spreadsheet is CSV UTF-8."
        ) from None
    return re.sub(r"\r+\n?", "\n", text)


class Line(NamedTuple):
    number: int
    text: str

    @property
    def is_comment(self) -> bool:
        text = self.text.lstrip('" ')
        return text.startswith(("#", "%")) and not SPREADSHEET_ERROR.match(text)

    @property
    def separator(self) -> str:
        unquoted = re.sub(r'"[^"]*"', "x", self.text).rstrip()
        return next((mark for mark in SEPARATORS if mark in unquoted), " ")

    def split_cells(self, separator: str) -> list[str]:
        """Return the stripped cells, without trailing empty ones."""
        text = " ".join(self.text.split()) if separator == " " else self.text
        cells = text.split(separator)
        try:
            if '"' in text:  # creating a csv.reader for every line is slow
                cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise FastlexError(f"Line {self.number} is not a row of a table: {error}.") from None
        cells = list(map(str.strip, cells))
        while cells and not cells[-1]:
            cells.pop()
        return cells


def read_table_lines(path: Path) -> Iterator[Line]:
    """Yield the lines, except blank ones, horizontal rules and a spreadsheet's `sep=;` line."""
    text = re.sub(r'(?i)\A(\s*)"?sep=.*', r"\1", read_text(path))
    return (
        Line(number, line)
        for number, line in enumerate(text.split("\n"), 1)
        if not _RULE_OR_BLANK.fullmatch(line)
    )


@contextmanager
def prefix_errors(location: object) -> Iterator[None]:
    """Prefix any FastlexError raised in the block with `location`."""
    try:
        yield
    except FastlexError as error:
        raise FastlexError(t"{location}: {error}") from None
