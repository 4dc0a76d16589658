from typing import Any

import torch
from torch.nn import functional


def bce_logits(x: Any, z: Any, pos_weight: float = 1) -> Any:
    weight = None if pos_weight == 1 else torch.tensor(pos_weight, dtype=x.dtype, device=x.device)
    return functional.binary_cross_entropy_with_logits(x, z, pos_weight=weight, reduction="none")


def bce_probs(p: Any, z: Any) -> Any:
    return functional.binary_cross_entropy(p, z, reduction="none")


def sigmoid(x: Any) -> Any:
    return torch.sigmoid(x)


def log_sigmoid(x: Any) -> Any:
    return functional.logsigmoid(x)


def softplus(x: Any) -> Any:
    return functional.softplus(x)


def softmax_ce(x: Any, t: Any) -> Any:
    return functional.cross_entropy(x, t, reduction="none")
