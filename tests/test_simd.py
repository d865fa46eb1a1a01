"""SIMD exp, log and power against Python's math, and type promotion in SIMD operations."""

import math

import numba
import numpy as np
import pytest

from fastlex.kernels.simd import broadcast, elementary, where
from fastlex.kernels.simd.functions import extract_lane, float_to_bits

SPECIAL = [0, 1e-45, 1e-38, 0.5, 1 - 2**-24, 1, 1 + 2**-23, 2, 3, 88.72, 88.73, 103.9, 104, 3.4e38]
SPECIAL = np.float32([*SPECIAL, *(-x for x in SPECIAL[1:]), math.inf, -math.inf, math.nan])
RANDOM_FLOATS = (
    np.random.default_rng(0).integers(2**32, size=20_000, dtype=np.uint32).view(np.float32)
)


@numba.njit
def compute_exp_log_power(xs, ys):
    result_bits = np.empty((3, len(xs)), np.int32)
    for i in range(len(xs)):
        x, y = broadcast(xs[i]), broadcast(ys[i])
        for row, value in enumerate((elementary.exp(x), elementary.log(x), elementary.power(x, y))):
            result_bits[row, i] = extract_lane(float_to_bits(value), 0)
    return result_bits.view(np.float32)


def compute_reference(function, fallback, *arguments):
    """Return `function` rounded to float32 or, where it raises, the IEEE result of `fallback`."""

    def evaluate(*numbers):
        try:
            return function(*numbers)
        except ValueError, OverflowError:
            return fallback(*numbers)

    with np.errstate(all="ignore"):
        return np.float32(
            list(map(evaluate, *(values.tolist() for values in arguments), strict=True))
        )


def test_exp_and_log_are_correctly_rounded():
    rng = np.random.default_rng(1)
    xs = np.float32(
        [*SPECIAL, *RANDOM_FLOATS, *rng.uniform(-110, 95, 20_000), *rng.normal(1, 1e-3, 5000)]
    )
    exps, logs, _ = compute_exp_log_power(xs, xs)
    np.testing.assert_array_equal(exps, compute_reference(math.exp, np.exp, xs))
    np.testing.assert_array_equal(logs, compute_reference(math.log, np.log, xs))


def test_powers_are_correctly_rounded():
    rng = np.random.default_rng(2)
    special = [values.ravel() for values in np.meshgrid(SPECIAL, SPECIAL)]
    xs = np.float32(
        [*special[0], *RANDOM_FLOATS, *rng.uniform(0, 2, 20_000), *rng.uniform(-3, 3, 5000)]
    )
    integers = rng.choice([*range(-40, 1), 101, 102, 2**24 + 2], 5000)
    ys = np.float32([*special[1], *rng.normal(0, 1, 20_000), *rng.normal(0, 30, 20_000), *integers])
    is_general_case = ~np.isin(ys, range(1, 101))
    xs, ys = xs[is_general_case], ys[is_general_case]
    expected = compute_reference(math.pow, np.power, xs, ys)
    np.testing.assert_array_equal(compute_exp_log_power(xs, ys)[2], expected)


@pytest.mark.parametrize("exponent", [1, 2, 3, 40, 100])
def test_small_integer_power_is_repeated_multiplication(exponent):
    xs = np.float32([*SPECIAL, *np.random.default_rng(3).uniform(-2, 2, 1000)])
    with np.errstate(all="ignore"):
        expected = math.prod([xs] * exponent)
    np.testing.assert_array_equal(
        compute_exp_log_power(xs, np.full_like(xs, exponent))[2], expected
    )


def test_where_promotes_int_and_float_scalars_to_float():
    choose = numba.njit(lambda test: extract_lane(float_to_bits(where(broadcast(test), 1, 0.5)), 0))
    assert np.int32([choose(True), choose(False)]).view(np.float32).tolist() == [1, 0.5]


@pytest.mark.parametrize(
    "mixed",
    [
        lambda n: extract_lane(where(broadcast(n) > 0, broadcast(n), 0.5), 0),
        lambda n: extract_lane(broadcast(n) * 0.5, 0),
        lambda n: extract_lane(0.5, n),
    ],
    ids=["choice", "product", "argument"],
)
def test_float_scalar_is_rejected_with_integer_vectors(mixed):
    with pytest.raises((numba.TypingError, TypeError), match="float64"):
        numba.njit(mixed)(1)
