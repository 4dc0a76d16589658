"""Faulty losses built from SciPy's special functions."""

import numpy as np
from scipy import special


def scipy_softmax(logits, labels):
    p = special.softmax(logits, axis=-1)
    return -np.log(p[np.arange(len(labels)), labels])


def rel_entropy(logits, labels):
    p = special.expit(logits)
    return (
        special.rel_entr(labels, p)
        + special.rel_entr(1 - labels, 1 - p)
        + special.entr(labels)
        + special.entr(1 - labels)
    )
