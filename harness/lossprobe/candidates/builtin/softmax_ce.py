from typing import Any

import numpy as np


def naive(x: Any, t: Any) -> Any:
    p = np.exp(x) / np.exp(x).sum(axis=-1, keepdims=True)
    return -(t * np.log(p)).sum(axis=-1)


def stable(x: Any, t: Any) -> Any:
    half, t = x.astype(float) / 2, t.astype(float)  # halves, so that no difference overflows
    top = half.max(axis=-1, keepdims=True)
    gap = half - top
    # What the subtraction rounded away, which exp would turn into hundreds of ULPs.
    lost = np.where(gap > -800, (half - (gap - (gap - half))) - (top + (gap - half)), 0)
    # Scaled up, so that subnormal terms are rounded once, after their sum.
    terms = (np.exp(gap) * 2.0**256) ** 2 * (1 + 2 * lost)
    np.put_along_axis(terms, half.argmax(axis=-1)[..., None], 0, axis=-1)
    log_total = np.log1p(terms.sum(axis=-1) * 2.0**-512)
    margin = -2 * (t * np.where(t == 0, 0, gap)).sum(axis=-1)
    return (margin + t.sum(axis=-1) * log_total).astype(x.dtype)
