"""The sub-expressions that losses are made of, and where NumPy's float32 gets them worst.

An accurate loss has its worst error where all its roundings go one way, and the largest are those
of `exp` and `log`. These are the same for every candidate, so they are found once.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lossprobe.scoring.floats import Array, Floats
from lossprobe.tasks.bench import BLOCK

STRETCH = 1 << 18
"""The sizes |x| in a stretch: every float32 of 1/32 of a binade."""
# Below 1/4 the stretches stay as wide as there, since `exp` cannot tell finer sizes apart.
_STARTS = np.append(np.arange(32) / 128, np.outer(2.0 ** np.arange(-2, 7), 1 + np.arange(32) / 32))
EDGES = np.append(_STARTS, 128)
_LARGEST = 80  # keeps every part among the normal numbers
_INSIDE = (2.0**-25, 1 - 2.0**-24)  # no logarithm of these is 0 or infinite
_KEPT = 1 / 32  # of a stretch, for each part


class Part(NamedTuple):
    of_size: Callable[[Array], Array]
    floor: float = 0
    """Errors are relative to the value, or to this if it is larger."""


OF_LOGITS = (
    Part(lambda a: np.exp(-a)),
    Part(lambda a: np.exp(a)),
    Part(lambda a: np.exp(-a / 2)),
    Part(lambda a: np.log1p(np.exp(-a))),
    Part(lambda a: np.log(1 + np.exp(-a)), 0.5),
    Part(lambda a: np.log(1 + np.exp(a))),
    Part(lambda a: np.log(1 / (1 + np.exp(-a))), 0.5),
    Part(lambda a: np.log(1 / (1 + np.exp(a)))),
    # The logarithm's own error, for forms that make up for the rounding of its argument.
    Part(lambda a: np.log((1 + np.exp(-a.astype(np.float32))).astype(a.dtype)), 2.0**-24),
)
OF_PROBABILITIES = (
    Part(lambda p: np.log(p.clip(*_INSIDE))),
    Part(lambda p: np.log1p(-p.clip(*_INSIDE))),
    Part(lambda p: np.log(1 - p.clip(*_INSIDE)), 0.5),
)


def sizes_in(stretches: Array | int, places: Array) -> Floats:
    first, end = EDGES[stretches], EDGES[stretches + 1]
    return np.asarray(first + (end - first) / STRETCH * places)


def errors_of(parts: tuple[Part, ...], sizes: Floats) -> Array:
    """A row for each part, in units of 2^-24."""
    wide = np.minimum(sizes, _LARGEST)
    narrow, errors = wide.astype(np.float32), np.empty((len(parts), len(sizes)), np.float32)
    for part, row in zip(parts, errors, strict=True):
        exact = part.of_size(wide)
        row[:] = part.of_size(narrow) - exact
        row /= np.maximum(np.abs(exact.astype(np.float32)), part.floor)
    errors *= 2**24
    return errors


@functools.lru_cache(maxsize=1024)
def worst_in(stretch: int, parts: tuple[Part, ...], stride: int) -> tuple[Array, Array]:
    """The sizes, of one in `stride`, at which the parts err most, and their errors there."""
    places = np.arange(0, STRETCH, stride)
    blocks = np.array_split(places, -(-len(places) // (BLOCK // 2)))
    errors = np.hstack([errors_of(parts, sizes_in(stretch, each)) for each in blocks])
    count = int(len(places) * _KEPT * len(parts))
    worst = np.argpartition(np.square(errors).sum(axis=0), -count)[-count:]
    return sizes_in(stretch, places[worst]).astype(np.float32), errors[:, worst]
