"""The example notebook, figures on a screen, and the recipe for fitting."""

import re
from copy import deepcopy
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
LOOP = "for d in (1, 3):\n    fastlex.plot(talking.sel(duration=d), measure='success')"


def count_images(cell):
    return sum("image/png" in output.get("data", {}) for output in cell.outputs)


@pytest.mark.filterwarnings("ignore:Proactor event loop:RuntimeWarning")  # ZeroMQ on Windows
def test_each_cell_of_the_notebook_runs_twice_and_shows_its_figures_once():
    notebook = nbformat.read(ROOT / "examples" / "benefit.ipynb", as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    cells += map(nbformat.v4.new_code_cell, [LOOP, "figure.show()", "figure"])
    notebook.cells = [repeated for cell in cells for repeated in (cell, deepcopy(cell))]
    for index, cell in enumerate(notebook.cells):
        cell.id = str(index)
    NotebookClient(notebook).execute()
    for run in (notebook.cells[::2], notebook.cells[1::2]):
        assert list(map(count_images, run)) == [0, 1, 0, 0, 1, 0, 2, 1, 1]


def test_figures_are_registered_only_if_pyplot_is_imported(grid_file, spawn):
    script = f"""
import sys, fastlex
draw = lambda *out: fastlex.plot({str(grid_file)!r}, *out, measure="success")
first = draw()
assert "matplotlib.pyplot" not in sys.modules
from matplotlib import pyplot
pyplot.switch_backend("agg")
second, saved = draw(), draw("a.png")
first.show()
assert [pyplot.figure(number) for number in pyplot.get_fignums()] == [second, first]
"""
    process = spawn("-c", script)
    assert process.wait() == 0, process.stdout.read()


def test_fitting_example_converges_and_accepts_duplicate_points():
    page, names = (ROOT / "docs" / "fitting.md").read_text("utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names)
    rate, words = names["fit"].x
    assert 0.04 < rate < 0.09 and 5 <= words <= 8
    assert names["confirmed"] < 0.05
    near = np.nextafter(0.2, 1)
    first, other, *repeated = names["curves"]([[0.2, 9], [0.01, 3], [0.2, 9], [near, 9]], 16)
    assert np.array_equal(repeated, [first, first]) and first[-1] > other[-1]
