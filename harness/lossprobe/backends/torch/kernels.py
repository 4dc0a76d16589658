"""The torch operations that take options, or whose own decomposition would not do.

Each takes the arguments by their names in torch's schema, with operands for tensors.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from lossprobe.backends.capture import Capture, Operand
from lossprobe.graph import compositions
from lossprobe.graph.compositions import reduce
from lossprobe.graph.graph import Ids, Symbol
from lossprobe.scoring.floats import Array

_REDUCTIONS = {
    "sum": "sum",
    "mean": "mean",
    "prod": "product",
    "amax": "maximum",
    "amin": "minimum",
}
_RUNNING = {"cumsum": "sum", "cumprod": "product", "logcumsumexp": "logaddexp"}
_ALONG_AN_AXIS = {
    "softmax": compositions.softmax,
    "safe_softmax": compositions.softmax,
    "log_softmax": compositions.log_softmax,
    "logsumexp": compositions.log_sum_exp,
}
_COPIES = {"copy": "src", "to_copy": "self", "convert_element_type": "a", "copy_to": "b"}
_LONGEST_CHOICE = 64
_MEAN = 1  # torch's number for that reduction; 0 is none, and 2 the sum


def lifted(value: Any) -> Operand:
    return value if isinstance(value, Operand) else Operand(np.asarray(value, np.float64))


def record(
    capture: Capture, name: str, given: dict[str, Any], results: list[Array]
) -> Sequence[Ids | None] | None:
    """None for an operation that is not here."""
    graph, result, arguments = capture.graph, results[0], [*given.values()]
    first = arguments[0]
    axes: Any = given.get("dim", given.get("dims"))
    axes = None if axes == [] else axes

    def step(
        build: Callable[..., Symbol], *operands: Any, kernel: str = "", at: int = 0
    ) -> Ids | None:
        return capture.record(build, [*map(lifted, operands)], results[at], kernel)

    def apply(operation: str, *operands: Any, kernel: str = "") -> list[Ids | None]:
        return [capture.apply(operation, [*map(lifted, operands)], result, kernel)]

    if name in _COPIES:
        return [capture.cast(lifted(given[_COPIES[name]]), result)]
    if name in ("add", "sub", "rsub") and "alpha" in given:
        a, b = arguments[:2][:: -1 if name == "rsub" else 1]
        operation = "subtract" if name != "add" else "logical_or" if result.dtype == bool else "add"
        if given["alpha"] == 1:
            return apply(operation, a, b)
        return [
            step(
                lambda a, b, alpha: graph.apply(operation, a, alpha * b),
                a,
                b,
                given["alpha"],
                kernel=name,
            )
        ]
    if name == "div" and "rounding_mode" in given:
        rounding = {None: graph.cast, "floor": graph.floor}.get(given["rounding_mode"])
        whole = rounding or (lambda x: compositions.ELEMENTWISE["trunc"](graph, x))
        return [step(lambda a, b: whole(a / b), *arguments[:2], kernel=name)]
    if name == "masked_fill":
        return apply("where", given["mask"], given["value"], first)
    if name in ("index_put", "index_put_impl") and _is_masked_fill(given):
        mask = given["indices"][0]
        shape = mask.values.shape + (1,) * (result.ndim - mask.values.ndim)
        ids = None if mask.ids is None else mask.ids.reshape(shape)
        mask = Operand(mask.values.reshape(shape), ids)
        return apply("where", mask, given["values"], first, kernel="assignment")
    if name == "gather" and _is_short_choice(capture, first, given["index"], axes):
        return [step(lambda x, at: _chosen(x, at, axes), first, given["index"], kernel=name)]
    if name == "threshold_backward":
        return [
            step(lambda up, x, limit: graph.where(graph.positive(x - limit), up, 0), *arguments)
        ]
    if name == "log_sigmoid_backward":  # its third argument is scratch space
        return apply(name, *arguments[:2])
    if name == "relu":
        return apply("maximum", first, 0)
    if name in ("clamp", "hardtanh"):
        for operation, bound in zip(("maximum", "minimum"), arguments[1:], strict=True):
            if bound is not None:
                values = getattr(np, operation)(
                    first.values, lifted(bound).values.astype(result.dtype)
                )
                first = Operand(values, capture.apply(operation, [first, lifted(bound)], values))
        return [first.ids]
    if name == "binary_cross_entropy":
        weight, how = given["weight"] or 1, given["reduction"]

        def loss(p: Symbol, z: Symbol, weight: Symbol) -> Symbol:
            terms = graph.floored_bce(p, z) * weight
            return graph.fused(reduce("mean" if how == _MEAN else "sum", terms) if how else terms)

        return [step(loss, first, given["target"], weight, kernel=name)]
    if name in _REDUCTIONS or (name in ("max", "min") and len(given) == 1):
        return [step(lambda x: reduce(_REDUCTIONS.get(name) or f"{name}imum", x, axes), first)]
    if name in ("any", "all"):
        fold = "maximum" if name == "any" else "minimum"
        return [step(lambda x: reduce(fold, 1 - graph.zero(x), axes), first)]
    if name in ("max", "min", "argmax", "argmin") and "dim" in given:

        def index(x: Symbol) -> Symbol:
            return compositions.first_extreme(
                x.moved(np.ravel) if axes is None else x, axes or 0, "max" in name
            )

        values = [] if "arg" in name else [step(lambda x: reduce(f"{name}imum", x, axes), first)]
        return [*values, step(index, first, at=len(values))]
    if name in ("sort", "topk"):
        descending, count = given.get("descending", given.get("largest")), given.get("k")

        def part(which: int) -> Callable[[Symbol], Symbol]:
            def build(x: Symbol) -> Symbol:
                whole = compositions.sort(x, axes, bool(descending))[which]
                return whole if count is None else whole.moved(np.take, np.arange(count), axes)

            return build

        if name == "sort":
            return [step(part(at), first, kernel=name, at=at) for at in range(2)]
        tied, condition = capture.order_condition(first, results[1], axes, bool(descending))
        if tied:
            capture.require(condition)
            return [step(lambda x: x.moved(np.take_along_axis, results[1], axes), first), None]
        made = [step(part(at), first, kernel=name, at=at) for at in range(2)]
        capture.require(condition, if_used=made[1])
        return made
    if name in _RUNNING:
        return [
            step(
                lambda x: compositions.accumulate(_RUNNING[name], x, axes or 0), first, kernel=name
            )
        ]
    if name in _ALONG_AN_AXIS:
        return [step(lambda x: graph.fused(_ALONG_AN_AXIS[name](x, axes)), first, kernel=name)]
    if name in ("var", "std"):
        return [step(lambda x: _spread(name, x, axes, given.get("correction")), first, kernel=name)]
    if name in ("dot", "vdot", "mv", "mm", "bmm"):
        return [step(compositions.matmul, *arguments, kernel=name)]
    if name == "convolution" and not given["transposed"]:
        spacing = [given[key] for key in ("groups", "stride", "padding", "dilation")]

        def convolved(x: Symbol, weight: Symbol, bias: Symbol) -> Symbol:
            offsets = bias.moved(np.reshape, (-1, *[1] * (result.ndim - 2)))
            return graph.fused(compositions.convolve(x, weight, *spacing) + offsets)

        return [step(convolved, first, given["weight"], given["bias"] or 0, kernel=name)]
    if name in ("avg_pool2d", "avg_pool3d") and not given["ceil_mode"]:
        return [step(lambda x: _pooled(x, int(name[-2]), given), first, kernel=name)]
    if name == "cdist_forward":
        return [
            step(
                lambda a, b: _norm(a[..., None, :] - b[..., None, :, :], given["p"], -1),
                *arguments[:2],
                kernel="cdist",
            )
        ]
    if name in ("norm", "linalg_vector_norm"):
        order = given.get("ord", given.get("p"))
        return [step(lambda x: _norm(x, 2 if order is None else order, axes), first, kernel="norm")]
    if (targets := _scatter_targets(capture, name, given, result)) is not None:
        terms = given.get("src") or given.get("source") or given["values"]
        return [step(lambda base, x: _scattered(base, targets, x, name), first, terms, kernel=name)]
    return None


def _is_masked_fill(given: dict[str, Any]) -> bool:
    (mask, *rest), single = given["indices"], given["values"].values.size == 1
    return bool(single and not rest and mask.values.dtype == bool and not given["accumulate"])


def _is_short_choice(capture: Capture, values: Operand, index: Operand, axis: int) -> bool:
    """An index that goes by the values, as an argmax does, would need a capture for each choice."""
    short = values.values.ndim and values.values.shape[axis] <= _LONGEST_CHOICE
    return bool(short) and capture.is_continuous(index)


def _chosen(x: Symbol, index: Symbol, axis: int) -> Symbol:
    parts = [slice(size) for size in index.ids.shape]
    parts[axis] = slice(None)
    chosen, *others = np.split(x.ids[tuple(parts)], x.ids.shape[axis], axis)
    result = Symbol(x.graph, chosen)
    for at, other in enumerate(others, 1):
        result = x.graph.where(x.graph.zero(index - at), Symbol(x.graph, other), result)
    return result


def _pooled(x: Symbol, axes: int, given: dict[str, Any]) -> Symbol:
    sizes = np.resize(given["kernel_size"], axes).tolist()

    def sums(of: Symbol) -> Symbol:
        parts = compositions.windows(of, sizes, given["stride"] or sizes, given["padding"], 1)
        return reduce("sum", parts, -1)[..., 0]

    if given["count_include_pad"] or given["divisor_override"]:
        return sums(x) / (given["divisor_override"] or math.prod(sizes))
    return sums(x) / sums(x.graph.constant(np.ones(x.ids.shape[-axes:])))


def _spread(name: str, x: Symbol, axes: Any, correction: float | None) -> Symbol:
    squares = reduce("sum", x.graph.square(x - reduce("mean", x, axes)), axes)
    count = x.ids.size // squares.ids.size - (1 if correction is None else correction)
    return x.graph.sqrt(squares / count) if name == "std" else squares / count


def _norm(x: Symbol, order: float, axes: Any) -> Symbol:
    graph = x.graph
    if math.isinf(order):
        return graph.fused(reduce("maximum" if order > 0 else "minimum", graph.abs(x), axes))
    if order in (0, 1):
        return graph.fused(reduce("sum", graph.abs(x) if order else 1 - graph.zero(x), axes))
    if order == 2:
        return graph.sqrt(reduce("sum", graph.square(x), axes))
    return graph.power(reduce("sum", graph.power(graph.abs(x), order), axes), 1 / graph.lift(order))


def _scatter_targets(capture: Capture, name: str, given: dict[str, Any], result: Array) -> Any:
    """For an operation that adds terms at indices: the flat place of each."""
    adds = name in ("scatter_add", "index_add") or (
        name.startswith("index_put") and given["accumulate"]
    )
    if not adds or given.get("alpha", 1) != 1:
        return None
    selectors = given.get("indices") or [given["index"]]
    for selector in filter(None, selectors):
        capture.pin(selector)
    indices = [slice(None) if one is None else torch.from_numpy(one.values) for one in selectors]
    places = torch.arange(result.size).reshape(result.shape)
    if name.startswith("index_put"):
        return places[tuple(indices)].numpy()
    read = torch.gather if name == "scatter_add" else torch.index_select
    return read(places, given["dim"], indices[0]).numpy()


def _scattered(base: Symbol, targets: Array, terms: Symbol, name: str) -> Symbol:
    if name == "scatter_add":
        terms = terms[tuple(map(slice, targets.shape))]
    return compositions.scatter_add(base, targets, terms.moved(np.broadcast_to, targets.shape))
