"""The compiled oracle against mpmath: its error bound, and its kinds."""

import math

import numpy as np
import pytest

from lossprobe.catalog.functions import FUNCTIONS
from lossprobe.inputs import rows, scalars
from lossprobe.oracle import kernels
from lossprobe.oracle.blocks import BLOCK, Blocks
from lossprobe.oracle.interpolation import fit_blocks
from lossprobe.oracle.lanes import WIDTH
from lossprobe.oracle.screen import Screen
from lossprobe.scoring.example import Example
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.floats import from_ordinals, snap, step
from lossprobe.scoring.judge import judge
from lossprobe.scoring.kinds import DOUBTFUL, Kind
from lossprobe.scoring.truth import exact_of
from lossprobe_references.formats import FLOAT32, FLOAT64, FORMATS

BOUND = 0.001
SETTINGS = [
    *((name, {}) for name, each in FUNCTIONS.items() if not each.rows),
    ("bce-logits", {"pos_weight": 1e12}),
    ("bce-logits", {"pos_weight": 1e-12}),
    ("focal", {"gamma": 0.0, "alpha": 0.25}),
    ("focal", {"gamma": 0.3, "alpha": 0.9}),
    ("focal", {"gamma": 16.0, "alpha": 1.0}),
]


def target_of(name, quantity, format, params=None, **rest):
    function = FUNCTIONS[name]
    return Expected(function, function.params(params or {}), quantity, format, **rest)


def sample(expected, count, seed):
    """Across the format, at thresholds, at the oracle's seams, and where results are subnormal."""
    rng, format, domain = np.random.default_rng(seed), expected.format, expected.function.domain
    seams = np.append(
        (np.arange(0, 40) + 0.5) * math.log(2),
        [-math.log(2**0.5 - 1), 2**-0.5, 1 - 2**-0.5, 600, 4000],
    )
    subnormal = rng.uniform(
        -math.log(format.smallest_normal) - 2, -math.log(format.smallest) + 2, count // 8
    )
    sizes = np.concatenate(
        [
            step(snap(seams, format), rng.integers(-1, 2, len(seams)), format),
            subnormal,
            subnormal / 3,
        ]
    )
    hard = scalars.hard_points(format, domain)
    x = np.concatenate(
        [
            np.repeat(hard[:4], 8),
            hard[:64],
            rng.choice(hard, count // 4),
            snap(sizes * rng.choice([-1, 1], len(sizes)), format),
            from_ordinals(scalars.stratified(rng, count // 2, format, domain), format),
        ]
    )
    x = x[(x >= domain[0]) & (x <= domain[1]) & np.isfinite(x)]
    z = np.where(
        rng.random(len(x)) < 0.5,
        rng.integers(0, 2, len(x)),
        scalars.soft_labels(rng, len(x), format),
    )
    return x, z * expected.function.labelled


def raw_scores(expected, x, z, got):
    """Straight from the kernel, with no appeal to mpmath."""
    padded = [np.resize(each, -(-len(x) // 32) * 32) for each in (x, z, got)]
    errors, kinds = np.empty(len(padded[0])), np.empty(len(padded[0]), np.uint8)
    kernels.elementwise_kernel(expected)(kernels.settings(expected), *padded, errors, kinds)
    return errors[: len(x)], kinds[: len(x)]


def examples(expected, x, z):
    return [
        Example.of(*pair[: len(expected.function.signature)]) for pair in zip(x, z, strict=True)
    ]


def correctly_rounded(expected, x, z):
    truths = (exact_of(expected, example).value for example in examples(expected, x, z))
    return np.array([*map(expected.format.round, truths)])


def rulings(expected, x, z, got):
    return [
        judge(expected, *pair) for pair in zip(examples(expected, x, z), got.tolist(), strict=True)
    ]


@pytest.mark.parametrize("quantity", ["value", "grad", "hess"])
@pytest.mark.parametrize(("name", "params"), SETTINGS, ids=str)
def test_the_oracle_is_within_a_thousandth_of_an_ulp(name, params, quantity):
    for format in FORMATS.values():
        expected = target_of(name, quantity, format, params)
        x, z = sample(expected, 400 if format.bits > 16 else 40, seed=1)
        got = correctly_rounded(expected, x, z)
        errors, kinds = raw_scores(expected, x, z, got)
        true = np.array([each.error for each in rulings(expected, x, z, got)])
        assert (kinds % DOUBTFUL == Kind.OK).all(), (x[kinds > 0], z[kinds > 0], kinds[kinds > 0])
        # At a power of two the oracle may take the coarser ULP, but then it must say so.
        halved = np.where(kinds >= DOUBTFUL, np.abs(errors - true / 2), np.inf)
        assert np.minimum(np.abs(errors - true), halved).max() < BOUND


def test_infinite_inputs_are_left_to_mpmath():
    x, z, got = np.array([[-np.inf, np.inf], [5e-324, 1], [np.inf, np.nan]])
    _, kinds = Screen(target_of("focal", "value", FLOAT64), appeals=2).score((x, z), got)
    assert kinds.tolist() == [Kind.OK, Kind.INFINITE_INPUT]


@pytest.mark.parametrize("flushes", [False, True])
@pytest.mark.parametrize("format", FORMATS.values(), ids=FORMATS)
@pytest.mark.parametrize(
    ("name", "quantity"),
    [("bce-logits", "value"), ("bce-probs", "grad"), ("focal", "value"), ("sigmoid", "value")],
)
def test_the_oracle_names_each_damage_as_mpmath_does(name, quantity, format, flushes):
    guard = 1e-4 * (name == "bce-probs" and not flushes)
    expected = target_of(name, quantity, format, flushes=flushes, guard=guard)
    rng = np.random.default_rng(2)
    x, z = sample(expected, 400, seed=3)
    right = correctly_rounded(expected, x, z)
    with np.errstate(all="ignore"):
        damages = [
            step(right, rng.integers(-14, 15, len(x)), format),
            right + rng.normal(0, 12 * 2.0**-format.precision, len(x)),
            right + np.maximum(np.abs(right), 1) * 10 ** rng.uniform(-3.5, -0.5, len(x)),
            right * 1.3,
            -right,
            0 * x,
            np.nan * x,
            np.inf + 0 * z,
        ]
    got = snap(np.choose(rng.integers(0, len(damages), len(x)), damages), format)
    x[::50] = np.nan
    errors, kinds = raw_scores(expected, x, z, got)
    # A vector with no fault in it takes a short cut, so each point also gets one to itself.
    _, alone = raw_scores(expected, *(np.repeat(each, WIDTH) for each in (x, z, got)))
    sure = kinds < DOUBTFUL
    assert (alone[::WIDTH] == kinds)[sure].all()
    assert sure.sum() > 150
    assert len(set(kinds[sure])) >= 5
    for at, ruling in enumerate(rulings(expected, x, z, got)):
        if sure[at]:
            assert kinds[at] == ruling.kind, (x[at], z[at], got[at])
            assert errors[at] == pytest.approx(ruling.error, abs=BOUND, rel=1e-10) or math.isinf(
                ruling.exact
            )


def test_a_flush_at_the_very_edge_of_the_normal_range_is_a_note():
    x = math.log(FLOAT64.smallest_normal) + 1e-13  # the truth is a few hundred ULPs above it
    for budget, flushes, kind in [
        (1e3, True, Kind.FLUSH_TO_ZERO),
        (10, True, Kind.LOST_DIGITS),
        (1e3, False, Kind.LOST_DIGITS),
    ]:
        expected = target_of("sigmoid", "value", FLOAT64, budget=budget, flushes=flushes)
        assert judge(expected, Example.of(x), 0.0).kind == kind


def test_a_flushed_term_and_rounding_within_the_budget_make_a_note():
    expected = target_of("sigmoid", "value", FLOAT32, flushes=True)
    x, ulp = -80.0, 2.0**-139
    flushed = math.exp(x) - FLOAT32.smallest_normal
    assert judge(expected, Example.of(x), flushed - 9 * ulp).kind == Kind.FLUSH_TO_ZERO
    assert judge(expected, Example.of(x), flushed - 11 * ulp).kind == Kind.LOST_DIGITS


def test_a_result_just_below_a_power_of_two_is_measured_in_the_finer_ulp():
    expected = target_of("sigmoid", "value", FLOAT32)
    x, got = np.array([50.0]), np.array([1 - 15 * 2.0**-24])
    errors, kinds = Screen(expected, appeals=1).score([x], got)
    assert (errors[0], kinds[0]) == (pytest.approx(15), Kind.LOST_DIGITS)


@pytest.mark.parametrize("format", [FLOAT32, FLOAT64], ids=lambda each: each.name)
@pytest.mark.parametrize("quantity", ["value", "grad"])
@pytest.mark.parametrize(
    ("name", "params"), [("softmax-ce", {}), ("cross-entropy", {"base": 2.0})], ids=str
)
def test_the_row_oracle_is_within_a_thousandth_of_an_ulp(name, params, quantity, format):
    expected, rng = target_of(name, quantity, format, params), np.random.default_rng(4)
    for count, classes in [(100, 2), (60, 5), *[(3, 50_000)] * (quantity == "value")]:
        for soft in (False, True):
            x, labels = rows.build(rng, count, classes, format, soft, name == "cross-entropy")
            x, elements = snap(x, format), [None] if quantity == "value" else range(classes)
            outputs = [
                (Example.at((x, labels), row), at) for row in range(count) for at in elements
            ]
            got = np.array([format.round(exact_of(expected, *output).value) for output in outputs])
            shaped = got if quantity == "value" else got.reshape(x.shape)
            errors, kinds = Screen(expected, appeals=0).unreviewed((x, labels), shaped)
            kinds %= DOUBTFUL
            true = [
                judge(expected, example, value, at).error
                for value, (example, at) in zip(got.tolist(), outputs, strict=True)
            ]
            assert (kinds == Kind.OK).all()
            assert np.abs(errors - true).max() < BOUND


@pytest.mark.parametrize("quantity", ["value", "grad", "hess"])
@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("bce-logits", 1.0),
        ("bce-logits", 0.25),
        ("bce-probs", 0.0),
        ("focal", 0.75),
        ("sigmoid", 0.0),
    ],
)
def test_sweep_polynomials_score_as_the_full_oracle_does(name, label, quantity):
    expected, rng = target_of(name, quantity, FLOAT32), np.random.default_rng(5)
    starts = np.abs(
        from_ordinals(scalars.stratified(rng, 200, FLOAT32, expected.function.domain), FLOAT32)
    )
    signs = rng.choice([-1, 1], len(starts)) if name != "bce-probs" else np.ones(len(starts))
    firsts = (signs * starts).astype(np.float32).view(np.uint32) // BLOCK * BLOCK
    ends = [each.view(np.float32).astype(float) for each in (firsts, firsts + BLOCK - 1)]
    fits = fit_blocks(expected, *ends, label)
    assert fits.usable.sum() > 80
    blocks, z = Blocks(expected, fits), np.full(BLOCK, label)
    for at in np.flatnonzero(fits.usable):
        x, truths = blocks.inputs(firsts[at], label)[0].astype(float), np.empty((3, BLOCK))
        kernels.truth_kernel(expected)(kernels.settings(expected), x, z, *truths)
        got = snap(truths[0], FLOAT32)
        planted = rng.integers(BLOCK)
        got[planted] = np.nan  # one point in a block is enough to have it scored in full
        assert not blocks.score(at, got.astype(np.float32)) or np.isinf(got).all()
        errors, kinds = raw_scores(expected, x, z, got)
        assert np.abs(blocks.errors - errors).max() < BOUND / 2
        assert blocks.kinds[planted] % DOUBTFUL == kinds[planted] % DOUBTFUL == Kind.NAN
