from typing import Any

from jax import nn
from optax import losses


def bce_logits(x: Any, z: Any) -> Any:
    return losses.sigmoid_binary_cross_entropy(x, z)


def sigmoid(x: Any) -> Any:
    return nn.sigmoid(x)


def log_sigmoid(x: Any) -> Any:
    return nn.log_sigmoid(x)


def softplus(x: Any) -> Any:
    return nn.softplus(x)


def focal(x: Any, z: Any, gamma: float = 2, alpha: float | None = None) -> Any:
    return losses.sigmoid_focal_loss(x, z, alpha=alpha, gamma=gamma)


def softmax_ce(x: Any, t: Any) -> Any:
    return losses.softmax_cross_entropy(x, t)
