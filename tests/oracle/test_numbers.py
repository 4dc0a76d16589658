"""The oracle's number types, one operation at a time, against mpmath."""

import operator

import mpmath
import numba
import numpy as np
import pytest

from lossprobe.oracle.double_double import DoubleDouble, two_sum
from lossprobe.oracle.dual import Dual
from lossprobe.oracle.jit import vectorise
from lossprobe.oracle.lanes import WIDTH
from lossprobe.oracle.wide import Wide

pytestmark = pytest.mark.quick
mp = mpmath.mp.clone()
mp.prec = 300
COUNT = 8 * WIDTH


def run(compute, *columns):
    """`compute` takes a `Lanes` for each column, and returns several. Gives their values."""

    def trace(outputs, *inputs):
        with inputs[0].each() as at:
            results = compute(*(column.load(at) for column in inputs))
            for index, result in enumerate(results):
                outputs.store(outputs.builder.add(at, at.type(index * COUNT)), result)

    traced, outputs = vectorise(trace), np.full((8, COUNT), np.nan)
    numba.njit(lambda *arrays: traced(arrays))(outputs.ravel(), *columns)
    return outputs


def spread(seed, low, high, signed=True):
    """Even in the exponent."""
    rng = np.random.default_rng(seed)
    sizes = np.ldexp(rng.uniform(1, 2, COUNT), rng.integers(low, high, COUNT))
    return sizes * rng.choice([-1, 1], COUNT) if signed else sizes


def parts(number):
    return *number.digits, number.exponent


def total(head, tail, exponent=0):
    return mp.ldexp(mp.mpf(head) + tail, int(exponent))


def test_two_sum_is_exact():
    a, b = spread(0, -60, 60), spread(1, -60, 60)
    heads, tails, *_ = run(two_sum, a, b)
    assert [*map(total, heads, tails, strict=True)] == [*map(total, a, b, strict=True)]
    assert np.array_equal(heads, a + b)


@pytest.mark.parametrize(
    ("method", "exact"),
    [("plus", operator.add), ("times", operator.mul), ("over", operator.truediv)],
)
def test_double_doubles_keep_a_hundred_bits(method, exact):
    a, b = spread(2, -30, 30), spread(3, -30, 30)
    columns = a, a * spread(4, -60, -54), b, b * spread(5, -60, -54)
    got = run(lambda *c: getattr(DoubleDouble(*c[:2]), method)(DoubleDouble(*c[2:])), *columns)
    for row, head, tail in zip(np.transpose(columns).tolist(), *got[:2], strict=True):
        left, right = total(*row[:2]), total(*row[2:])
        scale = max(abs(left), abs(right)) if method == "plus" else abs(exact(left, right))
        assert abs(total(head, tail) - exact(left, right)) < scale * 2.0**-100


@pytest.mark.parametrize("exact", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_wide_arithmetic_goes_beyond_both_ends_of_float64(exact):
    a, b = spread(6, -1074, 1023), spread(7, -1074, 1023)
    b[::4] = a[::4] * spread(8, -40, 0)[::4]  # near enough for a sum to need both
    b[b == 0], a[:2] = 5e-324, 0
    got = run(lambda a, b: parts(exact(Wide.of(a), Wide.of(b))), a, b)
    for left, right, *result in zip(map(mp.mpf, a), map(mp.mpf, b), *got[:3], strict=True):
        assert abs(total(*result) - exact(left, right)) <= abs(exact(left, right)) * 2.0**-100


UNARY = {
    "exp": spread(9, -80, 9),
    "log": spread(10, -1000, 1000, False),
    "log1p": spread(11, -900, 200, False),
}
UNARY["log"][:32] = 1 + spread(12, -52, -2)[:32]
UNARY["log1p"][:32] = -spread(13, -30, -1, False)[:32]


@pytest.mark.parametrize("name", UNARY)
def test_wide_functions_keep_seventy_bits(name):
    got = run(lambda x: parts(getattr(Wide.of(x), name)()), UNARY[name])
    for x, *result in zip(UNARY[name].tolist(), *got[:3], strict=True):
        assert abs(total(*result) / getattr(mp, name)(x) - 1) < 2.0**-69


@pytest.mark.parametrize("name", UNARY)
def test_lanes_functions_are_within_a_few_ulps(name):
    x = np.clip(UNARY[name], -600, 600 if name == "exp" else np.inf)
    got, *_ = run(lambda x: [getattr(x, name)()], x)
    for argument, result in zip(x.tolist(), got, strict=True):
        assert abs(result / getattr(mp, name)(argument) - 1) < 2.0**-50


def test_a_wide_number_rounds_back_to_its_float():
    x = np.append(spread(14, -1074, 1023)[4:], [0, 5e-324, np.finfo(float).max, -(2.0**-1022)])
    assert np.array_equal(run(lambda x: [Wide.of(x).rounded()], x)[0], x)


def test_zero_times_an_infinite_input_is_zero_and_anything_else_overflows():
    z = np.resize([0, 5e-324], COUNT)
    got, *_ = run(lambda x, z: [(Wide.of(x).of_input(x) * z).rounded()], np.full(COUNT, np.inf), z)
    assert np.array_equal(got, np.resize([0, np.inf], COUNT))


def test_a_dual_number_carries_the_derivative_of_every_operation():
    def formula(x, exp, log, log1p):
        return abs(log(3 + x * x) - exp(-x) / (2 + exp(x))) * log1p(exp(x)) - 1 / x

    def traced(x):
        result = formula(Dual(Wide.of(x), Wide.of(x).like(1)), Dual.exp, Dual.log, Dual.log1p)
        return *parts(result.value), *parts(result.slope)

    x = spread(15, -6, 4)
    for at, *result in zip(map(mp.mpf, x), *run(traced, x)[:6], strict=True):
        exact = lambda x: formula(x, mp.exp, mp.log, mp.log1p)  # noqa: E731
        assert abs(total(*result[:3]) / exact(at) - 1) < 2.0**-60
        assert abs(total(*result[3:]) / mp.diff(exact, at) - 1) < 2.0**-60
