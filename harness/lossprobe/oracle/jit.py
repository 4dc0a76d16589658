"""Turns Python into cached machine code through Numba."""

import contextlib
import functools
import hashlib
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from lossprobe.oracle.frame import Column
from lossprobe.scoring.grid import bin_of, cell_of, label_class
from lossprobe.scoring.kinds import is_scored
from lossprobe.scoring.tally import severity

Kernel = Callable[..., Any]

# Plain Python that kernels call too.
for helper in (bin_of, cell_of, is_scored, label_class, severity):
    register_jitable(helper)

_FOR_THE_CPU = functools.partial(numba.njit, error_model="numpy")


def jit(
    function: Callable[..., Any],
    variant: str = "",
    compiler: Callable[..., Kernel] = _FOR_THE_CPU,
    **names: Any,
) -> Kernel:
    """Compiles `function`, with `names` added to its globals, at its first call.

    Call each variant with one set of argument types. Numba's cache notices changes only in the
    function's own file, and two workers that add to one cache index can swap its entries, so each
    variant of each version of the source gets files of its own.
    """
    copy = types.FunctionType(function.__code__, function.__globals__ | names)
    copy.__qualname__ = f"{function.__name__}_{variant}_{_source_fingerprint()}"
    try:
        cached = compiler(copy, cache=True)
    except RuntimeError:  # no writable cache folder
        return compiler(copy)
    return _despite_its_cache(cached, compiler(copy)) if compiler is _FOR_THE_CPU else cached


def _despite_its_cache(cached: Any, uncached: Kernel) -> Kernel:
    """A full disk or a damaged cache file raises before the kernel runs, so it can run again."""
    chosen = None

    def call(*arguments: Any) -> Any:
        nonlocal chosen
        if chosen is None:
            try:
                result, chosen = cached(*arguments), cached
                return result
            except Exception:
                chosen = uncached
                with contextlib.suppress(Exception):
                    cached.recompile()  # empties its index, so that the next run writes it anew
        return chosen(*arguments)

    return call


def vectorise(trace: Callable[..., None]) -> Any:
    """An intrinsic over a tuple of arrays, whose code is what `trace` does to their columns."""

    def typed(_typing: Any, arrays: Any) -> tuple[Any, Any]:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            columns = []
            for kind, value in zip(
                arrays, cgutils.unpack_tuple(builder, arguments[0]), strict=True
            ):
                array = context.make_array(kind)(context, builder, value)
                element = context.get_data_type(kind.dtype)
                columns.append(Column(builder, array.data, element, array.nitems))
            trace(*columns)
            return context.get_dummy_value()

        return numba.types.none(arrays), generate

    return intrinsic(typed)


def kernel(trace: Callable[..., None], variant: str) -> Kernel:
    return jit(_run, variant, traced=vectorise(trace))


traced: Any = None  # each variant has its own


def _run(*arrays: Any) -> None:
    traced(arrays)


@functools.cache
def _source_fingerprint() -> str:
    package = Path(__file__).parent.parent
    sources = sorted([*package.glob("oracle/**/*.py"), *package.glob("scoring/*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
