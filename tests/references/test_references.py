"""The mpmath references, against the textbook, MPFR, `mpmath.diff` and their own symmetries."""

import json
import math
import threading
from fractions import Fraction
from importlib import import_module

import gmpy2
import mpmath
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import ROOT
from lossprobe.catalog.functions import FUNCTIONS
from lossprobe_references import bce_logits, cross_entropy, softmax_ce, vectors
from lossprobe_references.formats import FLOAT16, FLOAT32, FLOAT64, FORMATS
from lossprobe_references.precision import context, evaluate

pytestmark = pytest.mark.quick

logits = st.floats(allow_nan=False, allow_infinity=False)
labels = st.floats(0, 1)
mp = context(6000)


def logistic(x):
    return 1 / (1 + mp.exp(-x))


def binary(p, z, weight=1):
    return -weight * z * mp.log(p) - (1 - z) * mp.log(1 - p)


def focal(x, z, gamma, alpha):
    hit = logistic(x) * z + (1 - logistic(x)) * (1 - z)
    return (alpha * z + (1 - alpha) * (1 - z)) * (1 - hit) ** gamma * binary(logistic(x), z)


TEXTBOOK = {
    "sigmoid": (logistic, {}),
    "log-sigmoid": (lambda x: mp.log(logistic(x)), {}),
    "softplus": (lambda x: mp.log(1 + mp.exp(x)), {}),
    "bce-logits": (lambda x, z, pos_weight: binary(logistic(x), z, pos_weight), {"pos_weight": 3}),
    "bce-probs": (binary, {}),
    "focal": (focal, {"gamma": 1.5, "alpha": 0.25}),
    "softmax-ce": (
        lambda xs, ts: -mp.fdot(ts, [mp.log(mp.exp(x) / mp.fsum(map(mp.exp, xs))) for x in xs]),
        {},
    ),
    "cross-entropy": (
        lambda ys, ts, base: -mp.fdot(ts, [mp.log(y, base) for y in ys]),
        {"base": 2},
    ),
}


def assert_close(exact, expected):
    assert abs(mp.mpf(exact.value) - expected) <= 1e-35 * abs(expected) + mp.mpf(10) ** -1200


@pytest.mark.parametrize("name", FUNCTIONS)
@given(data=st.data())
def test_every_quantity_equals_the_textbook_at_6000_bits(name, data):
    function, (textbook, params) = FUNCTIONS[name], TEXTBOOK[name]
    module = import_module(f"lossprobe_references.{function.module}")
    inputs = (
        st.floats(1e-300, 1, exclude_max=True)
        if function.domain == (0, 1)
        else st.floats(-300, 300)
    )
    if function.rows:
        xs, ts = zip(
            *data.draw(st.lists(st.tuples(inputs, labels), min_size=2, max_size=3)), strict=True
        )
        assert_close(evaluate(module.value, xs, ts, **params), textbook(xs, ts, **params))
        slope = mp.diff(lambda x: textbook((x, *xs[1:]), ts, **params), xs[0], h=mp.ldexp(1, -3000))
        assert_close(evaluate(module.grad, xs, ts, element=0, **params), slope)
        return
    x, z = data.draw(inputs), [data.draw(labels)] * function.labelled
    for order, quantity in enumerate(function.quantities):
        expected = mp.diff(
            lambda x: textbook(x, *map(mp.mpf, z), **params), mp.mpf(x), order, h=mp.ldexp(1, -3000)
        )
        assert_close(evaluate(getattr(module, quantity), x, *z, **params), expected)


@given(st.floats(-1e8, 1e8), labels)
def test_the_loss_equals_mpfr(x, z):
    with gmpy2.context(precision=400):
        wide_x, wide_z = gmpy2.mpfr(x), gmpy2.mpfr(z)
        expected = wide_z * gmpy2.log1p(gmpy2.exp(-wide_x)) + (1 - wide_z) * gmpy2.log1p(
            gmpy2.exp(wide_x)
        )
        mantissa, exponent = map(int, expected.as_mantissa_exp())
    assert abs(evaluate(bce_logits.value, x, z).value / mp.ldexp(mantissa, exponent) - 1) < 1e-38


@given(logits, labels)
def test_mirroring_logit_and_label_changes_only_the_gradients_sign(x, z):
    mirrored = mp.fsub(1, z, exact=True)
    for definition, sign in ((bce_logits.value, 1), (bce_logits.grad, -1), (bce_logits.hess, 1)):
        one, other = (
            evaluate(definition, x, z),
            sign * mp.mpf(definition_at(definition, -x, mirrored)),
        )
        assert abs(one.value - other) <= 1e-38 * one.magnitude


def definition_at(definition, x, z):
    terms = definition(mp, mp.mpf(x), z)
    return mp.fsum(terms) if isinstance(terms, tuple) else terms


@given(logits, labels)
def test_the_loss_is_positive_and_convex_with_a_slope_within_one(x, z):
    assert evaluate(bce_logits.value, x, z).value > 0
    assert 0 < evaluate(bce_logits.hess, x, z).value <= 0.25
    assert abs(evaluate(bce_logits.grad, x, z).value) <= 1


def test_a_gradient_next_to_its_zero_keeps_its_digits():
    assert abs(evaluate(bce_logits.grad, 5e-324, 0.5).value / mp.ldexp(1, -1076) - 1) < 1e-38
    assert evaluate(bce_logits.grad, 0.0, 0.5).value == 0


@pytest.mark.parametrize(
    ("x", "z", "limits"),
    [
        (math.inf, 1, (0, 0, 0)),
        (-math.inf, 0, (0, 0, 0)),
        (math.inf, 0, (math.inf, 1, 0)),
        (-math.inf, 0.25, (math.inf, -0.25, 0)),
    ],
)
def test_limits_at_infinity(x, z, limits):
    definitions = (bce_logits.value, bce_logits.grad, bce_logits.hess)
    assert tuple(evaluate(each, x, z).value for each in definitions) == limits


def test_worked_values_in_bits():
    code = (1 / 2, 1 / 4, 1 / 8, 1 / 8)
    assert float(evaluate(cross_entropy.value, code, code, base=2).value) == 1.75
    assert float(evaluate(cross_entropy.value, code, (1 / 4,) * 4, base=2).value) == 2.25


def test_a_masked_class_is_as_good_as_absent():
    masked = evaluate(softmax_ce.value, (1.0, -math.inf, 3.0), (1.0, 0.0, 0.0))
    assert masked == evaluate(softmax_ce.value, (1.0, 3.0), (1.0, 0.0))


def test_the_callers_precision_neither_matters_nor_changes():
    results = []
    with mpmath.workprec(10):
        thread = threading.Thread(target=lambda: results.append(evaluate(bce_logits.value, 17, 1)))
        thread.start()
        thread.join()
        assert mpmath.mp.prec == 10
    assert mp.nstr(results[0].value, 20) == mp.nstr(mp.log1p(mp.exp(-17)), 20)


@pytest.mark.parametrize("format", FORMATS.values(), ids=FORMATS)
@given(data=st.data())
def test_rounding_equals_mpfr_at_ties_subnormals_and_overflow(format, data):
    lowest = format.emin - format.precision
    exponent = data.draw(
        st.sampled_from([lowest, lowest, -3, format.emax - format.precision])
        | st.integers(lowest, format.emax)
    )
    halves = data.draw(
        st.integers(-8, 8)
        | st.integers(-(2 ** (format.precision + 1)), 2 ** (format.precision + 1))
    )
    value = (halves + Fraction(data.draw(st.integers(-1, 1)), 2**90)) * Fraction(2) ** exponent
    with gmpy2.context(
        precision=format.precision, emax=format.emax + 1, emin=lowest + 2, subnormalize=True
    ):
        expected = float(gmpy2.mpfr(gmpy2.mpq(value.numerator, value.denominator)))
    assert format.round(mp.mpf(value.numerator) / value.denominator) == expected


def test_errors_at_the_ends_of_a_format():
    assert FLOAT32.error(1.0, mp.mpf(1) - mp.ldexp(1, -25)) == 0.5  # the ULP is the exact value's
    assert FLOAT16.error(0.0, mp.ldexp(1, -25)) == 0.5
    assert FLOAT16.error(math.inf, mp.mpf(65520)) == 0
    assert FLOAT16.error(math.inf, mp.mpf(65519)) == 1e300
    assert FLOAT16.error(65504.0, mp.mpf(65536)) == 1
    assert FLOAT64.error(1e308, mp.mpf(0)) == 1e300
    assert FLOAT64.error(0.0, mp.exp(-1e308)) == 0


def test_the_golden_vectors_are_current(tmp_path):
    vectors.write(tmp_path)
    for name in FUNCTIONS:
        committed = (ROOT / "references" / "vectors" / f"{name}.jsonl").read_text()
        assert (tmp_path / f"{name}.jsonl").read_text() == committed


def test_the_references_reproduce_the_values_in_public_bug_reports():
    checked = 0
    for case in json.loads((ROOT / "tests" / "cases" / "faults.json").read_text()):
        function = FUNCTIONS[case["function"]]
        definition = getattr(
            import_module(f"lossprobe_references.{function.module}"), case["quantity"]
        )
        read = (lambda row: [*map(float.fromhex, row)]) if function.rows else float.fromhex
        exact = evaluate(definition, *(read(each[0]) for each in case["inputs"]), **case["params"])
        assert abs(exact.value - mp.mpf(case["exact"][0])) <= 1e-35 * exact.magnitude
        checked += 1
    assert checked == 14
