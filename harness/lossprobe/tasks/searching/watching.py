"""Sees which library functions a NumPy candidate calls, and on what.

An array subclass might take a candidate down another path, so these calls steer a search and are
never scored.
"""

import contextlib
import functools
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lossprobe.candidates.calling import BadOutput, Raised
from lossprobe.scoring.floats import Array, Floats
from lossprobe.tasks.bench import Bench
from lossprobe.tasks.searching.weak_spots import LibraryFunction

# Those that can err by more than one rounding, and are quick enough to scan.
_NAMES = {
    *("exp", "exp2", "expm1", "power", "log", "log2", "log10", "log1p"),
    *("sinh", "cosh", "tanh", "arcsinh", "arctanh", "expit"),
}

Seen = list[tuple[np.ufunc, Array]]
"""Each call's operands, stacked."""


class Call(NamedTuple):
    function: LibraryFunction
    arguments: Array
    """One for each input."""


def library_calls(bench: Bench, x: Floats, z: Floats) -> list[Call]:
    """The distinct calls in which one operand varies with the input, in the candidate's order."""
    bench.announce(x, z)
    with _recording() as seen, contextlib.suppress(Raised, BadOutput):
        bench.caller(*(_watched(each.astype(np.float32)) for each in (x, z)))
    calls = {}
    for ufunc, operands in _by_input(seen, len(x)):
        varies = (operands != operands[:, :1]).any(axis=1)
        if varies.sum() == 1:
            fixed = zip(varies, operands[:, 0].tolist(), strict=True)
            function = LibraryFunction(ufunc, tuple(None if it else each for it, each in fixed))
            calls[ufunc, operands.tobytes()] = Call(function, operands[varies.argmax()])
    return list(calls.values())


def _by_input(seen: Seen, count: int) -> Iterator[tuple[np.ufunc, Array]]:
    """Calls with a column for each input. One that only some inputs took part in is left out."""
    in_loop: dict[np.ufunc, list[Array]] = defaultdict(list)
    for ufunc, operands in seen:
        if count in operands.shape[1:]:
            rows = np.moveaxis(operands, operands.shape.index(count, 1), -1)
            yield from ((ufunc, each) for each in rows.reshape(ufunc.nin, -1, count).swapaxes(0, 1))
        else:
            in_loop[ufunc].append(operands.reshape(ufunc.nin, -1))
    for ufunc, each in in_loop.items():
        if len(each) >= count and (operands := np.hstack(each)).shape[1] % count == 0:
            yield from _by_input([(ufunc, operands.reshape(ufunc.nin, count, -1))], count)


@contextlib.contextmanager
def _recording() -> Iterator[Seen]:
    usual = {"asarray": np.asarray, "array": np.array}
    seen: Seen = []
    _Watched.seen = seen
    try:
        vars(np).update(asarray=np.asanyarray, array=functools.partial(np.array, subok=True))
        yield seen
    finally:
        vars(np).update(usual)
        _Watched.seen = None  # a candidate may have kept an array


class _Watched(np.ndarray):
    seen: ClassVar[Seen | None] = None

    def __getitem__(self, index: Any) -> Any:
        return _watched(super().__getitem__(index))

    def __array_function__(self, *call: Any) -> Any:
        return _watched(super().__array_function__(*call))

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        inputs, options = _plain(inputs), {name: _plain(each) for name, each in options.items()}
        if self.seen is not None and _is_wanted(ufunc, method, inputs):
            self.seen.append((ufunc, np.array(np.broadcast_arrays(*inputs), np.float32)))
        return _watched(getattr(ufunc, method)(*inputs, **options))


def _is_wanted(ufunc: np.ufunc, method: str, inputs: Any) -> bool:
    name, libraries = ufunc.__name__, (np, sys.modules.get("scipy.special"))
    return (
        method == "__call__"
        and name in _NAMES
        # A ufunc of the candidate's own, whatever its name, must not be called outside the budget.
        and any(getattr(each, name, None) is ufunc for each in libraries)
        and np.result_type(*inputs) == np.float32
    )


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value.view(np.ndarray) if isinstance(value, _Watched) else value


def _watched(value: Any) -> Any:
    is_float = isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "f"
    return np.asanyarray(value).view(_Watched) if is_float else value
