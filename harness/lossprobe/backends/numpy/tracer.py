"""Traces NumPy code with an array subclass."""

import contextlib
import functools
import sys
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, ClassVar
from unittest import mock

import numpy as np

from lossprobe.backends.adapter import Loss
from lossprobe.graph.contractions import contracted
from lossprobe.graph.moves import moved
from lossprobe.graph.trace import Node, Nodes, Opaque, Trace, is_float, same
from lossprobe.loading.sources import source_among
from lossprobe.scoring.floats import Array

_REDUCTIONS = {"add": "sum", "multiply": "product"}
_FOLDS = ("maximum", "minimum", "logaddexp")  # whose meanings take any number of arguments
_CONTRACTIONS = ("dot", "inner", "vdot", "outer", "tensordot", "einsum", "matmul", "vecdot")
_WRITERS = (np.copyto, np.putmask, np.place, np.put, np.put_along_axis)
# NumPy does not ask the subclass about these: they convert, take a list of arrays, or start afresh.
_CONVERTERS = ("asarray", "asanyarray", "ascontiguousarray", "array")
_TAKE_LISTS = ("sum", "mean", "average", "nansum", "prod", "max", "min", "amax", "amin")
_CREATORS = ("zeros", "ones", "empty", "full")
_MOST_REMEMBERED = 1000


def run(trace: Trace, loss: Loss, *inputs: Array) -> Nodes:
    loss(*(array.copy() for array in inputs))  # so that what it imports or caches is not ours
    _Traced.record, _Traced.written = trace, deque(maxlen=_MOST_REMEMBERED)
    arrays = [_wrap(given, trace.leaves(given, "input")) for given in inputs]
    with _patched():
        output = loss(*arrays)
    if isinstance(output, _Traced):
        return _nodes_of(output)
    # `float(total)` and the like: the last value computed, if that is what came back.
    if (
        trace.nodes
        and np.size(output) == 1
        and same(trace.nodes[-1].computed, float(np.ravel(output)[0]))
    ):
        return np.array([trace.nodes[-1]], object)
    raise Opaque("its result does not come from NumPy operations on its inputs")


class _Traced(np.ndarray):
    record: ClassVar[Trace]
    written: ClassVar[deque[Node]]
    """What was lately written in place. It may show up in another view of the same memory."""
    nodes: Any = None

    def __array_finalize__(self, parent: Any) -> None:
        self.nodes = getattr(parent, "nodes", None)  # a view's are sorted out when it is used

    def __getitem__(self, index: Any) -> Any:
        index = _plain(index)
        return _wrap(_plain(self)[index], np.asarray(_nodes_of(self)[index], object))

    def __iter__(self) -> Any:
        return (self[at] for at in range(len(self)))

    def __setitem__(self, index: Any, value: Any) -> None:
        before, index = _nodes_of(self), _plain(index)
        nodes, source = before.copy(), _nodes_of(value, self.dtype)
        _plain(self)[index] = _plain(value)
        nodes[index] = source if source.ndim else source.item()
        self.nodes = self.record.overwritten(before, nodes, _plain(self))
        self.written.extend(np.ravel(self.nodes[index]))

    def astype(self, dtype: Any, *rest: Any, **options: Any) -> Any:
        result = _plain(self).astype(dtype, *rest, **options)
        return _wrap(result, self.record.elementwise("cast", [_nodes_of(self)], result))

    def clip(self, *rest: Any, **options: Any) -> Any:
        return _clip(self, *rest, **options)

    def mean(self, *rest: Any, **options: Any) -> Any:
        return np.mean(self, *rest, **options)

    def dot(self, *rest: Any, **options: Any) -> Any:
        return np.dot(self, *rest, **options)

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        (out,) = options.pop("out", (None,))
        mask: Any = _plain(options.pop("where", True)) if method == "__call__" else True
        result = np.asarray(getattr(ufunc, method)(*_plain(inputs), **_plain(options)))
        if not is_float(result):
            if out is not None:
                np.copyto(_plain(out), result, where=mask)
            return result if out is None else out
        nodes = _ufunc_nodes(ufunc, method, inputs, options, result)
        if out is None:
            return _wrap(result, nodes)
        before, values = _nodes_of(out), _plain(out)
        np.copyto(values, result, where=mask)
        if mask is not True:
            nodes = self.record.selection(mask, nodes, before, values)
        self.written.extend(nodes.flat)
        return _wrap(out, nodes)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        trace, name = self.record, function.__name__
        if name in _REWRITTEN:
            return _REWRITTEN[name](*inputs, **options)
        if name in (*_CONTRACTIONS, "mean") or (name == "where" and len(inputs) == 3):
            result = np.asarray(function(*_plain(inputs), **_plain(options)))
            return _wrap(result, _function_nodes(function, inputs, options, result))
        operands, recorded = [*map(_nodes_of, _traced_among(inputs))], len(trace.nodes)
        returned = super().__array_function__(function, types, inputs, options)
        result = inputs[0] if function in _WRITERS else returned
        if not isinstance(result, np.ndarray | np.generic) or not is_float(np.asarray(result)):
            return returned
        if isinstance(returned, _Traced) and len(trace.nodes) > recorded:
            return returned  # it is written in Python, and its steps were followed
        values = np.asarray(_plain(result))
        if name == "empty_like":
            return _wrap(values, trace.leaves(values))

        def rerun(stand_ins: list[Array]) -> Any:
            fresh = iter(stand_ins)
            arguments = _mapped(inputs, lambda _: next(fresh))
            again = function(*arguments, **_plain(options))
            return arguments[0] if function in _WRITERS else again

        nodes = moved(rerun, operands, values)
        if nodes is None:
            nodes = trace.unknown(name, values)
        if function not in _WRITERS:
            return _wrap(values, nodes)
        if isinstance(result, _Traced):
            result.nodes = trace.overwritten(operands[0], nodes, values)
            self.written.extend(node for node in result.nodes.flat if node.operation != "constant")
        return returned


def _ufunc_nodes(ufunc: Any, method: str, inputs: Any, options: Any, result: Array) -> Nodes:
    trace, name = _Traced.record, ufunc.__name__
    if name in _CONTRACTIONS:
        return _function_nodes(ufunc, inputs, options, result)
    arguments = [_nodes_of(given, result.dtype) for given in inputs]
    if method == "__call__":
        return trace.elementwise(name, arguments, result)
    whole = options.get("where", True) is True
    if method == "reduce" and whole and name in (*_REDUCTIONS, *_FOLDS):
        axes = options.get("axis", 0)
        start = _nodes_of(options.get("initial", []), result.dtype).ravel()
        return trace.reduction(_REDUCTIONS.get(name, name), arguments[0], axes, result, start)
    if (
        method == "accumulate"
        and name == "add"
        and result.shape[options.get("axis", 0)] == result.size
    ):
        return trace.running_sum(arguments[0], result)
    return trace.unknown(f"{name}.{method}", result)


def _function_nodes(function: Any, inputs: Any, options: Any, result: Array) -> Nodes:
    trace, name = _Traced.record, function.__name__
    if name == "where":
        then, otherwise = (_nodes_of(given, result.dtype) for given in inputs[1:])
        return trace.selection(_plain(inputs[0]), then, otherwise, result)
    if name == "mean":
        axes = inputs[1] if len(inputs) > 1 else options.get("axis")
        return trace.reduction("mean", _nodes_of(inputs[0]), axes, result)
    first, end = (1, len(inputs)) if name == "einsum" else (0, 2)
    axes = {key: options[key] for key in ("axis", "axes") if key in options}

    def contract(*symbols: Array) -> Any:
        return function(*inputs[:first], *symbols, *inputs[end:], **axes)

    return contracted(trace, name, contract, [*map(_nodes_of, inputs[first:end])], result)


def _clip(value: Any, a_min: Any = None, a_max: Any = None, out: Any = None, **named: Any) -> Any:
    low, high = named.get("min", a_min), named.get("max", a_max)
    value = value if low is None else np.maximum(value, low, out=out)
    return value if high is None else np.minimum(value, high, out=out)


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


_REWRITTEN: dict[str, Callable[..., Any]] = {"clip": _clip, "select": _select}


@contextlib.contextmanager
def _patched() -> Iterator[None]:
    """In NumPy, and in the candidate's own modules if they imported these functions by name."""
    wrappers = {_converting: _CONVERTERS, _stacking: _TAKE_LISTS, _creating: _CREATORS}
    usual = {name: (wrap, getattr(np, name)) for wrap, names in wrappers.items() for name in names}
    with contextlib.ExitStack() as patches:
        for module in list(sys.modules.values()):
            names = getattr(module, "__dict__", {})
            if module is np or source_among([(str(names.get("__file__") or "<>"), 0)]):
                for name, (wrap, original) in usual.items():
                    if names.get(name) is original:
                        patches.enter_context(mock.patch.object(module, name, wrap(names[name])))
        yield


def _converting(original: Callable[..., Any]) -> Callable[..., Any]:
    def convert(value: Any, dtype: Any = None, *rest: Any, **options: Any) -> Any:
        if not _traced_among(value):
            return original(value, dtype, *rest, **options)
        result = original(plain := _plain(value), dtype, *rest, **options)
        if result is plain:
            return value
        value = _stacked(value)
        if result.dtype != value.dtype:
            value = value.astype(result.dtype)
        return _wrap(result, _nodes_of(value).reshape(result.shape))

    return convert


def _stacking(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def reduce(a: Any, *rest: Any, **options: Any) -> Any:
        return original(_stacked(a), *rest, **options)

    return reduce


def _creating(original: Callable[..., Any]) -> Callable[..., Any]:
    def create(*arguments: Any, **options: Any) -> Any:
        fresh = original(*arguments, **options)
        return _wrap(fresh, _Traced.record.leaves(fresh)) if is_float(fresh) else fresh

    return create


def _stacked(value: Any) -> Any:
    is_list = isinstance(value, tuple | list) and _traced_among(value)
    return np.stack([*map(_stacked, value)]) if is_list else value


def _wrap(values: Any, nodes: Nodes) -> Any:
    array = values if isinstance(values, np.ndarray) else np.asarray(values)
    if not is_float(array):
        return values
    traced = array if isinstance(array, _Traced) else array.view(_Traced)
    traced.nodes = nodes
    return traced


def _mapped(value: Any, change: Callable[[_Traced], Any]) -> Any:
    if type(value) in (tuple, list):
        return type(value)(_mapped(item, change) for item in value)
    if isinstance(value, dict):
        return {key: _mapped(item, change) for key, item in value.items()}
    return change(value) if isinstance(value, _Traced) else value


def _plain(value: Any) -> Any:
    return _mapped(value, lambda array: array.view(np.ndarray))


def _traced_among(value: Any) -> list[_Traced]:
    found: list[_Traced] = []
    _mapped(value, found.append)
    return found


def _nodes_of(value: Any, dtype: Any = float) -> Nodes:
    trace, value = _Traced.record, _stacked(value)
    if type(value) in (int, float):  # a Python number is rounded to the arrays' type
        return trace.leaves(np.float64(value).astype(dtype))
    values = _plain(value)
    if not isinstance(value, _Traced) or value.nodes is None:
        return trace.leaves(values)
    nodes: Nodes = value.nodes
    if nodes.shape == values.shape and all(
        map(same, (node.computed for node in nodes.flat), values.astype(np.float64).flat)
    ):
        return nodes
    # It is a view, or was written through one.
    return trace.matched(values, [nodes, np.array(_Traced.written, object)])
