from typing import Any

from lossprobe.oracle.formulas import bce_logits, sigmoid
from lossprobe.oracle.number import Number, Operand


def _factor_and_growth(x: Number, z: Number, gamma: Operand, alpha: Number | None) -> Any:
    """alpha_t * miss^gamma, and the two terms of miss'/miss, where miss = 1 - p_t."""
    rising, falling = sigmoid.both(x)
    miss = z * falling + (1 - z) * rising  # never 0: the oracle's exp stops short of it
    factor = (miss.log() * gamma).exp()
    if alpha is not None:
        factor = factor * (alpha * z + (1 - alpha) * (1 - z))
    rate = rising * falling / miss
    return factor, ((1 - z) * rate, -(z * rate))


def value(x: Number, z: Number, gamma: Operand = 2, alpha: Number | None = None) -> Any:
    return _factor_and_growth(x, z, gamma, alpha)[0] * bce_logits.value(x, z)


def grad(x: Number, z: Number, gamma: Operand = 2, alpha: Number | None = None) -> Any:
    factor, growth = _factor_and_growth(x, z, gamma, alpha)
    pull = bce_logits.value(x, z) * gamma
    terms = (*bce_logits.grad(x, z), *(pull * rate for rate in growth))
    return tuple(factor * term for term in terms)


def hess(x: Number, z: Number, gamma: Operand = 2, alpha: Number | None = None) -> Any:
    factor, growth = _factor_and_growth(x, z, gamma, alpha)
    rising, falling = sigmoid.both(x)
    loss = bce_logits.value(x, z)
    bends = (*(rate * (x.like(gamma) - 1) for rate in growth), falling, -rising)
    inner = (*(2 * slope for slope in bce_logits.grad(x, z)), *(loss * bend for bend in bends))
    outer = [factor * rate * gamma for rate in growth]
    return factor * rising * falling, *(left * right for left in outer for right in inner)
