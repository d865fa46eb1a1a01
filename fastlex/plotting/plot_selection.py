"""The `plot` function, which selects a figure kind from the varied parameters."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from fastlex.analysis.intervals import CONSERVATIVE
from fastlex.analysis.queries import Query, build_query, select_bins
from fastlex.errors import FastlexError, Option, resolve_name
from fastlex.kernels.roles import split_role
from fastlex.model.measures import LEXICON, UNDERSTANDING, check_role_variant, list_built_in_arrays
from fastlex.parsing.values import parse_int, parse_nested_list
from fastlex.plotting import history_figures
from fastlex.plotting.figure import register_with_pyplot, save_figure
from fastlex.plotting.point_view import PointView
from fastlex.plotting.query_figures import DEFAULT_PLOT_MEASURES, KINDS, plot_view
from fastlex.storage.results import Results
from fastlex.storage.sources import ResultSource, open_results
from fastlex.utils.files import FIGURE_SUFFIXES, PathLike, validate_output_path

# Each of these draws the array-valued measure of its name, or that of a role.
ARRAY_KINDS = {
    LEXICON: history_figures.plot_lexicon,
    UNDERSTANDING: history_figures.plot_understanding,
}


def _resolve_kind(results: Results, kind: Any, measure: Any) -> tuple[str, Any]:
    """Return the kind and the measure. A measure that is a built-in array becomes the kind."""
    array_names = list_built_in_arrays(results.study.role_names)
    check_role_variant(kind, array_names)
    kind = resolve_name(kind, ["auto", *KINDS, *array_names], "kind of figure")
    names = [] if measure is None else parse_nested_list(measure, "measure")
    match names:
        case [name] if name in array_names and kind in ("auto", name, split_role(name)[1]):
            return name, None
    for name in names:
        results.check_scalar_measure(name)
    return kind, measure


def _plot_array_measure(results: Results, kind: str, options: dict[str, Any]) -> Figure:
    at, after, seed = map(options.pop, ("at", "after", "seed"))
    for name in (name for name, value in options.items() if value):
        raise FastlexError(t"The kind {kind} takes no {Option(name)}.")
    if after is not None or kind == LEXICON:
        after = parse_int(after or 0, "after", 0, int(results.steps[-1]) - 1)
    query = Query(results, results.select_points(at), [], select_bins(results, after))
    return ARRAY_KINDS[split_role(kind)[1]](PointView(query), kind, seed)


def _plot_estimates(results: Results, kind: str, options: dict[str, Any]) -> Figure:
    x, seed = options.pop("x"), options.pop("seed")
    if seed is not None:
        raise FastlexError(t"{Option('seed')} is only for the kinds {' and '.join(ARRAY_KINDS)}.")
    view = PointView(build_query(results, DEFAULT_PLOT_MEASURES, **options), x)
    return plot_view(view, kind, has_condition=options["time_to"] is not None)


def plot(
    path: ResultSource,
    out: PathLike | None = None,
    *,
    measure: Any = None,
    at: Mapping[str, Any] | None = None,
    kind: str = "auto",
    x: str | None = None,
    seed: Any = None,
    after: Any = None,
    versus: Mapping[str, Any] | None = None,
    time_to: str | None = None,
    hold: Any = None,
    interval: str = CONSERVATIVE,
    overwrite: bool = False,
) -> Figure:
    """Draw the estimates of `summary`, the history of the lexicon, or the understanding matrix.

    Parameters
    ----------
    path
        A result file, or a dataset from `load` or `sweep`.
    out
        A PNG, SVG or PDF file to write, if any.
    measure
        One or more measure names. Default: success, signal_use, coherence and specificity.
    at, after, versus, time_to, hold, interval
        As in `summary`.
    kind
        "series", "curve", "heatmap" or "scatter". With "auto", one point gives time series, one
        varied parameter a curve, more give heat maps, and points that form no grid a scatter plot.
        "lexicon", "understanding" and "ROLE.understanding" draw the measures of those names.
    x
        The horizontal axis: a varied parameter, or "step".
    seed
        The run to draw. The default is the first for "lexicon", and all for "understanding".
    overwrite
        Whether to replace `out` if it has different content.

    Returns
    -------
    matplotlib.figure.Figure
    """
    output_path = None if out is None else validate_output_path(out, True, FIGURE_SUFFIXES)
    options = {"at": at, "x": x, "seed": seed, "after": after}
    options |= {"versus": versus, "time_to": time_to, "hold": hold}
    with open_results(path) as results:
        kind, options["measure"] = _resolve_kind(results, kind, measure)
        if split_role(kind)[1] in ARRAY_KINDS:
            figure = _plot_array_measure(results, kind, options)
        else:
            figure = _plot_estimates(results, kind, options | {"interval": interval})
    if output_path is None:
        return register_with_pyplot(figure)
    save_figure(figure, output_path, overwrite)
    return figure
