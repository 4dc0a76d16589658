"""-sum(t * log(softmax(x))) over one row. A logit of -inf masks its class.

Equal entries are counted, not revisited, so a row of 50,000 costs what its distinct values do.
"""

from collections import Counter
from collections.abc import Sequence

from lossprobe_references.precision import Context, Real, Terms, weigh


def _shifted_sum(mp: Context, logits: Sequence[float], without: int, top: Real) -> Real:
    """The sum of exp(x - top) over all classes but one."""
    others = Counter((*logits[:without], *logits[without + 1 :]))
    return mp.fsum(count * mp.exp(mp.fsub(x, top, exact=True)) for x, count in others.items())


def value(mp: Context, logits: Sequence[float], labels: Sequence[float]) -> Real:
    top = max(logits)
    log_total = mp.log1p(_shifted_sum(mp, logits, logits.index(top), top))
    return mp.fsum(
        weigh(count * mp.mpf(t), mp.fsub(top, x) + log_total)
        for (x, t), count in Counter(zip(logits, labels, strict=True)).items()
    )


def grad(mp: Context, logits: Sequence[float], labels: Sequence[float], element: Real) -> Terms:
    """The derivative by one logit: p * (the other labels) - t * (the other probabilities)."""
    at, top = int(element), max(logits)
    own = mp.exp(mp.fsub(logits[at], top, exact=True))
    others = _shifted_sum(mp, logits, at, top)
    other_labels = mp.fsum(t for t in (*labels[:at], *labels[at + 1 :]) if t)
    return other_labels * own / (own + others), -labels[at] * others / (own + others)
