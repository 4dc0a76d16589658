import numpy as np
import pytest

from agreement import ENTRIES, MATRICES, assert_agrees

UNARY = (
    "negative abs sign square sqrt cbrt reciprocal exp exp2 expm1 log log2 log10 log1p sin cos tan "
    "arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh floor ceil trunc rint"
)
BINARY = (
    "add subtract multiply divide power maximum minimum logaddexp logaddexp2 hypot arctan2 "
    "copysign heaviside greater greater_equal less less_equal equal not_equal logical_and "
    "logical_or logical_xor"
)
WHOLE = [
    "a.sum(0) + b.mean(1) + a.prod(1) + a.max(0) + b.min()",
    "a @ b + np.dot(a, b.T) + np.einsum('ij,kj->ik', a, b) + np.outer(a[0], b[1])",
    "np.cumsum(a, 1) + np.cumprod(b, 0) + np.logaddexp.reduce(a, 0)",
    "np.sort(a, 1) + np.argsort(b, 0) + a.argmax(1) + np.take_along_axis(a, b.argsort(1), 1)",
    "np.linalg.norm(a, axis=1) + np.var(b, 0) + np.std(a, axis=1, ddof=1)",
    "np.where(a > b, a, 2 * b) + np.clip(a, -1, 1) + np.concatenate([a[2:], b[:2]]).T",
    "np.array([row.sum() for row in a]) * np.mean([a, b]) + a[a > 0].sum() + np.trace(b)",
    "np.average(a, 0, b * b) + np.diff(a).sum(1) + np.diag(b) + np.tril(a).sum(0)",
]


@pytest.mark.parametrize("name", UNARY.split())
def test_functions_of_one_argument(name):
    assert_agrees("numpy", lambda a, b: getattr(np, name)(a), ENTRIES)


@pytest.mark.parametrize("name", BINARY.split())
def test_functions_of_two(name):
    assert_agrees("numpy", lambda a, b: getattr(np, name)(a, b) * 1.0, ENTRIES)


@pytest.mark.parametrize("code", WHOLE)
def test_functions_of_arrays(code):
    assert_agrees("numpy", eval(f"lambda a, b: {code}"), MATRICES)
