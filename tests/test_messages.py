"""Messages name flags on the command line, and keywords in Python."""

import ast
import pickle
import re
import sys
import warnings
from pathlib import Path

import pytest

import fastlex
from fastlex import FastlexError
from fastlex.errors import OVERWRITE, FastlexWarning, Option
from fastlex.parsing.text_tables import prefix_errors


def test_error_names_a_flag_or_a_keyword(cli, grid_file):
    Path("a.csv").touch()
    assert "use --overwrite." in cli(f"export {grid_file} -o a.csv", status=1)
    with pytest.raises(FastlexError, match=r"use overwrite=True\."):
        fastlex.export(grid_file, "a.csv")


@pytest.mark.parametrize(
    ("option", "flag", "keyword"),
    [
        (
            Option("at", {"noise@5": 0.5, "memory": True}),
            "--at noise@5=0.5 --at memory=true",
            'at={"noise@5": 0.5, "memory": True}',
        ),
        (Option("device", "cpu"), "--device cpu", 'device="cpu"'),
        (Option("time_to"), "--time-to", "time_to="),
        (Option("hold", 1), "--hold 1", "hold=1"),
        (Option("set"), "--set", "a keyword"),
        (Option("rules", ..., flag="--rules FILE"), "--rules FILE", "rules=..."),
        (OVERWRITE, "--overwrite", "overwrite=True"),
    ],
)
def test_options_survive_prefixing_and_pickling(option, flag, keyword):
    assert (f"{option:cli}", f"{option}") == (flag, keyword)
    with pytest.raises(FastlexError) as raised, prefix_errors("--seeds"):
        raise FastlexError(t"{1000:,} {'--at'!r} {option}")
    error = pickle.loads(pickle.dumps(raised.value))
    assert f"{error:cli}" == f"--seeds: 1,000 '--at' {flag}"
    assert str(error) == f"--seeds: 1,000 '--at' {keyword}"


def test_a_file_name_that_looks_like_a_flag_is_not_rewritten():
    with pytest.raises(FastlexError, match="--seeds"):
        fastlex.summary("--seeds")


def test_warnings_keep_their_options(cli, monkeypatch):
    def emit_warning(*_):
        warnings.warn(FastlexWarning(t"Use {FastlexError(t'{OVERWRITE}')}."), stacklevel=1)

    with pytest.warns(UserWarning, match="Use overwrite=True"):
        emit_warning()
    monkeypatch.setattr("fastlex.cli.app", lambda: (emit_warning(), sys.exit()))
    assert "Use --overwrite." in cli("params")


def find_plain_flags(node):
    """Yield strings with a flag outside docstrings, `Option` calls and backquoted commands."""
    match node:
        case ast.Expr(ast.Constant()) | ast.Call(ast.Name("Option")):
            pass
        case ast.Constant(str(text)):
            text = re.sub(r"`(fastlex|dask) [^`]*`", "", text)
            if re.search(r"(?<![\w-])--[a-z]", text) and not text.startswith("# "):  # TOML comment
                yield text
        case _:
            for child in ast.iter_child_nodes(node):
                yield from find_plain_flags(child)


def test_no_message_outside_the_cli_has_a_plain_flag():
    assert list(find_plain_flags(ast.parse('FastlexError(f"{path}: use --at.")')))
    package = Path(fastlex.__file__).parent
    paths = set(package.rglob("*.py", recurse_symlinks=True)) - set(package.glob("cli/*.py"))
    flags = {path: list(find_plain_flags(ast.parse(path.read_bytes()))) for path in paths}
    assert {path: texts for path, texts in flags.items() if texts} == {}
