"""Figures show the numbers that summaries give, on labelled axes."""

import sys
from pathlib import Path

import matplotlib.style
import numpy as np
import pytest
from helpers import run_short_sweep
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb

import fastlex
from fastlex.analysis.intervals import Estimate
from fastlex.plotting import style


def get_summary_values(path, measure, **options):
    return fastlex.summary(path, measure=measure, **options)["value"].to_numpy()


def test_one_point_gives_time_series(grid_file):
    at = {"duration": 5, "visibility": 0.9}
    axes = fastlex.plot(grid_file, at=at).axes[2]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("Step", "Coherence")
    expected = fastlex.load(grid_file).coherence.sel(at).mean("seed")
    np.testing.assert_allclose(
        axes.lines[0].get_xydata(), np.c_[expected.step, expected], rtol=1e-6
    )


def test_one_parameter_gives_a_curve(grid_file):
    (axes,) = fastlex.plot(grid_file, at={"visibility": 0.9}, measure="right_share").axes
    assert axes.get_xlabel() == "duration"
    expected = get_summary_values(grid_file, "right_share", at={"visibility": 0.9})
    np.testing.assert_array_equal(axes.lines[0].get_xydata(), np.c_[[1, 5, 20], expected])


def test_two_parameters_give_a_heat_map(grid_file):
    axes = fastlex.plot(grid_file, measure="success").axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("duration", "visibility")
    np.testing.assert_array_equal(
        axes.images[0].get_array().T.ravel(), get_summary_values(grid_file, "success")
    )


def test_more_parameters_give_panels():
    run_short_sweep(
        "a.h5",
        vary={"memory": [False, True], "duration": [1, 2, 3], "words": [2, 4, 8, 16]},
        seeds=2,
    )
    axes = fastlex.plot("a.h5").axes[1]
    assert axes.get_title() == "memory = true"
    np.testing.assert_array_equal(
        axes.images[0].get_array().T.ravel(),
        get_summary_values("a.h5", "success", at={"memory": True}),
    )


def test_a_design_gives_scatter_plots():
    design = {"kind": "sobol", "samples": 16, "bounds": {"noise": [0, 1], "words": [2, 9]}}
    results = run_short_sweep("a.h5", design=design, seeds=1)
    axes = fastlex.plot("a.h5", measure="success").axes[1]
    np.testing.assert_array_equal(
        axes.lines[0].get_xydata(), np.c_[results.words, get_summary_values("a.h5", "success")]
    )


@pytest.mark.parametrize("kind", ["series", "curve", "heatmap", "scatter"])
@pytest.mark.parametrize(
    ("suffix", "signature"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_every_kind_in_every_format(grid_file, cli, kind, suffix, signature):
    cli(f"plot {grid_file} --kind {kind} -m right_share,lexicon_reached -o a.{suffix}")
    assert Path(f"a.{suffix}").read_bytes().startswith(signature)


@pytest.mark.parametrize("kind", ["auto", "curve", "scatter"])
def test_x_chooses_the_axis(grid_file, kind):
    axes = fastlex.plot(grid_file, measure="success", x="visibility", kind=kind).axes[0]
    assert axes.get_xlabel() == "visibility"
    expected = get_summary_values(grid_file, "success")
    drawn = axes.images[0].get_array() if axes.images else [li.get_ydata() for li in axes.lines]
    np.testing.assert_array_equal(np.ravel(drawn), expected)


def test_x_accepts_only_step_or_a_varied_parameter(grid_file, cli):
    assert len(fastlex.plot(grid_file, x="step").axes[0].lines) == 6
    assert "Unknown axis 'noise'" in cli(f"plot {grid_file} --x noise", status=1)
    assert "cannot be step" in cli(f"plot {grid_file} --x step --kind curve", status=1)


def test_difference_scales_include_zero(grid_file):
    options = {"measure": "success", "versus": {"duration": 1}}
    expected = get_summary_values(grid_file, **options)
    image = fastlex.plot(grid_file, **options).axes[0].images[0]
    np.testing.assert_array_equal(image.get_array().T.ravel(), expected)
    assert -image.norm.vmin == image.norm.vmax == np.abs(expected).max()
    assert min(image.to_rgba(0)[:3]) > 0.9
    axes = fastlex.plot(grid_file, kind="series", **options).axes[0]
    assert axes.lines[0].get_ydata()[-1] == pytest.approx(
        get_summary_values(grid_file, after=8000, **options)[0]
    )
    assert axes.get_ylim()[0] <= 0 <= axes.get_ylim()[1]


@pytest.mark.filterwarnings("ignore:The bins are too coarse")
@pytest.mark.parametrize("versus", [None, {"duration": 1}])
def test_time_to_plots_median_time_or_cumulative_share(grid_file, versus):
    options = {"time_to": "signal_use>0.3", "after": 2000, "at": {"visibility": 0.9}}
    time, reached = get_summary_values(grid_file, None, versus=versus, **options).reshape(-1, 2).T
    (axes,) = fastlex.plot(grid_file, versus=versus, **options).axes
    np.testing.assert_array_equal(axes.lines[0].get_ydata(), np.where(np.isinf(time), np.nan, time))
    (axes,) = fastlex.plot(grid_file, versus=versus, x="step", **options).axes
    ends = [line.get_ydata()[[0, -1]].tolist() for line in axes.lines[: len(reached)]]
    assert ends == [[0, share] for share in reached]


def test_timed_values_are_selected_plotted_and_marked():
    runs = run_short_sweep(vary={"noise@300": [0, 0.5, 1]}, seeds=2, **{"noise@500": 0})
    assert fastlex.plot(runs, x="noise@3e2").axes[0].get_xlabel() == "noise@300"
    axes = fastlex.plot(runs, at={"noise@3e2": 0.5}).axes[0]
    assert [line.get_xdata()[0] for line in axes.lines[1:]] == [300, 500]
    assert [text.get_text() for text in axes.texts] == ["noise", "noise"]


@pytest.mark.parametrize("kind", ["series", "curve", "heatmap", "scatter"])
@pytest.mark.parametrize("panels", [1, 2])
def test_long_labels_are_not_clipped(grid_file, kind, panels):
    long_name, runs = "WORDS_MEANT_" * 6, fastlex.load(grid_file)
    runs = runs.rename(success=long_name, duration=long_name.lower())
    runs.attrs["spec"] = runs.attrs["spec"].replace('"duration"', f'"{long_name.lower()}"')
    measures = [long_name, "arrival_safe_share"][:panels]
    figure = fastlex.plot(runs, measure=measures, kind=kind, versus={"point": 0})
    figure.draw_without_rendering()
    labels = [label for axes in figure.axes for label in (axes.xaxis.label, axes.yaxis.label)]
    assert any(long_name in "".join(label.get_text().split()) for label in labels)
    for part in (*filter(lambda label: label.get_text(), labels), *figure.texts, *figure.legends):
        assert all(figure.bbox.contains(*corner) for corner in part.get_window_extent().corners())


def test_very_many_points_are_drawn_as_a_density(grid_file, monkeypatch):
    monkeypatch.setattr("fastlex.plotting.maps.MAX_DOTS", 5)
    axes = fastlex.plot(grid_file, measure="right_share", kind="scatter").axes[0]
    assert axes.collections[0].get_array().sum() == 3


def test_a_very_long_curve_keeps_its_extremes():
    axes, series = style.create_panels(1)[1][0], np.zeros(10**5)
    series[[777, 54_321, 60_000]] = -3, 5, np.nan
    style.draw_band(axes, np.arange(10**5), Estimate(series, series - 1, series + 1, 9))
    x, y = axes.lines[0].get_data()
    assert len(x) <= 4000 and (y.min(), y.max(), x[-1]) == (-3, 5, 10**5 - 1)
    assert x[y.argmax()] == pytest.approx(54_321, abs=101)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a device that is always full")
@pytest.mark.parametrize("suffix", ["pdf", "png", "svg"])
def test_full_disk_gives_an_error_and_no_file(grid_file, cli, monkeypatch, suffix):
    original_open = Path.open

    def open_full_device(path, mode="r", *rest, **options):
        return original_open(Path("/dev/full") if mode == "wb" else path, mode, *rest, **options)

    monkeypatch.setattr(Path, "open", open_full_device)
    assert "No space left" in cli(f"plot {grid_file} -m success -o a.{suffix}", status=1)
    assert not list(Path().iterdir())


def test_a_curve_has_a_line_only_for_settings_that_occur():
    points = [{"neighbours": 0, "rewiring": 0}, {"neighbours": 2, "rewiring": 0.5}]
    runs = fastlex.sweep(
        "lexicon-1998", points=points, vary={"agents": [5, 6, 7]}, seeds=2, steps=9
    )
    (axes,) = fastlex.plot(runs, measure="success", kind="curve").axes
    assert axes.get_legend_handles_labels()[1] == ["0, 0", "2, 0.5"]


@pytest.mark.parametrize(("kind", "bin_length"), [("series", 10), ("series", 200), ("curve", 200)])
def test_coinciding_lines_all_stay_visible(kind, bin_length):
    vary = {"noise": [0, 0.1, 0.2, 0.3], "duration": [1, 2, 3, 5, 10] if kind == "curve" else [1]}
    runs = run_short_sweep(vary=vary, seeds=2, bin=bin_length, communication=False)
    figure = fastlex.plot(runs, measure="coherence", kind=kind)  # 0 in every silent run
    (axes,) = figure.axes
    figure.set_dpi(200)
    FigureCanvasAgg(figure).draw()
    row = round(figure.bbox.height - axes.transData.transform((1, 0))[1])
    pixels = np.asarray(figure.canvas.buffer_rgba())[row, : round(axes.bbox.x1), :3] / 255
    assert len(axes.lines) == 4
    for line in axes.lines:
        is_line_colour = np.abs(pixels - to_rgb(line.get_color())).max(axis=1) < 0.02
        assert is_line_colour.sum() > 0.1 * axes.bbox.width


@pytest.mark.parametrize(
    ("name", "expected"), [("default", "#555555"), ("dark_background", "#aaaaaa")]
)
def test_the_caption_contrasts_with_the_background(grid_file, name, expected):
    with matplotlib.style.context(name):
        figure = fastlex.plot(grid_file, measure="success", at={"point": 0})
    assert [text.get_color() for text in figure.texts] == [expected]
