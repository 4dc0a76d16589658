"""The contract's definition of each kind, on float32 points just either side of it."""

import math

import pytest

from lossprobe.catalog.functions import DEFAULT_FUNCTION, FUNCTIONS
from lossprobe.scoring.example import Example
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.judge import judge
from lossprobe_references.formats import FLOAT16, FLOAT32

pytestmark = pytest.mark.quick

TARGET = Expected(DEFAULT_FUNCTION, DEFAULT_FUNCTION.params({}), "value", FLOAT32)
TAIL = math.exp(-40)  # the loss at x=40, z=1; its ULP is 2^-81


@pytest.mark.parametrize(
    ("x", "z", "got", "kind"),
    [
        (40, 1, TAIL + 9.9 * 2**-81, "ok"),
        (40, 1, TAIL + 10.1 * 2**-81, "lost-digits"),
        (40, 1, 0, "lost-digits"),
        (40, 1, 0.99e-3, "lost-digits"),
        (40, 1, 1.01e-3, "wrong-value"),
        (40, 0, 40.0396, "lost-digits"),
        (40, 0, 40.0404, "wrong-value"),
        (40, 1, -TAIL, "out-of-range"),
        # A soft label is known to 2^-23, which moves this loss by 2^-10.
        (8192, 1 - 2**-14, 0.5 + 0.99e-3 + 2**-10, "lost-digits"),
        (8192, 1 - 2**-14, 0.5 + 1.01e-3 + 2**-10, "wrong-value"),
        (87.3, 1, 0, "lost-digits"),
        (87.4, 1, 0, "flush-to-zero"),
        (104, 1, 0, "ok"),
        (1e-40, 1, 0.7, "wrong-value"),
        (100, 0, math.inf, "overflow"),
        (100, 0, math.nan, "nan"),
        (math.inf, 0, math.inf, "ok"),
        (math.inf, 1, math.nan, "infinite-input"),
        (math.inf, 0, 16, "capped"),
        (math.inf, 1, 1, "wrong-value"),
        (math.nan, 1, math.nan, "ok"),
        (math.nan, 1, 0, "swallowed-nan"),
    ],
)
def test_kind(x, z, got, kind):
    assert judge(TARGET, Example.of(x, z), float(got)).kind.label == kind


def kind_of(name, quantity, format, x, z, got, **rest):
    expected = Expected(FUNCTIONS[name], FUNCTIONS[name].params({}), quantity, format, **rest)
    example = Example.of(*(x, z)[: len(expected.function.signature)])
    element = None if quantity == "value" or example.is_scalar else 0
    return judge(expected, example, got, element).kind.label


@pytest.mark.parametrize(
    ("name", "quantity", "x", "z", "got", "kind"),
    [
        # In 16 bits the bar is 10 ULP of 1, and one more of a gradient as it is returned.
        ("bce-logits", "value", 8.0, 1.0, 9.5 * 2**-10, "lost-digits"),
        ("bce-logits", "value", 8.0, 1.0, 11 * 2**-10, "wrong-value"),
        ("bce-logits", "grad", 40.0, 1.0, -10.5 * 2**-10, "wrong-value"),
        ("bce-logits", "grad", 1.0, 0.0, 0.7310586 + 10.4 * 2**-10, "lost-digits"),
        ("bce-logits", "grad", 1.0, 0.0, 0.7310586 + 10.8 * 2**-10, "wrong-value"),
        # Half an ULP of this probability moves its loss by a half.
        ("bce-probs", "value", 1 - 2**-10, 0.0, 10 * math.log(2) + 0.5, "lost-digits"),
        ("bce-probs", "value", 1 - 2**-10, 0.0, 10 * math.log(2) + 0.6, "wrong-value"),
        # The same row far from zero, where the logits themselves are known only to a quarter.
        ("softmax-ce", "value", (0.0, 0.0), (1.0, 0.0), 0.5, "wrong-value"),
        ("softmax-ce", "value", (1000.0, 1000.0), (1.0, 0.0), 0.5, "lost-digits"),
        ("softmax-ce", "grad", (0.0, 0.0), (1.0, 0.0), -0.4, "wrong-value"),
        ("softmax-ce", "grad", (1000.0, 1000.0), (1.0, 0.0), -0.4, "lost-digits"),
    ],
)
def test_what_is_material_in_float16(name, quantity, x, z, got, kind):
    assert kind_of(name, quantity, FLOAT16, x, z, got) == kind


@pytest.mark.parametrize(
    ("quantity", "p", "z", "got", "guarded", "unguarded"),
    [
        ("value", 1e-20, 1.0, -math.log(1e-7), "clipped", "wrong-value"),
        ("value", 1e-5, 1.0, -math.log(1e-5 + 1e-7), "clipped", "lost-digits"),
        ("value", 0.25, 1.0, 1.5, "wrong-value", "wrong-value"),
        ("grad", 1e-20, 1.0, 0.0, "clipped", "wrong-value"),
        ("grad", 1e-3, 1.0, 0.0, "wrong-value", "wrong-value"),
        ("value", 0.0, 0.0, -1e-7, "clipped", "out-of-range"),
        ("value", 0.0, 0.0, -1e-3, "out-of-range", "out-of-range"),
        ("value", 0.0, 0.0, math.nan, "nan", "nan"),
        ("value", 0.0, 1.0, 16.0, "capped", "capped"),
        ("value", 0.0, 1.0, math.nan, "undefined", "undefined"),
    ],
)
def test_a_guard_on_a_probability_excuses_its_own_effect_alone(
    quantity, p, z, got, guarded, unguarded
):
    kinds = [kind_of("bce-probs", quantity, FLOAT32, p, z, got, guard=each) for each in (1e-7, 0)]
    assert kinds == [guarded, unguarded]
