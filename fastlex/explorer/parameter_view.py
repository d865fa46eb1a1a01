"""The controls of the parameters. Their text is the state; a slider only writes that text."""

from collections.abc import Callable
from html import escape
from typing import Any

import panel as pn

from fastlex.config.study import Study
from fastlex.errors import FastlexError
from fastlex.explorer import sliders, widgets
from fastlex.explorer.settings import get_initial_values, parse_changes
from fastlex.model.parameters import Parameter
from fastlex.parsing.values import format_value


class _Control:
    """A checkbox, or a text field with a slider. An added one has no `initial_value`."""

    def __init__(
        self, parameter: Parameter, value: Any, study: Study, on_change: Callable[[], None]
    ) -> None:
        self._parameter, self._on_change, self._is_syncing = parameter, on_change, False
        self.initial_value = get_initial_values(study).get(parameter.name)
        self.is_optional = parameter.name not in study.rules.parameter_table
        self._label = pn.pane.HTML(margin=(6, 0, 0, 10), disable_math=True, **widgets.STRETCH)
        self._slider: Any = None
        self._input: Any
        layout: dict[str, Any] = {"margin": (4, 10, 0, 4), "css_classes": [_get_class(parameter)]}
        if parameter.value_type is bool and not self.is_optional:
            self._input = pn.widgets.Checkbox(value=value, width=20, align="center", **layout)
        else:
            self._input = pn.widgets.TextInput(value=format_value(value), width=84, **layout)
        self._input.param.watch(self._handle_input, "value")
        rows = [pn.Row(self._label, self._input, **widgets.STRETCH)]
        if not isinstance(value, bool | str):
            study_values = sliders.list_study_values(study, parameter.name)
            self._values = sliders.list_slider_values(parameter, value, study_values)
            self._slider = pn.widgets.IntSlider(
                end=max(1, len(self._values) - 1),
                value=self._values.index(value),
                show_value=False,
                tooltips=False,
                margin=(0, 14, 0, 14),
                css_classes=[f"{_get_class(parameter)}-slider"],
                **widgets.STRETCH,
            )
            self._slider.param.watch(self._handle_slider, "value")
            rows.append(self._slider)
        self.layout = pn.Column(*rows, **widgets.STRETCH)
        self._update_label()

    @property
    def text(self) -> str:
        return str(self._input.value).strip()

    def set_value(self, value: Any) -> None:
        is_checkbox = isinstance(self._input, pn.widgets.Checkbox)
        self._input.value = value if is_checkbox else "" if value is None else format_value(value)

    def _parse_value(self) -> Any:
        try:
            return self._parameter.parse_value(self.text)
        except FastlexError:
            return None

    def _update_label(self) -> None:
        value, parameter = self._parse_value(), self._parameter
        colour = (
            "#B3260A" if value is None else "#222" if value == self.initial_value else "#0072B2"
        )
        self._label.object = (
            f'<b style="color: {colour}">{escape(parameter.name)}</b><br>'
            f'<span style="color: #666; font-size: 11px">{escape(parameter.description)}</span>'
        )

    def _handle_slider(self, event: Any) -> None:
        if not self._is_syncing:
            self.set_value(self._values[min(event.new, len(self._values) - 1)])

    def _handle_input(self, _event: Any) -> None:
        if not self.text and self.initial_value not in (None, ""):
            # Panel does not send the browser a value that is set while it handles the browser's.
            pn.state.execute(lambda: self.set_value(self.initial_value), schedule=True)
            return
        self.layout.visible = bool(self.text)
        if self._slider is not None and (value := self._parse_value()) is not None:
            distances = [abs(slider_value - value) for slider_value in self._values]
            self._is_syncing = True
            self._slider.value = distances.index(min(distances))
            self._is_syncing = False
        self._update_label()
        self._on_change()


def _get_class(parameter: Parameter) -> str:
    return "parameter-" + "".join(c if c.isalnum() else "_" for c in parameter.name)


class ParameterView:
    """A control per parameter of `study`, and a field that accepts any NAME=VALUE."""

    def __init__(
        self, study: Study, on_change: Callable[[], None], on_error: Callable[[Exception], None]
    ) -> None:
        self._study, self._on_change, self._on_error = study, on_change, on_error
        self._controls: dict[str, _Control] = {}
        self._assignment_input = pn.widgets.TextInput(
            label="Set any NAME=VALUE, then press Enter",
            placeholder="noise@10000=0.3",
            css_classes=["assignment"],
            **widgets.STRETCH,
        )
        self._assignment_input.param.watch(self._handle_assignment, "enter_pressed")
        self._added_column = pn.Column(**widgets.STRETCH)
        cards = [self._create_card(*group) for group in sliders.group_parameters(study).items()]
        self.layout = pn.Column(
            self._assignment_input, self._added_column, *cards, **widgets.STRETCH
        )

    def _create_card(self, title: str, parameters: list[Parameter]) -> Any:
        """A collapsed card gets its controls when it opens, because each slows the page's load."""
        values = get_initial_values(self._study)
        rows = [*(self._add_control(p, values[p.name]) for p in parameters), pn.Spacer(height=8)]
        is_collapsed = title != sliders.MAIN_GROUP
        card = pn.Card(
            *([] if is_collapsed else rows),
            title=title,
            collapsed=is_collapsed,
            margin=(4, 10),
            styles={"background": "white", "box-shadow": "none", "outline": "1px solid #D9DCE1"},
            **widgets.STRETCH,
        )
        card.param.watch(lambda _: card.param.update(objects=card.objects or rows), "collapsed")
        return card

    def _add_control(self, parameter: Parameter, value: Any) -> Any:
        self._controls[parameter.name] = _Control(parameter, value, self._study, self._on_change)
        return self._controls[parameter.name].layout

    def _handle_assignment(self, _event: Any) -> None:
        text = (self._assignment_input.value_input or "").strip()
        try:
            assignments = parse_changes(text, self._study)
        except FastlexError as error:
            self._on_error(error)
            return
        for parameter, value in assignments.items():
            if parameter.name in self._controls:
                self._controls[parameter.name].set_value(value)
            else:
                self._added_column.append(self._add_control(parameter, value))
        self._assignment_input.param.update(value="", value_input="")
        self._on_change()

    def get_values(self) -> dict[str, str]:
        """Return the text of each control, which may be invalid. Empty ones are omitted."""
        return {name: control.text for name, control in self._controls.items() if control.text}

    def reset_values(self) -> None:
        for control in self._controls.values():
            control.set_value(control.initial_value)
