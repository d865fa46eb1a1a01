"""Drawing a query as the kind of figure that suits its varied parameters."""

import math
from dataclasses import replace

from matplotlib.figure import Figure

from fastlex.errors import FastlexError, resolve_name
from fastlex.model.names import normalize_name
from fastlex.plotting import lines, maps
from fastlex.plotting.point_view import PointView

KINDS = {
    "series": lines.plot_series,
    "curve": lines.plot_curve,
    "heatmap": maps.plot_heatmap,
    "scatter": maps.plot_scatter,
}
DEFAULT_PLOT_MEASURES = ("success", "signal_use", "coherence", "specificity")


def choose_kind(view: PointView) -> str:
    if not view.varied or view.x == "step":
        return "series"
    if view.query.results.study.points.design:
        return "scatter"
    sizes = [len(values) for values in view.axes.values()]
    if math.prod(sizes) > 2 * len(view.query.points):
        return "scatter"
    return "curve" if len(sizes) == 1 else "heatmap"


def plot_view(view: PointView, kind: str = "auto", has_condition: bool = False) -> Figure:
    """Validate `kind` and `view.x`, and draw `view`.

    With `has_condition`, the last two quantities are those of `time_to`, of which one is drawn.
    """
    kind = resolve_name(kind, ["auto", *KINDS], "kind of figure")
    if view.x is not None:
        view = replace(view, x=resolve_name(normalize_name(view.x), [*view.varied, "step"], "axis"))
    kind = choose_kind(view) if kind == "auto" else kind
    if view.x and (view.x == "step") != (kind == "series"):
        raise FastlexError(f"The horizontal axis of the kind {kind} cannot be {view.x}.")
    quantities = view.query.quantities
    if has_condition:
        *others, time, reached = quantities
        quantities = [*others, reached if kind == "series" else time]
    elif not view.query.is_explicit and len(view.varied) > 2 and kind != "series":
        quantities = quantities[:1]  # the panels are used for parameter values
    return KINDS[kind](replace(view, query=replace(view.query, quantities=quantities)))
