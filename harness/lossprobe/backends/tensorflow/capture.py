"""Captures eager TensorFlow code, and its gradient tape if it runs one, with an op callback."""

import contextlib
import re
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context, execute
from tensorflow.python.framework import op_callbacks

from lossprobe.backends.adapter import Native
from lossprobe.backends.capture import Capture, Operand, elementwise_name, from_tags, tags
from lossprobe.backends.tensorflow.adapter import to_numpy
from lossprobe.errors import Uncaptured
from lossprobe.graph import compositions
from lossprobe.graph.compositions import reduce
from lossprobe.graph.graph import Ids, Symbol
from lossprobe.loading.sources import Source, source_among
from lossprobe.scoring.floats import Array

_NAMES = {
    **{"AddV2": "add", "RealDiv": "divide", "Inv": "reciprocal", "SelectV2": "where"},
    **{"DivNoNan": "divide_or_zero", "MulNoNan": "multiply_or_zero", "FloorDiv": "floor_divide"},
    **{
        "FloorMod": "remainder",
        "IsNan": "isnan",
        "IsInf": "isinf",
        "PreventGradient": "stop_gradient",
    },
}
_FOLDS = {
    "Sum": "sum",
    "Mean": "mean",
    "Prod": "product",
    "Max": "maximum",
    "Min": "minimum",
    "Any": "maximum",
    "All": "minimum",
}
_FIRST, _ALL = slice(1), slice(None)
# Those that only move values, with the inputs that hold the values. The rest are indices or sizes.
_MOVES = {
    **dict.fromkeys(
        ("Reshape", "ExpandDims", "Squeeze", "Transpose", "StridedSlice", "Slice"), _FIRST
    ),
    **dict.fromkeys(
        ("Tile", "BroadcastTo", "GatherV2", "GatherNd", "Pad", "ReverseV2", "Roll"), _FIRST
    ),
    **dict.fromkeys(
        ("Unpack", "SplitV", "MatrixDiagPartV3", "MatrixBandPart", "EnsureShape"), _FIRST
    ),
    **dict.fromkeys(("Identity", "IdentityN", "Pack", "Snapshot", "CheckNumerics"), _ALL),
    **{
        "ConcatV2": slice(-1),
        "Split": slice(1, 2),
        "Fill": slice(1, 2),
        "StridedSliceGrad": slice(4, 5),
    },
}
_SHAPES_ALONE = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike")
_TENSOR = type(tf.constant(0))


def run(
    capture: Capture,
    call: Callable[..., Sequence[Any]],
    inputs: Sequence[tuple[Native, Ids]],
    lines: bool,
) -> list[Operand]:
    watcher = _Watcher(capture)
    watcher.tracked |= {id(tensor): (tensor, ids) for tensor, ids in inputs}
    with watcher.watching():
        outputs = call(*(tensor for tensor, _ in inputs))
    return [*map(watcher.operand, outputs)]


class _Watcher:
    def __init__(self, capture: Capture) -> None:
        self._capture, self._busy = capture, False
        self.tracked: dict[int, tuple[Any, Ids | None]] = {}
        self._lines: dict[tuple[str, int], Source] = {}

    def operand(self, value: Any) -> Operand:
        return Operand(to_numpy(value), self.tracked.get(id(value), (None, None))[1])

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        copy, read, eager = _TENSOR._copy, _TENSOR._numpy, tf.config.functions_run_eagerly()

        def copied(tensor: Any, *rest: Any, **options: Any) -> Any:
            """`tf.identity` runs no op."""
            result = copy(tensor, *rest, **options)
            self.tracked[id(result)] = result, self.tracked.get(id(tensor), (None, None))[1]
            return result

        def escaping(tensor: Any) -> Any:
            if not self._busy and id(tensor) in self.tracked:
                self._capture.pin(Operand(np.asarray(read(tensor)), self.tracked[id(tensor)][1]))
            return read(tensor)

        with contextlib.ExitStack() as undo:
            undo.enter_context(mock.patch.object(_TENSOR, "_copy", copied))
            undo.enter_context(mock.patch.object(_TENSOR, "_numpy", escaping))
            tf.config.run_functions_eagerly(True)
            undo.callback(tf.config.run_functions_eagerly, eager)
            op_callbacks.add_op_callback(self._note)
            undo.callback(op_callbacks.remove_op_callback, self._note)
            yield

    def _note(self, name: Any, inputs: Any, attrs: Any, outputs: Any, *_: Any, **__: Any) -> None:
        name = tf.compat.as_str(name)
        if name.startswith(("Random", "TruncatedNormal")):
            raise Uncaptured(f"it is random: it calls {name}")
        if (
            self._busy
            or name in _SHAPES_ALONE
            or not any(id(one) in self.tracked for one in inputs)
        ):
            return
        self._busy = True
        try:
            options = dict(zip(attrs[::2], attrs[1::2], strict=True))
            operands, results = [*map(self.operand, inputs)], [*map(to_numpy, outputs or ())]
            self._place(name, [*inputs, *(outputs or ())])
            if name in _MOVES:
                made: Any = map(from_tags, self._moved(name, inputs, options, len(results)))
            else:
                made = (
                    _record(self._capture, name, options, operands, result, at)
                    for at, result in enumerate(results)
                )
            for output, ids in zip(outputs or (), made, strict=True):
                if ids is not None:
                    self.tracked[id(output)] = output, ids
        finally:
            self._busy = False

    def _place(self, name: str, tensors: list[Any]) -> None:
        """A backward op gets the line of the forward op whose gradient is being taken."""
        capture, stack = self._capture, [*traceback.walk_stack(None)]
        frames = {frame.f_code.co_name: frame for frame, _ in stack}
        capture.backward, capture.source = "imperative_grad" in frames, None
        if not capture.backward:
            source = source_among((frame.f_code.co_filename, line) for frame, line in stack)
            self._lines |= {(name, id(tensor)): source for tensor in tensors}
        elif frame := frames.get("_gradient_function"):
            forward = frame.f_locals
            kept = (*(forward.get("outputs") or ()), *(forward.get("inputs") or ()))
            keys = (
                (forward.get("op_name", ""), id(one)) for one in kept if id(one) in self.tracked
            )
            capture.source = next(filter(None, map(self._lines.get, keys)), None)

    def _moved(self, name: str, inputs: Any, options: dict[str, Any], count: int) -> list[Any]:
        data, stand_ins = range(len(inputs))[_MOVES[name]], []
        for at, value in enumerate(inputs):
            if at not in data:
                self._capture.pin(self.operand(value))
            stand_ins.append(
                tf.constant(tags(self.operand(value)))
                if at in data
                else tf.convert_to_tensor(value)
            )
        if name in ("Identity", "IdentityN", "Snapshot", "CheckNumerics", "EnsureShape"):
            return stand_ins
        options["Tparams" if "Tparams" in options else "T"] = tf.float64.as_datatype_enum
        attrs = tuple(part for pair in options.items() if pair[1] is not None for part in pair)
        return [*execute.execute(name.encode(), count, stand_ins, attrs, context.context())]


def _record(
    capture: Capture,
    name: str,
    options: dict[str, Any],
    operands: list[Operand],
    result: Array,
    output: int,
) -> Ids | None:
    graph, first, kernel = (
        capture.graph,
        operands[0],
        re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower(),
    )

    def step(build: Callable[..., Symbol], count: int = 1, named: bool = True) -> Ids | None:
        return capture.record(build, operands[:count], result, kernel * named)

    def argument(at: int) -> Any:
        capture.pin(operands[at])
        return operands[at].values.tolist()

    if name == "Cast":
        return capture.cast(first, result)
    if name in _FOLDS:
        return step(lambda x: reduce(_FOLDS[name], x, argument(1)), named=False)
    if name in ("Cumsum", "Cumprod") and not (options.get("exclusive") or options.get("reverse")):
        return step(lambda x: compositions.accumulate(_FOLDS[name[3:].title()], x, argument(1)))
    if name in ("ArgMax", "ArgMin"):
        return step(lambda x: compositions.first_extreme(x, argument(1), name == "ArgMax"))
    if name == "TopKV2":
        return step(lambda x: compositions.sort(x, -1, True)[output][..., : argument(1)])
    if name in ("MatMul", "BatchMatMulV2"):
        turns = [options.get(f"transpose_{a}") or options.get(f"adj_{x}") for a, x in ("ax", "by")]
        return step(
            lambda *xs: compositions.matmul(
                *(
                    x.moved(np.swapaxes, -1, -2) if turn else x
                    for x, turn in zip(xs, turns, strict=True)
                )
            ),
            2,
        )
    if name == "Einsum":
        equation = options["equation"]
        return step(
            compositions.einsum(equation if isinstance(equation, str) else equation.decode()),
            len(operands),
        )
    if name == "Select":  # its condition goes along the first axis
        return step(
            lambda c, a, b: graph.where(c[(..., *[None] * (a.ids.ndim - c.ids.ndim))], a, b),
            3,
            False,
        )
    if name == "Relu":
        return step(lambda x: graph.maximum(x, 0), named=False)
    if name == "AddN":
        return step(lambda *terms: graph.sum(sum(terms[1:], terms[0])), len(operands))
    if name.endswith("SoftmaxCrossEntropyWithLogits"):
        return step(lambda x, labels: graph.fused(_cross_entropy(x, labels, output)), 2)
    if name in _KERNELS:
        return step(lambda *xs: graph.fused(_KERNELS[name](graph, *xs)), len(operands))
    if ours := elementwise_name(_NAMES.get(name, kernel), result):
        return capture.apply(ours, operands, result)
    return capture.unknown(kernel, operands, result)


def _cross_entropy(x: Symbol, labels: Symbol, output: int) -> Symbol:
    """The loss, or its slopes."""
    if labels.ids.ndim < x.ids.ndim:
        labels = x.graph.zero(labels[:, None] - np.arange(x.ids.shape[1]))
    if output:
        return compositions.softmax(x, -1) - labels
    return -reduce("sum", x.graph.chain(labels, compositions.log_softmax(x, -1)), -1)


_KERNELS: dict[str, Callable[..., Symbol]] = {
    "Softmax": lambda m, x: compositions.softmax(x, -1),
    "LogSoftmax": lambda m, x: compositions.log_softmax(x, -1),
    "Elu": lambda m, x: m.where(m.positive(x), x, m.expm1(x)),
    "Softsign": lambda m, x: x / (1 + m.abs(x)),
    "L2Loss": lambda m, x: reduce("sum", m.square(x)) / 2,
    "BiasAdd": lambda m, x, bias: x + bias,
    "Xdivy": lambda m, a, b: m.where(m.zero(a), 0, a / b),
    "SigmoidGrad": lambda m, y, upstream: upstream * y * (1 - y),
    "TanhGrad": lambda m, y, upstream: upstream * (1 - y * y),
    "SqrtGrad": lambda m, y, upstream: upstream * 0.5 / y,
    "RsqrtGrad": lambda m, y, upstream: upstream * -0.5 * y * y * y,
    "ReciprocalGrad": lambda m, y, upstream: -upstream * y * y,
    "SoftplusGrad": lambda m, upstream, x: upstream * m.sigmoid(x),
    "ReluGrad": lambda m, upstream, x: m.where(m.positive(x), upstream, 0),
}
