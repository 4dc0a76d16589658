"""Captures NumPy code with an array subclass.

Ids follow an array's memory, so its views need no help. NumPy does not tell a subclass when it
indexes a plain array, so integers that may be indices are pinned as soon as they are made.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from lossprobe.backends.capture import (
    CONSTANT,
    Capture,
    Memory,
    Operand,
    elementwise_name,
    from_tags,
    is_float,
    tags,
)
from lossprobe.backends.numpy import functions, patches
from lossprobe.errors import Uncaptured
from lossprobe.graph import compositions
from lossprobe.graph.graph import Ids
from lossprobe.scoring.floats import Array

_FOLDS = {
    **{"add": "sum", "multiply": "product", "logical_or": "maximum", "logical_and": "minimum"},
    **{name: name for name in ("maximum", "minimum", "logaddexp")},
}


def run(
    capture: Capture,
    call: Callable[..., Sequence[Any]],
    inputs: Sequence[tuple[Array, Ids]],
    lines: bool,
) -> list[Operand]:
    call(*(array.copy() for array, _ in inputs))  # so that what it imports or caches is not ours
    Traced.capture, Traced.memory = capture, Memory()
    arrays = [traced(array.copy(), ids) for array, ids in inputs]
    for array in arrays:
        if array.dtype.kind in "iu":
            capture.pin(operand(array))
    with patches.patched(Traced, stacked):
        outputs = [*map(operand, call(*arrays))]
    first, last = outputs[0], capture.last
    if (
        first.ids is None
        and last is not None
        and np.array_equal(first.values.ravel(), last.values.ravel(), True)
    ):
        outputs[0] = last  # `float(total)` and the like
    return outputs


def _ids(array: Array, create: bool) -> Ids | None:
    root: Any = array
    while isinstance(getattr(root, "base", None), np.ndarray) or hasattr(
        root.base, "__array_interface__"
    ):
        root = root.base if isinstance(root.base, np.ndarray) else root.base.base  # `as_strided`
    if not array.size or not (create or id(root) in Traced.memory):
        return None
    if root.dtype != array.dtype:
        raise Uncaptured("it reads the bits of an array as another type")
    offset = (
        array.__array_interface__["data"][0] - root.__array_interface__["data"][0]
    ) // array.itemsize
    strides = [stride // array.itemsize for stride in array.strides]
    return Traced.memory.view(id(root), root, root.size, offset, array.shape, strides)


def traced(values: Any, ids: Ids | None) -> Any:
    """The array, or a scalar as one, with these ids written to its memory."""
    array = np.asarray(plain(values))
    if array.dtype.kind not in "fiub" and not is_float(array):
        return values
    if (own := _ids(array, ids is not None)) is not None:
        own[...] = CONSTANT if ids is None else ids.reshape(array.shape)
    return array.view(Traced)


def plain(value: Any) -> Any:
    return mapped(value, lambda array: array.view(np.ndarray))


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if type(value) in (tuple, list):
        return type(value)(mapped(item, change) for item in value)
    if isinstance(value, dict):
        return {key: mapped(item, change) for key, item in value.items()}
    return change(value) if isinstance(value, Traced) else value


def traced_among(value: Any) -> list[Any]:
    found: list[Any] = []
    mapped(value, found.append)
    return found


def stacked(value: Any) -> Any:
    """A list of traced arrays as one."""
    is_list = isinstance(value, tuple | list) and traced_among(value)
    return np.stack([*map(stacked, value)]) if is_list else value


def operand(value: Any) -> Operand:
    array = np.asarray(plain(stacked(value)))
    ids = _ids(array, False)
    return Operand(array.copy(), None if ids is None or (ids == CONSTANT).all() else ids.copy())


def pinned(value: Any) -> Any:
    """For an index, or a value that goes to Python."""
    for array in traced_among(value):
        Traced.capture.pin(operand(array))
    return plain(value)


def moved(function: Callable[..., Any], data: Any) -> Any:
    """`function` only moves the values of its one argument: an array, or a sequence of them."""
    result = function(plain(data))
    several = isinstance(data, tuple | list)
    stand_ins = [tags(operand(item)) for item in data] if several else tags(operand(data))
    ids = function(stand_ins)
    if isinstance(result, tuple | list):
        return type(result)(map(traced, result, map(from_tags, ids), strict=True))
    is_view = isinstance(result, np.ndarray) and not several and np.may_share_memory(result, data)
    return result.view(Traced) if is_view else traced(result, from_tags(ids))


class Traced(np.ndarray):
    capture: ClassVar[Capture]
    memory: ClassVar[Memory]

    def __getitem__(self, index: Any) -> Any:
        index = pinned(index)
        if self.size > 4096 and np.ndim(result := plain(self)[index]) == 0:  # a loop over a batch
            ids = _ids(self, False)
            return traced(result, None if ids is None else np.asarray(ids[index]))
        return moved(lambda array: array[index], self)

    def __iter__(self) -> Any:
        return (self[at] for at in range(len(self)))

    def __setitem__(self, index: Any, value: Any) -> None:
        masks = isinstance(index, np.ndarray) and index.dtype == bool and index.shape == self.shape
        if masks and np.size(value) == 1:
            return self.overwrite(index, value)
        index, given = pinned(index), operand(value)
        values = given.values.astype(self.dtype)
        ids = given.ids if given.values.dtype == self.dtype else self.capture.cast(given, values)
        plain(self)[index] = values
        if (own := _ids(self, ids is not None)) is not None:
            own[index] = CONSTANT if ids is None else ids
        return None

    def overwrite(self, mask: Any, value: Any, kernel: str = "assignment") -> None:
        operands = [*map(operand, (mask, value, self))]
        np.copyto(plain(self), operands[1].values, "unsafe", operands[0].values)
        traced(self, self.capture.apply("where", operands, plain(self), kernel))

    def astype(self, dtype: Any, *rest: Any, **options: Any) -> Any:
        result = plain(self).astype(dtype, *rest, **options)
        if np.may_share_memory(result, self):
            return self
        converted = traced(result, self.capture.cast(operand(self), result))
        if result.dtype.kind in "iu" and is_float(self):
            pinned(converted)
        return converted

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        (out, *more), name = options.pop("out", (None,)), ufunc.__name__
        mask = options.pop("where", True) if method == "__call__" else True
        if name == "clip":
            return functions.clip(inputs[0], inputs[1], inputs[2], out=out)
        if method == "at" or more or ufunc.nout > 1:
            raise Uncaptured(f"there is no exact model of its {name}.{method}")
        operands = [*map(operand, inputs)]
        result = np.asarray(getattr(ufunc, method)(*plain(inputs), **plain(options)))
        made = traced(result, _ufunc_ids(name, method, operands, options, result))
        if out is None:
            return made
        if mask is True:
            out.view(Traced)[...] = made
        else:
            out.view(Traced).overwrite(mask, made, "")
        return out.view(Traced)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        if function.__name__ in functions.WRITTEN_IN_UFUNCS:
            return super().__array_function__(function, types, inputs, options)
        return functions.call(function, inputs, options)


def _ufunc_ids(
    name: str, method: str, operands: list[Operand], options: Any, result: Array
) -> Ids | None:
    capture, axes = Traced.capture, options.get("axis", 0)
    if name == "matmul":
        return capture.record(compositions.matmul, operands, result, name)
    if method == "__call__" and name in ("positive", "conjugate"):
        return capture.cast(operands[0], result)
    if method == "__call__" and (ours := elementwise_name(name, result)):
        return capture.apply(ours, operands, result)
    if method == "accumulate" and name in _FOLDS:
        return capture.record(
            lambda x: compositions.accumulate(_FOLDS[name], x, axes), operands, result
        )
    if method == "reduce" and name in _FOLDS:
        operation, neutral = compositions.FOLDS[_FOLDS[name]]
        mask, initial = options.get("where", True), options.get("initial")

        def fold(x: Any, mask: Any, initial: Any) -> Any:
            x = 1 - x.graph.zero(x) if result.dtype == bool else x
            x = x if options.get("where", True) is True else x.graph.where(mask, x, neutral)
            total = compositions.reduce(_FOLDS[name], x, axes)
            return x.graph.apply(operation, total, initial) if starts else total

        starts = isinstance(initial, int | float | np.number | np.ndarray)
        extras = operand(mask), operand(initial if starts else 0)
        return capture.record(fold, [*operands, *extras], result)
    return capture.unknown(name if method == "__call__" else f"{name}.{method}", operands, result)


def _method(name: str, through: Callable[..., Any]) -> None:
    setattr(Traced, name, lambda self, *rest, **options: through(name, self, *rest, **options))


def _moving(name: str, self: Any, *rest: Any, **options: Any) -> Any:
    return moved(lambda array: getattr(array, name)(*pinned(rest), **pinned(options)), self)


def _escaping(name: str, self: Any, *rest: Any, **options: Any) -> Any:
    if self.size == 1 and is_float(self):
        Traced.capture.last = operand(self)
    return getattr(pinned(self), name)(*rest, **options)


def _in_place(name: str, self: Any, other: Any) -> Any:
    """An array of no axes stands for a scalar here, which is never changed."""
    return getattr(np.ndarray, name if self.ndim else name.replace("i", "", 1))(self, other)


def _sorting(_: str, self: Any, *rest: Any, **options: Any) -> None:
    self[...] = np.sort(self, *rest, **options)


for names, through in {
    "copy __copy__ flatten ravel reshape repeat take": _moving,
    "__bool__ __int__ __index__ __float__ item tolist nonzero": _escaping,
    "__iadd__ __isub__ __imul__ __itruediv__ __ipow__": _in_place,
    "mean dot argmax argmin argsort round trace": lambda name, *rest, **options: getattr(np, name)(
        *rest, **options
    ),
    "fill": lambda _, self, value: self.__setitem__(..., value),
    "sort": _sorting,
}.items():
    for name in names.split():
        _method(name, through)
