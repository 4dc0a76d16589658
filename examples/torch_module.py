"""lossprobe check examples/torch_module.py:FocalLoss --dtype float32"""

import torch
from torch import nn


class FocalLoss(nn.Module):
    def __init__(self, gamma=0.5, reduction="mean"):
        super().__init__()
        self.gamma, self.reduction = gamma, reduction

    def forward(self, inputs, targets):
        p = torch.sigmoid(inputs)
        entropy = nn.functional.binary_cross_entropy_with_logits(inputs, targets, reduction="none")
        p_t = p * targets + (1 - p) * (1 - targets)
        loss = entropy * (1 - p_t) ** self.gamma
        return loss.mean() if self.reduction == "mean" else loss
