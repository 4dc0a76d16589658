"""Where a float32 library function errs most. It is the same for every candidate, so it is kept."""

import functools
from typing import NamedTuple

import numpy as np

from lossprobe.scoring.floats import Array

_PAGE = 1 << 15  # arguments; with its temporaries, it stays in the second-level cache
_KEPT = 1 / 24  # of a page: 11 kB, and 44 MB when the cache is full


class LibraryFunction(NamedTuple):
    """A ufunc with all its operands fixed but one."""

    ufunc: np.ufunc
    operands: tuple[float | None, ...] = (None,)

    def __call__(self, argument: Array) -> Array:
        # Constants go as arrays: for a scalar, NumPy may take a shortcut that errs differently.
        operands = (
            argument if each is None else np.full_like(argument, each) for each in self.operands
        )
        return np.asarray(self.ufunc(*operands))

    def errors(self, arguments: Array) -> Array:
        """Relative, in units of 2^-24."""
        got = self(arguments)
        errors = (got - self(arguments.astype(np.float64))).astype(np.float32)
        errors /= got
        errors *= 2**24
        return errors


def weak_spots(
    function: LibraryFunction, low: float, high: float, step: float, count: int
) -> Array:
    """At most `count` multiples of `step` within a range: the worst, in ascending order."""
    first, last = (int(end // (step * _PAGE)) for end in (low, high))
    pages = [_page(function, step, at) for at in range(first, last + 1)]
    pages[0] = pages[0][:, np.searchsorted(pages[0][0], low) :]
    pages[-1] = pages[-1][:, : np.searchsorted(pages[-1][0], high, "right")]
    arguments, sizes = np.concatenate(pages, axis=1)
    rest = len(sizes) - count - 1
    if rest < 0:
        return np.asarray(arguments)
    # `compress` is several times as quick as a mask in brackets.
    return np.asarray(arguments.compress(sizes > np.partition(sizes, rest)[rest]))


@functools.lru_cache(maxsize=4096)
def _page(function: LibraryFunction, step: float, number: int) -> Array:
    arguments = (np.arange(number * _PAGE, (number + 1) * _PAGE, dtype=float) * step).astype("f")
    sizes = np.abs(function.errors(arguments))
    sample = np.sort(np.nan_to_num(sizes[::31]))
    worst = np.flatnonzero((sizes > sample[int(len(sample) * (1 - _KEPT))]) & np.isfinite(sizes))
    return np.stack([arguments[worst], sizes[worst]])
