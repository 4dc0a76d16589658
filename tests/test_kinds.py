"""The contract's definition of each kind, on float32 points just either side of it."""

import math

import pytest

from lossprobe.functions import DEFAULT_FUNCTION
from lossprobe.scoring.judging import judge
from lossprobe.scoring.target import Target
from lossprobe_references.formats import FLOAT32

TARGET = Target(DEFAULT_FUNCTION, DEFAULT_FUNCTION.params({}), "value", FLOAT32)
TAIL = math.exp(-40)  # the loss at x=40, z=1; its ULP is 2^-81


@pytest.mark.parametrize(
    ("x", "z", "got", "kind"),
    [
        (40, 1, TAIL + 9.9 * 2**-81, "ok"),
        (40, 1, TAIL + 10.1 * 2**-81, "lost-digits"),
        (40, 1, 0, "lost-digits"),
        (40, 1, 9.9 * 2**-23, "lost-digits"),
        (40, 1, 10.1 * 2**-23, "wrong-value"),
        (40, 1, -TAIL, "out-of-range"),
        # A soft label's leverage is 40 z, whose ULP is 2^-18.
        (40, 1 - 2**-10, 40 * 2**-10 + 9.9 * 2**-18, "lost-digits"),
        (40, 1 - 2**-10, 40 * 2**-10 + 10.1 * 2**-18, "wrong-value"),
        (87.3, 1, 0, "lost-digits"),
        (87.4, 1, 0, "flush-to-zero"),
        (104, 1, 0, "ok"),
        (1e-40, 1, 0.7, "wrong-value"),
        (100, 0, math.inf, "overflow"),
        (100, 0, math.nan, "nan"),
        (math.inf, 0, math.inf, "ok"),
        (math.inf, 1, math.nan, "infinite-input"),
        (math.nan, 1, math.nan, "ok"),
        (math.nan, 1, 0, "swallowed-nan"),
    ],
)
def test_kind(x, z, got, kind):
    assert judge(TARGET, float(x), float(z), float(got)).kind.label == kind
