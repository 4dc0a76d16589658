"""From tasks' tallies to regions and safe ranges."""

import math

import pytest

from lossprobe.scoring.example import Example
from lossprobe.scoring.kinds import FAILURES, Kind
from lossprobe.scoring.regions import clear_range, regions_of
from lossprobe.scoring.tally import Point, Tally
from lossprobe_references.formats import FLOAT16

pytestmark = pytest.mark.quick


def tally_of(kinds_by_x, z=1.0):
    tally = Tally(mpmath_points=1)
    for x, kind in kinds_by_x.items():
        tally.record(kind, Point(x, z, Example.of(x, z)))
    return tally


def ladder(**failing):
    """A point in each cell from 1 to 448. `failing` gives each kind's ranges."""
    xs = [quarter * 2.0**power for power in range(-2, 7) for quarter in range(4, 8)]
    kinds = dict.fromkeys(xs, Kind.OK)
    for name, spans in failing.items():
        kinds |= {x: Kind[name] for x in xs for low, high in spans if low <= x <= high}
    return tally_of(kinds)


def outline(tally):
    return [
        (each.kind.label, each.merged.lowest.position, each.merged.highest.position, each.scattered)
        for each in regions_of(tally)
    ]


def test_a_lull_joins_two_regions_and_a_long_gap_parts_them():
    assert outline(ladder(NAN=[(2, 3), (8, 12), (128, 160)], LOST_DIGITS=[(1, 1.5)])) == [
        ("lost-digits", 1, 1.5, False),
        ("nan", 2, 12, True),
        ("nan", 128, 160, False),
    ]


def test_label_classes_stay_apart():
    tally = tally_of({2.0: Kind.NAN}, z=0.0)
    tally.absorb(tally_of({2.0: Kind.NAN}, z=0.5))
    tally.absorb(tally_of({1.0: Kind.OK, 3.0: Kind.OK}))
    assert [each.key.label_class for each in regions_of(tally)] == [0, 2]
    assert (clear_range(tally, 1, FAILURES, FLOAT16), tally.mpmath_points) == ((1, 3), 3)


def test_a_safe_range_holds_no_failure_and_nothing_untested():
    assert clear_range(ladder(NAN=[(1, 1.5), (40, 56)]), 1, FAILURES, FLOAT16) == (1.75, 32)
    assert clear_range(ladder(UNTESTED=[(40, 56)]), 1, FAILURES, FLOAT16) == (1, 32)
    assert clear_range(ladder(NAN=[(0, math.inf)]), 1, FAILURES, FLOAT16) is None


def test_a_safe_range_holds_only_inputs_that_have_an_answer():
    tally = ladder(UNDEFINED=[(3, 448)], NAN=[(1, 1.25)])
    assert clear_range(tally, 1, FAILURES, FLOAT16) == (1.5, 2.5)
