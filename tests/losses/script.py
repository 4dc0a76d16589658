"""A training script: importing it would train."""

import sys

import a_package_that_is_not_installed
import numpy as np

ONE = 2
ONE -= 1


def bend(x):
    return np.log1p(np.exp(-np.abs(x)))


def loss(x, y):
    return np.where(x > 0, ONE - y, y) * np.abs(x) + bend(x)


x, y = a_package_that_is_not_installed.load()
for _ in range(10**9):
    sys.exit(loss(x, y))
