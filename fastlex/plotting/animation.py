"""An animation of a run, as a GIF, as a page with a player, or in a notebook."""

import io
import uuid
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.animation import FuncAnimation
from PIL import Image

from fastlex.kernels.worlds.spec import WorldSpec
from fastlex.plotting.figure import LIGHT_RC_PARAMS
from fastlex.plotting.frame import AnimationFrame, WorldPanel
from fastlex.plotting.player import format_player
from fastlex.plotting.renderer import FrameRenderer
from fastlex.utils.idempotent_output import open_idempotent_output

ANIMATION_SUFFIXES = (".gif", ".html")
FRAMES_PER_SECOND, DPI, GIF_COLOURS = 2.5, 90, 255


def _encode_png(image: Image.Image) -> bytes:
    image.save(stream := io.BytesIO(), "png")
    return stream.getvalue()


def _encode_gif(images: Sequence[Image.Image]) -> bytes:
    """Use one palette for all frames, so only changes are stored: half PillowWriter's size."""
    mosaic = Image.fromarray(np.vstack([np.asarray(image)[::3, ::3] for image in images]))
    palette = mosaic.quantize(GIF_COLOURS, Image.Quantize.MAXCOVERAGE)
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    options: Any = {"append_images": rest, "duration": 1000 / FRAMES_PER_SECOND, "loop": 0}
    first.save(stream := io.BytesIO(), "gif", save_all=True, **options)
    return stream.getvalue()


class RunAnimation(FuncAnimation):
    """An animation of `frames`, which a notebook displays as an HTML player."""

    def __init__(
        self,
        frames: Sequence[AnimationFrame],
        measures: pd.DataFrame,
        parameters: Mapping[str, Any],
        description: str,
        spec: WorldSpec,
        panel_class: type[WorldPanel],
    ) -> None:
        self._create_renderer = partial(
            FrameRenderer, frames, measures, parameters, description, spec, panel_class
        )
        renderer = self._create_renderer()
        self.frames, self.figure = frames, renderer.figure
        super().__init__(
            self.figure, renderer.draw_frame, frames, interval=1000 / FRAMES_PER_SECOND
        )  # type: ignore[arg-type]

    def __del__(self) -> None:
        """Suppress Matplotlib's warning about an animation that was never rendered."""

    def save(self, *args: Any, **options: Any) -> None:
        """Matplotlib reads the background colour from rcParams before it calls `savefig`."""
        with mpl.rc_context(LIGHT_RC_PARAMS):
            super().save(*args, **options)

    def _render_images(self) -> list[Image.Image]:
        return self._create_renderer().render_images(self.frames, DPI)

    @cached_property
    def _png_frames(self) -> list[bytes]:
        return list(map(_encode_png, self._render_images()))

    def _format_player(self, name: str) -> str:
        return format_player(self._png_frames, FRAMES_PER_SECOND, name)

    def _repr_html_(self) -> str:
        return self._format_player(uuid.uuid4().hex)  # a notebook may show it twice

    def write(self, path: Path, overwrite: bool) -> None:
        """Write GIF or HTML, by the suffix of `path`. The output is deterministic."""
        if path.suffix.lower() == ".gif":
            content = _encode_gif(self._render_images())
        else:
            content = (
                f"<!DOCTYPE html>\n<title>fastlex</title>{self._format_player('run')}".encode()
            )
        with open_idempotent_output(path, overwrite) as stream:
            stream.write(content)
