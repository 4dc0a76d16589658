import numpy as np

from ..parts import bend


def softplus(x):
    return np.maximum(x, 0) + bend(x)
