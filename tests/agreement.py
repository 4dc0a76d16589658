"""A library's operations against what lossprobe takes them to mean."""

import itertools
from importlib import import_module

import numpy as np

from lossprobe.backends import adapter_for
from lossprobe.backends.capture import Capture
from lossprobe.graph.exact import Exact, Input
from lossprobe.graph.formula import Formula, Roles
from lossprobe.oracle.program import Program
from lossprobe_references.formats import FLOAT64

SPECIAL = (0.0, 1.0, -1.0, 0.5, 2.0, -2.5, 1e-30, 30.0)
_pairs = np.array([*itertools.product(SPECIAL, SPECIAL)]).T
ENTRIES = np.concatenate([_pairs, np.random.default_rng(0).normal(0, 2, (2, 32))], axis=1)
MATRICES = np.random.default_rng(1).normal(0, 2, (2, 4, 4))


def assert_agrees(library, function, arrays):
    """In float64: the library, the compiled balls and the enclosures, wherever it is finite."""
    adapter, capture = adapter_for(library), Capture()
    with np.errstate(all="ignore"):
        got = np.ravel(adapter.to_numpy(function(*(adapter.to_native(a.copy()) for a in arrays))))
        inputs = [(adapter.to_native(array.copy()), capture.input(array, True)) for array in arrays]
        run = import_module(f"lossprobe.backends.{library}.capture").run
        outputs = run(capture, lambda *natives: [function(*natives)], inputs, False)
        graph = Formula(capture.finish(outputs), Roles((0, 1), (0, 1)), 0, 0).truth
        assert any(node.arguments for node in graph.nodes) or set(got) <= {0, *arrays.ravel()}
        head, _, radius = (part[0] for part in Program(graph).run(arrays.reshape(1, -1))["outputs"])
    finite = np.isfinite(got)
    known = finite & (radius < 1e-10 * np.maximum(1, np.abs(head)))
    assert known.sum() >= 0.6 * finite.sum() > 0
    np.testing.assert_allclose(head[known], got[known], rtol=1e-9, atol=1e-12)
    assert not (np.isnan(got) & (radius < np.inf)).any()
    exact, given = Exact(graph, FLOAT64), [*map(Input, arrays.ravel().tolist())]
    for at in np.flatnonzero(known)[::7]:
        np.testing.assert_allclose(float(exact.truth(at, given).low), got[at], 1e-9, 1e-12)
