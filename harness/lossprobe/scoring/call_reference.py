"""A user's mpmath reference of a whole call: it gets an object array for each argument.

Its values are trusted as `user_reference` says. Slopes are differences on each side, so that a kink
allows anything between them.
"""

import contextlib
import functools
import math
from typing import Any

import mpmath
import numpy as np

from lossprobe.catalog.signature import ROLES, predictions
from lossprobe.errors import LossprobeError, Undecided
from lossprobe.loading import specs
from lossprobe.scoring.example import Example
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.user_reference import PRECISIONS, directed
from lossprobe_references.precision import Real, context

_STEP_BITS = 80


class CallReference:
    def __init__(self, expected: Expected) -> None:
        self._expected, self._signature = expected, expected.function.signature
        self._definition = specs.load(expected.function.name)[0]
        self._outputs = functools.lru_cache(256)(self._evaluate)

    def _evaluate(
        self, example: Example, moves: tuple[tuple[int, int, Real], ...], bits: int, rounding: str
    ) -> Any:
        def call() -> Any:
            arrays = []
            for argument, array in zip(self._signature, example.block(), strict=True):
                entries = (
                    array[0].astype(int)
                    if argument.role == "index"
                    else np.frompyfunc(mpmath.mpf, 1, 1)(array[0])
                )
                arrays.append(np.array(entries))
            for at, entry, step in moves:
                arrays[at].flat[entry] = mpmath.fadd(arrays[at].flat[entry], step, exact=True)
            result = self._definition(*(array if array.ndim else array.item() for array in arrays))
            return [
                np.ravel(np.array(part, object))
                for part in (result if isinstance(result, tuple) else [result])
            ]

        try:
            parts = directed(call, bits, rounding)
        except ArithmeticError, ValueError, mpmath.libmp.NoConvergence:
            raise Undecided from None
        except Exception as error:
            raise LossprobeError(
                f"{self._expected.function.name} fails: {specs.describe(error)}"
            ) from None
        if not all(
            isinstance(value, mpmath.mpf | mpmath.mpc | int) for part in parts for value in part
        ):
            raise LossprobeError(
                f"{self._expected.function.name} must compute with mpmath, not with math or NumPy"
            )
        return parts

    def _entry(self, example: Example, output: int) -> tuple[int, int]:
        """The argument and entry of which an output is the slope."""
        for at in predictions(self._signature):
            if output < (size := math.prod(example.shapes[at])):
                return at, output
            output -= size
        raise Undecided

    def _estimates(
        self, example: Example, output: int, extra: Any, bits: int, rounding: str
    ) -> list[Real]:
        mp = context(bits)
        if self._expected.quantity == "value":
            values = np.concatenate(self._outputs(example, extra, bits, rounding))
            if output >= len(values):
                raise LossprobeError(
                    f"{self._expected.function.name} gives fewer values than the candidate"
                )
            return [mp.convert(values[output])]
        at, entry = self._entry(example, output)
        x, (low, high) = (
            float(example.block()[at].flat[entry]),
            ROLES[self._signature[at].role].range,
        )
        size = mp.ldexp(min(abs(x) or 1, 1), -self._expected.format.precision - _STEP_BITS)
        steps = [*[size] * (x < high), *[-size] * (x > low)]
        centre, *sides = (
            mp.fsum(self._outputs(example, (*extra, *moves), bits, rounding)[0])
            for moves in ((), *(((at, entry, step),) for step in steps))
        )
        return [(side - centre) / step for side, step in zip(sides, steps, strict=True)]

    def ends(self, example: Example, output: int, extra: Any = ()) -> tuple[Real, Real]:
        """The lowest and highest value that is right. Raises `Undecided`."""
        mp, format = context(), self._expected.format
        if any(np.isinf(entries).any() for entries in example.values):
            raise Undecided  # mpmath evaluates formulas, not limits
        for bits in PRECISIONS[1:]:
            up, down = (self._estimates(example, output, extra, bits, way) for way in "cf")
            real = all(mp.im(value) == 0 and mp.isfinite(value) for value in (*up, *down))
            scales = (max(abs(value), format.smallest_normal) for value in up)
            if real and all(
                abs(a - b) <= mp.ldexp(scale, -format.precision - 32)
                for a, b, scale in zip(up, down, scales, strict=True)
            ):
                return mp.mpf(min(up)), mp.mpf(max(up))
        raise Undecided

    def allowance(self, example: Example, output: int) -> float:
        """What rounding each input once can do to the output."""
        total, half_ulp, usual = (
            0.0,
            2.0**-self._expected.format.precision,
            self.ends(example, output)[0],
        )
        for at, (argument, array) in enumerate(zip(self._signature, example.block(), strict=True)):
            for entry, x in enumerate(array.ravel().tolist() if argument.continuous else ()):
                with contextlib.suppress(Undecided):
                    moves = ((at, entry, -x * half_ulp * (x != 1)),)
                    total += float(abs(self.ends(example, output, moves)[0] - usual))
        return total
