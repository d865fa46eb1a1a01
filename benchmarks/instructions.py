"""Count the kernel's x86 instructions by single-stepping it: `python -m benchmarks.instructions`.

Needs gdb, which runs this file too, but no hardware performance counters.
"""

import ctypes
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

START_STEP, STEP_COUNT, RUN_COUNT, AGENT_COUNT = 32_001, 16, 1024, 5
MOVE_PATTERN = re.compile(r"vmov[a-z0-9]* +([xyz]mm\d+,)?[XYZ]MMWORD")


def count_instructions(gdb):
    """Step from the address in $ENTRY_FILE until the kernel returns, and print the counts."""
    for command in ("set disassembly-flavor intel", "run"):
        gdb.execute(command, to_string=True)
    for command in (f"break *{Path(os.environ['ENTRY_FILE']).read_text()}", "continue"):
        gdb.execute(command, to_string=True)
    counts, entry_stack_pointer, decoded = Counter(), int(gdb.parse_and_eval("$sp")), {}
    while int(gdb.parse_and_eval("$sp")) <= entry_stack_pointer:
        frame = gdb.selected_frame()
        if (address := frame.pc()) not in decoded:
            decoded[address] = frame.architecture().disassemble(address)[0]["asm"]
        text = decoded[address]
        is_store = bool(re.match(r"\w+ +[XYZ]MMWORD", text))
        counts["instructions"] += 1
        is_move = MOVE_PATTERN.match(text)
        counts["vector operations"] += bool(re.search("[xyz]mm", text)) and not is_move
        counts["vector loads"] += "MMWORD" in text and not is_store
        counts["vector stores"] += is_store
        gdb.execute("stepi", to_string=True)
    print("COUNTS", dict(counts))


def run_traced_kernel(preset):
    """Advance a batch, trap into gdb, and then advance its median block by STEP_COUNT steps."""
    import numpy as np

    from benchmarks.kernel_worker import create_current_runner
    from fastlex.model.parameters import BASE_PRESETS

    parameters = BASE_PRESETS[preset] | {"agents": AGENT_COUNT, "steps": 10**5, "bin": 10**5}
    engine = create_current_runner(parameters, np.arange(RUN_COUNT), []).engine
    engine.advance(START_STEP // 2)
    engine.sort_lanes()
    kernel = engine.registry.get_fastest_kernel(engine._kernel_specs)
    block = engine.state.buffer[len(engine.state.buffer) // 2]
    arguments = block.ctypes.data, engine._addresses[1], 1  # state, header and block count
    kernel(*arguments, START_STEP)
    Path(os.environ["ENTRY_FILE"]).write_text(str(ctypes.cast(kernel, ctypes.c_void_p).value))
    os.kill(os.getpid(), signal.SIGTRAP)
    kernel(*arguments, START_STEP + STEP_COUNT)


def main():
    from ast import literal_eval

    from benchmarks import tables
    from fastlex.model.parameters import BASE_PRESETS

    rows = {}
    for preset in BASE_PRESETS:
        command = ["gdb", "-batch", "-x", __file__, "--args", sys.executable]
        command += ["-m", "benchmarks.instructions", preset]
        with tempfile.NamedTemporaryFile() as entry:
            environment = os.environ | {"ENTRY_FILE": entry.name}
            stdout = subprocess.run(command, env=environment, capture_output=True, text=True).stdout
        counts = literal_eval(re.search(r"COUNTS (.*)", stdout)[1])
        for name, count in counts.items():
            rows.setdefault(name, {})[preset] = f"{count / STEP_COUNT / AGENT_COUNT:,.0f}"
    tables.publish_table("instructions", rows)
    print(tables.format_markdown(rows))


if "gdb" in sys.modules:
    count_instructions(sys.modules["gdb"])
elif sys.argv[1:]:
    run_traced_kernel(sys.argv[1])
else:
    main()
