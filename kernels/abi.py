"""Symbol names and memory conventions shared by the translated model and the code linked to it."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

CELL_POINTER, HEADER_POINTER = ir.IntType(32).as_pointer(), ir.IntType(64).as_pointer()
SETTING_PREFIX, PARAMETER_PREFIX, RULE_PREFIX = "setting_", "parameter_", "rule_"
WORLD_PREFIX = "world_"
ADDRESS_PREFIX, THREAD_PREFIX = "address_", "thread_"  # only on a GPU
THREAD_INDEX_SYMBOL, SHUFFLE_SYMBOL, BARRIER_SYMBOL = (
    "thread_index",
    "thread_shuffle",
    "thread_barrier",
)
# Exports use Numba's calling convention: pointers for the result and an exception come first.
EXPORT_PREFIX = "export_"


def get_alignment(llvm_type: Any) -> int:
    """Return the alignment in bytes of a 32-bit scalar, or of a vector of them."""
    return 4 * getattr(llvm_type, "count", 1)


def set_tbaa_metadata(instruction: Any, field_name: str) -> Any:
    """Declare that a load or store aliases only accesses with the same `field_name`."""
    add_node = instruction.module.add_metadata
    type_node = add_node([field_name, add_node(["fastlex"]), ir.IntType(64)(0)])
    instruction.set_metadata("tbaa", add_node([type_node, type_node, ir.IntType(64)(0)]))
    return instruction


def emit_parameter_load(
    builder: Any, get_setting: Callable[[str], Any], position: tuple[Any, Any, int], llvm_type: Any
) -> Any:
    """Load a parameter. `position` is the block, an agent's index, and the row for index 0.

    Without `has_role_values`, all agents read the same row.
    """
    block, agent_index, row = position
    stride = builder.mul(get_setting("parameter_stride0"), get_setting("has_role_values"))
    first_offset = builder.mul(ir.IntType(64)(row), get_setting("block_size"))
    offset = builder.add(builder.mul(agent_index, stride), first_offset)
    address = builder.bitcast(builder.gep(block, [offset]), llvm_type.as_pointer())
    value = builder.load(address, align=get_alignment(llvm_type), typ=llvm_type)
    return set_tbaa_metadata(value, "parameter")


def emit_global_pointer(builder: Any, address: Any, pointer_type: Any) -> Any:
    """Convert an address in a GPU's global memory to a pointer, so that LLVM knows its space."""
    global_type = ir.PointerType(pointer_type.pointee, addrspace=1)
    return builder.addrspacecast(builder.inttoptr(address, global_type), pointer_type)
