"""Squared error on a sigmoid, with its gradient, against a reference that cancels.

lossprobe check examples/squared_error.py:loss --function examples/squared_error.py:reference

The gradient vanishes on a confident mistake: -4e-9 at x=-20, z=1, where cross-entropy's is -1.
"""

import mpmath
import numpy as np

import lossprobe


@lossprobe.reference(domain=(-100, 100), range=(0, 1))
def reference(x, z):
    return (1 / (1 + mpmath.exp(-x)) - z) ** 2


def loss(x, z):
    wide, z = x.astype(float), z.astype(float)
    rising, falling = 1 / (1 + np.exp(-wide)), 1 / (1 + np.exp(wide))
    miss = (1 - z) * rising - z * falling
    return (miss**2).astype(x.dtype), (2 * miss * rising * falling).astype(x.dtype)
