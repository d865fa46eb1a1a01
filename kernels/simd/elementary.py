"""exp, log and power from basic arithmetic, because C libraries differ in the last bit.

They compute in float64, so the result is the nearest float32 in all but about one case in 10**8.
"""

import math
from typing import Any

from fastlex.kernels.simd.functions import (
    absolute,
    any_of,
    bits_to_float,
    broadcast,
    float_to_bits,
    reduce_max,
    round_to_float32,
    to_float32,
    to_float64,
    to_int32,
    where,
)
from fastlex.kernels.simd.jit import jit_inline, jit_noinline

LN_2_HIGH, LN_2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10
INVERSE_FACTORIALS = tuple(1 / math.factorial(n) for n in range(1, 13))
INVERSE_ODDS = tuple(1 / odd for odd in range(3, 27, 2))
ROUNDING_CONSTANT = 1.5 * 2**23  # adding it rounds a float32 to an integer
MAX_FACTOR_COUNT = 100


@jit_inline
def _evaluate_cubic(x: Any, terms: Any, first: int) -> Any:
    return terms[first] + terms[first + 1] * x + (terms[first + 2] + terms[first + 3] * x) * (x * x)


@jit_inline
def _evaluate_series(x: Any, terms: Any) -> Any:
    """Return 1 + sum(terms[n] * x ** (n + 1)) for 12 terms, by Estrin's scheme (low latency)."""
    fourth = (x * x) * (x * x)
    higher = _evaluate_cubic(x, terms, 4) + _evaluate_cubic(x, terms, 8) * fourth
    return 1.0 + x * (_evaluate_cubic(x, terms, 0) + higher * fourth)


@jit_inline
def _compute_power_of_two(exponent: Any) -> Any:
    return to_float64(bits_to_float(exponent + 127 << 23))


@jit_inline
def _exp_float64(x: Any) -> Any:
    x_float32 = round_to_float32(x)
    shifted = x_float32 * 1.442695 + ROUNDING_CONSTANT
    binary_exponent, exponent = (
        to_float64(shifted - ROUNDING_CONSTANT),
        float_to_bits(shifted) - float_to_bits(broadcast(ROUNDING_CONSTANT)),
    )
    half = (exponent + 256 >> 1) - 128
    series = _evaluate_series(
        x - binary_exponent * LN_2_HIGH - binary_exponent * LN_2_LOW, INVERSE_FACTORIALS
    )
    regular = round_to_float32(
        series * (_compute_power_of_two(half) * _compute_power_of_two(exponent - half))
    )
    # Bounding the result instead of the argument shortens the dependency chain.
    return where(x_float32 > 100.0, math.inf, where(x_float32 < -110.0, 0.0, regular))


@jit_inline
def _log_float64(x: Any) -> Any:
    is_tiny = x < 2.0**-100
    bits = float_to_bits(where(is_tiny, x * 2.0**64, x))
    biased = bits + 0x004AFB0D >> 23  # the mantissa is then between sqrt(1/2) and sqrt(2)
    mantissa = to_float64(bits_to_float(bits - (biased - 127 << 23)))
    binary_exponent = to_float64(to_float32(biased - where(is_tiny, 127 + 64, 127)))
    z = (mantissa - 1.0) / (mantissa + 1.0)
    regular = binary_exponent * LN_2_HIGH + (
        binary_exponent * LN_2_LOW + 2.0 * z * _evaluate_series(z * z, INVERSE_ODDS)
    )
    special = where(x == 0.0, -math.inf, where(x > 0.0, x, math.nan))
    return where((x > 0.0) & (x < math.inf), regular, to_float64(special))


@jit_inline
def exp(x: Any) -> Any:
    return _exp_float64(to_float64(x))


@jit_inline
def log(x: Any) -> Any:
    return round_to_float32(_log_float64(x))


@jit_noinline
def _compute_general_power(base: Any, exponent: Any) -> Any:
    magnitude = _exp_float64(_log_float64(absolute(base)) * to_float64(exponent))
    int_exponent = to_int32(where(absolute(exponent) < 2.0**24, exponent, 0.0))
    fractional = (to_float32(int_exponent) != exponent) & (absolute(exponent) < 2.0**24)
    signed = where(
        fractional & (base > -math.inf),
        math.nan,
        where(~fractional & (int_exponent & 1 != 0), 0.0 - magnitude, magnitude),
    )
    is_one = (exponent == 0.0) | (base == 1.0) | (base == -1.0) & (absolute(exponent) == math.inf)
    return where(is_one, 1.0, where(base < 0.0, signed, magnitude))


@jit_inline
def power(base: Any, exponent: Any) -> Any:
    """Return `base ** exponent`. Integer exponents from 1 to MAX_FACTOR_COUNT multiply in order."""
    factor_count = to_int32(
        where((exponent >= 1.0) & (exponent <= MAX_FACTOR_COUNT), exponent, 1.0)
    )
    result = where(factor_count > 1, base * base, base)
    for count in range(2, reduce_max(factor_count)):
        result = where(factor_count > count, result * base, result)
    if any_of(to_float32(factor_count) != exponent):
        result = where(
            to_float32(factor_count) != exponent, _compute_general_power(base, exponent), result
        )
    return result
