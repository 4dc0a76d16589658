"""float32 losses for the search-quality benchmark, each with the label at which it is measured."""

import numpy as np


def tf_formula(x, z):
    return np.maximum(x, 0) - x * z + np.log1p(np.exp(-np.abs(x)))


def naive(x, z):
    s = 1 / (1 + np.exp(-x))
    return -z * np.log(s) - (1 - z) * np.log(1 - s)


def shifted_log(x, z):
    return x - x * z + np.log(1 + np.exp(-x))


def two_logaddexps(x, z):
    return z * np.logaddexp(0, -x) + (1 - z) * np.logaddexp(0, x)


def early_tail(x, z):
    """Switches to the tail's first term a little too soon."""
    tail = np.exp(-np.abs(x))
    return np.where(x > 0, 1 - z, z) * np.abs(x) + np.where(np.abs(x) > 13.3, tail, np.log1p(tail))


TUNING = [
    (tf_formula, 1),
    (tf_formula, 0.999),
    (naive, 1),
    (shifted_log, 0),
    (two_logaddexps, 0.3),
    (early_tail, 0),
]


# Written after the search was tuned, and never used to tune it.


def tanh_sigmoid(x, z):
    p = 0.5 + 0.5 * np.tanh(x / 2)
    return -z * np.log(p) - (1 - z) * np.log1p(-p)


def base_two(x, z):
    tail = np.exp2(-np.abs(x) * np.float32(1.442695))
    return np.where(x > 0, 1 - z, z) * np.abs(x) + np.log1p(tail)


def max_shift(x, z):
    shift = np.maximum(-x, 0)
    return (1 - z) * x + shift + np.log(np.exp(-shift) + np.exp(-x - shift))


def series_near_zero(x, z):
    series = np.float32(np.log(2)) + x * (0.5 - z) + x * x / 8
    return np.where(np.abs(x) < 0.17, series, two_logaddexps(x, z))


def kahan_log1p(x, z):
    tail = np.exp(-np.abs(x))
    total = 1 + tail
    bend = np.where(total == 1, tail, np.log(total) * (tail / (total - 1)))
    return np.where(x > 0, 1 - z, z) * np.abs(x) + bend


def atanh_form(x, z):
    tail = np.exp(-np.abs(x))
    return np.maximum(x, 0) - x * z + 2 * np.arctanh(tail / (2 + tail))


HELD_OUT = [
    (tanh_sigmoid, 0),
    (base_two, 1),
    (max_shift, 1),
    (series_near_zero, 0),
    (kahan_log1p, 0),
    (atanh_form, 0.9),
]
