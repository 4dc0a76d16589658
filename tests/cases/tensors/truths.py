"""The mathematics of each loss in losses.py, on NumPy object arrays of mpmath numbers."""

import mpmath as mp
import numpy as np

exp, log, sqrt = (np.frompyfunc(function, 1, 1) for function in (mp.exp, mp.log, mp.sqrt))
softplus = np.frompyfunc(lambda x: max(x, 0) + mp.log1p(mp.exp(-abs(x))), 1, 1)
expm1 = np.frompyfunc(mp.expm1, 1, 1)


def _log_softmax(x):
    x = x - x.max(-1, keepdims=True)
    return x - log(exp(x).sum(-1, keepdims=True))


def bce_split(logits, labels):
    return (labels * softplus(-logits) + (1 - labels) * softplus(logits)).mean()


def asymmetric(logits, labels):
    easy = np.maximum(exp(-softplus(-logits)) - 0.05, 0)
    present = -exp(-softplus(logits)) * softplus(-logits)
    return -(labels * present + (1 - labels) * easy**4 * log(1 - easy)).mean()


def padded_ce(logits, labels):
    terms = [-row[label] for row, label in zip(_log_softmax(logits), labels) if label >= 0]
    return mp.fsum(terms) / max(len(terms), 1)


smoothed_ce = tiled_ce = padded_ce


def dice(probs, target):
    overlap, size = (probs * target).sum((-2, -1)), (probs + target).sum((-2, -1))
    return (1 - (2 * overlap + 1) / (size + 1)).mean()


def reverse_kl(student_logits, teacher_logits):
    a, b = _log_softmax(student_logits), _log_softmax(teacher_logits)
    return (exp(a) * (a - b)).sum(-1).mean()


def odds_ratio(chosen_logp, rejected_logp):
    chosen, rejected = (v - log(-expm1(v)) for v in (chosen_logp, rejected_logp))
    return softplus(rejected - chosen).mean()


def triplet(anchor, positive, negative):
    near, far = (sqrt(((anchor - other) ** 2).sum(-1)) for other in (positive, negative))
    return np.maximum(near - far + 1, mp.mpf(0)).mean()


def squashed_log_prob(mean, log_std, noise):
    raw = mean + exp(log_std) * noise
    log_slope = 2 * (mp.ln2 - raw - softplus(-2 * raw))
    return (-noise * noise / 2 - log_std - mp.log(2 * mp.pi) / 2 - log_slope).sum(-1).mean()
