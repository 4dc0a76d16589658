"""Elements, rows and batches as examples."""

import math

import pytest

from lossprobe.catalog.functions import FUNCTIONS
from lossprobe.scoring.example import Example, coordinates_of

pytestmark = pytest.mark.quick
ROWS = [Example.of((1, -7), (1, 0)), Example.of((3, 4), (0.25, 0.75))]


def test_a_batch_repeats_its_items_and_counts_them():
    batch = Example.batch_of(ROWS, 5)
    assert batch.items() == ROWS
    assert batch.block(5)[0].tolist() == [[1, -7], [3, 4], [1, -7], [3, 4], [1, -7]]
    assert batch.counts() == {ROWS[0]: 3, ROWS[1]: 2}
    assert batch.item_with(3) == (ROWS[1], 1)
    assert Example.batch_of(ROWS, 1).items() == ROWS[:1]


@pytest.mark.parametrize(
    ("function", "example", "place"),
    [
        ("softplus", Example.of(-3), (-3, 0)),
        ("bce-logits", Example.of(-3, 0.25), (-3, 0.25)),
        ("bce-logits", Example.batch_of([Example.of(2, 1), Example.of(-9, 0.25)], 8), (-9, 0.25)),
        ("softmax-ce", ROWS[0], (7, 1)),
        ("softmax-ce", Example.batch_of(ROWS, 9), (-7, 0.5)),
        ("softmax-ce", Example.of((0, -math.inf), (1, 0)), (math.inf, 1)),
        ("cross-entropy", Example.of((0.75, 0.25), (0, 1)), (0.25, 1)),
    ],
)
def test_where_it_lies_on_the_grid(function, example, place):
    assert coordinates_of(FUNCTIONS[function], example) == place
