"""Losses that are none of the catalogued functions."""

import math

import mpmath
import numpy as np


def log_cosh(pred, target):
    return np.log(np.cosh(pred - target)).mean()


def sound_log_cosh(pred, target):
    error = pred - target
    return (np.logaddexp(error, -error) - math.log(2)).mean()


def true_log_cosh(pred, target):
    return mpmath.fsum(mpmath.log(mpmath.cosh(error)) for error in pred - target) / len(pred)


def mean_square(pred, target):
    return np.square(pred - target).mean()


def variance(values):
    return (values * values).mean() - values.mean() ** 2


def log1mexp(log_p):
    return np.log1p(-np.exp(log_p))


def branching(pred, target):
    error = np.abs(pred - target).sum()
    return np.log(np.exp(error)) if error > 50 else error


def two_results(pred, target):
    return mean_square(pred, target), log_cosh(pred, target)


def bessel(pred, target):
    return np.i0(np.tanh(pred - target)).mean()


def through_python(pred, target):
    return np.float32(sum(math.hypot(a, b) for a, b in zip(pred, target, strict=True)))


def noisy(pred, target):
    return (np.abs(pred - target) + np.random.default_rng().random()).mean()


def wants_images(pred, target):
    if pred.ndim != 4:
        raise ValueError("expected (N, C, H, W)")
    return mean_square(pred, target)
