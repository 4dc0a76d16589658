"""NumPy losses in the plain form, most with one planted fault."""

import numpy as np


def good(logits, labels):
    wrong_side = np.where(logits > 0, 1 - labels, labels)
    size = np.abs(logits)
    return wrong_side * np.where(wrong_side == 0, 0, size) + np.log1p(np.exp(-size))


def one_bad_float(logits, labels):
    """Off by about 30 ULP at a single float32."""
    bad = logits == np.float32(3.1234567)
    return np.where(bad, good(logits, labels) * (1 + 30 * 2.0**-23), good(logits, labels))


def narrow_band(logits, labels):
    """Wrong in a two-thousandth of a binade, with nothing around it to climb."""
    inside = (logits > 5.4321) & (logits < 5.4321 + 4 / 2000)
    return np.where(inside, 1.0005, 1).astype(logits.dtype) * good(logits, labels)


def rounds_soft_labels(logits, labels):
    return good(logits, np.rint(labels))


def rejects_soft_labels_and_nan(logits, labels):
    if np.isnan(logits).any() or ((labels != 0) & (labels != 1)).any():
        raise ValueError("bad input")
    return good(logits, labels)


def swallows_nan(logits, labels):
    return np.where(np.isnan(logits), 0, good(logits, labels))


def widens(logits, labels):
    return good(logits.astype(float), labels.astype(float))


def wrong_shape(logits, labels):
    return np.stack([good(logits, labels)] * 2)


def returns_nothing(logits, labels):
    good(logits, labels)


def negated(logits, labels):
    return -good(logits, labels)


def in_bits(logits, labels):
    return good(logits, labels) / np.log(2).astype(logits.dtype)


def ignores_strides(logits, labels):
    packed = np.lib.stride_tricks.as_strided(logits, strides=(logits.itemsize,))
    return good(packed, labels)


def spoils_the_remainder(logits, labels):
    out = good(logits, labels)
    if len(out) > 16:
        out[len(out) // 16 * 16 :] *= 1.002
    return out


def mean_in_its_own_dtype(logits, labels):
    return good(logits, labels).sum() / logits.dtype.type(min(len(logits), 60000))


def nansum(logits, labels):
    return np.nansum(good(logits, labels))


def careful_mean(logits, labels):
    return good(logits, labels).mean(dtype=float).astype(logits.dtype)


def focal_on_hard_labels_only(logits, labels):
    """Weights each label's term apart, which is torchvision's loss only at labels 0 and 1."""
    x, ones = logits.astype(float), np.ones(logits.shape)
    up, down = good(x, 0 * ones), good(x, ones)
    return labels * np.exp(-2 * up) * down + (1 - labels) * np.exp(-2 * down) * up


def two_branches(x):
    """log-sigmoid. For x = 100 the other branch overflows, and the one in use loses the tail."""
    discarded = x - np.log1p(np.exp(x))
    kept = -np.log(1 + np.exp(-x.astype(float)))
    return np.where(x > 0, kept, discarded)
