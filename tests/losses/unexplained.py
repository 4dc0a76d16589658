"""Losses that come with no example."""

import numpy as np


def mixed(u, v):
    return np.log(np.cosh(u - v)).mean()


def documented(u, v):
    """
    Args:
        u: probabilities of the positive class.
        v: residuals in [-3, 3].
    """
    return np.log(np.cosh(u - v)).mean()


def annotated(u: Float[Array, "n c"], v: Int[Array, n], temperature):  # noqa: F821, F722
    chosen = np.take_along_axis(u, v[:, None], 1)[:, 0]
    return np.mean(np.logaddexp.reduce(u / temperature, 1) - chosen)


def five_classes(logits, labels):
    table = logits.reshape(-1, 5)
    return np.mean(np.logaddexp(0, -table[np.arange(len(labels)), labels]))


class Overlap:
    def __init__(self, mode, smooth):
        """mode: 'binary' or 'multiclass'."""
        self.smooth = {"binary": smooth}[mode]

    def __call__(self, probs, mask):
        return {"size": mask.sum(), "loss": 1 - (probs * mask).sum() / (probs.sum() + self.smooth)}


class Model:
    def __init__(self, config):
        self.width = config.width

    def kl_loss(self, mu, logvar):
        return np.mean(mu**2 + np.exp(logvar) - logvar - 1)


def misspelt(logits, labels, weights):
    return np.mean(wieghts * logits)  # noqa: F821


def of_a_model(model, batch, labels):
    return model(batch)


def clamped(probs, mask):
    probs = np.clip(probs, 1e-7, 1 - 1e-7)
    return -(mask * np.log(probs) + 3 * (1 - mask) * probs * np.log(1 - probs)).mean()
