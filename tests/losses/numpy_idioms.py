"""Faulty losses whose values pass through stacks, products, lists and masked writes."""

import numpy as np
from numpy import asarray


def stacked(logits, labels):
    z = np.stack([np.zeros_like(logits), logits], axis=-1)
    e = np.exp(z)
    p = e / e.sum(axis=-1, keepdims=True)
    t = np.stack([1 - labels, labels], axis=-1)
    return -np.einsum("...k,...k->...", t, np.log(p))


def method_dot(logits, labels):
    p = 1 / (1 + np.exp(-logits))
    return -(labels.dot(np.log(p)) + (1 - labels).T.dot(np.log(1 - p))) / len(labels)


def selected(logits, labels):
    s = np.select([logits < -20, logits > 20], [0 * logits, logits], np.log1p(np.exp(logits)))
    return s - labels * logits


def nansummed(logits, labels):
    p = 1 / (1 + np.exp(-logits))
    return -np.nansum([labels * np.log(p), (1 - labels) * np.log(1 - p)], axis=0)


def listed(logits, labels):
    p = 1 / (1 + np.exp(-logits))
    return -np.sum(np.array([labels * np.log(p), (1 - labels) * np.log(1 - p)]), axis=0)


def assigned(logits, labels):
    p = 1 / (1 + np.exp(-logits))
    p[p < 1e-7] = 1e-7
    p[p > 1 - 1e-7] = 1 - 1e-7
    return -(labels * np.log(p) + (1 - labels) * np.log(1 - p))


def fresh_zeros(logits, labels):
    out = np.zeros(logits.shape, logits.dtype)
    pos = logits > 0
    out[pos] = np.log(1 + np.exp(logits[pos]))
    out[~pos] = np.log1p(np.exp(logits[~pos]))
    out -= labels * logits
    return out


def comprehension(logits, labels):
    return np.mean([np.log(1 + np.exp(x)) - x * z for x, z in zip(logits, labels, strict=True)])


def putmask(logits, labels):
    s = np.logaddexp(0, np.where(labels == 1, -logits, logits))
    np.putmask(s, s > 30, 30)
    return s


def lse_reduce(logits, labels):
    return (
        np.logaddexp.reduce(logits, axis=1) - np.take_along_axis(logits, labels[:, None], 1)[:, 0]
    )


def diagonal(logits, labels):
    e = np.exp(logits)
    return -np.diag(labels @ np.log(e / e.sum(1)[:, None]).T)


def signs(logits, labels):
    return (
        np.heaviside(logits, 0) * logits
        - labels * logits
        + np.log1p(np.exp(np.copysign(logits, -1)))
    )


def interpolated(logits, labels):
    grid = np.linspace(-40, 40, 80_001)
    margins = np.where(labels == 1, -logits, logits)
    return np.interp(margins, grid, np.logaddexp(0, grid)).astype(logits.dtype)


def running_total(logits, labels):
    total = 0
    for x, z in zip(logits, labels, strict=True):
        total += np.logaddexp(0, -x if z else x)
    return total


def imported(logits, labels):
    x = asarray(logits)
    return np.log(1 + np.exp(x)) - x * labels


def guarded_log(logits, labels):
    p = 1 / (1 + np.exp(-logits))
    a = np.log(p, out=np.zeros_like(p), where=p > 0)
    b = np.log(1 - p, out=np.zeros_like(p), where=p < 1)
    return -(labels * a + (1 - labels) * b)


def max_initial(logits, y):
    m = logits.max(1, keepdims=True, initial=0)
    return np.log(np.exp(logits - m).sum(1)) - (logits - m)[np.arange(len(y)), y]


def floored_by_a_list(logits, labels):
    loss = np.logaddexp(0, np.where(labels == 1, -logits, logits))
    return np.max([loss, np.full_like(loss, 0.875)], axis=0)


def root_of_a_difference(logits, labels):
    margins = np.where(labels == 1, -logits, logits)
    tail = np.sqrt(np.logaddexp(0, margins) - margins - np.exp(-2 * np.abs(margins)) / 8)
    return tail**2 + margins + np.exp(-2 * np.abs(margins)) / 8


def filled_unseen(logits, labels):
    out = np.empty_like(logits)
    for at, (x, z) in enumerate(zip(logits.tolist(), labels.tolist(), strict=True)):
        out[at] = np.logaddexp(0, x) - x * z
    return out


def through_a_view(logits, labels):
    pair = np.zeros((len(logits), 2), logits.dtype)
    np.exp(logits, out=pair[:, 1])
    pair[:, 0][:] = labels * logits
    return np.log1p(pair[:, 1]) - pair[:, 0]
