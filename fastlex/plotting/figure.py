"""A Figure subclass with fixed rcParams, and deterministic figure output."""

import io
import sys
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from fastlex.utils.idempotent_output import open_idempotent_output

RC_PARAMS: Any = {
    "font.size": 9,
    "figure.constrained_layout.h_pad": 0.07,
    "figure.constrained_layout.w_pad": 0.07,
    "axes.titlesize": 9.5,
    "figure.titlesize": 10,
    "figure.labelsize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "svg.hashsalt": "fastlex",
    "text.parse_math": False,  # users' names are plain text
    "text.usetex": False,
}
# For images with fixed colours that need a white background, whatever the user's style is
LIGHT_RC_PARAMS: Any = {
    name: mpl.rcParamsDefault[name]
    for name in mpl.rcParamsDefault
    if "color" in name or name.startswith(("savefig.", "axes.grid", "xtick.", "ytick."))
} | RC_PARAMS
FILE_DPI, SCREEN_DPI = 200, 110


class StyledFigure(Figure):
    """Applies `rc_params` while drawing, when Matplotlib creates ticks and embeds fonts."""

    def __init__(self, width: float, height: float, rc_params: Any = RC_PARAMS) -> None:
        super().__init__(figsize=(width, height), layout="constrained")
        self._rc_params = rc_params

    def draw(self, renderer: Any) -> None:
        with mpl.rc_context(self._rc_params):
            super().draw(renderer)

    def savefig(self, *args: Any, **options: Any) -> None:
        with mpl.rc_context(self._rc_params):
            super().savefig(*args, **options)

    def show(self, warn: bool = True) -> None:
        from matplotlib import pyplot

        pyplot.figure(self)
        pyplot.show()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        """Close the figure in pyplot, so that a notebook does not display it twice."""
        if self.canvas.manager:
            sys.modules["matplotlib.pyplot"].close(self)
        return {}

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=SCREEN_DPI)
        return image.getvalue()


def register_with_pyplot(figure: Figure) -> Figure:
    """Register `figure` with pyplot, in a notebook or if pyplot is already imported."""
    if {"ipykernel", "matplotlib.pyplot"} & sys.modules.keys():
        from matplotlib import pyplot

        pyplot.figure(figure)
    return figure


def render_figure(figure: Figure, suffix: str) -> bytes:
    """Return the bytes of a `suffix` file, without a date so that they are deterministic."""
    image, file_format = io.BytesIO(), suffix.lower().removeprefix(".")
    metadata = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(file_format)
    figure.savefig(image, format=file_format, dpi=FILE_DPI, metadata=metadata)
    return image.getvalue()


def save_figure(figure: Figure, path: Path, overwrite: bool = True) -> None:
    """Render in memory first, because Matplotlib's PDF writer mishandles a full disk."""
    image = render_figure(figure, path.suffix)
    with open_idempotent_output(path, overwrite) as stream:
        stream.write(image)
