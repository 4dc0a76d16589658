"""Traces torch code, its backward pass included, with a dispatch mode."""

import re
from typing import Any

import numpy as np
import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from lossprobe.backends.adapter import Loss, Native
from lossprobe.backends.torch.adapter import to_numpy
from lossprobe.graph.contractions import contracted
from lossprobe.graph.moves import moved
from lossprobe.graph.operations import ALIASES, MEANINGS
from lossprobe.graph.trace import Nodes, Trace
from lossprobe.loading.sources import Source, source_among
from lossprobe.scoring.floats import Array

_REDUCTIONS = ("sum", "mean", "prod", "amax", "amin")
_CONTRACTIONS = ("dot", "vdot", "mv", "mm", "bmm")
_COPIES = {"copy": 1, "_to_copy": 0, "convert_element_type": 0}  # which argument is copied


def run(trace: Trace, loss: Loss, *inputs: Native) -> Nodes:
    tracer = _Tracer(trace)
    for tensor in inputs:
        tracer.note(tensor, trace.leaves(_values(tensor), "input"))
    # Anomaly mode keeps, for each backward step, the line of its forward step.
    with (
        torch.compiler.set_stance("force_eager"),
        torch.autograd.set_detect_anomaly(True, check_nan=False),
        tracer,
    ):
        output = loss(*inputs)
    return tracer.nodes_of(output)


def _values(tensor: Any) -> Array:
    return np.array(to_numpy(tensor))


def _first(outputs: Any) -> Any:
    return outputs[0] if isinstance(outputs, tuple) else outputs


def _forward_source() -> Source:
    node = torch._C._current_autograd_node()
    lines = reversed(node.metadata.get("traceback_", [])) if node else []
    matches = (re.search(r'File "(.+)", line (\d+)', line) for line in lines)
    return source_among((match[1], int(match[2])) for match in matches if match)


class _Tracer(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self._trace = trace
        # A node for each element of a storage, and a tensor that keeps the storage alive.
        self._storages: dict[tuple[int, Any], tuple[Nodes, Any]] = {}

    def _locate(self, tensor: Any) -> tuple[Nodes, Array]:
        storage = tensor.untyped_storage()
        key, size = (storage.data_ptr(), tensor.dtype), storage.nbytes() // tensor.element_size()
        nodes, _ = self._storages.setdefault(key, (np.empty(size, object), tensor))
        places = torch.arange(size, device="cpu")
        return nodes, places.as_strided(
            tensor.shape, tensor.stride(), tensor.storage_offset()
        ).numpy()

    def note(self, tensor: Any, nodes: Nodes) -> None:
        stored, places = self._locate(tensor)
        stored[places.ravel()] = nodes.ravel()

    def nodes_of(self, value: Any, like: Any = None) -> Nodes:
        if not isinstance(value, torch.Tensor):
            return self._trace.leaves(_values(torch.tensor(value, dtype=like.dtype)))
        stored, places = self._locate(value)
        return self._trace.renewed(stored[places.ravel()].reshape(places.shape), _values(value))

    def _copy(self, tensor: Any) -> Any:
        copy = tensor.detach().clone()
        self.note(copy, self.nodes_of(tensor))
        return copy

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        with self:  # below autograd, `to` and other compositions arrive whole
            composed = function.decompose(*args, **kwargs)
        if composed is not NotImplemented:
            return composed
        if function.is_view:
            return function(*args, **kwargs)
        before = args, kwargs
        if function._schema.is_mutable:
            before = tree_map_only(torch.Tensor, self._copy, before)
        outputs = function(*args, **kwargs)
        result = _first(outputs)
        if isinstance(result, torch.Tensor) and result.is_floating_point():
            self.note(result, self._record(function, *before, result))
        return outputs

    def _record(self, function: Any, args: Any, kwargs: Any, result: Any) -> Nodes:
        trace, values = self._trace, _values(result)
        name = function.overloadpacket.__name__.removesuffix("_")
        place: dict[str, Any] = {
            "source": _forward_source(),
            "backward": torch._C._current_autograd_node() is not None,
        }

        def operands(*arguments: Any) -> list[Nodes]:
            return [self.nodes_of(argument, result) for argument in arguments]

        def elementwise(name: str, *arguments: Any) -> Nodes:
            return trace.elementwise(name, operands(*arguments), values, **place)

        def selection(condition: Any, *branches: Any) -> Nodes:
            then, otherwise = operands(*branches)
            return trace.selection(_values(condition), then, otherwise, values, **place)

        if name in _REDUCTIONS or (
            name in ("max", "min")
            and not isinstance(args[-1] if len(args) > 1 else 0, torch.Tensor)
        ):
            axes = args[1] if len(args) > 1 and args[1] != [] else None
            return trace.reduction(name, self.nodes_of(args[0]), axes, values, **place)
        if name in _CONTRACTIONS:
            return contracted(trace, name, np.matmul, operands(*args), values, **place)
        if "empty" in name:
            return trace.leaves(values)
        if name in _COPIES:
            return elementwise("cast", args[_COPIES[name]])
        if name == "where":
            return selection(*args)
        if name == "masked_fill":
            return selection(args[1], args[2], args[0])
        if name == "threshold_backward":
            return selection(args[1] <= args[2], 0, args[0])
        if name == "relu":
            return elementwise("maximum", args[0], 0)
        if name in ("clamp", "hardtanh"):
            unstated = (None, None) if name == "clamp" else (-1, 1)
            value, (low, high) = args[0], args[1:] + unstated[len(args) - 1 :]
            with self:
                value = value if low is None else value.clamp_min(low)
                value = value if high is None else value.clamp_max(high)
            return self.nodes_of(value)
        if kwargs.get("alpha", 1) == 1 and not kwargs.get("rounding_mode"):
            if name == "rsub" and len(args) == 2:
                return elementwise("subtract", args[1], args[0])
            if name == "log_sigmoid_backward":  # its third argument is scratch space
                return elementwise(name, *args[:2])
            if ALIASES.get(name, name) in MEANINGS and name != "logit":  # torch's takes an epsilon
                return elementwise(name, *args)
        nodes = self._moved(function, args, kwargs, values)
        if nodes is None:
            return self._fused(function, args, kwargs, values, place)
        if name in ("index_put", "masked_scatter"):
            return trace.overwritten(self.nodes_of(args[0]), nodes, values, **place)
        return nodes

    def _moved(self, function: Any, args: Any, kwargs: Any, values: Array) -> Nodes | None:
        def is_float(value: Any) -> bool:
            return isinstance(value, torch.Tensor) and value.is_floating_point()

        floats = list(filter(is_float, tree_leaves((args, kwargs))))

        def rerun(stand_ins: list[Array]) -> Array:
            tagged = (
                torch.tensor(stand_in, device=real.device)
                for stand_in, real in zip(stand_ins, floats, strict=True)
            )
            positional, named = tree_map_only(is_float, lambda _: next(tagged), (args, kwargs))
            return _values(_first(function(*positional, **named)))

        return moved(rerun, [*map(self.nodes_of, floats)], values)

    def _fused(self, function: Any, args: Any, kwargs: Any, values: Array, place: Any) -> Nodes:
        """A kernel means what torch's own decomposition of it means."""
        kernel = function.overloadpacket.__name__.strip("_").removesuffix("_forward")
        if function not in decomposition_table:
            return self._trace.unknown(kernel, values, **place)
        with self._trace.modelling(kernel), self:
            model = _first(decomposition_table[function](*args, **kwargs))
        steps = [self.nodes_of(model)]
        return self._trace.elementwise("fused", steps, values, kernel=kernel, **place)
