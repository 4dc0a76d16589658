"""Focal loss as torchvision defines it: alpha_t * (1 - p_t)^gamma * sigmoid cross-entropy.

With miss = 1 - p_t, the product rule needs the growth rate miss'/miss, which is
(1 - 2z) * sigmoid'(x) / miss.
"""

from lossprobe_references import bce_logits, sigmoid
from lossprobe_references.precision import Context, Real, Terms, weigh


def _factor_and_growth(
    mp: Context, x: Real, z: Real, gamma: Real, alpha: Real | None
) -> tuple[Real, Terms]:
    miss = z * sigmoid.value(mp, -x) + (1 - z) * sigmoid.value(mp, x)
    if not miss:  # an infinite logit that matches its label: every limit is 0
        return miss, ()
    balance = 1 if alpha is None else alpha * z + (1 - alpha) * (1 - z)
    rate = sigmoid.grad(mp, x) / miss
    return balance * miss**gamma, ((1 - z) * rate, -z * rate)


def value(mp: Context, x: Real, z: Real, gamma: Real = 2, alpha: Real | None = None) -> Real:
    factor, _ = _factor_and_growth(mp, x, z, gamma, alpha)
    return weigh(factor, bce_logits.value(mp, x, z))


def grad(mp: Context, x: Real, z: Real, gamma: Real = 2, alpha: Real | None = None) -> Terms:
    factor, growth = _factor_and_growth(mp, x, z, gamma, alpha)
    loss = bce_logits.value(mp, x, z)
    terms = (*bce_logits.grad(mp, x, z), *(weigh(gamma * rate, loss) for rate in growth))
    return tuple(factor * term for term in terms)


def hess(mp: Context, x: Real, z: Real, gamma: Real = 2, alpha: Real | None = None) -> Terms:
    factor, growth = _factor_and_growth(mp, x, z, gamma, alpha)
    loss, slopes = bce_logits.value(mp, x, z), bce_logits.grad(mp, x, z)
    # miss''/miss = growth * (sigmoid(-x) - sigmoid(x))
    bends = (*((gamma - 1) * rate for rate in growth), sigmoid.value(mp, -x), -sigmoid.value(mp, x))
    terms = (
        bce_logits.hess(mp, x, z),
        *(2 * gamma * rate * slope for rate in growth for slope in slopes),
        *(weigh(gamma * rate * bend, loss) for rate in growth for bend in bends),
    )
    return tuple(factor * term for term in terms)
