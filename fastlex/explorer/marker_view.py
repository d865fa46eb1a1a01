"""A scatter plot in which the user clicks a point or a run."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import panel as pn
from bokeh.models import ColumnDataSource, HoverTool, TapTool
from bokeh.models.annotations.legends import Legend, LegendItem

from fastlex.explorer import widgets
from fastlex.explorer.result_session import Markers
from fastlex.plotting import style

PLOT_HEIGHT = 210  # pixels
COLUMN_NAMES = "x", "value", "low", "high", "key", "label", "group", "colour"


class MarkerView:
    """It passes the key of a clicked marker to `on_click`.

    Keys are text, because JavaScript would round a seed above 2**53.
    """

    def __init__(self, x_label: str, has_integer_x: bool, on_click: Callable[[str], None]) -> None:
        self._plot = plot = widgets.create_plot(x_label, PLOT_HEIGHT, has_integer_x)
        self._source = source = ColumnDataSource({name: [] for name in COLUMN_NAMES})
        self._selected, self._on_click = ColumnDataSource({"x": [], "value": []}), on_click
        plot.segment("x", "low", "x", "high", source=source, color="colour", alpha=0.5)
        dots = plot.scatter("x", "value", source=source, size=9, color="colour", alpha=0.8)
        plot.scatter("x", "value", source=self._selected, size=17, fill_color=None, color="black")
        hover = HoverTool(tooltips=[("", "@label"), ("value", "@value")], renderers=[dots], limit=3)
        plot.add_tools(hover, TapTool(renderers=[dots], mode="replace"))
        self._legend: Any = Legend(
            visible=False,
            border_line_color=None,
            label_text_font_size="11px",
        )
        self._legend.items = [LegendItem(label={"field": "group"}, renderers=[dots])]
        plot.add_layout(self._legend, "right")
        source.selected.on_change("indices", self._handle_selection)
        self._heading = widgets.Text(font_weight="600", color="#222222")
        pane = pn.pane.Bokeh(plot, **widgets.STRETCH)
        self.layout = pn.Column(self._heading.pane, pane, **widgets.STRETCH)

    def _handle_selection(self, attr: str, old: Any, new: Any) -> None:
        if len(new):
            self._on_click(self._source.data["key"][new[0]])
            self._source.selected.indices = []

    def draw_markers(
        self,
        markers: Markers,
        x: np.ndarray,
        labels: list[str],
        heading: str,
        groups: Sequence[str] = (),
    ) -> None:
        """`groups` has a legend entry per marker. They get colours if there are few enough."""
        colours = dict(zip(dict.fromkeys(groups), style.COLOURS, strict=False))
        self._legend.visible = 1 < len(set(groups)) == len(colours)
        if not self._legend.visible:
            groups, colours = [""] * len(x), {"": style.COLOURS[0]}
        keys, marker_colours = list(map(str, markers.keys)), [colours[group] for group in groups]
        columns: Any = x.astype(float), *markers.estimate[:3], keys, labels, groups, marker_colours
        self._source.data = dict(zip(COLUMN_NAMES, columns, strict=True))
        widgets.set_plot_title(self._plot, markers.label)
        subset = f" (the first {len(x):,} of {markers.total_count:,})"
        self._heading.show_text(heading + subset * (len(x) < markers.total_count))

    def highlight_marker(self, key: str) -> None:
        data = self._source.data
        indices = [index for index, other in enumerate(data["key"]) if other == key.strip()]
        self._selected.data = {name: [data[name][i] for i in indices] for name in ("x", "value")}
