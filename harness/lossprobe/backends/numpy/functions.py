"""NumPy's functions on traced arrays, beyond its ufuncs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lossprobe.errors import Uncaptured
from lossprobe.graph import compositions
from lossprobe.graph.graph import Symbol

WRITTEN_IN_UFUNCS = (
    *("sum", "prod", "max", "min", "amax", "amin", "any", "all", "ptp", "cumsum", "cumprod"),
    *("var", "std", "average", "diff", "nansum", "nanmean", "nanmax", "isposinf", "isneginf"),
    *("shape", "ndim", "size", "result_type", "iscomplexobj", "isrealobj", "real", "astype"),
    *("atleast_1d", "atleast_2d", "can_cast", "may_share_memory", "shares_memory", "append"),
)
"""Their own code keeps the subclass, so its steps are followed."""
# Their first argument holds the values that they move.
_MOVES = (
    *("concatenate", "stack", "hstack", "vstack", "column_stack", "reshape", "ravel", "squeeze"),
    *("expand_dims", "transpose", "moveaxis", "swapaxes", "broadcast_to", "tile", "repeat", "roll"),
    *("take", "take_along_axis", "flip", "diag", "diagonal", "tril", "triu", "delete", "copy"),
    *("split", "array_split", "resize", "sliding_window_view", "unstack"),
)
_FRESH = ("zeros_like", "ones_like", "empty_like")


def clip(value: Any, a_min: Any = None, a_max: Any = None, out: Any = None, **named: Any) -> Any:
    low, high = named.get("min", a_min), named.get("max", a_max)
    value = value if low is None else np.maximum(value, low, out=out)
    return value if high is None else np.minimum(value, high, out=out)


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


def _nan_to_num(
    x: Any, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    largest = float(np.finfo(x.dtype).max)
    ends = np.where(
        x > 0, largest if posinf is None else posinf, -largest if neginf is None else neginf
    )
    return np.where(np.isnan(x), nan, np.where(np.isinf(x), ends.astype(x.dtype), x))


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    if ord in (None, "fro") or (
        ord == 2 and (np.ndim(axis) == 0 if axis is not None else x.ndim == 1)
    ):
        return np.sqrt(np.sum(x * x, axis, keepdims=keepdims))
    if x.ndim > 1 and not isinstance(axis, int):
        return NotImplemented
    if np.isinf(ord):
        return (np.max if ord > 0 else np.min)(np.abs(x), axis, keepdims=keepdims)
    return np.sum(np.abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)


def _put_along_axis(array: Any, indices: Any, values: Any, axis: int) -> None:
    grids = [*np.indices(indices.shape, sparse=True)]
    grids[axis] = indices
    array[tuple(grids)] = values


def _copy_to(dst: Any, src: Any, casting: str = "", where: Any = True) -> None:
    return dst.__setitem__(..., src) if where is True else dst.overwrite(where, src)  # type: ignore[no-any-return]


_REWRITTEN: dict[str, Callable[..., Any]] = {
    "clip": clip,
    "select": _select,
    "nan_to_num": _nan_to_num,
    "norm": _norm,
    "copyto": _copy_to,
    "putmask": lambda a, mask, values: (
        a.overwrite(mask, values)
        if np.size(values) == 1 or np.shape(values) == a.shape
        else NotImplemented
    ),
    "put_along_axis": _put_along_axis,
    "count_nonzero": lambda a, axis=None, **options: np.sum(a != 0, axis, **options),
    "trace": lambda a: np.sum(np.diagonal(a)),
    "full_like": lambda a, value, *rest, **options: _filled(
        np.empty_like(a, *rest, **options), value
    ),
    "round": lambda a, decimals=0: NotImplemented if decimals else np.rint(a),
}


def _filled(array: Any, value: Any) -> Any:
    array[...] = value
    return array


def _builder(name: str, inputs: Any, options: Any) -> tuple[Callable[..., Symbol], Any] | None:
    """How a function is built from symbols, and the arguments that those stand for."""
    axis = inputs[1] if len(inputs) > 1 else options.get("axis", -1 if "sort" in name else None)

    def flat(x: Symbol) -> Symbol:
        return x.moved(np.ravel) if axis is None else x

    if name == "where" and len(inputs) == 3:
        return (lambda c, a, b: c.graph.where(c, a, b)), inputs
    if name == "mean" and "where" not in options:
        return (lambda x: compositions.reduce("mean", x, axis)), inputs[:1]
    if name in ("argmax", "argmin"):
        return (lambda x: compositions.first_extreme(flat(x), axis or 0, name == "argmax")), inputs[
            :1
        ]
    if name in ("sort", "argsort"):
        return (lambda x: compositions.sort(flat(x), axis or 0)[name == "argsort"]), inputs[:1]
    if name == "einsum" and isinstance(inputs[0], str):
        return compositions.einsum(inputs[0]), inputs[1:]
    if name == "dot" and max(map(np.ndim, inputs[:2])) <= 2:
        return (compositions.matmul if min(map(np.ndim, inputs[:2])) else Symbol.__mul__), inputs[
            :2
        ]
    if name == "vdot" or (name == "inner" and max(map(np.ndim, inputs)) == 1):
        return (lambda a, b: compositions.matmul(a.moved(np.ravel), b.moved(np.ravel))), inputs
    if name == "outer":
        return (lambda a, b: a.moved(np.ravel)[:, None] * b.moved(np.ravel)), inputs[:2]
    return None


def call(function: Any, inputs: Any, options: Any) -> Any:
    from lossprobe.backends.numpy.capture import (
        Traced,
        moved,
        operand,
        pinned,
        plain,
        traced,
        traced_among,
    )

    name, capture = function.__name__, Traced.capture
    if (
        name in _REWRITTEN
        and (result := _REWRITTEN[name](*inputs, **options)) is not NotImplemented
    ):
        return result
    if name in _MOVES or (
        name == "pad" and options.get("mode", "constant") in ("constant", "edge", "reflect")
    ):
        return moved(lambda data: function(data, *pinned(inputs[1:]), **pinned(options)), inputs[0])
    result = function(*plain(inputs), **plain(options))
    if name in _FRESH:
        return traced(result, None)
    if built := _builder(name, inputs, options):
        kernel = "" if name in ("where", "mean") else name
        made = traced(
            result, capture.record(built[0], [*map(operand, built[1])], np.asarray(result), kernel)
        )
        pinned(made if name.startswith("arg") else None)
        return made
    operands = [*map(operand, traced_among((inputs, options)))]
    if isinstance(result, np.ndarray | np.floating):
        return traced(result, capture.unknown(name, operands, np.asarray(result)))
    if result is None:
        raise Uncaptured(f"there is no exact model of its {name}")
    pinned((inputs, options))
    return result
