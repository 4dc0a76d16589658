"""-sum(t * log(y)) over one row of probabilities, in nats unless a base is given."""

from collections import Counter
from collections.abc import Sequence

from lossprobe_references.precision import Context, Real, ratio, weigh


def _nats_per_unit(mp: Context, base: Real | None) -> Real:
    return 1 if base is None else mp.log(base)


def value(
    mp: Context, probs: Sequence[float], labels: Sequence[float], base: Real | None = None
) -> Real:
    pairs = Counter(zip(probs, labels, strict=True))
    nats = mp.fsum(weigh(count * mp.mpf(t), -mp.log(y)) for (y, t), count in pairs.items())
    return nats / _nats_per_unit(mp, base)


def grad(
    mp: Context,
    probs: Sequence[float],
    labels: Sequence[float],
    element: Real,
    base: Real | None = None,
) -> Real:
    at = int(element)
    return -ratio(mp, mp.mpf(labels[at]), mp.mpf(probs[at])) / _nats_per_unit(mp, base)
