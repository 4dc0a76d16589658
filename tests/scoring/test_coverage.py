"""The one definition of a proof."""

import pytest

from lossprobe.scoring.coverage import Coverage
from lossprobe.scoring.example import Example
from lossprobe.scoring.grid import SOFT
from lossprobe.scoring.kinds import Kind
from lossprobe.scoring.tally import Point, Tally

pytestmark = pytest.mark.quick


def tally_with(kind):
    tally = Tally()
    tally.record(kind, Point(2.0, 1.0, Example.of(2, 1)))
    return tally


@pytest.mark.parametrize(
    ("coverage", "proven"),
    [
        (Coverage(), set()),
        (Coverage((0.0, 1.0, 0.25)), {0, 1, SOFT}),
        (Coverage((0.0,), (1.0, 0.25)), {0}),
        (Coverage((0.0, 1.0, 0.25), (0.5,)), {0, 1}),
        (Coverage((0.0, 1.0, 0.25), (None,)), {0, 1}),
    ],
)
def test_a_class_is_proven_once_all_its_labels_are_swept(coverage, proven):
    assert coverage.proven(tally_with(Kind.NAN), complete=True) == proven


@pytest.mark.parametrize(
    ("kind", "complete"), [(Kind.OK, False), (Kind.UNTESTED, True), (Kind.UNDECIDED, True)]
)
def test_nothing_is_proven_if_anything_was_left_out(kind, complete):
    assert not Coverage((0.0, 1.0)).proven(tally_with(kind), complete)
