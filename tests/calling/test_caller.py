"""Each convention gives the candidate its own form of one block, and gives back one form."""

import math

import numpy as np
import pytest

from lossprobe.calling.caller import Caller
from lossprobe.calling.convention import Candidate, Convention
from lossprobe_references.formats import FLOAT32

pytestmark = pytest.mark.quick
X, Z = np.float32([2, -3, 5]), np.float32([1, 0, 1])


def outputs(loss, block=(X, Z), quantity=None, **how):
    caller = Caller((loss, None), Candidate("loss"), Convention(**how), FLOAT32, 10, quantity)
    got, raised = caller(block)
    return got.tolist(), raised


@pytest.mark.parametrize(
    ("loss", "how"),
    [
        (lambda a, b: 10 * a + b, {}),
        (lambda a, b: 10 * b + a, {"labels_first": True}),
        (lambda a, b: -10 * a - b, {"negated": True}),
        (lambda a, b: 10 * a[:, 0] + b[:, 0], {"shape": "column"}),
        (lambda a, b: 10 * a[0] + b[0], {"shape": "row"}),
        (lambda a, b: 10 * float(a) + float(b), {"shape": "scalar"}),
        (lambda a, b: (10 * a + b).sum(), {"reduction": "sum"}),
        (lambda a, b: 10 * a + np.arange(2)[b], {"label_type": "int"}),
        (lambda a, b: 10 * a + (b + 1) / 2, {"label_type": "sign"}),
        (lambda a, b: 10 * a + b.get_label(), {"label_type": "dataset"}),
        (lambda a, b: (a, 10 * a + b), {"returns": ("grad", "value"), "quantity": "value"}),
    ],
)
def test_conventions_differ_only_in_form(loss, how):
    assert outputs(loss, **how) == ([21, -30, 51], {})


def test_one_hot_rows_become_class_indices():
    block = np.float32([[1, 2, 3], [4, 5, 6]]), np.float32([[0, 0, 1], [0, 1, 0]])
    how = {"rows": True, "shape": "2d", "label_type": "index"}
    assert outputs(lambda x, index: x[[0, 1], index], block, **how) == ([3, 5], {})


def test_a_looped_candidates_exception_stays_with_its_input():
    got, raised = outputs(lambda x: math.log(x), [X], shape="scalar", labelled=False)
    assert (list(raised), got[2]) == ([1], math.log(5))
