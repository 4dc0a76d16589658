"""Each operation's meaning in mpmath, against its enclosure, its compiled form and its slopes."""

import itertools
import math

import numpy as np
import pytest

from lossprobe.graph.derivative import differentiate
from lossprobe.graph.exact import Exact, Input
from lossprobe.graph.graph import Graph
from lossprobe.graph.operations import OPERATIONS, apply
from lossprobe.oracle.passes import Passes
from lossprobe.oracle.program import Program
from lossprobe_references.formats import FLOAT64
from lossprobe_references.precision import context

pytestmark = pytest.mark.quick
mp = context(2400)
SPECIAL = [0.0, 1.0, -1.0, 0.5, 2.0, -3.0, 1e-300, 1e-30, 1 - 2**-53, 40.0, -800.0, 1e30]
# The series of these are for positive arguments. Elsewhere the compiled form knows no value.
POSITIVE = ("lgamma", "digamma", "trigamma")
FROM_THE_C_LIBRARY = ("sin", "cos", "arctan", "arcsin", "arccos", "erf", "erfc")


def graph_of(name, count, slope=None):
    graph = Graph()
    inputs = [graph.input([0.0]) for _ in range(count)]
    outputs = graph.apply(name, *inputs).ids
    outputs = outputs if slope is None else differentiate(graph, outputs, inputs[slope].ids)
    graph.marks["outputs"] = outputs
    return graph


def arguments_for(name):
    count, rng = len(OPERATIONS[name].slopes), np.random.default_rng(0)
    drawn = rng.choice([-1, 1, 1], (60, count)) * np.exp2(rng.uniform(-12, 9, (60, count)))
    rows = np.concatenate(
        [drawn, rng.random((20, count)), [*itertools.product(SPECIAL, repeat=count)][:144]]
    )
    if name == "floored_bce":
        return rows[((rows >= 0) & (rows <= 1)).all(axis=1)]
    return (
        rows[rows[:, 0] > 0]
        if name in POSITIVE
        else rows[np.abs(rows).max(axis=1) < (1e6 if name == "power" else np.inf)]
    )


@pytest.mark.parametrize("name", OPERATIONS)
def test_the_enclosure_and_the_compiled_ball_hold_the_exact_value(name):
    rows = arguments_for(name)
    graph = graph_of(name, rows.shape[1])
    balls, exact, narrow = Program(graph).run(rows)["outputs"], Exact(graph, FLOAT64), 0
    for row, head, tail, radius in zip(rows.tolist(), *(part[:, 0] for part in balls), strict=True):
        true = apply(mp, name, [*map(mp.mpf, row)])
        (enclosure,) = exact.balls(graph.marks["outputs"].tolist(), [*map(Input, row)])
        if not mp.isfinite(true):
            assert not radius < math.inf, row
            assert not enclosure.is_finite(), row
            continue
        assert radius != math.inf or (name == "power" and row[0] < 0), row
        if radius < math.inf and math.isfinite(head):
            assert abs(true - head - tail) <= radius + 1e-323, row
            narrow += (
                radius <= abs(head) * 2.0 ** (-44 if name in FROM_THE_C_LIBRARY else -52) + 1e-320
            )
        if enclosure.is_finite():
            got = exact.truth(0, [*map(Input, row)], digits=True).low
            assert abs(got - true) <= abs(true) * 2.0**-100 + mp.ldexp(1, -1100), row
    defined = sum(mp.isfinite(apply(mp, name, [*map(mp.mpf, row)])) for row in rows.tolist())
    assert narrow >= 0.8 * defined > 0


def on_arrays(name, rows, blur):
    """Each row's value and slopes, as one large call. With `blur`, its arguments are inexact."""
    graph = Graph()
    inputs = [graph.input(column) for column in rows.T]
    outputs = graph.apply(name, *((x / 3 * 3 if blur else x) for x in inputs)).ids
    with np.errstate(all="ignore"):
        passes = Passes(graph, [*rows.T])
        return passes.of(outputs), passes.gradient(outputs, range(len(inputs)))


@pytest.mark.parametrize("blur", [False, True])
@pytest.mark.parametrize("name", OPERATIONS)
def test_a_ball_in_an_array_holds_the_exact_value(name, blur):
    rows, narrow = arguments_for(name), 0
    balls, _ = on_arrays(name, rows, blur)
    radii = np.broadcast_to(balls.reach, len(rows))
    for row, mid, radius in zip(rows.tolist(), balls.mid.tolist(), radii.tolist(), strict=True):
        true = apply(mp, name, [*map(mp.mpf, row)])
        if radius < math.inf and (mp.isfinite(true) or not blur):
            assert abs(true - mid) <= 2 * radius + 1e-320, row
            narrow += radius <= max(abs(mid), 1) * 2.0**-36
    assert narrow >= 20


SLOPES = [
    (name, at)
    for name, operation in OPERATIONS.items()
    for at, slope in enumerate(operation.slopes)
    if slope is not None and name != "trigamma"
]


@pytest.mark.parametrize(("name", "at"), SLOPES)
def test_each_slope_is_the_limit_of_differences(name, at):
    rows, checked = arguments_for(name)[:80], 0
    rows[:, 0] = (rows[:, 0] > 0.5) if name == "where" else rows[:, 0]
    exact = Exact(graph_of(name, rows.shape[1], at), FLOAT64)
    rows = rows[(np.abs(rows) < 100).all(axis=1)]
    _, slopes = on_arrays(name, rows, blur=False)
    radii = np.broadcast_to(slopes.reach, rows.size)
    for index, row in enumerate(rows.tolist(), at * len(rows)):
        step, point = mp.ldexp(1, -600), [*map(mp.mpf, row)]
        moved = [*point[:at], point[at] + step, *point[at + 1 :]]
        true = (apply(mp, name, moved) - apply(mp, name, point)) / step
        guarded = name == "floored_bce" and not 1e-6 < row[0] < 1 - 1e-6
        if (
            mp.isfinite(true)
            and not guarded
            and abs(row[at]) > 1e-100
            and len(set(row)) == len(row)
        ):
            got = exact.truth(0, [*map(Input, row)]).low
            assert abs(got - true) <= abs(true) * 2.0**-60 + 1e-150, row
            assert not abs(slopes.mid[index] - true) > 2 * radii[index] + 1e-150, row
            checked += 1
    assert checked >= 10
