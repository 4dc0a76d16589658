"""Library functions that are written out in the table's operations: comparisons, sums, sorting."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lossprobe.graph.graph import MOST_SCALARS, Graph, Ids, Symbol

_LONGEST_SORT = 128  # its network has n^2 / 2 exchanges


def _difference(m: Graph, a: Symbol, b: Symbol) -> Symbol:
    """For a comparison. A scalar equals itself, and an infinity equals any other of its sign."""
    for constant, other, way in ((b, a, 1), (a, b, -1)):
        if math.isinf(limit := m.number(constant.ids) or 0):
            sign = math.copysign(1, limit)
            return way * sign * (m.infinite(other * m.nonnegative(sign * other)) - 1)
    if (same := a.ids == b.ids).any():
        return Symbol(m, np.where(same, (0 * a).ids if same.all() else m.lift(0).ids, (a - b).ids))
    return a if m.number(b.ids) == 0 and b.ids.size == 1 else a - b


def _truth(m: Graph, x: Symbol) -> Symbol:
    return 1 - m.zero(x)


def _truncate(m: Graph, x: Symbol) -> Symbol:
    return m.sign(x) * m.floor(m.abs(x))


def _round_to_even(m: Graph, x: Symbol) -> Symbol:
    up = m.floor(x + 0.5)
    return up - m.zero(x + 0.5 - up) * (up - 2 * m.floor(up / 2))


def _arctan2(m: Graph, y: Symbol, x: Symbol) -> Symbol:
    length = m.sqrt(x * x + y * y)
    near = 2 * m.arctan(y / (length + x))
    far = (2 * m.nonnegative(y) - 1) * m.pi_like(y) - 2 * m.arctan(y / (length - x))
    return m.where(m.positive(x), near, far)


def _log_of(m: Graph, base: float) -> Symbol:
    return m.log(m.lift(base))


ELEMENTWISE: dict[str, Callable[..., Symbol]] = {
    "greater": lambda m, a, b: m.positive(_difference(m, a, b)),
    "greater_equal": lambda m, a, b: m.nonnegative(_difference(m, a, b)),
    "less": lambda m, a, b: 1 - m.nonnegative(_difference(m, a, b)),
    "less_equal": lambda m, a, b: 1 - m.positive(_difference(m, a, b)),
    "equal": lambda m, a, b: m.zero(_difference(m, a, b)),
    "not_equal": lambda m, a, b: _truth(m, _difference(m, a, b)),
    "truth": _truth,
    "logical_not": lambda m, x: m.zero(x),
    "logical_and": lambda m, a, b: _truth(m, a * b),
    "logical_or": lambda m, a, b: m.positive(m.abs(a) + m.abs(b)),
    "logical_xor": lambda m, a, b: m.abs(m.zero(a) - m.zero(b)),
    "isnan": lambda m, x: m.undefined(x),
    "isinf": lambda m, x: m.infinite(x),
    "isfinite": lambda m, x: 1 - m.infinite(x),
    "signbit": lambda m, x: 1 - m.nonnegative(x),
    "trunc": _truncate,
    "ceil": lambda m, x: -m.floor(-x),
    "rint": _round_to_even,
    "floor_divide": lambda m, a, b: m.floor(a / b),
    "remainder": lambda m, a, b: a - b * m.floor(a / b),
    "fmod": lambda m, a, b: a - b * _truncate(m, a / b),
    "copysign": lambda m, a, b: m.abs(a) * (2 * m.nonnegative(b) - 1),
    "heaviside": lambda m, x, at_zero: m.where(m.zero(x), at_zero, m.positive(x)),
    "rsqrt": lambda m, x: 1 / m.sqrt(x),
    "cbrt": lambda m, x: m.sign(x) * m.power(m.abs(x), 1 / m.lift(3)),
    "hypot": lambda m, a, b: m.sqrt(a * a + b * b),
    "exp2": lambda m, x: m.exp(x * _log_of(m, 2)),
    "log2": lambda m, x: m.log(x) / _log_of(m, 2),
    "log10": lambda m, x: m.log(x) / _log_of(m, 10),
    "logaddexp2": lambda m, a, b: m.logaddexp(a * _log_of(m, 2), b * _log_of(m, 2)) / _log_of(m, 2),
    "logit": lambda m, p: m.log(p) - m.log1p(-p),
    "softplus": lambda m, x: -m.log_sigmoid(-x),
    "tan": lambda m, x: m.sin(x) / m.cos(x),
    "arctan2": _arctan2,
    "ndtr": lambda m, x: m.erfc(-x / m.sqrt(m.lift(2))) / 2,
    "log_ndtr": lambda m, x: (
        m.log1p(-m.erfc(m.maximum(x, 0) / m.sqrt(m.lift(2))) / 2)
        + m.log(m.erfc(-m.minimum(x, 0) / m.sqrt(m.lift(2))))
    ),
    "entr": lambda m, p: -m.xlogy(p, p),
    "rel_entr": lambda m, p, q: m.xlogy(p, p) - m.xlogy(p, q),
    "kl_div": lambda m, p, q: m.xlogy(p, p) - m.xlogy(p, q) - p + q,
    "betaln": lambda m, a, b: m.lgamma(a) + m.lgamma(b) - m.lgamma(a + b),
    "squared_difference": lambda m, a, b: m.square(a - b),
    "divide_or_zero": lambda m, a, b: m.where(m.zero(b), 0, a / b),
    "multiply_or_zero": lambda m, a, b: m.where(m.zero(b), 0, a * b),
    "sigmoid_backward": lambda m, upstream, y: upstream * y * (1 - y),
    "tanh_backward": lambda m, upstream, y: upstream * (1 - y * y),
    "log_sigmoid_backward": lambda m, upstream, x: upstream * m.sigmoid(-x),
}
FOLDS = {
    "sum": ("add", 0),
    "mean": ("add", 0),
    "product": ("multiply", 1),
    "maximum": ("maximum", -math.inf),
    "minimum": ("minimum", math.inf),
    "logaddexp": ("logaddexp", -math.inf),
}
"""Each reduction's operation, and its result on nothing."""


def _axes(x: Symbol, axes: Any) -> list[int]:
    listed = range(x.ids.ndim) if axes is None else np.atleast_1d(axes).astype(int).tolist()
    return [axis % x.ids.ndim for axis in listed] if x.ids.ndim else []


def reduce(name: str, x: Symbol, axes: Any = None) -> Symbol:
    """By pairs of neighbours. The reduced axes stay, with length 1."""
    m, axes, (operation, empty) = x.graph, _axes(x, axes), FOLDS[name]
    shape = [1 if axis in axes else size for axis, size in enumerate(x.ids.shape)]
    count = math.prod(x.ids.shape[axis] for axis in axes)
    rows = np.moveaxis(x.ids, axes, range(-len(axes), 0)).reshape(math.prod(shape), count)
    rows = rows if count else m.constant(np.full((len(rows), 1), empty)).ids
    while (length := rows.shape[1]) > 1:
        pairs = m.apply(operation, Symbol(m, rows[:, : length - 1 : 2]), Symbol(m, rows[:, 1::2]))
        rows = np.concatenate([pairs.ids, rows[:, length // 2 * 2 :]], axis=1)
    total = Symbol(m, rows.reshape(shape))
    total = total / count if name == "mean" else total
    return total if name == operation else m.apply(name, total)


def accumulate(name: str, x: Symbol, axis: int) -> Symbol:
    """Running results, by doubling."""
    m, ids, reach = x.graph, np.moveaxis(np.atleast_1d(x.ids), axis, 0).copy(), 1
    while reach < len(ids):
        ids[reach:] = m.apply(
            FOLDS[name][0], *(Symbol(m, a.copy()) for a in (ids[:-reach], ids[reach:]))
        ).ids
        reach *= 2
    total = Symbol(m, np.moveaxis(ids, 0, axis).reshape(x.ids.shape))
    return total if name == FOLDS[name][0] else m.apply(name, total)


def shifted(x: Symbol, axes: Any) -> tuple[Symbol, Symbol]:
    """Less its largest entry, and that entry, which no softmax depends on."""
    top = x.graph.stop_gradient(reduce("maximum", x, axes))
    return x - top, top


def log_sum_exp(x: Symbol, axes: Any) -> Symbol:
    low, top = shifted(x, axes)
    return top + x.graph.log(reduce("sum", x.graph.exp(low), axes))


def log_softmax(x: Symbol, axis: int) -> Symbol:
    low, _ = shifted(x, axis)
    return low - x.graph.log(reduce("sum", x.graph.exp(low), axis))


def softmax(x: Symbol, axis: int) -> Symbol:
    tails = x.graph.exp(shifted(x, axis)[0])
    return tails / reduce("sum", tails, axis)


def _positions(x: Symbol) -> Ids:
    """Each entry's index along the first axis."""
    numbers = np.arange(len(x.ids)).reshape(-1, *[1] * (x.ids.ndim - 1))
    return np.broadcast_to(x.graph.constant(numbers).ids, x.ids.shape).copy()


def first_extreme(x: Symbol, axis: int, largest: bool) -> Symbol:
    """The index of the first largest or smallest entry."""
    m, x = x.graph, x.moved(np.atleast_1d).moved(np.moveaxis, axis, 0)
    best, index = x if largest else -x, Symbol(m, _positions(x))
    while (length := len(best.ids)) > 1:
        left, right, odd = slice(0, length - 1, 2), slice(1, None, 2), slice(length // 2 * 2, None)
        later = m.positive(best[right] - best[left])
        best, index = (
            Symbol(m, np.concatenate([m.where(later, part[right], part[left]).ids, part.ids[odd]]))
            for part in (best, index)
        )
    return index[0]


def sort(x: Symbol, axis: int, descending: bool = False) -> tuple[Symbol, Symbol]:
    """The entries and their indices, by exchanges of neighbours. Ties keep their order."""
    m, x = x.graph, x.moved(np.moveaxis, axis, 0)
    if len(x.ids) > _LONGEST_SORT:
        raise OverflowError(f"it sorts more than {_LONGEST_SORT} entries")
    values, indices = x.ids.copy(), _positions(x)
    for turn in range(len(values)):
        left, right = slice(turn % 2, len(values) - 1, 2), slice(turn % 2 + 1, None, 2)
        a, b, i, j = (
            Symbol(m, ids[at].copy()) for ids in (values, indices) for at in (left, right)
        )
        swap = m.positive(b - a if descending else a - b)
        values[left], values[right] = m.where(swap, b, a).ids, m.where(swap, a, b).ids
        indices[left], indices[right] = m.where(swap, j, i).ids, m.where(swap, i, j).ids
    return Symbol(m, np.moveaxis(values, 0, axis)), Symbol(m, np.moveaxis(indices, 0, axis))


def contract(
    operands: Sequence[Symbol], axes: Sequence[Sequence[Any]], kept: Sequence[Any]
) -> Symbol:
    """An einsum, given a name for each axis of each operand, and those of the result."""
    names = [*dict.fromkeys([*kept, *(name for own in axes for name in own)])]

    def aligned(x: Symbol, own: Sequence[Any]) -> Symbol:
        present = [at for at, name in enumerate(names) if name in own]
        ids = np.einsum(x.ids, [names.index(name) for name in own], present)
        return Symbol(x.graph, np.expand_dims(ids, (*set(range(len(names))) - set(present),)))

    product = functools.reduce(Symbol.__mul__, map(aligned, operands, axes, strict=True))
    total = reduce("sum", product, range(len(kept), len(names)))
    return total.moved(np.reshape, product.ids.shape[: len(kept)])


def einsum(equation: str) -> Callable[..., Symbol]:
    terms, arrow, kept = equation.replace(" ", "").partition("->")

    def names(term: str, count: int) -> list[Any]:
        before, dots, after = term.partition("...")
        return [*before, *(range(len(before + after) - count, 0) if dots else ()), *after]

    def build(*symbols: Symbol) -> Symbol:
        axes = [names(term, x.ids.ndim) for term, x in zip(terms.split(","), symbols, strict=True)]
        spread = sorted({name for own in axes for name in own if isinstance(name, int)})
        once = sorted(name for name in terms if name.isalpha() and terms.count(name) == 1)
        result = (
            names(kept, len(kept.replace("...", "")) + len(spread)) if arrow else [*spread, *once]
        )
        return contract(symbols, axes, result)

    return build


def matmul(a: Symbol, b: Symbol) -> Symbol:
    left, right = a[None] if a.ids.ndim == 1 else a, b[:, None] if b.ids.ndim == 1 else b
    return reduce("sum", left[..., None] * right[..., None, :, :], -2)


def windows(x: Symbol, sizes: Sequence[int], stride: Any, padding: Any, dilation: Any) -> Symbol:
    """Over its last axes, padded with zeros. Each window's entries lie along a new last axis."""
    count, zero = len(sizes), x.graph.constant(0).ids
    stride, padding, dilation = (np.resize(one, count) for one in (stride, padding, dilation))
    widths = [(0, 0)] * (x.ids.ndim - count) + [(width, width) for width in padding]
    spans = (*(np.array(sizes) - 1) * dilation + 1,)
    padded = np.pad(x.ids, widths, constant_values=zero)
    view: Any = np.lib.stride_tricks.sliding_window_view(padded, spans, (*range(-count, 0),))
    view = view[(..., *(slice(None, None, step) for step in (*stride, *dilation)))]
    if view.size > MOST_SCALARS:
        raise OverflowError(f"its windows hold over {MOST_SCALARS:,} entries")
    return Symbol(x.graph, view.reshape(*view.shape[:-count], -1))


def convolve(x: Symbol, weight: Symbol, groups: int, *spacing: Any) -> Symbol:
    """Channels come second in `x` and in `weight`. `spacing` is as for `windows`."""
    filters, channels, *sizes = weight.ids.shape
    parts = windows(x, sizes, *spacing).ids
    grouped = parts.reshape(len(parts), groups, channels, -1, parts.shape[-1])
    kernels = weight.moved(np.reshape, (groups, filters // groups, channels, -1))
    total = contract([Symbol(x.graph, grouped), kernels], ["ngcpk", "gfck"], "ngfp")
    return total.moved(np.reshape, (len(parts), filters, *parts.shape[2:-1]))


def sum_by_key(keys: Any, terms: Symbol) -> tuple[Any, Symbol]:
    """The distinct keys, ascending, and the sum of the terms of each."""
    m, ids = terms.graph, terms.ids
    if not (keys[1:] > keys[:-1]).all():
        order = np.argsort(keys, kind="stable")
        keys, ids = keys[order], ids[order]
    while (same := keys[1:] == keys[:-1]).any():
        starts = np.flatnonzero(np.append(True, ~same))
        even = (
            np.arange(len(keys)) - np.repeat(starts, np.diff(starts, append=len(keys)))
        ) % 2 == 0
        left = np.flatnonzero(even[:-1] & same)
        ids[left] = (Symbol(m, ids[left]) + Symbol(m, ids[left + 1])).ids
        keys, ids = keys[even], ids[even]
    return keys, Symbol(m, ids)


def scatter_add(base: Symbol, targets: Any, terms: Symbol) -> Symbol:
    """`targets` gives each term's flat index in `base`, or -1 to drop it."""
    flat, kept = base.ids.flatten(), targets.ravel() >= 0
    keys, sums = sum_by_key(targets.ravel()[kept], terms.moved(np.ravel)[kept])
    flat[keys] = (Symbol(base.graph, flat[keys]) + sums).ids
    return base.graph.sum(Symbol(base.graph, flat.reshape(base.ids.shape)))
