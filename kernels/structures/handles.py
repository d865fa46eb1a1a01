"""The members of a handle (see records.py) that are the same on every device.

vector_handles.py and thread_handles.py add members that locate a record, and generate addresses.
"""

from typing import Any

from fastlex.kernels import abi
from fastlex.kernels.simd.vectors import I64, emit_call

BLOCK, HEADER, INDEX = range(3)  # a run's index is its `subset_index`
COMMON_MEMBER_TYPES = [abi.CELL_POINTER, abi.HEADER_POINTER, I64]


def emit_setting(builder: Any, handle: Any, name: str) -> Any:
    """Call the setting's function, which compiler/codegen.py defines as a load or a constant."""
    header = builder.extract_value(handle, HEADER)
    return emit_call(builder, abi.SETTING_PREFIX + name, I64, [header])


def emit_agent_arguments(builder: Any, agent: Any) -> list[Any]:
    """Return the first arguments of a linked function: the block, the header and the index."""
    return [builder.extract_value(agent, member) for member in (BLOCK, HEADER, INDEX)]
