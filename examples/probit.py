"""Cross-entropy with a probit link, as a function of your own.

lossprobe check examples/probit.py:loss --function examples/probit.py:reference --dtype float32
"""

import math

import mpmath
import numpy as np

import lossprobe


@lossprobe.reference(domain=(-30, 30), range=(0, math.inf))
def reference(x, z):
    def minus_log_cdf(x):
        return -mpmath.log1p(-mpmath.ncdf(-x)) if x > 0 else -mpmath.log(mpmath.ncdf(x))

    return z * minus_log_cdf(x) + (1 - z) * minus_log_cdf(-x)


def loss(x, z):
    """Fails once the probability rounds to 0 or 1."""
    p = (1 + np.vectorize(math.erf)(x / 2**0.5).astype(x.dtype)) / 2
    return -z * np.log(p) - (1 - z) * np.log(1 - p)
