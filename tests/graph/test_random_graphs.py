"""On random formulas, enclosures, mpmath and the compiled oracle agree, also after rewriting."""

import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from lossprobe.graph.derivative import differentiate
from lossprobe.graph.exact import Exact, Input
from lossprobe.graph.graph import Graph
from lossprobe.graph.operations import apply
from lossprobe.oracle.program import Program
from lossprobe_references.formats import FLOAT64
from lossprobe_references.precision import context

pytestmark = pytest.mark.quick
mp = context(2000)
UNARY = [
    "exp",
    "log",
    "log1p",
    "expm1",
    "sqrt",
    "tanh",
    "sigmoid",
    "log_sigmoid",
    "cosh",
    "negative",
    "square",
    "abs",
    "cube",
]
BINARY = ["add", "subtract", "multiply", "divide", "maximum", "logaddexp"]
STEPS = st.lists(
    st.tuples(st.sampled_from(UNARY + BINARY), st.integers(0, 9), st.integers(0, 9)),
    min_size=2,
    max_size=7,
)
INPUTS = st.lists(
    st.floats(2**-10, 30, width=32).flatmap(lambda size: st.sampled_from([size, -size])),
    min_size=3,
    max_size=3,
    unique_by=abs,
)


def computed(steps, values, operate):
    """Each step takes the last value, and perhaps an earlier one."""
    values = [*values]
    for name, first, second in steps:
        operands = [values[-1 - first % 2], values[second % len(values)]][: 1 + (name in BINARY)]
        values.append(
            operate("power", *operands, 3) if name == "cube" else operate(name, *operands)
        )
    return values[-1]


def in_mpmath(steps, values):
    def operate(name, *operands):
        result = apply(mp, name, [*map(mp.mpf, operands)])
        assume(mp.isfinite(result) and 1e-30 < abs(result) < 500)
        return result

    return computed(steps, values, operate)


def graph_of(steps, slope):
    graph = Graph()
    inputs = [graph.input([0.0]) for _ in range(3)]
    outputs = computed(steps, inputs, graph.apply).ids
    graph.marks["outputs"] = differentiate(graph, outputs, inputs[2].ids) if slope else outputs
    return graph


def enclosed(graph, values):
    return Exact(graph, FLOAT64).truth(0, [*map(Input, values)], digits=True).low


@settings(max_examples=150)
@given(STEPS, INPUTS, st.booleans())
def test_three_evaluations_agree(steps, values, slope):
    true = in_mpmath(steps, values)
    if slope:
        step = mp.ldexp(1, -600)
        true = (in_mpmath(steps, [*values[:2], values[2] + step]) - true) / step
    graph = graph_of(steps, slope)
    assert abs(enclosed(graph, values) - true) <= abs(true) * 2.0**-90 + 1e-100
    head, tail, radius = (part[0, 0] for part in Program(graph).run(np.array([values]))["outputs"])
    assert radius != math.inf
    assert math.isnan(radius) or abs(true - head - tail) <= radius + 1e-100


@given(STEPS, st.lists(st.sampled_from([0.5, 1.25, 2.0]), min_size=18, max_size=18))
def test_merging_equal_scalars_keeps_the_exact_value(steps, entries):
    arrays, graph = np.reshape(entries, (3, 6)), Graph()
    outputs = computed(steps, [*map(graph.input, arrays)], graph.apply).ids
    graph.marks["outputs"] = outputs
    merged, inputs = graph.rewritten().merged([*arrays])
    exact = Exact(merged, FLOAT64)
    for at, column in enumerate(arrays.T.tolist()):
        true = in_mpmath(steps, column)
        assert (
            abs(exact.truth(at, [*map(Input, inputs)], digits=True).low - true)
            <= abs(true) * 2.0**-90
        )
