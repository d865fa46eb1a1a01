"""The plots and the table that compare the current setting with its control and the pins."""

from html import escape
from typing import Any

import numpy as np
import panel as pn
from bokeh.models import ColumnDataSource, HoverTool

from fastlex.analysis.intervals import Estimate
from fastlex.explorer import widgets
from fastlex.explorer.estimates import (
    Curve,
    compute_curves,
    compute_differences,
    format_scalar_estimate,
)
from fastlex.explorer.session import Series, StudySession
from fastlex.model.names import parse_scheduled_name
from fastlex.plotting import style

# The colour and dash pattern of the current setting, the control and each pin
LINE_STYLES = [(style.COLOURS[0], "solid"), (style.GREY, "dashed")]
LINE_STYLES += [(colour, "dotdash") for colour in style.COLOURS[1:5]]
PLOT_HEIGHT, MIN_PLOT_WIDTH = 225, 320  # pixels
COLUMN_NAMES = ("step", "value", "low", "high", "runs")
TABLE_CSS = """
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 4px 20px 4px 0; text-align: left; border-bottom: 1px solid #E2E4E8; }
small { color: #666; white-space: nowrap; }
"""


class _MeasurePlot:
    def __init__(self) -> None:
        self._plot = widgets.create_plot("Step", PLOT_HEIGHT)
        self._plot.x_range.start, self._plot.min_border_right = 0, 20
        self.has_values = True
        self._sources: list[ColumnDataSource] = []
        tooltips = [("", "$name"), ("step", "@step{0,0}"), ("mean", "@value")]
        tooltips += [("95% interval", "@low to @high"), ("runs", "@runs")]
        self._hover = HoverTool(tooltips=tooltips, renderers=[], line_policy="nearest")
        self._plot.add_tools(self._hover)
        self._changes = ColumnDataSource({"step": []})
        self._plot.vspan("step", source=self._changes, line_color=style.GREY, line_dash="dotted")
        self.pane = pn.pane.Bokeh(self._plot, margin=5, **widgets.STRETCH)

    def _add_line(self, name: str) -> None:
        colour, dashes = LINE_STYLES[len(self._sources)]
        source = ColumnDataSource({column: [] for column in COLUMN_NAMES})
        self._plot.varea("step", "low", "high", source=source, color=colour, alpha=0.2)
        line_style = {"color": colour, "line_dash": dashes, "line_width": 2}
        line = self._plot.line("step", "value", source=source, name=name, **line_style)
        self._hover.renderers = [*self._hover.renderers, line]  # type: ignore[misc]
        self._sources.append(source)

    def draw_curves(self, series: list[Series], curves: list[Curve | None]) -> None:
        for missing_series in series[len(self._sources) :]:
            self._add_line(missing_series.name)
        timed_names = map(parse_scheduled_name, series[0].sample.study.fixed_values)
        self._changes.data = {"step": sorted({step for _, step in timed_names if step})}
        self.has_values = any(curve and np.isfinite(curve.series.value).any() for curve in curves)
        for index, source in enumerate(self._sources):
            columns: Any = np.empty((len(COLUMN_NAMES), 0))
            if index < len(curves) and (curve := curves[index]):
                widgets.set_plot_title(self._plot, curve.label)
                value, low, high, runs = curve.series
                # A NaN limit would open the band's polygon.
                low, high = (np.where(np.isnan(limit), value, limit) for limit in (low, high))
                columns = np.array([curve.steps, value, low, high, runs], float)
                columns = columns[:, np.isfinite(columns).all(axis=0)]
                if columns.shape[1] == 1:  # draw a single bin as a level line
                    columns = np.c_[[0, *columns[1:, 0]], columns]
            source.data = dict(zip(COLUMN_NAMES, columns, strict=True))


def _format_cell(estimate: Estimate | None) -> str:
    value, interval = format_scalar_estimate(estimate) if estimate else ("", "")
    return f"<td>{value} <small>{interval}</small></td>"


def _format_legend(series: list[Series]) -> str:
    return "".join(
        '<span style="display: inline-block; margin-right: 22px">'
        f'<span style="display: inline-block; width: 26px; vertical-align: middle; '
        f'border-top: 3px {dashes.replace("dotdash", "dotted")} {colour}"></span> '
        f"<b>{line.name}</b>: {escape(line.description)}</span>"
        for line, (colour, dashes) in zip(series, LINE_STYLES, strict=False)
    )


class CurveView:
    def __init__(self, session: StudySession) -> None:
        self._session, self._plots = session, dict[str, _MeasurePlot]()
        self._drawn_state: Any = None
        html_options = {"disable_math": True, **widgets.STRETCH}
        self._legend = pn.pane.HTML(css_classes=["legend"], **html_options)
        self._table = pn.pane.HTML(stylesheets=[TABLE_CSS], **html_options)
        self._caption = widgets.Text(font_size="12px")
        grid_columns = f"repeat(auto-fit, minmax({MIN_PLOT_WIDTH}px, 1fr))"
        grid_styles = {"display": "grid", "grid-template-columns": grid_columns}
        stylesheet = ".scroll-button { display: none; }"  # Panel's hidden button would take a cell
        self._grid = pn.Column(styles=grid_styles, stylesheets=[stylesheet], **widgets.STRETCH)
        self.layout = pn.Column(
            self._legend, self._grid, self._table, self._caption.pane, **widgets.STRETCH
        )

    def refresh(self) -> None:
        """Redraw if runs have finished. The old curves stay, dimmed, until the first new runs."""
        series, measures = self._session.series, self._session.measures
        state = [(line, line.sample.run_count) for line in series], measures
        if state == self._drawn_state:
            return
        self._drawn_state = state
        self._plots = {name: self._plots.get(name) or _MeasurePlot() for name in measures}
        widgets.set_dimmed(self.layout, not series[0].sample.run_count)
        if not series[0].sample.run_count:
            return
        curves = [compute_curves(line.sample, measures) for line in series]
        for name, plot in self._plots.items():
            plot.draw_curves(series, [line_curves.get(name) for line_curves in curves])
        panes = [plot.pane for plot in self._plots.values() if plot.has_values]
        if panes != self._grid.objects:
            self._grid.objects = panes
        self._legend.object = _format_legend(series)
        self._table.object = self._format_table(series, curves)
        bin_ranges = dict.fromkeys(curve.bin_range for c in curves for curve in c.values())
        undefined = ", ".join(name for name, plot in self._plots.items() if not plot.has_values)
        self._caption.show_text(
            "Lines are means over seeds, and bands and small numbers are 95% intervals. The table "
            f"covers the second half of a run: {' or '.join(bin_ranges)}. Differences are paired "
            "by seed." + f" No run has a value of {undefined}." * bool(undefined)
            if measures
            else "Select a measure."
        )

    def _format_table(self, series: list[Series], curves: list[dict[str, Curve]]) -> str:
        """Return a row per setting and per difference, and a column per measure."""
        measures = self._session.measures
        rows = {
            f"{line.name} ({line.sample.run_count:,} runs)": {n: c.mean for n, c in means.items()}
            for line, means in zip(series, curves, strict=True)
        }
        rows |= {
            f"Current \N{MINUS SIGN} {line.name.lower()}": compute_differences(
                series[0].sample, line.sample, measures
            )
            for line in series[1:]
            if line.sample is not series[0].sample
        }
        headings = "".join(f"<th>{escape(name)}</th>" for name in measures)
        body = "".join(
            f"<tr><th>{title}</th>{''.join(_format_cell(cells.get(n)) for n in measures)}</tr>"
            for title, cells in rows.items()
        )
        return f"<table><tr><th></th>{headings}</tr>{body}</table>"
