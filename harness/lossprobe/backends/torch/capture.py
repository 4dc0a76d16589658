"""Captures torch code, and its backward pass if it runs one, with a dispatch mode."""

import contextlib
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from lossprobe.backends.adapter import Native
from lossprobe.backends.capture import (
    CONSTANT,
    Capture,
    Memory,
    Operand,
    elementwise_name,
    from_tags,
    tags,
)
from lossprobe.backends.torch import kernels
from lossprobe.backends.torch.adapter import put, to_numpy
from lossprobe.errors import Uncaptured
from lossprobe.graph.graph import Ids
from lossprobe.loading.sources import Source, source_among

_MOVES = re.compile(
    "cat|stack|clone|(unsafe_)?(index|view|split|index_put)|index_(select|fill|copy)|gather|take"
    "|embedding|flip|rev|roll|repeat|.*_pad(_nd|[123]d)|tril|triu|diag_embed|im2col|masked_select"
    "|(diagonal|select|slice|as_strided|masked)_scatter|(diagonal|select|slice)_backward|scatter"
    "|.*_copy|fill|reshape|collapse|index_put_impl"
)
_FRESH = re.compile("(empty|zeros|ones|full)_like|new_.*|zero")
_RANDOM = re.compile("rand.*|normal|uniform|bernoulli|multinomial|exponential|native_dropout")
_SELECTORS = ("index", "indices", "mask", "repeats")


def run(
    capture: Capture,
    call: Callable[..., Sequence[Any]],
    inputs: Sequence[tuple[Native, Ids]],
    lines: bool,
) -> list[Operand]:
    """With `lines`, each backward step gets the line of its forward step."""
    mode = _Mode(capture)
    for tensor, ids in inputs:
        mode.write(tensor, ids)
    anomalies = torch.autograd.set_detect_anomaly(lines, check_nan=False)
    with _eager(), anomalies, mode:
        outputs = call(*(tensor for tensor, _ in inputs))
    mode.stops = mode.stops and not lines
    return [*map(mode.operand, outputs)]


def _eager() -> Any:
    compiles = "torch._dynamo" in sys.modules  # else nothing is compiled, and the import is slow
    return torch.compiler.set_stance("force_eager") if compiles else contextlib.nullcontext()


def _forward_source() -> Source:
    node = torch._C._current_autograd_node()
    lines = reversed(node.metadata.get("traceback_", [])) if node else []
    matches = (re.search(r'File "(.+)", line (\d+)', line) for line in lines)
    return source_among((match[1], int(match[2])) for match in matches if match)


class _Mode(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, capture: Capture) -> None:
        super().__init__()
        self._capture, self._memory, self._types = capture, Memory(), dict[int, Any]()
        self.stops = True
        """Whether a tensor outside autograd is a stopped one. Inside a kernel all are outside."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operation would import the compiler

    def _ids(self, tensor: Any) -> Ids:
        storage = tensor.untyped_storage()
        if self._types.setdefault(storage.data_ptr(), tensor.dtype) != tensor.dtype:
            raise Uncaptured("it reads the bits of a tensor as another type")
        layout = tensor.storage_offset(), tensor.shape, tensor.stride()
        size = storage.nbytes() // tensor.element_size()
        return self._memory.view(storage.data_ptr(), tensor, size, *layout)

    def _is_tracked(self, value: Any) -> bool:
        tensor = isinstance(value, torch.Tensor) and value.numel()
        return bool(tensor) and value.untyped_storage().data_ptr() in self._memory

    def write(self, tensor: Any, ids: Ids | None) -> None:
        if tensor.numel() and (ids is not None or self._is_tracked(tensor)):
            self._ids(tensor)[...] = CONSTANT if ids is None else ids.reshape(tensor.shape)

    def operand(self, value: Any) -> Operand:
        """As it is now: later writes do not show."""
        if not isinstance(value, torch.Tensor):
            last = self._capture.last
            returned = type(value) is float and last is not None and last.values.item() == value
            return last if returned and last else Operand(np.asarray(value))
        values = np.array(to_numpy(value))
        if not self._is_tracked(value) or ((ids := self._ids(value).copy()) == CONSTANT).all():
            return Operand(values)
        stopped = self.stops and torch.is_grad_enabled() and not value.requires_grad
        if (
            stopped
            and value.is_floating_point()
            and self._capture.is_continuous(Operand(values, ids))
        ):
            with self._capture.modelling("detach"):
                return Operand(
                    values, self._capture.apply("stop_gradient", [Operand(values, ids)], values)
                )
        return Operand(values, ids)

    @contextlib.contextmanager
    def _inside(self) -> Iterator[None]:
        outer, self.stops = self.stops, False
        try:
            with self:
                yield
        finally:
            self.stops = outer

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, function.overloadpacket.__name__.strip("_")
        if _RANDOM.fullmatch(name):
            raise Uncaptured(f"it is random: it calls {name}")
        views = function.is_view and name not in ("to", "reshape", "contiguous", "flatten")
        if views or not any(map(self._is_tracked, tree_leaves((args, kwargs)))):
            return function(*args, **kwargs)
        with self._inside():  # below autograd, `to` and other compositions arrive whole
            composed = function.decompose(*args, **kwargs)
        if composed is not NotImplemented:
            return composed
        capture, schema = self._capture, function._schema
        capture.source, capture.backward = (
            _forward_source(),
            torch._C._current_autograd_node() is not None,
        )
        defaults = {
            one.name: one.default_value for one in schema.arguments if one.has_default_value()
        }
        given = (
            defaults
            | dict(zip((one.name for one in schema.arguments), args, strict=False))
            | kwargs
        )
        given = {
            one.name: given[one.name]
            for one in schema.arguments
            if one.name in given and not one.is_out
        }
        operands = tree_map_only(
            torch.Tensor, lambda tensor: _Held(tensor, self.operand(tensor)), given
        )
        outputs = function(*args, **kwargs)
        results = [result for result in tree_leaves(outputs) if isinstance(result, torch.Tensor)]
        if not results:  # `item`, `bool` and the like
            for held in _held_in(operands):
                capture.pin(held.operand)
                capture.last = held.operand if held.operand.values.size == 1 else capture.last
            return outputs
        made = self._record(function, name, operands, [*map(to_numpy, results)])
        for result, ids in zip(results, [*made, *[None] * len(results)], strict=False):
            self.write(result, ids)
        return outputs

    def _record(
        self, function: Any, name: str, given: dict[str, Any], results: list[Any]
    ) -> Sequence[Ids | None]:
        capture, name = self._capture, name.removeprefix("special_")
        named = tree_map_only(_Held, lambda held: held.operand, given)
        if _FRESH.fullmatch(name):
            return []
        if (made := kernels.record(capture, name, named, results)) is not None:
            return made
        plain = all(isinstance(value, Operand | int | float) for value in named.values())
        if (
            (ours := elementwise_name(name, results[0]))
            and plain
            and name not in ("max", "min", "logit", "softplus")
        ):
            return [capture.apply(ours, [*map(kernels.lifted, named.values())], results[0])]
        if _MOVES.fullmatch(name) and not named.get("accumulate") and "reduce" not in named:
            return [*map(from_tags, self._moved(function, given))]
        if (model := self._decomposed(function, name, given)) is not None:
            kernel = name.removesuffix("_forward")
            return [
                capture.apply("fused", [operand], result, kernel)
                for operand, result in zip(model, results, strict=False)
                if operand.values.size == result.size
            ]
        operands = [held.operand for held in _held_in(given)]
        return [capture.unknown(name, operands, result) for result in results]

    def _moved(self, function: Any, given: dict[str, Any]) -> list[Any]:
        def selector(held: _Held) -> Any:
            self._capture.pin(held.operand)
            return held.tensor

        def tagged(held: _Held) -> Any:
            return torch.from_numpy(tags(held.operand)).to(held.tensor.device)

        arguments = {
            name: tree_map_only(_Held, selector if name in _SELECTORS else tagged, value)
            for name, value in given.items()
        }
        return [*map(to_numpy, tree_leaves(_call(function, function, arguments)))]

    def _decomposed(self, function: Any, name: str, given: dict[str, Any]) -> list[Operand] | None:
        """A kernel means what torch's own decomposition of it means."""
        if function not in decomposition_table or function.namespace == "prims":
            return None

        def restored(held: _Held) -> Any:
            """As it was before the call, which may have overwritten it."""
            tensor = put(held.operand.values.copy(), str(held.tensor.device))
            self.write(tensor, held.operand.ids)
            return tensor

        arguments = tree_map_only(_Held, restored, given)
        with self._capture.modelling(name.removesuffix("_forward")), self._inside():
            model = tree_leaves(_call(decomposition_table[function], function, arguments))
        outer, self.stops = self.stops, False
        operands = [self.operand(part) for part in model if isinstance(part, torch.Tensor)]
        self.stops = outer
        return operands


class _Held:
    """A tensor with what it held before an operation."""

    def __init__(self, tensor: Any, operand: Operand) -> None:
        self.tensor, self.operand = tensor, operand


def _held_in(arguments: Any) -> list[_Held]:
    return [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, _Held)]


def _call(target: Any, function: Any, arguments: dict[str, Any]) -> Any:
    named = {one.name for one in function._schema.arguments if one.kwarg_only}
    positional = (value for name, value in arguments.items() if name not in named)
    return target(*positional, **{name: arguments[name] for name in named & arguments.keys()})
