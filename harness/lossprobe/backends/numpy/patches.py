"""Wraps the NumPy functions that do not ask an array subclass, for as long as a capture lasts."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lossprobe.loading.sources import source_among

_CONVERTERS = ("asarray", "asanyarray", "ascontiguousarray", "array")
_TAKE_LISTS = ("sum", "mean", "average", "nansum", "prod", "max", "min", "amax", "amin")
_CREATORS = ("zeros", "ones", "empty", "full", "eye", "identity")
Function = Callable[..., Any]


@functools.cache
def _holders(modules: int) -> list[dict[str, Any]]:
    """NumPy, and the candidate's own modules, which may have imported its functions by name."""
    spaces = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
    return [
        vars(np),
        *(one for one in spaces if source_among([(str(one.get("__file__") or "<>"), 0)])),
    ]


@contextlib.contextmanager
def patched(traced: Any, stacked: Function) -> Iterator[None]:
    """`traced` is the subclass, and `stacked` makes one array of a list of its arrays."""

    def converting(original: Function) -> Function:
        def convert(value: Any, dtype: Any = None, *rest: Any, **options: Any) -> Any:
            if _is_ours() or not isinstance(value := stacked(value), traced):
                return original(value, dtype, *rest, **options)
            result = original(plain := value.view(np.ndarray), dtype, *rest, **options)
            return value if result is plain else value.astype(result.dtype).reshape(result.shape)

        return convert

    def stacking(original: Function) -> Function:
        return functools.wraps(original)(
            lambda a, *rest, **options: original(stacked(a), *rest, **options)
        )

    def creating(original: Function) -> Function:
        def create(*arguments: Any, **options: Any) -> Any:
            fresh = original(*arguments, **options)
            return fresh if _is_ours() else fresh.view(traced)

        return create

    wrappers = {converting: _CONVERTERS, stacking: _TAKE_LISTS, creating: _CREATORS}
    usual = {name: (wrap, getattr(np, name)) for wrap, names in wrappers.items() for name in names}
    with contextlib.ExitStack() as undo:
        for holder in _holders(len(sys.modules)):
            for name in usual.keys() & holder.keys():
                wrap, original = usual[name]
                if holder[name] is original:
                    holder[name] = wrap(original)
                    undo.callback(holder.__setitem__, name, original)
        yield


def _is_ours() -> bool:
    """Whether the wrapper's caller is the capture itself, which works on plain arrays."""
    caller = sys._getframe(2).f_globals.get("__name__", "")
    return bool(caller.startswith(("lossprobe.backends", "lossprobe.graph")))
