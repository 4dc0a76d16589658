from typing import Any

import tensorflow as tf


def bce_logits(x: Any, z: Any, pos_weight: float = 1) -> Any:
    if pos_weight == 1:
        return tf.nn.sigmoid_cross_entropy_with_logits(labels=z, logits=x)
    return tf.nn.weighted_cross_entropy_with_logits(labels=z, logits=x, pos_weight=pos_weight)


def sigmoid(x: Any) -> Any:
    return tf.math.sigmoid(x)


def log_sigmoid(x: Any) -> Any:
    return tf.math.log_sigmoid(x)


def softplus(x: Any) -> Any:
    return tf.math.softplus(x)


def softmax_ce(x: Any, t: Any) -> Any:
    return tf.nn.softmax_cross_entropy_with_logits(labels=t, logits=x)
