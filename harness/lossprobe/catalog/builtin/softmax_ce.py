from typing import Any

import numpy as np


def naive(x: Any, t: Any) -> Any:
    p = np.exp(x) / np.exp(x).sum(axis=-1, keepdims=True)
    return -(t * np.log(p)).sum(axis=-1)


def _exp_of_difference(a: Any, b: Any) -> Any:
    """With what a - b rounds away, which exp would turn into hundreds of ULPs."""
    gap = a - b
    lost = (a - (gap - (gap - a))) - (b + (gap - a))
    return np.exp(gap) * (1 + np.where(gap > -800, lost, 0))


def stable(x: Any, t: Any) -> Any:
    half, t = x.astype(float) / 2, t.astype(float)  # halves, so that no difference overflows
    top = half.max(axis=-1, keepdims=True)
    is_top = np.arange(x.shape[-1]) == half.argmax(axis=-1, keepdims=True)
    others = np.where(is_top, -np.inf, half)
    second = others.max(axis=-1, keepdims=True)
    second = np.where(second == -np.inf, top, second)
    # Summed relative to the runner-up, so that a subnormal total is rounded only once.
    lead = _exp_of_difference(second, top)[..., 0]
    rest = lead * (_exp_of_difference(others, second) ** 2).sum(axis=-1) * lead
    margin = (t * np.where((t == 0) | is_top, 0, top - half)).sum(axis=-1)
    return (2 * margin + t.sum(axis=-1) * np.log1p(rest)).astype(x.dtype)
