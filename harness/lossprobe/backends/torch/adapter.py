from typing import Any

import numpy as np
import torch

from lossprobe.backends.adapter import Adapter, Loss, Native
from lossprobe.errors import LossprobeError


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


def derivative(loss: Any) -> Any:
    def slope(x: Any, *rest: Any) -> Any:
        nested = x.requires_grad
        x = x if nested else x.detach().requires_grad_()
        # The clone lets a candidate work in place, as it could on a layer's output.
        outputs = loss(x.clone() if x.is_contiguous() else x, *rest)
        if not getattr(outputs, "requires_grad", False):
            raise ValueError("the output is not connected to the input")
        return torch.autograd.grad(outputs, x, torch.ones_like(outputs), create_graph=nested)[0]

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

    def vmap(self, loss: Loss) -> Loss:
        mapped: Loss = torch.func.vmap(loss)
        return mapped


create = Torch
