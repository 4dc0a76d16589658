"""Near the budget, a default float32 run gives the verdict of a sweep."""

import numpy as np
import pytest

import lossprobe
from helpers import only


def tf_formula(x, z):
    return np.maximum(x, 0) - x * z + np.log1p(np.exp(-np.abs(x)))


def early_tail(start):
    def loss(x, z):
        tail = np.exp(-np.abs(x))
        bend = np.where(np.abs(x) > start, tail, np.log1p(tail))
        return np.where(x > 0, 1 - z, z) * np.abs(x) + bend

    return loss


def needle(ulps):
    """Up to 8.5 ULP over two binades, and `ulps` at one float in them."""

    def loss(x, z):
        wide = x.astype(float)
        exact = np.log1p(np.exp(-np.abs(wide))) + np.where(x > 0, 1 - z, z) * np.abs(wide)
        rounded, noise = exact.astype(np.float32), x.view(np.uint32) % 9
        steps = np.where(x == np.float32(5.4321), ulps, noise * ((x > 2) & (x < 8)))
        return (rounded.view(np.uint32) - steps.astype(np.uint32)).view(np.float32)

    return loss


CLOSE_CALLS = {
    "cancels": (tf_formula, 0.9),
    "cancels more": (tf_formula, 0.92),
    "tail just late enough": (early_tail(13.75), 1),
    "tail just too soon": (early_tail(13.6), 1),
    "needle under": (needle(9), 0),
    "needle over": (needle(11), 0),
}


@pytest.mark.parametrize(("loss", "label"), CLOSE_CALLS.values(), ids=CLOSE_CALLS)
@pytest.mark.slow
def test_a_true_maximum_between_8_and_13_ulp_gets_the_exhaustive_verdict(loss, label):
    options = {"function": "bce-logits", "dtype": "float32", "labels": label}
    # Each has its largest error in this range.
    swept = only(lossprobe.compare(loss, logits="0.5:32", exhaustive=True, **options))
    searched = only(lossprobe.compare(loss, **options))
    assert 8 <= swept.max_ulp <= 13
    assert (searched.coverage, searched.verdict) == ("search", swept.verdict)


def test_the_needle_is_found_by_the_sweep_and_points_rules_that_out():
    result = only(lossprobe.compare(needle(11), dtype="float32", labels=0, points=1 << 20))
    assert (result.verdict, result.points <= 1 << 20) == ("accurate", True)
