"""The double-double oracle, against NumPy's longdouble and an mpmath loop."""

import mpmath
import numpy as np
from numpy_sweep import tf_formula
from stopwatch import best

from helpers import case_for
from lossprobe.catalog.builtin.bce_logits import stable as bce_logits
from lossprobe.measure.evaluator import BLOCK
from lossprobe.measure.search import SPAN, Search
from lossprobe.oracle.screen import Screen
from lossprobe_references.formats import FLOAT64


def longdouble(x, z):
    x, z = x.astype(np.longdouble), z.astype(np.longdouble)
    return np.log1p(np.exp(-np.abs(x))) + np.where(x > 0, (1 - z) * x, -z * x)


def draw(rng, count=BLOCK):
    return rng.choice([-1, 1], count) * np.exp2(rng.uniform(-8, 10, count))


def test_the_oracle_with_its_scoring(seconds, note):
    rng = np.random.default_rng(0)
    x, z = draw(rng), rng.random(BLOCK)
    got, screen = bce_logits(x, z), Screen(case_for(tf_formula, FLOAT64).expected, 0)
    ours = seconds(lambda: screen.unreviewed((x, z), got), rounds=50) / BLOCK
    wide = best(lambda: longdouble(x, z), 10) / BLOCK
    with mpmath.workprec(113):
        pairs = [(mpmath.mpf(a), mpmath.mpf(b)) for a, b in zip(x[:2000], z, strict=False)]
        loop = best(
            lambda: [
                mpmath.log1p(mpmath.exp(-abs(a))) + (1 - b if a > 0 else -b) * a for a, b in pairs
            ]
        ) / len(pairs)
    note(
        f"{ours * 1e9:.1f} ns, {wide / ours:.1f} times as fast as longdouble (5), "
        f"{loop / ours:.0f} times mpmath (1000)"
    )
    assert wide / ours >= 5
    assert loop / ours >= 1000


def test_a_search_per_point(seconds, note):
    case, rng = case_for(tf_formula, FLOAT64), np.random.default_rng(0)

    def script():
        x, z = draw(rng), np.ones(BLOCK)
        exact = longdouble(x, z)
        return (np.abs(tf_formula(x, z) - exact) / np.spacing(exact.astype(float))).argmax()

    ours, theirs = seconds(Search(case, 1.0, SPAN, (0,)).run) / SPAN, best(script, 20) / BLOCK
    note(f"{ours * 1e9:.0f} ns, {ours / theirs:.2f} of a longdouble script (0.5)")
    assert ours / theirs <= 0.5
