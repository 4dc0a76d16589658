"""The inputs that a search tries around the points that it has chosen to refine."""

import numpy as np

from lossprobe.catalog.signature import Interval
from lossprobe.scoring.floats import Floats, finite_ordinals, from_ordinals, to_ordinals
from lossprobe_references.formats import Format

CHILDREN = 16
_WIDEST, _WIDTHS = 3, 6  # a parent's children spread over 2^-3 to 2^-9 of a binade
_NEAR = 0.25  # the share of parents whose children may close in to the next float


def mutate(
    rng: np.random.Generator, parents: Floats, format: Format, domain: Interval, share: float
) -> Floats:
    """`CHILDREN` finite floats around each parent, its neighbours first. A `share` of them move."""
    count, widest = len(parents), format.precision - 1 - _WIDEST
    span = np.where(rng.random(count) < _NEAR, widest, _WIDTHS)
    reach = np.maximum(np.exp2(widest - rng.random(count) * span), CHILDREN)
    reach *= rng.random(count) < share
    moves = np.rint(rng.uniform(-1, 1, (count, CHILDREN)) * reach[:, None])
    moves[:, :2] = np.sign(reach[:, None]) * [-1, 1]
    ordinals = to_ordinals(parents, format)[:, None] + moves.astype(np.int64)
    return from_ordinals(np.clip(ordinals.ravel(), *finite_ordinals(domain, format)), format)
