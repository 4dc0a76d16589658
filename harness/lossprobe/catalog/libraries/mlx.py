from typing import Any

from mlx import nn


def bce_logits(x: Any, z: Any) -> Any:
    return nn.losses.binary_cross_entropy(x, z, reduction="none")


def bce_probs(p: Any, z: Any) -> Any:
    return nn.losses.binary_cross_entropy(p, z, with_logits=False, reduction="none")


def sigmoid(x: Any) -> Any:
    return nn.sigmoid(x)


def log_sigmoid(x: Any) -> Any:
    return nn.log_sigmoid(x)


def softplus(x: Any) -> Any:
    return nn.softplus(x)


def softmax_ce(x: Any, t: Any) -> Any:
    return nn.losses.cross_entropy(x, t, reduction="none")
