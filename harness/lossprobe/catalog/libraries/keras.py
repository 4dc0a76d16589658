from typing import Any

from keras import losses, ops


def bce_logits(x: Any, z: Any) -> Any:
    return ops.binary_crossentropy(z, x, from_logits=True)


def bce_probs(p: Any, z: Any) -> Any:
    return ops.binary_crossentropy(z, p)


def sigmoid(x: Any) -> Any:
    return ops.sigmoid(x)


def log_sigmoid(x: Any) -> Any:
    return ops.log_sigmoid(x)


def softplus(x: Any) -> Any:
    return ops.softplus(x)


def focal(x: Any, z: Any, gamma: float = 2, alpha: float | None = None) -> Any:
    balance = {} if alpha is None else {"apply_class_balancing": True, "alpha": alpha}
    columns = ops.expand_dims(z, -1), ops.expand_dims(x, -1)  # it averages the last axis
    return losses.binary_focal_crossentropy(*columns, gamma=gamma, from_logits=True, **balance)


def softmax_ce(x: Any, t: Any) -> Any:
    return ops.categorical_crossentropy(t, x, from_logits=True)
