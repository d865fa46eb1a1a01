"""The page of a result file: its plots, and the selection of a point and a run to replay."""

from typing import Any

import panel as pn

from fastlex.config.points import LIST, Points
from fastlex.errors import FastlexError
from fastlex.explorer import settings, sliders, widgets
from fastlex.explorer.marker_view import MarkerView
from fastlex.explorer.result_session import Markers, ResultSession
from fastlex.explorer.run_view import RunView
from fastlex.explorer.tasks import Task, format_error
from fastlex.parsing.values import format_value, parse_assignments, parse_int
from fastlex.plotting.plot_selection import KINDS

ALL_VALUES, REPLAY_TAB_INDEX = "all", 1
MAX_FILTER_VALUES = 1000


class ResultView:
    def __init__(self, session: ResultSession, title: str) -> None:
        self._session, study = session, session.study
        self._is_stale, self._input_error, self._task = True, "", Task()
        self._point_markers: dict[Any, Markers] = {}  # the last ones, by their arguments
        # The first finished run
        seed_index, self._point_index = divmod(int(session.done.argmax()), len(study.points))
        measures, initial = (
            settings.list_curve_measures(study),
            settings.select_initial_measures(study),
        )
        self._filters = {
            name: self._create_widget(
                pn.widgets.Select, name, options=[ALL_VALUES, *map(format_value, values)]
            )
            for name in study.points.columns
            if (values := sliders.list_study_values(study, name, MAX_FILTER_VALUES))
            and not study.points.design
        }
        self._measure_boxes = self._create_widget(
            pn.widgets.CheckBoxGroup, "Measures", options=measures, value=initial[:4]
        )
        self._kind_select = self._create_widget(
            pn.widgets.Select,
            "Kind",
            options=["auto", *KINDS, *settings.list_array_variables(study)],
        )
        self._versus_input = self._create_widget(
            pn.widgets.TextInput, "Difference from the control", placeholder="NAME=VALUE"
        )
        self._marker_select = self._create_widget(
            pn.widgets.Select, "Measure", options=measures, value=next(iter(initial), None)
        )
        self._point_input = self._create_widget(
            pn.widgets.TextInput, "Point", value=str(self._point_index)
        )
        self._run = RunView(
            lambda seed: session.select_run(self._point_index, seed), int(study.seeds[seed_index])
        )
        self._run.set_parameters(study.get_point_values(self._point_index))
        axes = study.points.axes
        self._x_name = max(axes, key=lambda name: len(axes[name]), default="")
        self._point_plot = MarkerView(
            self._x_name or "point", False, lambda key: self._point_input.param.update(value=key)
        )
        self._run_plot = MarkerView(
            "Seed", True, lambda key: self._run.seed_input.param.update(value=key)
        )
        self._run.seed_input.param.watch(
            lambda event: self._run_plot.highlight_marker(event.new), "value"
        )
        self._error, self._command = widgets.ErrorMessage(), widgets.CommandBox()
        self._image = widgets.create_image("The plot of the result file")
        self.layout = self._create_layout(title)
        self.refresh()

    def _create_layout(self, title: str) -> Any:
        self._point_input.visible = self._point_plot.layout.visible = bool(self._x_name)
        plot_tab = pn.Column(
            pn.Row(self._kind_select, self._versus_input, max_width=600, **widgets.STRETCH),
            self._image,
            self._command.layout,
            **widgets.STRETCH,
        )
        replay_tab = pn.Column(
            pn.Row(self._marker_select, self._point_input, max_width=400, **widgets.STRETCH),
            pn.Row(self._point_plot.layout, self._run_plot.layout, **widgets.STRETCH),
            self._run.layout,
            **widgets.STRETCH,
        )
        self._tabs = pn.Tabs(("Plots", plot_tab), ("Replay a run", replay_tab), **widgets.STRETCH)
        self._tabs.param.watch(self._mark_stale, "active")
        sidebar = [widgets.create_heading("Points"), *self._filters.values()] * bool(self._filters)
        sidebar += [widgets.create_heading("Measures to plot"), self._measure_boxes]
        main = [self._error.pane, self._tabs]
        return widgets.create_page(f"{title}: {self._session.describe_file()}", sidebar, main)

    def _create_widget(self, widget_class: Any, label: str, **options: Any) -> Any:
        widget = widget_class(label=label, **options, **widgets.STRETCH)
        widget.param.watch(self._mark_stale, "value")
        return widget

    def _mark_stale(self, *_: object) -> None:
        self._is_stale = True

    def _request_plot(self, at: dict[str, str]) -> None:
        versus = parse_assignments(self._versus_input.value.split(), "The control")
        options = {"measure": list(self._measure_boxes.value) or None, "at": at, "versus": versus}
        options["kind"] = kind = self._kind_select.value
        if kind not in ("auto", *KINDS):
            del options["measure"]
        self._command.show_text(self._session.format_plot_command(options))
        self._task.start_thread(
            lambda task: task.outputs.update(image=self._session.render_plot(options, task))
        )

    def _request_markers(self, at: dict[str, str]) -> None:
        session, study, measure = self._session, self._session.study, self._marker_select.value
        point_index = parse_int(self._point_input.value, "The point", 0, len(study.points) - 1)
        if point_index == self._point_index and point_index not in (
            matches := study.points.select_indices(at)
        ):
            point_index = int(matches[0])  # a filter has excluded the selected point
            self._point_input.value = str(point_index)
        if point_index != self._point_index:
            self._point_index = point_index
            self._run.set_parameters(study.get_point_values(point_index))

        def compute_markers(task: Task) -> None:
            task.outputs["runs"] = session.compute_run_markers(measure, point_index)
            task.raise_if_cancelled()
            key = measure, tuple(at.items())
            markers = self._point_markers.get(key) or session.compute_point_markers(measure, at)
            self._point_markers, task.outputs["points"] = {key: markers}, markers

        if measure:
            self._task.start_thread(compute_markers)

    def _apply_inputs(self) -> None:
        self._task.cancel()
        self._is_stale, self._input_error, self._task = False, "", Task()
        at = {name: w.value for name, w in self._filters.items() if w.value != ALL_VALUES}
        try:
            if self._tabs.active == REPLAY_TAB_INDEX:
                self._request_markers(at)
            else:
                widgets.set_dimmed(self._image, True)
                self._request_plot(at)
        except FastlexError as error:
            self._input_error = format_error(error)

    def _show_outputs(self) -> None:
        outputs, points = self._task.outputs, self._session.study.points
        if image := outputs.pop("image", None):
            self._image.object = image
            widgets.set_dimmed(self._image, False)
        if markers := outputs.pop("points", None):
            x = points.columns[self._x_name][markers.keys] if self._x_name else markers.keys
            labels = [f"point {index}: {points.format_label(index)}" for index in markers.keys]
            other_columns = {n: v for n, v in points.columns.items() if n != self._x_name}
            groups = list(map(Points(LIST, other_columns).format_label, markers.keys))
            self._point_plot.draw_markers(markers, x, labels, "Click a point", groups)
            self._point_plot.highlight_marker(str(self._point_index))
        if markers := outputs.pop("runs", None):
            heading = f"Click a run of {points.format_label(self._point_index)}".removesuffix(
                " of "
            )
            labels = [f"seed {seed}" for seed in markers.keys]
            self._run_plot.draw_markers(markers, markers.keys, labels, heading)
            self._run_plot.highlight_marker(self._run.seed_input.value)

    def refresh(self) -> None:
        with pn.io.hold():
            if self._is_stale:
                self._apply_inputs()
            self._show_outputs()
            self._error.show_text(self._input_error or self._task.error)
            if self._tabs.active == REPLAY_TAB_INDEX:
                self._run.refresh()

    def cancel_tasks(self) -> None:
        self._task.cancel()
        self._run.cancel_tasks()
