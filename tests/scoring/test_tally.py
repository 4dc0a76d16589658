"""However points are split among blocks and tasks, they add up to the same tally."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lossprobe.oracle.recorder import Recorder
from lossprobe.scoring.example import Example
from lossprobe.scoring.kinds import Kind
from lossprobe.scoring.tally import Layout, Point, Tally

pytestmark = pytest.mark.quick

points = st.lists(
    st.tuples(
        st.sampled_from([-17.0, -16.5, -16.0, 0.0, 1e-30, 3.0, 3.25, 3.125, np.inf]),
        st.sampled_from([0.0, 1.0, 0.25, 0.5]),
        st.sampled_from([0.0, 0.5, 20.0]),
        st.sampled_from([Kind.OK, Kind.LOST_DIGITS]),
    ),
    min_size=20,
    max_size=60,
)


def compiled(part):
    recorder, (x, z, errors, kinds) = Recorder(), np.array(part, float).reshape(-1, 4).T
    recorder.add((x, z, np.ones(len(x)), errors, kinds), (1, np.zeros(len(x)), 1))
    return recorder.drain(point)


def point(x, z, error, got=1.0, layout=Layout()):  # noqa: B008
    return Point(x, z, Example.of(x, z), got, error, layout)


def outline(tally):
    return {
        key: (cell.points, cell.lowest[:2], cell.highest[:2], cell.worst)
        for key, cell in tally.cells.items()
    }


@given(points, st.randoms(), st.integers(0, 20))
def test_the_compiled_tally_equals_the_plain_one_for_any_split_and_order(listed, random, cut):
    plain = Tally()
    for x, z, error, kind in listed:
        plain.record(kind, point(x, z, error))
    whole = compiled(listed)
    random.shuffle(listed)
    merged = compiled(listed[cut:])
    merged.absorb(compiled(listed[:cut]))
    assert outline(merged) == outline(whole) == outline(plain)
    assert np.array_equal(merged.histogram, whole.histogram)
    assert merged.count(*Kind) == len(listed)
