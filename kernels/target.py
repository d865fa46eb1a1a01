"""Descriptions of the hardware and the parameter set that a kernel is compiled for."""

import json
import os
from dataclasses import asdict, dataclass

# Compiled modules read the target when they are imported, so each build has its own process.
TARGET_VARIABLE = "FASTLEX_BUILD_TARGET"
WARP_SIZE, MAX_BLOCK_SIZE = 32, 512  # threads
ENTRY_SYMBOL = "fastlex_advance"


@dataclass(frozen=True)
class Processor:
    """An LLVM target triple, processor name and feature string."""

    triple: str
    name: str
    features: str

    @property
    def is_gpu(self) -> bool:
        return self.triple.startswith("nvptx")


@dataclass(frozen=True)
class Target:
    """The vector shape, and the names of the parameters and measures that the model can use.

    Attributes
    ----------
    lane_count
        Elements per vector value. It is 1 on a GPU, where a thread is a lane.
    is_gpu
        Whether the model is compiled for the threads of a GPU.
    avx512
        Whether mask registers and the compress instruction are available.
    float_parameters, int_parameters
        Parameters that can differ between the runs of a batch.
    agent_parameters
        Those of them that can differ between the agents of a run.
    shared_parameters
        Integer parameters that have one value per batch.
    """

    lane_count: int = 1
    is_gpu: bool = False
    avx512: bool = False
    float_parameters: tuple[str, ...] = ()
    int_parameters: tuple[str, ...] = ()
    agent_parameters: tuple[str, ...] = ()
    shared_parameters: tuple[str, ...] = ()
    measures: tuple[str, ...] = ()

    @property
    def lane_parameters(self) -> tuple[str, ...]:
        return (*self.float_parameters, *self.int_parameters)

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_environment(cls) -> Target:
        return cls(**json.loads(os.environ.get(TARGET_VARIABLE, "{}")))
