"""A user's mpmath reference, evaluated so that its cancellation cannot pass for the truth.

Two precisions can agree on a wrong zero: `log1p(exp(500)) - 500` is 0 at 128, 256 and 512 bits.
Rounding every operation up, and then every one down, exposes it, because an absorbed term moves
one of the two. The precision rises until they agree; if they never do, the point is undecided.
"""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import mpmath

from lossprobe.catalog.functions import LABEL, Function
from lossprobe.catalog.signature import REALS, UNIT, Argument
from lossprobe.errors import LossprobeError, Undecided
from lossprobe.loading import specs
from lossprobe.scoring.expected import Expected
from lossprobe_references.precision import Exact, Real, context

# The last resolves anything down to the smallest float64 beside terms as large as its square.
PRECISIONS = (192, 768, 3456)
_SPARE_BITS = 64  # beyond the format: an input's allowance is a difference of two values
_STEP_BITS = 60  # a central difference over 2^-60 of x is off by about 2^-120
_STENCILS = {"value": {0: 1.0}, "grad": {-1: -0.5, 1: 0.5}, "hess": {-1: 1.0, 0: -2.0, 1: 1.0}}


def describe_reference(spec: str) -> Function:
    definition, _ = specs.load(spec)
    if not callable(definition):
        raise LossprobeError(f"{spec} is not a function")
    parameters = inspect.signature(definition).parameters.values()
    inputs = sum(parameter.default is parameter.empty for parameter in parameters)
    if inputs not in (1, 2):
        raise LossprobeError(
            f"the reference {spec} must take (x) or (x, z), "
            "unless --example or --takes gives its arguments"
        )
    low, high = domain = getattr(definition, "domain", REALS)
    first = Argument("x", "real", bounds=None if domain == REALS else domain)
    signature = (Argument("p", "probs") if domain == UNIT else first, LABEL)[:inputs]
    values = getattr(definition, "range", REALS)
    function = Function(spec, "a user's reference", signature, values, compiled=False)
    margin = min(0.375, (high - low) / 2)
    x = min(max(margin, low + margin), high - margin)
    try:
        result = definition(*(mpmath.mpf(x), mpmath.mpf(1))[:inputs])
    except Exception as error:
        raise LossprobeError(f"{spec} fails at x={x}: {specs.describe(error)}") from error
    if not isinstance(result, mpmath.mpf):
        raise LossprobeError(
            f"{spec} returned a {type(result).__name__} at x={x}; a reference must compute a real "
            "number with mpmath, not with math or NumPy"
        )
    return function


class UserReference:
    def __init__(self, expected: Expected) -> None:
        self._expected = expected
        self._definition: Callable[..., Any] = specs.load(expected.function.name)[0]

    def exact(self, x: float, z: Real = 0.0) -> Exact:
        """The terms of a user's formula are unknown, so the scale near a zero is estimated."""
        value = self._decide(x, z)
        magnitude = abs(value)
        if 0 < z < 1:
            at_zero, at_one = self._decide(x, 0), self._decide(x, 1)
            mixture = (1 - z) * abs(at_zero) + z * abs(at_one)
            if at_zero * at_one < 0:
                magnitude = max(magnitude, mixture)
            elif mixture > 2 * magnitude:  # a dip between the hard labels, as in (sigmoid - z)^2
                moved = self._decide(x, z * (1 - context().ldexp(1, -_STEP_BITS)))
                magnitude = max(magnitude, min(mixture, abs(moved - value) * 2**_STEP_BITS))
        if self._expected.quantity != "value":
            magnitude = max(magnitude, self._size_around_a_zero(x, z))
        return Exact(value, magnitude)

    def _size_around_a_zero(self, x: float, z: Real) -> Real:
        """If a derivative changes sign within 1/4 of x, its size at that distance; else 0."""
        low, high = self._expected.function.domain
        reach = min(0.25, (x - low) / 2, (high - x) / 2)
        if not x - reach < x < x + reach:
            return 0
        before, after = self._decide(x - reach, z), self._decide(x + reach, z)
        return max(abs(before), abs(after)) if before * after < 0 else 0

    def _decide(self, x: float, z: Real) -> Real:
        mp, format = context(), self._expected.format
        if math.isinf(x):
            raise Undecided  # mpmath evaluates formulas, not limits
        for bits in PRECISIONS:
            try:
                (up, noise), (down, _) = (self._estimate(x, z, bits, way) for way in "cf")
            except ArithmeticError, ValueError, TypeError, mpmath.libmp.NoConvergence:
                continue
            if up == down and mp.isinf(up) and x in self._expected.function.domain:
                return mp.mpf(up)  # a pole at the edge of the domain
            scale = max(abs(up), format.smallest_normal)
            allowed = mp.ldexp(scale, -format.precision - _SPARE_BITS)
            # mpmath's special functions may ignore the rounding direction, so a zero is believed
            # only at the last precision.
            believable = mp.isfinite(up) and (up or bits == PRECISIONS[-1])
            if believable and abs(up - down) + noise <= allowed:
                return mp.mpf(up)
        raise Undecided

    def _call(self, inputs: tuple[Real, ...]) -> Real:
        return self._definition(*map(mpmath.mpf, inputs))

    def _estimate(self, x: float, z: Real, bits: int, rounding: str) -> tuple[Real, Real]:
        """The quantity by finite differences, and how much of it may be rounding noise."""
        mp, function = context(bits), self._expected.function
        stencil = _STENCILS[self._expected.quantity]
        room = min(abs(x) or 1.0, x - function.domain[0], function.domain[1] - x)
        step = mp.ldexp(1, math.frexp(room)[1] - _STEP_BITS)
        if len(stencil) > 1 and not room:
            raise Undecided  # no central difference at the edge of the domain
        terms = []
        for offset, weight in stencil.items():
            inputs = (mp.fadd(x, offset * step, exact=True), z)[: len(function.signature)]
            terms.append(
                weight * mp.mpf(directed(functools.partial(self._call, inputs), bits, rounding))
            )
        divisor = step ** (len(stencil) - 1)
        noise = mp.ldexp(mp.fsum(terms, absolute=True), 8 - bits)
        return mp.fsum(terms) / divisor, noise / divisor


def directed(call: Callable[[], Any], bits: int, rounding: str) -> Any:
    """With every operation rounded up ("c") or down ("f")."""
    mode = mpmath.mp._prec_rounding  # mpmath 1.3 has no public rounding mode
    before = mode[1]
    with mpmath.workprec(bits):
        mode[1] = rounding
        try:
            return call()
        finally:
            mode[1] = before
