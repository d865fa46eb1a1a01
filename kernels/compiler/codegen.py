"""Generating the functions that the translated model calls: settings, parameters, rules, world.

A setting or parameter is a constant if `constants` has its symbol, and a load otherwise.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from llvmlite import ir

from fastlex.kernels import abi
from fastlex.kernels.abi import CELL_POINTER, HEADER_POINTER
from fastlex.kernels.compiler import threads
from fastlex.kernels.compiler.addresses import (
    HEADER_ENTRY,
    AddressEmitter,
    emit_context_address,
    emit_setting_call,
)
from fastlex.kernels.compiler.emitter import (
    ELEMENT_TYPES,
    I32,
    I64,
    Emitter,
    define_function,
    get_vector_type,
    make_constant,
)
from fastlex.kernels.frontend.analysis import build_uniform_split_test, derive_fixed_settings
from fastlex.kernels.frontend.expressions import Node, get_value_type, to_float, to_int
from fastlex.kernels.frontend.interface import (
    BOOL_TYPE,
    FLOAT_TYPE,
    INT_TYPE,
    RULE_INPUTS,
    UNIFORM_SPLIT_TEST,
)
from fastlex.kernels.frontend.program import Program
from fastlex.kernels.frontend.world_interface import ENTRY_POINTS
from fastlex.kernels.frontend.world_procedures import Procedure
from fastlex.kernels.structures import layout
from fastlex.kernels.structures.layout import Placement
from fastlex.kernels.target import Target

AGENT_ARGUMENTS = [CELL_POINTER, HEADER_POINTER, I64]  # the last is an agent's index


class _FunctionBody:
    """A function that takes the block, the header, an agent's index, and vector inputs."""

    def __init__(
        self,
        builder: Any,
        target: Target,
        program: Program,
        addresses: AddressEmitter,
        input_names: list[str],
    ) -> None:
        self._addresses = addresses
        self._builder, self._target, self._program = builder, target, program
        self._block, self._header, self._agent_index, *inputs = builder.function.args
        self._inputs = dict(zip(input_names, inputs, strict=True))
        loaders = {
            "variable": self._load_name,
            "setting": self._load_setting,
            "field": self._load_field,
            "world_draw": self._load_world_draw,
        }
        self.emitter = Emitter(builder, target.lane_count, loaders)

    def _call_setting(self, name: str) -> Any:
        return emit_setting_call(self._builder, name)

    def _convert_value(self, value: Any, value_type: str) -> Any:
        """Convert a stored int32 or float32."""
        if value_type == BOOL_TYPE:
            return self._builder.icmp_signed("!=", value, value.type(0))
        llvm_type = self.emitter.get_type(value_type)
        return value if value.type == llvm_type else self._builder.sitofp(value, llvm_type)

    def _load_name(self, node: Node) -> Any:
        (name,) = node.operands
        if name in self._inputs:
            return self._inputs[name]
        if name in self._target.shared_parameters:
            value = self.emitter.emit_broadcast(self._builder.trunc(self._call_setting(name), I32))
        else:
            function = self._builder.module.get_global(abi.PARAMETER_PREFIX + name)
            value = self._builder.call(function, [self._block, self._header, self._agent_index])
        return self._convert_value(value, node.value_type)

    def _load_setting(self, node: Node) -> Any:
        """A setting of the type FLOAT_TYPE holds the bits of a float32."""
        bits = self._builder.trunc(self._call_setting(node.operands[0]), I32)
        return self.emitter.emit_broadcast(
            self._builder.bitcast(bits, ELEMENT_TYPES[node.value_type])
        )

    def _get_address(self, table: str, row: int, llvm_type: Any) -> Any:
        indices = [self._agent_index, I64(row)] if table == "agent_field" else [I64(row)]
        (field_name,) = layout.TABLES[table].fields
        address = self._addresses.emit_address(self._builder, (table, field_name), indices)
        return self._builder.bitcast(address, llvm_type.as_pointer())

    def _load_row(self, table: str, row: int, value_type: str, alias_class: str) -> Any:
        llvm_type = self.emitter.get_type(FLOAT_TYPE if value_type == FLOAT_TYPE else INT_TYPE)
        address = self._get_address(table, row, llvm_type)
        value = self._builder.load(address, align=abi.get_alignment(llvm_type), typ=llvm_type)
        return self._convert_value(abi.set_tbaa_metadata(value, alias_class), value_type)

    def _locate_field(self, owner: str, name: str) -> tuple[str, int]:
        return f"{owner}_field", list(self._program.world.get_field_types(owner)).index(name)

    def _load_field(self, node: Node) -> Any:
        table, row = self._locate_field(*node.operands)
        return self._load_row(table, row, node.value_type, f"{table}.{row}")

    def _load_world_draw(self, node: Node) -> Any:
        return self._load_row("world_draw", int(node.operands[0]), INT_TYPE, "world_draw.bits")

    def emit_procedure(self, procedure: Procedure, entry_index: int) -> list[Any]:
        """Return the outputs that worlds/calls.py expects. All loads precede all stores."""
        builder, emit = self._builder, self.emitter.emit
        result, has_failed, code, value = emit(procedure.result), emit(False), emit(0), emit(0)
        for index, (_, check) in reversed(list(enumerate(procedure.checks))):
            condition, check_code = (
                emit(check.condition),
                index * len(ENTRY_POINTS) + entry_index + 1,
            )
            bits = emit(
                check.value if get_value_type(check.value) == FLOAT_TYPE else to_int(check.value)
            )
            has_failed = builder.or_(has_failed, condition)
            code = builder.select(condition, emit(check_code), code)
            value = builder.select(condition, builder.bitcast(bits, code.type), value)
        stores = procedure.stores.items()
        values = {
            key: emit(v if get_value_type(v) == FLOAT_TYPE else to_int(v)) for key, v in stores
        }
        for key, new_value in values.items():
            table, row = self._locate_field(*key)
            address = self._get_address(table, row, new_value.type)
            store = builder.store(new_value, address, align=abi.get_alignment(new_value.type))
            abi.set_tbaa_metadata(store, f"{table}.{row}")
        return [result, has_failed, code, value]


def _define_constants(
    module: Any, target: Target, program: Program, constants: Mapping[str, float]
) -> None:
    for index, name in enumerate(layout.get_header_names(target)):
        builder = define_function(module, abi.SETTING_PREFIX + name, I64, [HEADER_POINTER])
        if (value := constants.get(abi.SETTING_PREFIX + name)) is None:
            (header,) = builder.function.args
            if target.is_gpu:
                header = builder.load(emit_context_address(builder, header, HEADER_ENTRY))
            address = builder.gep(builder.bitcast(header, HEADER_POINTER), [I64(index)])
            builder.ret(abi.set_tbaa_metadata(builder.load(address), "header"))
        else:
            builder.ret(I64(int(value)))
    for index, (name, value_type) in enumerate(program.get_parameter_rows(target).items()):
        llvm_type = get_vector_type(ELEMENT_TYPES[value_type], target.lane_count)
        builder = define_function(module, abi.PARAMETER_PREFIX + name, llvm_type, AGENT_ARGUMENTS)
        if (value := constants.get(abi.PARAMETER_PREFIX + name)) is None:
            block, _, agent_index = builder.function.args
            position = block, agent_index, layout.get_parameter_row(index)
            get_setting = partial(emit_setting_call, builder)
            builder.ret(abi.emit_parameter_load(builder, get_setting, position, llvm_type))
        else:
            builder.ret(make_constant(value, value_type, target.lane_count))


def generate_module(
    target: Target,
    program: Program,
    constants: Mapping[str, float],
    placements: Sequence[Placement] = (),
) -> Any:
    module, addresses = ir.Module(), AddressEmitter(placements, constants)
    types = {name: get_vector_type(t, target.lane_count) for name, t in ELEMENT_TYPES.items()}
    settings = {abi.SETTING_PREFIX + n: v for n, v in derive_fixed_settings(program).items()}
    _define_constants(module, target, program, {**constants, **settings})
    if target.is_gpu:
        block_size = int(constants.get(abi.SETTING_PREFIX + "block_size", 0))
        threads.define_field_addresses(module, addresses)
        threads.define_thread_function(module, target, addresses, placements, block_size)
    rules = {
        r: (inputs, program.build_checked_expression(r, {})) for r, inputs in RULE_INPUTS.items()
    }
    uniform_split_test = to_float(build_uniform_split_test(program))
    rules[UNIFORM_SPLIT_TEST] = RULE_INPUTS["score_split"], uniform_split_test
    for rule, (inputs, expression) in rules.items():
        argument_types = [*AGENT_ARGUMENTS, *(types[t] for t in inputs.values())]
        builder = define_function(
            module, abi.RULE_PREFIX + rule, types[get_value_type(expression)], argument_types
        )
        builder.ret(
            _FunctionBody(builder, target, program, addresses, list(inputs)).emitter.emit(
                expression
            )
        )
    for index, (name, (inputs, result_type)) in enumerate(ENTRY_POINTS.items()):
        argument_types = [*AGENT_ARGUMENTS, *(types[t] for t in inputs.values())]
        outputs = ir.LiteralStructType(
            [types[t] for t in (result_type, BOOL_TYPE, INT_TYPE, INT_TYPE)]
        )
        builder = define_function(module, abi.WORLD_PREFIX + name, outputs, argument_types)
        body, result = (
            _FunctionBody(builder, target, program, addresses, list(inputs)),
            outputs(ir.Undefined),
        )
        for position, value in enumerate(
            body.emit_procedure(program.world.procedures[name], index)
        ):
            result = builder.insert_value(result, value, position)
        builder.ret(result)
    return module
