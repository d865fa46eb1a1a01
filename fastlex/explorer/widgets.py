"""Shared elements of the pages. Each escapes its text, which can come from a user or a file."""

from html import escape
from typing import Any

import panel as pn
from bokeh.models import BasicTicker, NumeralTickFormatter, PlainText
from bokeh.plotting import figure

from fastlex.plotting import style

SIDEBAR_WIDTH, MAX_IMAGE_WIDTH = 340, 880  # pixels
STRETCH: dict[str, Any] = {"sizing_mode": "stretch_width"}
BOX_STYLES = {"border-radius": "6px", "padding": "8px 12px", "overflow-wrap": "anywhere"}


class Text:
    """A paragraph of plain text, with the CSS `styles`."""

    def __init__(self, text: str = "", **styles: str) -> None:
        css = {"color": style.DARK_GREY} | {n.replace("_", "-"): v for n, v in styles.items()}
        self.pane = pn.pane.HTML(escape(text), styles=css, disable_math=True, **STRETCH)

    def show_text(self, text: str) -> None:
        self.pane.object = escape(text)


class ErrorMessage(Text):
    """It is hidden while its text is empty."""

    def __init__(self) -> None:
        colours = {"color": "#8A1C00", "background": "#FDECE6", "border": "1px solid #E8B4A2"}
        position = {"position": "sticky", "top": "6px", "z_index": "10"}
        super().__init__(white_space="pre-wrap", **colours, **position, **BOX_STYLES)
        self.pane.param.update(visible=False, css_classes=["error-message"])

    def show_text(self, text: str) -> None:
        self.pane.param.update(object=escape(text), visible=bool(text))


class CommandBox(Text):
    """One click selects the whole text."""

    def __init__(self) -> None:
        font = {"font_family": "monospace", "font_size": "12px", "color": "#222222"}
        layout = {"white_space": "pre-wrap", "user_select": "all", "background": "#F3F4F6"}
        super().__init__(**font, **layout, **BOX_STYLES)
        self.pane.css_classes = ["command"]
        heading = create_heading("To reproduce this view")
        self.layout = pn.Column(heading, self.pane, visible=False, **STRETCH)

    def show_text(self, text: str) -> None:
        super().show_text(text)
        self.layout.visible = bool(text)


def create_heading(text: str, font_size: str = "14px") -> Any:
    pane = Text(text, font_size=font_size, font_weight="600", color="#222222").pane
    pane.margin = (10, 10, 0, 10)
    return pane


def create_image(alt_text: str) -> Any:
    return pn.pane.PNG(
        None, alt_text=alt_text, max_width=MAX_IMAGE_WIDTH, sizing_mode="scale_width"
    )


def set_dimmed(pane: Any, is_dimmed: bool) -> None:
    """Mark `pane` as out of date. The delay prevents flicker if its replacement arrives quickly."""
    opacity, transition = ("0.35", "opacity 0.2s 0.4s") if is_dimmed else ("1", "none")
    pane.styles = {"opacity": opacity, "transition": transition}


def create_plot(x_label: str, height: int, has_integer_x: bool = True) -> Any:
    plot = figure(height=height, tools="", toolbar_location=None, x_axis_label=x_label, **STRETCH)
    plot.outline_line_color, plot.grid.grid_line_color = None, "#EEEEEE"
    plot.axis.axis_label_text_font_style, plot.axis.minor_tick_line_color = "normal", None
    plot.axis.axis_line_color = plot.axis.major_tick_line_color = style.GREY
    if has_integer_x:
        plot.xaxis.formatter = NumeralTickFormatter(format="0,0")
        plot.xaxis.ticker = BasicTicker(desired_num_ticks=4, min_interval=1, num_minor_ticks=0)
    return plot


def set_plot_title(plot: Any, text: str) -> None:
    """Bokeh would typeset a `str` between TeX delimiters, such as $$."""
    if getattr(plot.title.text, "text", None) != text:
        plot.title.text = PlainText(text=text)


def create_page(subtitle: str, sidebar: list[Any], main: list[Any]) -> Any:
    """Return the page's layout, in which the sidebar and the main column scroll separately."""
    scrolling = {"height": "100vh", "overflow-y": "auto", "overflow-x": "hidden", "padding": "6px"}
    return pn.Row(
        pn.Column(
            create_heading("fastlex explore", "20px"),
            Text(subtitle).pane,
            *sidebar,
            width=SIDEBAR_WIDTH,
            styles=scrolling | {"background": "#F7F8FA", "border-right": "1px solid #E2E4E8"},
        ),
        pn.Column(*main, styles=scrolling | {"min-width": "0"}, **STRETCH),
        **STRETCH,
    )
