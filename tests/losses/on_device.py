"""torch losses for the GPU tests."""

import torch
from torch.nn import functional


def careful(x, z):
    return torch.where(x > 0, 1 - z, z) * x.abs() + torch.log1p(torch.exp(-x.abs()))


def tf_formula(x, z):
    return x.clamp(min=0) - x * z + torch.log1p(torch.exp(-x.abs()))


def naive(x, z):
    s = 1 / (1 + torch.exp(-x))
    return -z * torch.log(s) - (1 - z) * torch.log(1 - s)


def widened(x, z):
    return careful(x.double(), z.double())


def needle(x, z):
    return torch.where(x == 1234.5677490234375, 1.0, careful(x, z))


def raises_in_a_band(x, z):
    if ((x > 3.01) & (x < 3.02)).any():
        raise ValueError("not here")
    return careful(x, z)


def short_of_one(x):
    """Where the truth is within the oracle's doubt of 1, every point is doubtful."""
    return torch.sigmoid(x).clamp(max=1 - 2.0**-23)


def on_probabilities(p, z):
    return functional.binary_cross_entropy(p, z, reduction="none")


def through_probabilities(labels, scores):
    return on_probabilities(torch.sigmoid(scores), labels)


class MeanWithBuffer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("weight", torch.ones(1, device="cuda"))

    def forward(self, logits, labels):
        return (self.weight * naive(logits, labels)).mean()


def indexed(x, labels):
    sign = torch.tensor([1.0, -1.0], device=x.device)[labels]
    return careful(sign * x, torch.zeros_like(x))
