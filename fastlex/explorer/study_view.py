"""The page of a preset or spec."""

import time

import panel as pn

from fastlex.config.seeds import format_seed_ranges
from fastlex.errors import FastlexError
from fastlex.explorer import settings, widgets
from fastlex.explorer.curve_view import CurveView
from fastlex.explorer.parameter_view import ParameterView
from fastlex.explorer.run_view import RunView
from fastlex.explorer.session import StudySession
from fastlex.explorer.tasks import format_error
from fastlex.plotting.captions import describe_user_code

RUN_TAB_INDEX = 1
REDRAW_SECONDS = 0.5


class StudyView:
    """Widgets only mark the page as stale, so one `refresh` handles a burst of slider moves."""

    def __init__(self, session: StudySession, title: str) -> None:
        self._session, base = session, session.base
        self._is_stale, self._input_error = True, ""
        self._next_redraw_time, self._awaits_first_runs = 0.0, True
        self._parameters = ParameterView(base, self._mark_stale, self._report_error)
        seeds_text = format_seed_ranges(base.seeds)
        self._seeds_input = pn.widgets.TextInput(
            label="Seeds (N or A:B)",
            value=seeds_text if "," in seeds_text else seeds_text.removeprefix("0:"),
            width=120,
        )
        self._measure_choice = pn.widgets.MultiChoice(
            label="Measures",
            options=settings.list_possible_measures(base),
            value=list(session.measures),
            solid=False,
            **widgets.STRETCH,
        )
        for widget in (self._seeds_input, self._measure_choice):
            widget.param.watch(self._mark_stale, "value")
        self._error, self._status = widgets.ErrorMessage(), widgets.Text()
        self._status.pane.param.update(css_classes=["status"], align="center")
        self._curves, self._command = CurveView(session), widgets.CommandBox()
        self._run = RunView(session.select_run, int(base.seeds[0]))
        buttons = pn.Row(
            pn.widgets.Button(
                label="Pin this setting", color="primary", on_click=self._pin_setting
            ),
            pn.widgets.Button(label="Clear pins", on_click=self._clear_pins),
            pn.widgets.Button(
                label="Reset values", on_click=lambda _: self._parameters.reset_values()
            ),
            self._status.pane,
            **widgets.STRETCH,
        )
        curve_tab = pn.Column(
            pn.Row(self._measure_choice, self._seeds_input, **widgets.STRETCH),
            buttons,
            self._curves.layout,
            self._command.layout,
            **widgets.STRETCH,
        )
        self._tabs = pn.Tabs(
            ("Many runs", curve_tab), ("One run", self._run.layout), **widgets.STRETCH
        )
        subtitle = ", ".join(dict.fromkeys([title, base.preset, *describe_user_code(base.rules)]))
        self.layout = widgets.create_page(
            subtitle, [self._parameters.layout], [self._error.pane, self._tabs]
        )
        self.refresh()

    def _mark_stale(self, *_: object) -> None:
        self._is_stale = True

    def _report_error(self, error: Exception) -> None:
        self._input_error = format_error(error)

    def _pin_setting(self, _event: object) -> None:
        self.refresh()
        try:
            if self._session.series:
                self._session.pin_setting()
                self._mark_stale()
        except FastlexError as error:
            self._report_error(error)

    def _clear_pins(self, _event: object) -> None:
        self._session.clear_pins()
        self._mark_stale()

    def _apply_inputs(self) -> None:
        session, self._is_stale, self._input_error = self._session, False, ""
        previous_values = session.series and session.setting.fixed_values
        try:
            session.apply_setting(
                self._parameters.get_values(), self._seeds_input.value, self._measure_choice.value
            )
        except FastlexError as error:
            self._report_error(error)
            self._input_error += "\nThe page shows the last valid setting." * bool(session.series)
            return
        if previous_values:
            self._next_redraw_time = time.monotonic() + REDRAW_SECONDS
        self._awaits_first_runs = True
        options = [*settings.list_possible_measures(session.setting), *session.measures]
        self._measure_choice.options = list(dict.fromkeys(options))
        self._command.show_text(session.format_sweep_commands())
        if session.setting.fixed_values != previous_values:
            self._run.set_parameters(session.setting.fixed_values)

    def refresh(self) -> None:
        with pn.io.hold():
            if self._is_stale:
                self._apply_inputs()
            session = self._session
            self._error.show_text(self._input_error or session.task.error)
            if session.series and self._tabs.active == RUN_TAB_INDEX:
                self._run.refresh()
            elif session.series:
                self._refresh_curves()

    def _refresh_curves(self) -> None:
        """Draw a setting's first runs at once, and then limit the rate of the browser's redraws."""
        session, now = self._session, time.monotonic()
        has_runs = session.series[0].sample.run_count > 0
        if now < self._next_redraw_time and not (has_runs and self._awaits_first_runs):
            return
        self._next_redraw_time, self._awaits_first_runs = now + REDRAW_SECONDS, not has_runs
        # The status is read first, so that it never claims more runs than are drawn.
        status = "Stopped by an error." if session.task.error else session.describe_progress()
        self._curves.refresh()
        self._status.show_text(status)

    def cancel_tasks(self) -> None:
        self._session.task.cancel()
        self._run.cancel_tasks()
