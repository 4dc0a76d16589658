"""Scores consecutive float32 inputs on a GPU, so that the outputs never leave it.

The formulas and the scoring are those of `kernels`, traced for numba-cuda. Each block of threads
reduces 2^16 inputs to a record for each kind: how many, the ends, and the worst point.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba import cuda
from numba.cuda import types
from numba.cuda.extending import intrinsic

from lossprobe.oracle.jit import jit
from lossprobe.oracle.kernels import Formula, settings
from lossprobe.oracle.lanes import Lanes
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.floats import Floats, Integers
from lossprobe.scoring.grid import BINS, bin_of
from lossprobe.scoring.kinds import DOUBTFUL, Kind, is_scored

# The worst point is found by one atomic maximum, with its offset in the error's last 16 bits. That
# leaves 36 bits of the error, which is more than the self-check asks for.
_BLOCK = 1 << 16
_THREADS, _REGISTERS = 512, 64  # the fastest of four settings on an H100
_CODES = 2 * DOUBTFUL
_LISTED = 128
"""Up to this many doubtful points of a block get a record each, so that mpmath can settle all."""
_COUNT, _LOWEST, _HIGHEST, _WORST = range(4)
_ALONE = DOUBTFUL + int(Kind.OK)


def call_length() -> int:
    """As long as leaves a candidate 128 float32 temporaries: short calls leave the GPU idle."""
    memory = int(cuda.current_context().get_memory_info().total)
    return min(1 << (memory // 512).bit_length() - 1, 1 << 27)


class Records(NamedTuple):
    """In order of input. `patterns` and `got` hold each record's first, last and worst point."""

    codes: Integers
    """The kind, plus DOUBTFUL where the device leaves the ruling to the host."""
    counts: Integers
    peaks: Floats
    patterns: Integers
    got: Floats


class Digest:
    def __init__(self, expected: Expected, label: float, points: int) -> None:
        self._expected, self._label = expected, label
        self._settings = tuple(settings(expected).tolist())
        most = (points // _BLOCK + 2) * (_CODES + _LISTED)
        self._records = cuda.device_array((most, 9))
        self._used = cuda.to_device(np.zeros(1, np.int64))
        self._histogram = cuda.to_device(np.zeros(BINS, np.int64))
        self._in_use: Any = None

    def add(self, first: int, got: Any) -> None:
        """Starts on the outputs for the patterns from `first` on: a finished, flat device array."""
        cuda.synchronize()  # its library must not reuse the last array until it has been read
        self._in_use = outputs = cuda.as_cuda_array(got, sync=False)
        blocks = (first + len(outputs) - 1) // _BLOCK - first // _BLOCK + 1
        _compiled(self._expected, outputs.dtype.itemsize)[blocks, _THREADS](
            self._settings, self._label, first, outputs, self._records, self._used, self._histogram
        )

    def histogram(self) -> Integers:
        return np.asarray(self._histogram.copy_to_host())

    def records(self) -> Records:
        used = int(self._used.copy_to_host()[0])
        rows = self._records[:used].copy_to_host() if used else np.empty((0, 9))
        rows = rows[np.argsort(rows[:, 3])]  # blocks finish in any order
        codes, counts = rows[:, :2].astype(np.int64).T
        return Records(codes, counts, rows[:, 2], rows[:, 3:6].astype(np.int64), rows[:, 6:])


def _traced(formula: Formula) -> Any:
    """An intrinsic: (settings, x, z, got) -> (error, code)."""

    def typed(_typing: Any, constants: Any, _x: Any, _z: Any, _got: Any) -> tuple[Any, Any]:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            packed, *point = arguments
            scored = formula.scorer(
                lambda at: Lanes.spread(builder, builder.extract_value(packed, at))
            )
            results = scored(*(Lanes.spread(builder, scalar) for scalar in point))
            only = context.get_constant(types.int32, 0)
            scalars = [builder.extract_element(result.value, only) for result in results]
            return context.make_tuple(builder, signature.return_type, scalars)

        return types.UniTuple(types.float64, 2)(constants, *[types.float64] * 3), generate

    return intrinsic(typed)


@functools.cache
def _compiled(expected: Expected, output_bytes: int) -> Any:
    formula = Formula(expected)
    variant = f"{formula.variant}_{output_bytes}"
    compiler = functools.partial(cuda.jit, max_registers=_REGISTERS)
    return jit(_digest_block, variant, compiler, scored=_traced(formula))


scored: Any = None  # each variant has its own
_bin_of: Any = cuda.jit(bin_of)
_is_scored: Any = cuda.jit(is_scored)


def _merge_run(table: Any, code: int, count: int, lowest: int, highest: int, worst: int) -> None:
    cuda.atomic.add(table, (code, _COUNT), count)
    cuda.atomic.max(table, (code, _LOWEST), _BLOCK - 1 - lowest)
    cuda.atomic.max(table, (code, _HIGHEST), highest)
    cuda.atomic.max(table, (code, _WORST), worst)


def _write_record(
    records: Any, used: Any, summary: Any, patterns: Any, first: int, got: Any
) -> None:
    row = cuda.atomic.add(used, 0, 1)
    for at in range(3):
        records[row, at] = summary[at]
        records[row, 3 + at] = patterns[at]
        records[row, 6 + at] = got[patterns[at] - first]


_merge: Any = cuda.jit(_merge_run)
_write: Any = cuda.jit(_write_record)


def _digest_block(
    settings: Any, label: float, first: int, got: Any, records: Any, used: Any, histogram: Any
) -> None:
    thread, start = cuda.threadIdx.x, (first // _BLOCK + cuda.blockIdx.x) * _BLOCK
    table = cuda.shared.array((_CODES, 4), np.int64)
    bins = cuda.shared.array(BINS, np.int32)
    doubtful = cuda.shared.array(_LISTED, np.int64)
    doubts = cuda.shared.array(1, np.int32)
    for at in range(thread, BINS, _THREADS):
        bins[at] = 0
    if thread < 4 * _CODES:
        table[thread // 4, thread % 4] = 0
    doubts[0] = 0
    cuda.syncthreads()

    # A thread keeps a run of one kind in registers, and most runs last for the whole block.
    run_code = count = lowest = highest = worst = 0
    offset, end = max(first - start, 0) + thread, min(first + len(got) - start, _BLOCK)
    while offset < end:
        x = np.float64(np.uint32(start + offset).view(np.float32))
        output = np.float64(got[start + offset - first])
        error, outcome = scored(settings, x, label, output)
        code = int(outcome)
        if _is_scored(code, output) and abs(x) < np.inf:
            cuda.atomic.add(bins, _bin_of(error), 1)
        if x == 0 or abs(x) == np.inf:  # each has a cell of the tally to itself
            code = _ALONE
        if code >= DOUBTFUL:
            slot = cuda.atomic.add(doubts, 0, 1)
            if slot < _LISTED:
                doubtful[slot] = offset
        if count and code != run_code:
            _merge(table, run_code, count, lowest, highest, worst)
            count = 0
        if not count:
            run_code, lowest, worst = code, offset, 0
        # Of equal errors the one nearest to zero wins, as in `tally.severity`.
        ranked = (np.float64(error).view(np.int64) | (_BLOCK - 1)) - offset
        count, highest, worst = count + 1, offset, max(worst, ranked)
        offset += _THREADS
    if count:
        _merge(table, run_code, count, lowest, highest, worst)
    cuda.syncthreads()

    for at in range(thread, BINS, _THREADS):
        if bins[at]:
            cuda.atomic.add(histogram, at, bins[at])
    listed = doubts[0] <= _LISTED
    if listed and thread < doubts[0]:
        pattern = start + doubtful[thread]
        _write(records, used, (float(_ALONE), 1.0, 0.0), (pattern, pattern, pattern), first, got)
    if thread < (DOUBTFUL if listed else _CODES) and table[thread, _COUNT]:
        last, entry = start + _BLOCK - 1, table[thread]
        patterns = last - entry[_LOWEST], start + entry[_HIGHEST], last - entry[_WORST] % _BLOCK
        peak = np.int64(entry[_WORST]).view(np.float64)
        _write(records, used, (float(thread), float(entry[_COUNT]), peak), patterns, first, got)
