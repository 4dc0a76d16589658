"""Traces NumPy code with an array subclass."""

from typing import Any
from unittest import mock

import numpy as np

from lossprobe.candidates.arrays.adapter import Loss
from lossprobe.explaining.trace import Nodes, Opaque, Trace, is_float, same
from lossprobe.scoring.floats import Array

_REDUCTIONS = {"add": "sum", "multiply": "product", "maximum": "maximum", "minimum": "minimum"}


def run(trace: Trace, loss: Loss, x: Array, z: Array) -> Nodes:
    class Traced(np.ndarray):
        nodes: Any = None

        def __array_finalize__(self, parent: Any) -> None:
            self.nodes = getattr(parent, "nodes", None)  # a view's are sorted out when it is used

        def __getitem__(self, index: Any) -> Any:
            index = plain(index)
            return wrap(plain(self)[index], np.asarray(nodes_of(self)[index], object))

        def __iter__(self) -> Any:
            return (self[at] for at in range(len(self)))

        def __setitem__(self, index: Any, value: Any) -> None:
            nodes, source = nodes_of(self).copy(), nodes_of(value)
            plain(self)[plain(index)] = plain(value)
            nodes[plain(index)] = source if source.ndim else source.item()
            self.nodes = nodes

        def astype(self, dtype: Any, *rest: Any, **options: Any) -> Any:
            result = plain(self).astype(dtype, *rest, **options)
            return wrap(result, trace.elementwise("cast", [nodes_of(self)], result))

        def clip(self, min: Any = None, max: Any = None, **_: Any) -> Any:  # type: ignore[override]
            return clip(self, min, max)

        def mean(self, *rest: Any, **options: Any) -> Any:
            return np.mean(self, *rest, **options)

        def cumsum(self, *rest: Any, **options: Any) -> Any:
            return np.cumsum(self, *rest, **options)

        def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
            arguments, (out,) = [nodes_of(each) for each in inputs], options.pop("out", (None,))
            result = np.asarray(getattr(ufunc, method)(*plain(inputs), **plain(options)))
            if not is_float(result):
                return result
            if ufunc is np.matmul:
                return dot(*inputs)
            if method == "reduce":
                name = _REDUCTIONS.get(ufunc.__name__, "unknown")
                nodes = trace.reduction(name, arguments[0], options.get("axis", 0), result)
            else:
                # A Python number is rounded to the arrays' type before it is used.
                arguments = [
                    trace.leaves(np.asarray(each, float).astype(result.dtype))
                    if type(each) in (int, float)
                    else nodes
                    for each, nodes in zip(inputs, arguments, strict=True)
                ]
                nodes = trace.elementwise(ufunc.__name__, arguments, result)
            if out is None:
                return wrap(result, nodes)
            mask = plain(options.get("where", True))
            np.copyto(plain(out), result, where=mask)
            return wrap_into(out, np.where(mask, nodes, nodes_of(out)))

        def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
            if function is np.clip:
                bounds = (options.get(name, options.get(f"a_{name}")) for name in ("min", "max"))
                return clip(*(*inputs, *list(bounds)[len(inputs) - 1 :])[:3])
            if function is np.dot:
                return dot(*inputs)
            if function not in (np.where, np.mean, np.cumsum) or (
                function is np.where and len(inputs) == 1
            ):
                result = super().__array_function__(function, types, inputs, options)
                sources = [nodes_of(each) for each in flatten(inputs) if isinstance(each, Traced)]
                untraced = isinstance(result, np.ndarray | np.generic) and not isinstance(
                    result, Traced
                )
                if untraced and is_float(np.asarray(result)):
                    return wrap(result, trace.unknown(sources, np.asarray(result)))
                return result
            result = np.asarray(function(*plain(inputs), **plain(options)))
            if function is np.where:
                return wrap(
                    result,
                    trace.selection(
                        plain(inputs[0]), nodes_of(inputs[1]), nodes_of(inputs[2]), result
                    ),
                )
            if function is np.cumsum:
                return wrap(result, trace.running_sum(nodes_of(inputs[0]), result))
            axis = inputs[1] if len(inputs) > 1 else options.get("axis")
            return wrap(result, trace.reduction("mean", nodes_of(inputs[0]), axis, result))

    def clip(value: Any, low: Any, high: Any) -> Any:
        value = value if low is None else np.maximum(value, low)
        return value if high is None else np.minimum(value, high)

    def dot(left: Any, right: Any) -> Any:
        return np.multiply(left[..., None] if right.ndim == 2 else left, right).sum(
            axis=-right.ndim
        )

    def wrap(values: Any, nodes: Nodes) -> Any:
        array = np.asanyarray(values)
        return wrap_into(array.view(Traced), nodes) if is_float(array) else values

    def wrap_into(array: Any, nodes: Nodes) -> Any:
        if isinstance(array, Traced):
            array.nodes = nodes
        return array

    def plain(value: Any) -> Any:
        if isinstance(value, tuple | list):
            return type(value)(map(plain, value))
        if isinstance(value, dict):
            return {key: plain(each) for key, each in value.items()}
        return value.view(np.ndarray) if isinstance(value, Traced) else value

    def flatten(values: Any) -> list[Any]:
        return [
            leaf
            for each in values
            for leaf in (flatten(each) if isinstance(each, tuple | list) else [each])
        ]

    def nodes_of(value: Any) -> Nodes:
        if not isinstance(value, Traced) or value.nodes is None:
            return trace.leaves(plain(value))
        values = plain(value)
        current = value.nodes.shape == values.shape and all(
            map(same, (each.computed for each in value.nodes.flat), values.astype(np.float64).flat)
        )
        # Otherwise it is a view, or was written through one.
        recent = np.array(trace.nodes[-1000:], object)
        return value.nodes if current else trace.moved(values, [value.nodes, recent])

    def keeping_subclass(original: Any) -> Any:
        def convert(value: Any, dtype: Any = None, *rest: Any, **options: Any) -> Any:
            if isinstance(value, Traced):
                return value.astype(dtype or value.dtype)
            return original(value, dtype, *rest, **options)

        return convert

    arrays = (wrap(each, trace.leaves(each, "input")) for each in (x, z))
    with mock.patch.multiple(
        np, asarray=keeping_subclass(np.asarray), array=keeping_subclass(np.array)
    ):
        output = loss(*arrays)
    if isinstance(output, Traced):
        return nodes_of(output)
    # `float(total)` and the like: the last value computed, if that is what came back.
    if (
        trace.nodes
        and np.size(output) == 1
        and same(trace.nodes[-1].computed, float(np.ravel(output)[0]))
    ):
        return np.array([trace.nodes[-1]], object)
    raise Opaque("its result does not come from NumPy operations on its inputs")
