"""Evaluates a reference with enough bits to outlast any cancellation between its terms."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

# mpmath ships no type information.
type Context = Any
type Real = Any
type Terms = tuple[Real, ...]
type Definition = Callable[..., Any]

GOOD_BITS = 128  # 30 printed digits need 100
FIRST_PRECISION = 192
# sigmoid(x) - 1/2 at the smallest float64 x loses 1,076 bits. Terms that still cancel here
# leave less than 2^-4096 of their size, which is an exact zero to every format.
LAST_PRECISION = 4096

_local = threading.local()


class Exact(NamedTuple):
    value: Real
    magnitude: Real
    """The sum of the terms' magnitudes: |value| unless the quantity is a difference."""


def context(bits: int = FIRST_PRECISION) -> Context:
    """A context private to this thread, so that nobody's `mp.prec` matters or changes."""
    contexts = _local.__dict__.setdefault("contexts", {})
    if bits not in contexts:
        import mpmath  # only here, so that the table of formats loads without it

        contexts[bits] = mpmath.mp.clone()
        contexts[bits].prec = bits
    return contexts[bits]


def evaluate(
    definition: Definition, *inputs: float | Real | Sequence[float], **params: float | None
) -> Exact:
    """`definition` at inputs taken exactly as stored, correct to GOOD_BITS."""
    bits = FIRST_PRECISION
    while True:
        mp = context(bits)
        terms = definition(
            mp,
            *(tuple(given) if isinstance(given, Sequence) else mp.mpf(given) for given in inputs),
            **{name: None if value is None else mp.mpf(value) for name, value in params.items()},
        )
        if not isinstance(terms, tuple):
            return Exact(terms, abs(terms))
        value, magnitude = mp.fsum(terms), mp.fsum(terms, absolute=True)
        cancelled = abs(value) < mp.ldexp(magnitude, GOOD_BITS + 16 - bits)
        if not cancelled or bits == LAST_PRECISION:
            return Exact(value, magnitude)
        bits = min(4 * bits, LAST_PRECISION)


def weigh(weight: Real, term: Real) -> Real:
    """weight * term, where a zero weight switches off even an infinite term."""
    return weight * term if weight else weight


def ratio(mp: Context, weight: Real, divisor: Real) -> Real:
    """weight / divisor, with the limit from above at a zero divisor."""
    return weigh(weight, 1 / divisor if divisor else mp.inf)


def decimal(value: Real, digits: int = 30) -> str:
    """The same text from every mpmath: 1.3 writes "+inf"."""
    return str(context().nstr(value, digits)).removeprefix("+")
