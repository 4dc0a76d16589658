"""A focal loss as it is usually written. Below a gamma of 1 its gradient can be NaN."""

import torch
import torch.nn.functional as F


def focal_loss(logits, targets, gamma=0.5):
    p = torch.sigmoid(logits)
    ce = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    p_t = p * targets + (1 - p) * (1 - targets)
    return (ce * (1 - p_t) ** gamma).mean()
