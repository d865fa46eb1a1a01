"""Fixtures that collect the benchmarks' results, and hooks that print and publish them."""

from collections import defaultdict

import pytest

from benchmarks import tables
from fastlex.model.rules import Rules
from fastlex.simulation.devices import precompile_kernel

measured_tables = defaultdict(lambda: defaultdict(dict))


def pytest_addoption(parser):
    parser.addoption("--publish", action="store_true", help="write tables to docs/performance.md")


@pytest.fixture(autouse=True)
def prepare_kernel_and_directory(tmp_path, monkeypatch):
    precompile_kernel("cpu", Rules())
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_once(benchmark):
    return lambda function: benchmark.pedantic(function, rounds=1)


@pytest.fixture
def record_cell(benchmark):
    """Return a function that records one cell of a table in docs/performance.md."""

    def record_value(table, row, column, value):
        benchmark.group = table
        measured_tables[table][row][column] = benchmark.extra_info[f"{row}: {column}"] = str(value)

    return record_value


def pytest_terminal_summary(terminalreporter, config):
    for name, rows in measured_tables.items():
        terminalreporter.write(f"\n{name}\n{tables.format_markdown(rows)}")
        if config.getoption("--publish", False):
            tables.publish_table(name, rows)
