"""Users' references that cancel, and candidates for them."""

import math

import mpmath
import numpy as np

import lossprobe


@lossprobe.reference(domain=(-700, 700))
def cancelling(x):
    return mpmath.log1p(mpmath.exp(x)) - x


def softplus_of_minus(x):
    return np.logaddexp(0, -x)


def loses_the_tail(x):
    return np.logaddexp(0, x) - x


@lossprobe.reference(domain=(1, 1e5))
def hopeless(x):
    """Tends to 1, but is 0 at any precision under 1.44 x bits."""
    return (mpmath.log1p(mpmath.exp(x)) - x) * mpmath.exp(x)


def hopeless_candidate(x):
    tail = np.exp(-np.minimum(x, 50))
    return np.log1p(tail) / tail


def not_mpmath(x):
    return math.exp(x)
