from typing import Any

import numpy as np
import torch

from lossprobe.backends.adapter import Adapter, Loss, Native
from lossprobe.errors import LossprobeError
from lossprobe_references.formats import Format


def put(array: Any, device: str) -> Any:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16).to(device)
    return torch.from_numpy(array).to(device)


def to_numpy(value: Any) -> Any:
    value = value.detach().cpu()
    if value.dtype == torch.bfloat16:
        from ml_dtypes import bfloat16

        return value.view(torch.int16).numpy().view(bfloat16)
    return value.numpy()


def derivative(loss: Any, by: Any = 0) -> Any:
    def slope(*arrays: Any) -> Any:
        places, given = np.ravel(by), list(arrays)
        nested = given[places[0]].requires_grad
        inputs = [given[at] if nested else given[at].detach().requires_grad_() for at in places]
        for at, x in zip(places, inputs, strict=True):
            # The clone lets a candidate work in place, as it could on a layer's output.
            given[at] = x.clone() if x.is_contiguous() else x
        outputs, slopes = loss(*given), tuple[Any, ...]()
        if getattr(outputs, "requires_grad", False):
            ones = torch.ones_like(outputs)
            slopes = torch.autograd.grad(outputs, inputs, ones, None, nested, allow_unused=True)
        if all(one is None for one in slopes):
            raise ValueError("the output is not connected to the input")
        pairs = zip(inputs, slopes, strict=True)
        slopes = tuple(torch.zeros_like(x) if one is None else one for x, one in pairs)
        return slopes if np.ndim(by) else slopes[0]

    return slope


class Torch(Adapter):
    name = "torch"
    compiles = differentiates = has_devices = True
    put, to_numpy, derivative = staticmethod(put), staticmethod(to_numpy), staticmethod(derivative)

    def __init__(self, device: str) -> None:
        super().__init__(device)
        if device != "cpu" and not torch.cuda.is_available():
            raise LossprobeError(f"--device {device}: torch sees no CUDA device")

    def wait(self, value: Native) -> None:
        if self.device != "cpu":
            torch.cuda.synchronize(self.device)

    def sweep_inputs(self, first: int, count: int, label: float) -> tuple[Native, Native]:
        signed = int(np.uint32(first).view(np.int32))
        patterns = torch.arange(signed, signed + count, dtype=torch.int32, device=self.device)
        labels = torch.int64 if isinstance(label, int) else torch.float32
        return patterns.view(torch.float32), torch.full_like(patterns, label, dtype=labels)

    def exported(self, value: Native) -> Native:
        dtype = torch.promote_types(value.dtype, torch.float32)
        return value.detach().to(self.device, dtype).contiguous()

    def is_lost(self) -> bool:
        try:
            self.wait(None)
        except RuntimeError:  # an assertion in a kernel, as for a probability over 1
            return True
        return False

    def prepared(self, owner: Any, format: Format) -> None:
        if isinstance(owner, torch.nn.Module):
            owner.to(self.device, getattr(torch, format.name))

    def autocast(self, dtype: str) -> Any:
        return torch.autocast(self.device, getattr(torch, dtype))

    def vmap(self, loss: Loss) -> Loss:
        # An operation with no batching rule would loop, at the cost of as many single calls.
        torch._C._functorch._set_vmap_fallback_enabled(False)
        mapped: Loss = torch.func.vmap(loss)
        return mapped


create = Torch
