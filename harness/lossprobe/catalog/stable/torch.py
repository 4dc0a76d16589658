from typing import Any

import torch
from torch import exp, expm1, log, log1p, where  # noqa: F401


def widen(x: Any) -> Any:
    return x.double()


def narrow(wide: Any, like: Any) -> Any:
    return wide.to(like.dtype)


def constant(x: Any) -> Any:
    return x.detach()


def row_sum(x: Any) -> Any:
    return x.sum(dim=-1, keepdim=True)


def row_max(x: Any) -> Any:
    return x.amax(dim=-1, keepdim=True)


def first_largest(x: Any) -> Any:
    return torch.arange(x.shape[-1], device=x.device) == x.argmax(dim=-1, keepdim=True)


def one_hot(indices: Any, like: Any) -> Any:
    return (indices[..., None] == torch.arange(like.shape[-1], device=like.device)).to(like.dtype)
