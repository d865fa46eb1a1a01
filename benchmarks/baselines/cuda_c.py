"""Building and timing agent_kernel.cu, the hand-written GPU baseline of the two base presets."""

import re
import subprocess
import tempfile
from pathlib import Path

from fastlex.model.parameters import BASE_PRESETS

SOURCE = Path(__file__).with_name("agent_kernel.cu")
NVCC_COMMAND = ["nvcc", "-O3", "-std=c++17", "-arch=native", "-fmad=false", "-w"]
CONSTANT_NAMES = {"invention": "INVENTION_WEIGHT", "guess_tolerance": "TOLERANCE"}


def format_header(parameters):
    return "\n".join(
        f"constexpr {'float' if isinstance(value, float) else 'int'} "
        f"{CONSTANT_NAMES.get(name, name.upper())} = {value + 0};"
        for name, value in parameters.items()
    )


def measure_rate(preset, run_count, command=NVCC_COMMAND):
    """Return million agent-steps per second, of the kernel alone."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "parameters.h").write_text(format_header(BASE_PRESETS[preset]))
        program = Path(directory, "kernel")
        subprocess.run([*command, f"-I{directory}", SOURCE, "-o", program], check=True)
        arguments = [program, str(run_count), Path(directory, "records")]
        output = subprocess.run(arguments, check=True, capture_output=True, text=True).stdout
    return float(re.search(r"([\d.]+) million", output)[1])
