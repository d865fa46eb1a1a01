"""A Numba extension for vector values: one number per lane.

A lane is one element of a vector register on a CPU, or one thread on a GPU. Lanes cannot branch
separately, so code uses `where(mask, a, b)` for `if`, and `&`, `|`, `~` for `and`, `or`, `not`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastlex.kernels.simd.functions import (
    absolute,
    any_of,
    broadcast,
    count_bits,
    extract_lane,
    find_first_lane,
    find_lowest_bit,
    gather,
    get_lane_indices,
    has_lane,
    mask_to_float,
    mask_to_int,
    maximum,
    optimization_barrier,
    reduce_max,
    reduce_min,
    reduce_or,
    reduce_sum,
    scatter,
    shift_left_or_zero,
    sqrt,
    to_float32,
    to_int32,
    where,
)
from fastlex.kernels.simd.jit import LANE_COUNT, TARGET, jit_inline, jit_noinline
from fastlex.kernels.simd.numba_internals import map_range

# Annotations for types that exist only in compiled code
type Floats = Any  # float32 per lane
type Ints = Any  # int32 per lane
type Mask = Any  # bool per lane
type Function = Callable[..., Any]  # a compiled function, passed as an argument and inlined

# Scalar indices are int64 throughout, so that Numba compiles each function once.
to_index: Callable[[Any], Any] = np.int64
