"""Extensions through Numba's undocumented API. Check them before allowing a new Numba release."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, imputils
from numba.core.typeconv import Conversion
from numba.core.typing import templates

intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic
allocate_on_stack = cgutils.alloca_once
declare_function = cgutils.get_or_insert_function
make_struct = cgutils.make_anonymous_struct
unpack_struct = cgutils.unpack_tuple
SAFE_CONVERSION = Conversion.safe
_models: Any = extending.models


def define_representation(type_class: type) -> None:
    """Represent each instance of a Numba type class by its attribute `llvm_type`."""
    extending.register_model(type_class)(
        lambda manager, value_type: _models.PrimitiveModel(
            manager, value_type, value_type.llvm_type
        )
    )


def define_operator(
    operator: Any,
    operand_classes: Sequence[tuple[type, ...]],
    get_signature: Callable[..., Any],
    emit: Callable[..., Any],
) -> None:
    """`get_signature(*types)` returns None for operands that the definition does not cover."""

    def generic(_: Any, operand_types: Any, __: Any) -> Any:
        return get_signature(*operand_types)

    templates.infer_global(operator)(
        type("Operator", (templates.AbstractTemplate,), {"generic": generic})
    )
    for classes in operand_classes:
        extending.lower_builtin(operator, *classes)(emit)


def define_attributes(
    type_class: type,
    get_type: Callable[[Any, str], Any],
    emit_load: Callable[..., Any],
    emit_store: Callable[..., None],
) -> None:
    """Define reading and assigning of all attributes for which `get_type` returns a type."""
    members = {"key": type_class, "generic_resolve": staticmethod(get_type)}
    templates.infer_getattr(type("Attributes", (templates.AttributeTemplate,), members))
    imputils.lower_getattr_generic(type_class)(emit_load)
    imputils.lower_setattr_generic(type_class)(emit_store)


def ignore_literal_arguments(dispatcher: Any) -> None:
    """Stop Numba from compiling a function again for each constant argument. LLVM folds them."""
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: resolve(tuple(map(types.unliteral, args)), kws)


class _MapIterator(types.SimpleIteratorType):
    def __init__(self, name: str, function: Any, signature: Any, arguments_type: Any) -> None:
        self.function, self.signature, self.arguments_type = function, signature, arguments_type
        super().__init__(f"iter({name})", signature.return_type)


class _MappedRange(types.SimpleIterableType):
    def __init__(self, function: Any, signature: Any, arguments_type: Any) -> None:
        name, self.arguments_type = f"map({function}, {arguments_type})", arguments_type
        super().__init__(name, _MapIterator(name, function, signature, arguments_type))


def _define_members(type_class: type, **members: Any) -> None:
    extending.register_model(type_class)(
        lambda manager, value_type: _models.StructModel(
            manager, value_type, [("arguments", value_type.arguments_type), *members.items()]
        )
    )


_define_members(_MappedRange, start=types.int64, stop=types.int64)
_define_members(_MapIterator, counter=types.EphemeralPointer(types.int64), stop=types.int64)
for _name in ("start", "stop"):
    extending.make_attribute_wrapper(_MappedRange, _name, _name)


@intrinsic
def map_range(typing_context: Any, function: Any, arguments: Any, start: Any, stop: Any) -> Any:
    """Return an iterable of `function(*arguments, i) for i in range(start, stop)`.

    It compiles to a plain loop, can be iterated repeatedly, and has `start` and `stop`.
    """
    arguments = types.BaseTuple.from_types(list(map(types.unliteral, arguments)))
    signature = function.get_call_type(typing_context, (*arguments, types.int64), {})
    result_type = _MappedRange(function, signature, arguments)

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return make_struct(builder, values[1:])

    return result_type(function, arguments, types.int64, types.int64), emit


@extending.lower_builtin("getiter", _MappedRange)
def _emit_iter(_: Any, builder: Any, __: Any, values: Any) -> Any:
    arguments, start, stop = unpack_struct(builder, values[0])
    return make_struct(builder, [arguments, cgutils.alloca_once_value(builder, start), stop])


@extending.lower_builtin("iternext", _MapIterator)
@imputils.iternext_impl(imputils.RefType.UNTRACKED)
def _emit_next(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    iterator_type, (arguments, counter, stop) = signature.args[0], unpack_struct(builder, values[0])
    index = builder.load(counter)
    is_valid = builder.icmp_signed("<", index, stop)
    result.set_valid(is_valid)
    # Numba's default of null would leave pointers in phi nodes, which keeps their data in memory.
    result.yield_(context.get_value_type(iterator_type.yield_type)(ir.Undefined))
    with builder.if_then(is_valid):
        emit_call = context.get_function(iterator_type.function, iterator_type.signature)
        result.yield_(emit_call(builder, [*unpack_struct(builder, arguments), index]))
        builder.store(builder.add(index, index.type(1), flags=["nsw"]), counter)
