"""Forms that are accurate in value and, under autodiff, in gradient. Users read this text."""

import math
from typing import Any

from lossprobe.catalog.stable.numpy import (
    constant,
    exp,
    expm1,
    first_largest,
    log,
    log1p,
    narrow,
    row_max,
    row_sum,
    where,
    widen,
)


def sigmoid(x: Any) -> Any:
    tail = exp(where(x > 0, -x, x))  # not abs, whose slope at 0 is taken to be 0
    return where(x > 0, 1, tail) / (1 + tail)


def softplus(x: Any) -> Any:
    tail = exp(where(x > 0, -x, x))  # not abs, whose slope at 0 is taken to be 0
    return where(x > 0, x, 0) + log1p(tail)


def log_sigmoid(x: Any) -> Any:
    return -softplus(-x)


def bce_logits(logits: Any, labels: Any) -> Any:
    size = where(logits > 0, logits, -logits)  # not abs, whose slope at 0 is taken to be 0
    wrong_side = where(logits > 0, 1 - labels, labels)
    return wrong_side * where(wrong_side == 0, 0, size) + log1p(exp(-size))


def weighted_bce_logits(logits: Any, labels: Any, pos_weight: float = 1) -> Any:
    x, z = widen(logits), widen(labels)
    size, wrong_side = where(x > 0, x, -x), where(x > 0, 1 - z, z)
    # In this order the weight neither magnifies a subnormal's rounding nor overflows on its own.
    reach = where(wrong_side == 0, 0, size)
    weighted = where(size < 1e100, z * (pos_weight * reach), z * reach * pos_weight)
    total, root = pos_weight * z + (1 - z), exp(-size / 2)
    bend = where(size > 40, total * root * root, total * log1p(exp(-size)))
    return narrow(where(x > 0, (1 - z) * reach, weighted) + bend, logits)


def bce_probs(probs: Any, labels: Any) -> Any:
    p, z = widen(probs), widen(labels)
    # Guarded inside the logarithms, so that a term with no weight is 0 in the gradient too.
    positive, q = log(where(z == 0, 1, p)), where(z == 1, 0, p)
    # Above 1/4, log is as good as log1p, and XLA's float64 log1p is off by up to 130 ULP.
    negative = where(q > 0.25, log(1 - q), log1p(-where(q > 0.25, 0, q)))
    return narrow(0 - (z * positive + (1 - z) * negative), probs)


def times_power(loss: Any, base: Any, gamma: float) -> Any:
    """A tiny power goes in as two halves: it must not underflow before it meets a huge loss."""
    tiny = constant(base) ** max(gamma, 1) <= 1e-290
    small = constant(where(tiny & (base > 0), base, 1))
    half = small ** (gamma / 2)
    # Its slope is written out: autodiff would pass through a number that overflows or is flushed.
    slope = constant(where(tiny & (loss < math.inf), loss, 0)) / (2 * small) * half * half
    in_halves = loss * half * half + 2 * gamma * slope * (base - constant(base))
    product = where(tiny, in_halves, loss * where(tiny, 1, base) ** gamma)
    return where(loss == math.inf, loss, product)


def balanced(loss: Any, z: Any, alpha: float | None) -> Any:
    if alpha is None:
        return loss
    weight = alpha * z + (1 - alpha) * (1 - z)
    return weight * where((weight == 0) & (loss == math.inf), 0, loss)


def focal(logits: Any, labels: Any, gamma: float = 2, alpha: float | None = None) -> Any:
    x, z = widen(logits), widen(labels)  # the power multiplies its base's error by gamma
    size, wrong_side = where(x > 0, x, -x), where(x > 0, 1 - z, z)
    tail = exp(-where(size > 800, 800, size))
    bend = log1p(tail)
    loss = wrong_side * where(wrong_side == 0, 0, size) + bend
    miss = tail + wrong_side * (1 - tail)  # (1 - p_t) * (1 + tail)
    return narrow(balanced(times_power(loss, miss, gamma) * exp(-gamma * bend), z, alpha), logits)


def lost_in_sum(a: Any, b: Any) -> Any:
    total = a + b
    return (a - (total - (total - a))) + (b - (total - a))


def lost_in_tail(size: Any, tail: Any) -> Any:
    """exp(-size) - tail, from a Taylor series at the nearest power of two."""
    halvings = (size + 0.35) // math.log(2)
    # log(2) in two parts, so that the first product is exact.
    near, far = halvings * 0.693115234375 - size, halvings * 3.1946184945309415e-05
    r, scale, series = near + far, 2.0**-halvings, 1
    scale = scale * 2**30 - (scale * 2**30 - scale)  # rounded: a GPU's power is not quite exact
    for order in range(15, 2, -1):
        series = 1 + series * r / order
    return ((near - (tail / scale - 1)) + far + r * r / 2 * series) * scale


def lost_in_base(x: Any, z: Any, wrong_side: Any, tail: Any, base: Any) -> Any:
    """wrong_side + tail * (1 - wrong_side) - base * (1 + tail), with no rounding that matters."""
    x, z, wrong_side, tail, base = map(constant, (x, z, wrong_side, tail, base))
    # Products of these heads are exact, whether or not a compiler fuses them.
    side_head, tail_head, base_head = (part // 2**-26 * 2**-26 for part in (wrong_side, tail, base))
    total, heads = wrong_side, side_head + base_head
    lost = -heads * (tail - tail_head) - ((wrong_side - side_head) + (base - base_head)) * tail
    for term in (tail, -base, -heads * tail_head):
        total, lost = total + term, lost + lost_in_sum(total, term)
    size = where(tail > 1e-250, where(x > 0, x, -x), 0)  # a smaller tail's error cannot matter
    lost += where(tail > 1e-250, lost_in_tail(size, tail), 0) * (1 - wrong_side - base)
    return total + lost + (where(x > 0, 1, 2 * z) - wrong_side - z) * (1 - tail)


def compensated_focal(
    logits: Any, labels: Any, gamma: float = 3, alpha: float | None = None
) -> Any:
    """The power multiplies its base's error by gamma, so what the base lost is put back."""
    x, z = widen(logits), widen(labels)
    size, wrong_side = where(x > 0, x, -x), where(x > 0, 1 - z, z)
    tail = exp(-where(size > 800, 800, size))
    miss = tail + wrong_side * (1 - tail)
    base = miss / (1 + tail)  # 1 - p_t
    slip = where(base > 1e-200, lost_in_base(x, z, wrong_side, tail, base) / constant(miss), 0)
    head = round(gamma * 2**16) / 2**16  # autodiff rounds gamma - 1, and JAX may round gamma
    rest = expm1((gamma - head) * log(where(base > 0, base, 1)) + gamma * slip)
    loss = (wrong_side * where(wrong_side == 0, 0, size) + log1p(tail)) * (1 + rest)
    return narrow(balanced(times_power(loss, base, head), z, alpha), logits)


def exp_of_difference(a: Any, b: Any) -> Any:
    """With what a - b rounds away, which exp would turn into hundreds of ULPs."""
    gap = a - b
    lost = constant(lost_in_sum(a, -b))
    return exp(gap) * (1 + where(gap > -800, lost, 0))


def softmax_ce(logits: Any, labels: Any) -> Any:
    half, t = widen(logits) / 2, widen(labels)  # halves, so that no difference overflows
    is_top = first_largest(half)
    own, others = row_sum(where(is_top, half, 0)), where(is_top, -math.inf, half)
    # The gradient goes through the shift only where that keeps it from cancelling.
    dominant = constant(row_sum(exp(2 * (others - own)))) < 1
    top = where(dominant, own, constant(own))
    second = constant(where(row_max(others) == -math.inf, own, row_max(others)))
    # Summed relative to the runner-up, so that a subnormal total is rounded only once.
    lead = exp_of_difference(second, top)
    rest = lead * row_sum(exp_of_difference(others, second) ** 2) * lead
    log_total = log1p(rest + where(dominant, 0, expm1(2 * (own - top))))
    margin = row_sum(t * where((t == 0) | (is_top & dominant), 0, top - half))
    return narrow((2 * margin + row_sum(t) * log_total)[..., 0], logits)


def cross_entropy(probs: Any, labels: Any, base: float | None = None) -> Any:
    y, t = widen(probs), widen(labels)
    nats = 0 - row_sum(t * log(where((t == 0) & (y == 0), 1, y)))[..., 0]
    return narrow(nats if base is None else nats / math.log(base), probs)
