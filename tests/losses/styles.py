"""Losses without a framework, as different people write them."""

import math

import numpy as np
from plain import good


def textbook_scalar(y, logit):
    p = 1 / (1 + math.exp(-logit))
    return -(y * math.log(p) + (1 - y) * math.log(1 - p))


def careful_scalar(x, t):
    wrong_side = 1 - t if x > 0 else t
    return (wrong_side * abs(x) if wrong_side else 0.0) + math.log1p(math.exp(-abs(x)))


def course_cost(AL, Y):
    m = Y.shape[1]
    return np.squeeze(-(np.dot(Y, np.log(AL).T) + np.dot(1 - Y, np.log(1 - AL).T)) / m)


def keyword_only(*, targets, scores):
    return good(scores, targets)


def integer_labels(margins, classes):
    signs = np.array([1, -1], margins.dtype)[classes]
    return np.logaddexp(0, signs * margins)


class CrossEntropy:
    def loss(self, y, p):
        p = np.clip(p, 1e-15, 1 - 1e-15)
        return -y * np.log(p) - (1 - y) * np.log(1 - p)

    def gradient(self, y, p):
        p = np.clip(p, 1e-15, 1 - 1e-15)
        return -(y / p) + (1 - y) / (1 - p)


def make_loss(scale=1):
    def inner(y_true, y_pred):
        return scale * good(y_pred, y_true)

    return inner


def xgboost_objective(predt, dtrain):
    p = 1 / (1 + np.exp(-predt))
    return p - dtrain.get_label(), p * (1 - p)


def gradient_alone(logits, labels):
    return 1 / (1 + np.exp(-logits)) - labels


def needs_a_weight(logits, labels, weight):
    return weight * good(logits, labels)


def softmax_with_indices(scores, y):
    shifted = scores - scores.max(axis=1, keepdims=True)
    log_probs = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return -log_probs[np.arange(len(y)), y].mean()


def softmax_shifted_by_the_batch(scores, onehot):
    """Right on any one row."""
    shifted = scores.astype(np.float64) - scores.max()
    tails = np.exp(shifted)
    top = tails.argmax(axis=1)[:, None] == np.arange(scores.shape[1])
    rest = np.where(top, 0, tails).sum(axis=1) / tails.max(axis=1)
    margins = (onehot * np.where(onehot > 0, shifted.max(axis=1)[:, None] - shifted, 0)).sum(axis=1)
    return (margins + np.log1p(rest)).mean().astype(scores.dtype)


def one_row(probabilities, target):
    return -sum(t * np.log2(p) for p, t in zip(probabilities, target, strict=True) if t)


def clipped_scalar(x, y):
    p = min(max(0.5 + math.tanh(x / 2) / 2, 1e-7), 1 - 1e-7)
    return -y * math.log(p) - (1 - y) * math.log(1 - p)


def lightgbm_metric(preds, train_data):
    each = good(preds, train_data.get_label())
    return "logloss", each.mean(), False
