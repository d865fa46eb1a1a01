"""Generating the entry points of world_interface.py from a world file's functions and classes."""

import ast
from collections.abc import Mapping
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

from fastlex.errors import suggest_name
from fastlex.kernels.frontend.expressions import (
    Expression,
    Node,
    get_value_type,
    iterate_nodes,
    make_and,
    make_comparison,
    make_not,
    make_or,
    make_select,
    make_variable,
    to_float,
    to_int,
)
from fastlex.kernels.frontend.interface import BOOL_TYPE, FLOAT_TYPE, INT_TYPE
from fastlex.kernels.frontend.translation import get_arguments
from fastlex.kernels.frontend.world_arithmetic import Check, is_tuple
from fastlex.kernels.frontend.world_interface import (
    COUNT_PREFIX,
    ENTRY_POINTS,
    FUNCTION_INPUTS,
    MAX_DRAW_COUNT,
    MAX_REWARD,
    get_function_role,
)
from fastlex.kernels.frontend.world_translation import (
    FieldKey,
    Handle,
    WorldTranslator,
)

if TYPE_CHECKING:
    from fastlex.kernels.frontend.world_program import WorldProgram

FIELD_TYPES = {"int": INT_TYPE, "float": FLOAT_TYPE, "bool": BOOL_TYPE}
# An agent's draws are hashed with a purpose (see rng.py). Each function has MAX_DRAW_COUNT of them.
FIRST_PURPOSE = 16
BIRTH_PURPOSES = (5, 6)  # of the first draws of `init_agent`


class Procedure(NamedTuple):
    """The translation of an entry point: its result, its assignments, and its checks."""

    result: Expression
    stores: Mapping[FieldKey, Expression]
    checks: list[tuple[str, Check]]  # with the name of the world's function


def _get_setting(name: str, value_type: str = INT_TYPE) -> Node:
    return Node("setting", value_type, (name,))


def _bound_condition(condition: Expression, unknown: Node) -> Expression:
    """Return a condition without `unknown` that is true wherever `condition` can be."""
    bounds: dict[Expression, Expression] = {unknown: True}  # of the nodes that depend on it
    for node in iterate_nodes(condition):
        if not any(operand in bounds for operand in node.operands):
            continue
        bounds[node] = True
        if node.operation == "select" and node.value_type == BOOL_TYPE:
            test, if_true, if_false = (bounds.get(operand, operand) for operand in node.operands)
            if node.operands[0] in bounds:
                bounds[node] = make_or(make_and(test, if_true), if_false)
            else:
                bounds[node] = make_select(test, if_true, if_false)
    return bounds.get(condition, condition)


def translate_defaults(translator: WorldTranslator, owner: str) -> dict[FieldKey, Expression]:
    """Return the initial value of each field of "world" or "agent", with the field's type."""
    source, class_name, defaults, names = translator.source, owner.title(), {}, dict[str, Any]()
    if not (definition := source.classes.get(class_name)):
        return {}
    if definition.bases or definition.keywords or definition.decorator_list:
        raise source.make_error(definition, f"class {class_name} takes no bases or decorators.")
    for statement in definition.body:
        match statement:
            case ast.AnnAssign(ast.Name(name), ast.Name(annotation), node) if (
                node and annotation in FIELD_TYPES and not name.startswith("__")
            ):
                if name in names:
                    raise source.make_error(statement, f"{name} is defined twice. Keep one.")
                with translator.locate(statement):
                    names[name] = value = translator.translate_expression(node, names)
                    defaults[owner, name] = translator.convert_value(
                        value, FIELD_TYPES[annotation], name
                    )
            case ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case _:
                raise source.make_error(
                    statement,
                    f"class {class_name} holds only fields, each with the type int, float or "
                    "bool and an initial value, as in `energy: float = 1.0`.",
                )
    return defaults


class EntryTranslator:
    """Each method `_translate_NAME` returns the result of the entry point NAME."""

    def __init__(self, program: WorldProgram, entry_name: str) -> None:
        self._program, self._source, self._entry_name = program, program.source, entry_name
        self._inputs = {n: make_variable(n, t) for n, t in ENTRY_POINTS[entry_name].inputs.items()}
        defaults = program.field_defaults.items()
        self._initial: dict[FieldKey, Expression] = {
            key: Node("field", get_value_type(value), key) for key, value in defaults
        }
        owners = dict.fromkeys(
            ("init_agent", "read_sensors", "peek_sensors", "apply_action"), "agent"
        )
        owner = (owners | {"update_world": "world"}).get(entry_name)
        self._translator = WorldTranslator(program.source, self._initial, owner)
        self._function_names: list[str] = []  # for each check

    def translate_entry(self) -> Procedure:
        result = getattr(self, f"_translate_{self._entry_name}")()
        fields, checks = self._translator.fields, self._translator.checks
        if self._entry_name in ("peek_sensors", "may_count"):
            return Procedure(result, {}, [])
        stores = {key: value for key, value in fields.items() if value is not self._initial[key]}
        names = self._function_names + [self._entry_name] * len(checks)
        return Procedure(result, stores, list(zip(names, checks, strict=False)))

    def _get_arguments(self, function: ast.FunctionDef) -> dict[str, Any]:
        offered: dict[str, Any] = {n: make_variable(n, t) for n, t in self._program.parameter_types}
        inputs = FUNCTION_INPUTS[str(get_function_role(function.name))]
        for name in inputs:
            if name == "actions":
                actions = enumerate(self._program.action_names)
                offered |= {action: self._inputs[f"_action{index}"] for index, action in actions}
            else:
                offered[name] = self._inputs.get(f"_{name}", Handle(name))
        for name in get_arguments(function).keys() - offered.keys():
            listed = ", ".join(inputs).replace("actions", ", ".join(self._program.action_names))
            raise self._source.make_error(
                function,
                f"{name} is neither an input nor a parameter.{suggest_name(name, offered)} "
                f"The inputs of {function.name} are {listed}.",
            )
        return {name: offered[name] for name in get_arguments(function)}

    def _make_draw(self, function_name: str, index: int) -> Expression:
        if function_name == "update_world":
            return Node("world_draw", INT_TYPE, (str(index),))
        counters = [COUNT_PREFIX + name for name in self._program.counter_names]
        position = ["init_agent", "read_sensors", "apply_action", *counters].index(function_name)
        purpose = FIRST_PURPOSE + MAX_DRAW_COUNT * position + index
        if function_name == "init_agent" and index < len(BIRTH_PURPOSES):
            purpose = BIRTH_PURPOSES[index]
        return Node("hash_bits", INT_TYPE, (self._inputs["_rng_base"], purpose))

    def call_function(self, name: str) -> Any:
        """Return the function's result, or 0 if it is optional and missing."""
        if not (function := self._source.functions.get(name)):
            return 0
        translator = self._translator
        translator.set_location(function)
        result = translator.translate_function(
            function, self._get_arguments(function), lambda index: self._make_draw(name, index)
        )
        self._attribute_checks(name)
        returns = [node for node in ast.walk(function) if isinstance(node, ast.Return)]
        translator.set_location(returns[0] if len(returns) == 1 else function)
        return result

    def _attribute_checks(self, name: str) -> None:
        self._function_names += [name] * (len(self._translator.checks) - len(self._function_names))

    def _set_defaults(self, owner: str) -> None:
        self._translator.fields |= translate_defaults(self._translator, owner)
        self._attribute_checks(f"class {owner.title()}")

    def _call_procedure(self, name: str) -> bool:
        if self.call_function(name) is not ... and name in self._source.functions:
            raise self._source.make_error(
                self._source.functions[name], f"{name} must assign to fields, and return nothing."
            )
        return False

    def _translate_init_world(self) -> Expression:
        self._set_defaults("world")
        return False

    def _translate_update_world(self) -> Expression:
        return self._call_procedure("update_world")

    def _translate_init_agent(self) -> Expression:
        self._set_defaults("agent")
        self._call_procedure("init_agent")
        fields, is_newborn = self._translator.fields, self._inputs["_is_newborn"]
        fields |= {key: make_select(is_newborn, fields[key], self._initial[key]) for key in fields}
        return False

    def _check_range(self, value: Expression, limit: Expression, message: str) -> Expression:
        """Require `0 <= value < limit`, and return whether that is violated."""
        is_outside = Node("unsigned>=", BOOL_TYPE, (value, limit))
        self._translator.add_check(is_outside, message, value)
        return is_outside

    def _find_event_fields(self) -> list[FieldKey]:
        keys = []
        for node in ast.walk(self._source.functions["read_sensors"]):
            match node:
                case ast.If(ast.Attribute(ast.Name("world"), name)):
                    keys.append(("world", name))
        return [key for key in keys if get_value_type(self._initial.get(key, 0)) == BOOL_TYPE]

    def _translate_has_event(self) -> Expression:
        return reduce(make_or, [False, *(self._initial[key] for key in self._find_event_fields())])

    def _translate_read_sensors(self) -> Expression:
        """If `_may_have_event` is the constant False, LLVM removes the events' branches."""
        for key in self._find_event_fields():
            field = make_and(self._inputs["_may_have_event"], self._initial[key])
            self._translator.fields[key] = self._initial[key] = field
        return self._pack_sensors(is_clamped=False)

    def _pack_sensors(self, is_clamped: bool) -> Expression:
        values, names = self.call_function("read_sensors"), self._program.sensor_names
        values = values if is_tuple(values) else (values,)
        has_failed = reduce(
            make_or, [False, *(check.condition for check in self._translator.checks)]
        )
        if len(values) != len(names):
            raise self._source.make_error(
                self._source.functions["read_sensors"],
                f"read_sensors must return {len(names)} values ({', '.join(names)}), "
                f"not {len(values)}.",
            )
        packed: Expression = 0
        for index, (name, value) in enumerate(zip(names, values, strict=True)):
            size = _get_setting(f"sensor_size{index}")
            value = self._translator.require_int(value, f"The sensor {name}")
            value = make_select(make_comparison("==", size, 0), 0, value)
            limit = make_select(make_comparison("==", size, 0), 1, size)
            message = f"The sensor {name} is {{}}, which is outside its values in get_spaces."
            is_outside = self._check_range(value, limit, message)
            value = make_select(is_outside, 0, value) if is_clamped else value
            shifted = Node("<<", INT_TYPE, (value, _get_setting(f"sensor_shift{index}")))
            packed = Node("|", INT_TYPE, (packed, shifted))
        return make_select(has_failed, 0, packed) if is_clamped else packed

    def _translate_peek_sensors(self) -> Expression:
        return self._pack_sensors(is_clamped=True)

    def _translate_apply_action(self) -> Expression:
        if (result := self.call_function("apply_action")) is ...:
            function = self._source.functions["apply_action"]
            raise self._source.make_error(function, "apply_action must return a reward.")
        reward = to_float(self._translator.require_number(result))
        is_finite = make_comparison("<=", Node("abs", FLOAT_TYPE, (reward,)), MAX_REWARD)
        message = f"The reward is {{}}, but must be finite and at most {MAX_REWARD:g} in size."
        self._translator.add_check(make_not(is_finite), message, reward)
        return reward

    def _translate_get_meaning(self) -> Expression:
        meaning = self._translator.require_int(self.call_function("get_meaning"), "The meaning")
        message = "The meaning is {}, which is no index of the meanings in get_spaces."
        self._check_range(meaning, _get_setting("meaning_count"), message)
        return meaning

    def _translate_get_position(self) -> Expression:
        position = self._translator.require_number(self.call_function("get_position"))
        is_integer, position = get_value_type(position) != FLOAT_TYPE, to_float(position)
        ring_length = _get_setting("ring_length_bits", FLOAT_TYPE)
        is_inside = make_comparison("<" if is_integer else "<=", position, ring_length)
        is_outside = make_not(make_and(make_comparison(">=", position, 0), is_inside))
        message = 'The position is {}, which is outside 0 to the length "ring" in get_spaces.'
        affects_hearing = make_comparison("<", make_variable("hearing", FLOAT_TYPE), 1)
        self._translator.add_check(make_and(affects_hearing, is_outside), message, position)
        return position

    def _translate_counters(self) -> list[Expression]:
        events = []
        for name in self._program.counter_names:
            event = self._translator.require_number(self.call_function(COUNT_PREFIX + name))
            if get_value_type(event) != BOOL_TYPE:
                function = self._source.functions[COUNT_PREFIX + name]
                raise self._source.make_error(
                    function, f"{function.name} must return True or False."
                )
            events.append(event)
        return events

    def _translate_count_events(self) -> Expression:
        mask: Expression = 0
        for index, event in enumerate(self._translate_counters()):
            mask = Node("|", INT_TYPE, (mask, Node("<<", INT_TYPE, (to_int(event), index))))
        return mask

    def _translate_may_count(self) -> Expression:
        unknown = self._inputs["_guessed_meaning"] = make_variable("_guessed_meaning", INT_TYPE)
        events = self._translate_counters()
        events += [check.condition for check in self._translator.checks]
        return _bound_condition(reduce(make_or, [False, *events]), unknown)
