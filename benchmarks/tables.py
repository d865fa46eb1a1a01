"""Writing measured tables into docs/performance.md, between their markers."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE_PATH = ROOT / "docs" / "performance.md"
EXAMPLE_WORLDS = {path.stem: path for path in sorted(ROOT.glob("examples/worlds/*.py"))}


def format_markdown(rows):
    """`rows` maps a row's label to its cells by column."""
    columns = list(dict.fromkeys(column for cells in rows.values() for column in cells))
    lines = [["", *columns], ["---"] + ["---:"] * len(columns)]
    lines += [
        [label, *(cells.get(column, "") for column in columns)] for label, cells in rows.items()
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def publish_table(name, rows):
    pattern = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.S)
    text, match_count = pattern.subn(
        lambda match: match[1] + format_markdown(rows) + match[2], PAGE_PATH.read_text("utf-8")
    )
    if not match_count:
        raise LookupError(f"{PAGE_PATH} has no marker <!-- {name} -->")
    PAGE_PATH.write_text(text, "utf-8")
