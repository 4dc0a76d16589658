"""Each `*_loss` has a planted numerical fault, and each `*_sound_loss` beside it has none."""

from dataclasses import dataclass

import numpy as np
from scipy import special


def ranknet_loss(better_scores, worse_scores):
    return np.mean(np.log1p(np.exp(worse_scores - better_scores)))


def ranknet_sound_loss(better_scores, worse_scores):
    return np.mean(np.logaddexp(0, worse_scores - better_scores))


def listnet_loss(logits, target_logits):
    weights = special.softmax(target_logits, axis=-1)
    return -np.einsum("nc,nc->n", weights, np.log(special.softmax(logits, axis=-1))).mean()


def listnet_sound_loss(logits, target_logits):
    weights = special.softmax(target_logits, axis=-1)
    return -np.einsum("nc,nc->n", weights, special.log_softmax(logits, axis=-1)).mean()


def gaussian_loss(mean, std, observed):
    density = np.exp(-0.5 * ((observed - mean) / std) ** 2) / std
    return -np.log(density).mean()


def gaussian_sound_loss(mean, std, observed):
    return (0.5 * ((observed - mean) / std) ** 2 + np.log(std)).mean()


def energy_loss(logits):
    return np.log(np.exp(logits).sum(axis=1)).mean()


def energy_sound_loss(logits):
    return special.logsumexp(logits, axis=1).mean()


def hazard_rate_loss(rate, mask):
    return -np.mean(np.where(mask > 0, np.log(1 - np.exp(-rate)), -rate))


def hazard_rate_sound_loss(rate, mask):
    return -np.mean(np.where(mask > 0, np.log(-np.expm1(-rate)), -rate))


@dataclass
class SoftHuberLoss:
    delta: float

    def __call__(self, pred, target):
        return np.mean(np.log(np.cosh(self.delta * (pred - target))))


@dataclass
class SoftHuberSoundLoss:
    delta: float

    def __call__(self, pred, target):
        error = self.delta * (pred - target)
        return np.mean(np.logaddexp(error, -error) - np.log(2).astype(error.dtype))


def binary_entropy_loss(probs):
    return -(probs * np.log(probs) + (1 - probs) * np.log(1 - probs)).mean()


def binary_entropy_sound_loss(probs):
    return -(special.xlogy(probs, probs) + special.xlog1py(1 - probs, -probs)).mean()


def gate_loss(logits, mask):
    gate = np.exp(logits) / (1 + np.exp(logits))
    return ((gate - mask) ** 2).mean()


def gate_sound_loss(logits, mask):
    return ((special.expit(logits) - mask) ** 2).mean()
