from typing import Any

from scipy import special


def bce_logits(x: Any, z: Any) -> Any:
    return -z * special.log_expit(x) - (1 - z) * special.log_expit(-x)


def bce_probs(p: Any, z: Any) -> Any:
    return -special.xlogy(z, p) - special.xlog1py(1 - z, -p)


def sigmoid(x: Any) -> Any:
    return special.expit(x)


def log_sigmoid(x: Any) -> Any:
    return special.log_expit(x)


def softplus(x: Any) -> Any:
    return special.softplus(x)


def softmax_ce(x: Any, t: Any) -> Any:
    return -(t * special.log_softmax(x, axis=-1)).sum(axis=-1)


def cross_entropy(y: Any, t: Any) -> Any:
    return -special.xlogy(t, y).sum(axis=-1)
