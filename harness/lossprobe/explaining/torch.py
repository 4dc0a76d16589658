"""Traces torch code, its backward pass included, with a dispatch mode."""

import re
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from lossprobe.candidates.arrays import adapter_for
from lossprobe.candidates.arrays.adapter import Loss, Native
from lossprobe.explaining.meanings import ALIASES, MEANINGS
from lossprobe.explaining.trace import Nodes, Trace
from lossprobe.scoring.floats import Array
from lossprobe.sources import Source, source_among

_REDUCTIONS = ("sum", "mean", "prod", "amax", "amin")
_FUSED_LOSSES = {
    "binary_cross_entropy_with_logits": "bce_logits",
    "binary_cross_entropy": "bce_probs",
}
# How many leading arguments are operands, where settings follow them.
_OPERANDS = {"softplus": 1, "softplus_backward": 2, "log_sigmoid_backward": 2}


def run(trace: Trace, loss: Loss, x: Native, z: Native) -> Nodes:
    tracer = _Tracer(trace)
    for tensor in (x, z):
        tracer.note(tensor, trace.leaves(_values(tensor), "input"))
    # Anomaly mode keeps, for each backward step, the line of its forward step.
    with (
        torch.compiler.set_stance("force_eager"),
        torch.autograd.set_detect_anomaly(True, check_nan=False),
        tracer,
    ):
        output = loss(x, z)
    return tracer.nodes_of(output)


def _values(tensor: Any) -> Array:
    return adapter_for("torch").to_numpy(tensor).copy()


def _forward_source() -> Source:
    node = torch._C._current_autograd_node()
    lines = reversed(node.metadata.get("traceback_", [])) if node else []
    matches = (re.search(r'File "(.+)", line (\d+)', each) for each in lines)
    return source_among((each[1], int(each[2])) for each in matches if each)


class _Tracer(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self._trace = trace
        self._known: dict[int, tuple[Any, Nodes]] = {}  # by storage, which the tensor keeps alive

    def note(self, tensor: Any, nodes: Nodes) -> None:
        self._known[tensor.untyped_storage().data_ptr()] = tensor, nodes

    def nodes_of(self, value: Any, like: Any = None) -> Nodes:
        if not isinstance(value, torch.Tensor):
            return self._trace.leaves(_values(torch.tensor(value, dtype=like.dtype)))
        known = self._known.get(value.untyped_storage().data_ptr())
        return self._trace.moved(_values(value), [known[1]] if known else [])

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        before = {
            id(each): (self.nodes_of(each), _values(each)) for each in tensors
        }  # it may work in place
        outputs = function(*args, **kwargs)
        result = outputs[0] if isinstance(outputs, tuple) else outputs
        if isinstance(result, torch.Tensor) and result.is_floating_point() and not function.is_view:
            name = function.overloadpacket.__name__.removesuffix("_")
            self.note(result, self._record(name, args, kwargs, before, result))
        return outputs

    def _record(self, name: str, args: Any, kwargs: Any, before: Any, result: Any) -> Nodes:
        trace, values = self._trace, _values(result)
        place = {
            "source": _forward_source(),
            "backward": torch._C._current_autograd_node() is not None,
        }

        def operand(value: Any) -> Nodes:
            return before[id(value)][0] if id(value) in before else self.nodes_of(value, result)

        def elementwise(name: str, *operands: Any) -> Nodes:
            return trace.elementwise(name, list(map(operand, operands)), values, **place)

        if name in _REDUCTIONS or (
            name in ("max", "min")
            and not isinstance(args[-1] if len(args) > 1 else 0, torch.Tensor)
        ):
            return trace.reduction(
                name,
                operand(args[0]),
                args[1] if len(args) > 1 and args[1] != [] else None,
                values,
                **place,
            )
        if name == "where":
            return trace.selection(
                before[id(args[0])][1], operand(args[1]), operand(args[2]), values, **place
            )
        if name == "masked_fill":
            return trace.selection(
                before[id(args[1])][1], operand(args[2]), operand(args[0]), values, **place
            )
        if name == "threshold_backward":
            return trace.selection(
                before[id(args[1])][1] <= args[2], operand(0), operand(args[0]), values, **place
            )
        if name == "relu":
            return elementwise("maximum", args[0], 0)
        if name == "rsub":
            return elementwise("subtract", args[1], args[0])
        if name in ("clamp", "hardtanh"):
            low, high = (*args[1:], None)[:2]
            from_above = low is None or (high is not None and bool((result == high).any()))
            return elementwise(
                *(("minimum", args[0], high) if from_above else ("maximum", args[0], low))
            )
        if (
            name in _FUSED_LOSSES
            and not any(isinstance(each, torch.Tensor) for each in args[2:])
            and args[0].numel() == 1
        ):
            inputs = [operand(each).reshape(values.shape) for each in args[:2]]
            return trace.elementwise(_FUSED_LOSSES[name], inputs, values, **place)
        if ALIASES.get(name, name) in MEANINGS and kwargs.get("alpha", 1) == 1:
            return elementwise(name, *args[: _OPERANDS.get(name)])
        return trace.unknown([nodes for nodes, _ in before.values()], values, **place)
