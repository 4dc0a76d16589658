"""Code that is, is not, or only claims to be one of the catalogued functions."""

import numpy as np
from plain import good


def _sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def _log_softmax(x):
    shifted = x - x.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def _focal(x, z, gamma):
    return (z * _sigmoid(-x) + (1 - z) * _sigmoid(x)) ** gamma * good(x, z)


# Other functions.


def dice(logits, labels):
    p = _sigmoid(logits)
    return 1 - (2 * (p * labels).sum() + 1) / (p.sum() + labels.sum() + 1)


def silu(x):
    return x * _sigmoid(x)


def weighted_by_hand(logits, labels):
    return (1 + 2 * labels) * good(logits, labels)


def balanced_by_the_batch(logits, labels):
    return np.where(labels == 1, 1 / labels.mean() - 1, 1) * good(logits, labels)


def bce_with_logits(logits, labels, label_smoothing=0.1):
    return good(logits, labels * (1 - label_smoothing) + label_smoothing / 2)


def slightly_smoothed(logits, labels):
    return good(logits, labels * 0.999 + 0.0005)


def with_z_loss(logits, labels):
    log_p = _log_softmax(logits)
    return -(labels * log_p).sum(axis=1) + 1e-4 * (logits - log_p)[:, 0] ** 2


def mean_over_classes(logits, labels):
    return -(labels * _log_softmax(logits)).mean(axis=1)


def three_classes(logits, labels):
    return -(np.eye(3)[labels] * _log_softmax(logits)).sum(axis=1)


def wants_images(logits, labels):
    raise ValueError("expected (N, C, H, W)")


def alpha_for_the_negatives(logits, labels, alpha=0.25, gamma=2.0):
    return ((1 - alpha) * labels + alpha * (1 - labels)) * _focal(logits, labels, gamma)


def forgot_the_sigmoid(logits, labels):
    return clipped_probabilities(logits, labels)


def fast_sigmoid(x):
    return x / (1 + np.abs(x))


def hinge(logits, labels):
    return good(logits, labels)


# The same function in part.


def over_the_positives(logits, labels):
    return good(logits, labels).sum() / max(labels.sum(), 1)


class GradientByLogits:
    def loss(self, y, p):
        return -np.log(np.where(y == 1, p, 1 - p))

    def gradient(self, y, p):
        return p - y


# The same function, in another form.


def a_third(logits, labels):
    return good(logits, labels) / 3


def oddly_weighted(logits, labels):
    return 0.7071067811865476 * good(logits, labels)


def log_likelihood(logits, labels):
    return -good(logits, labels)


class Model:
    def __init__(self, alpha=0.01):
        self.alpha = alpha  # its learning rate

    def loss(self, logits, labels):
        return good(logits, labels)


def softplus_loss(x):
    return np.logaddexp(0, -x)


def soft_margin(scores, targets):
    return np.logaddexp(0, -targets * scores)


def scaled_by_alpha(logits, labels, alpha=0.25, gamma=2.0):
    return alpha * _focal(logits, labels, gamma)


def balanced_on_request(logits, labels, balance=False, alpha=0.25, gamma=2.0):
    weight = alpha * labels + (1 - alpha) * (1 - labels) if balance else 1
    return weight * _focal(logits, labels, gamma)


# Slips.


def clipped_at_ten(logits, labels):
    return good(np.clip(logits, -10, 10), labels)


def capped_at_two(logits, labels):
    return np.minimum(good(logits, labels), 2)


def sigmoid_twice(logits, labels):
    return good(_sigmoid(logits), labels)


def softmax_twice(logits, labels):
    return -(labels * _log_softmax(np.exp(_log_softmax(logits)))).sum(axis=1)


def minus_dropped(logits, labels):
    return (labels * _log_softmax(logits)).sum(axis=1)


def epsilon_behind_a_sigmoid(logits, labels):
    p = _sigmoid(logits)
    return -labels * np.log(p + 1e-4) - (1 - labels) * np.log(1 - p + 1e-4)


# Contradictions.


def ignores_pos_weight(logits, labels, pos_weight=None):
    return good(logits, labels)


class IgnoresGamma:
    def __init__(self, gamma=3):
        self.gamma = gamma

    def __call__(self, logits, labels):
        return _focal(logits, labels, 2)


def focal_loss(logits, labels):
    return good(logits, labels)


def stable_log_sigmoid(x):
    return np.logaddexp(0, -x)


def sums_for_a_mean(logits, labels, reduction="mean"):
    each = good(logits, labels)
    return each if reduction == "none" else each.sum()


class WrongGradient:
    def loss(self, labels, logits):
        return good(logits, labels)

    def gradient(self, labels, logits):
        return _sigmoid(-logits) - labels


# Faults on one path, or in one branch.


def naive_by_default(logits, labels, reduction="sum"):
    if reduction == "none":
        return good(logits, labels)
    return (np.log(1 + np.exp(logits)) - labels * logits).sum()


def indices_off_by_one(logits, labels):
    if labels.ndim == 1:
        return -_log_softmax(logits)[np.arange(len(labels)), labels - 1]
    return -(labels * _log_softmax(logits)).sum(axis=1)


def typo_for_indices(logits, labels):
    if labels.ndim == 1:
        labels = np.eey(logits.shape[1])[labels]
    return -(labels * _log_softmax(logits)).sum(axis=1)


def typo_for_float64(logits, labels):
    return good(logits, labels.astype("flaot64") if logits.dtype == np.float64 else labels)


def float32_only(logits, labels):
    assert logits.dtype == np.float32
    return good(logits, labels)


def nan_far_out(logits, labels):
    return np.where(np.abs(logits) > 5000, np.nan, good(logits, labels))


def clipped_probabilities(probs, labels):
    p = np.clip(probs, 1e-7, 1 - 1e-7)
    return -labels * np.log(p) - (1 - labels) * np.log1p(-p)
