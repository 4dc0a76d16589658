import numpy as np


def bend(x):
    return np.log1p(np.exp(-np.abs(x)))
