import math

import pytest

from lossprobe.measure.bracket import find_edge
from lossprobe_references.formats import FLOAT64

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("ways", [1, 3, 2047])
@pytest.mark.parametrize(
    ("near", "far", "edge"), [(-1e300, 1e300, 0.1), (7.0, -3.0, -1e-310), (1.0, 2.0, 2.0)]
)
def test_it_ends_at_the_first_float_on_the_far_side(near, far, edge, ways):
    def on_near_side(xs):
        return sum(math.copysign(1, far - near) * (edge - x) > 0 for x in xs)

    assert find_edge(near, far, FLOAT64, ways, on_near_side) == edge
