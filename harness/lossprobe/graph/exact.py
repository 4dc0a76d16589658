"""The true value of a graph's output: an enclosure, at a precision raised until it is narrow.

Two precisions that agree prove nothing, so only a ball's own radius counts. Where the formula has
no value, its limit is sought; where it has a kink, the slopes on both sides.
"""

import functools
import math
import random
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from flint import arb, ctx

from lossprobe.errors import SelfCheckError, Undecided
from lossprobe.graph.graph import Graph
from lossprobe.graph.operations import INFINITY_BITS, OPERATIONS, TESTS, apply
from lossprobe_references.formats import Format
from lossprobe_references.precision import Real, context

# log(1 - sigmoid(x)) takes 1.44 bits for each unit of x, so the last reaches x = 11,000.
_PRECISIONS = (256, 1536, 4096, 16384)
_MOST_STEPS = 400_000
# No ball proves a tie such as that of parallel vectors. At the last precision, what is this close
# to 0 is taken for 0 by a comparison or a root: the working range makes nothing under 2^-6000.
_TIE_BITS = 15_000
_SAME_LIMIT = 2.0**-24  # of max(1, |limit|); the nearer estimate is far better than that


class Truth(NamedTuple):
    """Any value from low to high is right. Both are NaN where the formula has no value or limit."""

    low: Real
    high: Real

    def nearest(self, got: float) -> Real:
        if self.low == self.high or math.isnan(self.low):
            return self.low
        if math.isfinite(got):
            return min(max(got, self.low), self.high) * context().one
        ends = [end for end in self if context().isfinite(end)]
        return sum(ends) / len(ends) if ends else context().nan


class Input(NamedTuple):
    value: float
    sides: tuple[int, ...] = ()
    """The directions in which it can move and stay in its role; none for a discrete one."""
    prediction: bool = False


class _Balls:
    """What the table's forms call `m`."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        rule: Any = OPERATIONS[name].enclosure or OPERATIONS[name].form

        def call(*arguments: Any) -> Any:
            return self.lift(rule(self, *map(self.lift, arguments)))

        setattr(self, name, call)
        return call

    @staticmethod
    def lift(value: Any) -> Any:
        return value if type(value) is arb else arb(value)

    def case(self, x: Any, *choices: Any) -> Any:
        if x > 0 or x < 0 or x.is_zero():
            return self.lift(choices[2 if x > 0 else 0 if x < 0 else 1])
        return functools.reduce(arb.union, map(self.lift, choices)) if x.is_finite() else x

    def value_of(self, x: Any) -> float | None:
        return float(x) if x.is_exact() and x == float(x) else None

    pi = staticmethod(arb.pi)


BALLS = _Balls()


def _to_mp(ball: Any) -> Real:
    mantissa, exponent = ball.mid().man_exp()
    return context().ldexp(int(mantissa), int(exponent))


def _number(lift: Callable[[Any], Any], value: float) -> Any:
    if math.isinf(value):
        return lift(math.copysign(2, value)) * lift(2) ** (INFINITY_BITS - 1)
    return lift(value)


class Exact:
    """Evaluates one graph. It should be small, or merged."""

    def __init__(self, graph: Graph, format: Format) -> None:
        self._graph, self._format = graph, format
        self._inputs = np.concatenate(graph.inputs).tolist()
        self._kinks = np.unique(graph.marks.get("kinks", [])).astype(int).tolist()
        self._steps = functools.cache(self._steps_for)
        # Smaller than any float of the format, so that no move crosses another input.
        self._step_bits = format.precision - format.emin + 128

    def _steps_for(self, *ids: int) -> list[tuple[int, str, Any]]:
        needed = self._graph.ancestors(self._graph.mask(np.array(ids, np.int32)))
        if needed.sum() > _MOST_STEPS:
            raise Undecided
        steps: list[tuple[int, str, Any]] = []
        for node in self._graph.nodes:
            chosen = np.flatnonzero(needed[node.span])
            if node.operation != "input" and len(chosen):
                columns = [node.values] if node.operation == "constant" else node.arguments
                rows = zip(*(column[chosen].tolist() for column in columns), strict=True)  # type: ignore[index]
                names = [node.operation] * len(chosen)
                steps += zip((node.start + chosen).tolist(), names, rows, strict=True)
        return steps

    def _run(
        self,
        ids: Sequence[int],
        inputs: Sequence[Input],
        moves: Mapping[int, Fraction],
        lift: Callable[[Any], Any],
        operate: Callable[[str, list[Any]], Any],
    ) -> list[Any]:
        """Equal computations give one object, so that a tie between them is seen to be exact."""
        known: dict[Any, Any] = {}
        values, zero = {}, lift(0)
        tie = lift(2) ** -_TIE_BITS if ctx.prec == _PRECISIONS[-1] else None
        for at, (scalar, given) in enumerate(zip(self._inputs, inputs, strict=True)):
            values[scalar] = known.setdefault(given.value, _number(lift, given.value))
            if move := moves.get(at):
                values[scalar] = values[scalar] + lift(move.numerator) / lift(move.denominator)
        for scalar, operation, row in self._steps(*ids):
            if operation == "constant":
                values[scalar] = known.setdefault(row[0], _number(lift, row[0]))
                continue
            arguments = [values[argument] for argument in row]
            if operation in (*TESTS, "sqrt") and tie is not None and abs(arguments[0]) < tie:
                arguments = [zero]
            key = operation, *map(id, arguments)
            if (result := known.get(key)) is None:
                result = known[key] = operate(operation, arguments)
            values[scalar] = result
        return [values[scalar] for scalar in ids]

    def _enclose(
        self, scalar: int, inputs: Sequence[Input], moves: Mapping[int, Fraction], digits: bool
    ) -> Real:
        """NaN if no precision gives a finite ball. With `digits`, to 110 bits, and by mpmath."""
        format, at_a_pole, finite = self._format, False, False
        good = 110 if digits else format.precision + 24
        least = max((move.denominator.bit_length() for move in moves.values()), default=0)

        def operate(operation: str, arguments: list[Any]) -> Any:
            nonlocal at_a_pole
            result = getattr(BALLS, operation)(*arguments)
            if not result.is_finite() and all(ball.is_finite() for ball in arguments):
                pole = arguments[0 if operation == "power" else -1]
                # python-flint gives up on the exponential of a huge number until it has more bits.
                hit = pole.is_exact() and abs(pole) < 2**64
                at_a_pole |= hit or (operation in ("log", "sqrt", "power") and pole < 0)
            return result

        for bits in (bits for bits in _PRECISIONS if bits > least):
            with ctx.workprec(bits):
                (ball,) = self._run([scalar], inputs, moves, arb, operate)
                if not (finite := ball.is_finite()):
                    if at_a_pole:
                        break
                    continue
                narrow = ball.rad() * 2**good <= abs(ball.mid())
                negligible = ball.rad() * 2**good < format.smallest
                if narrow or (negligible and (not digits or bits > _PRECISIONS[1])):
                    if digits:
                        self._confirm(scalar, inputs, moves, ball)
                    return context().zero if ball.contains(0) else _to_mp(ball)
        if finite or not at_a_pole:
            raise Undecided
        return context().nan

    def _confirm(
        self, scalar: int, inputs: Sequence[Input], moves: Mapping[int, Fraction], ball: Any
    ) -> None:
        mp = context(ctx.prec + 128)
        (value,) = self._run([scalar], inputs, moves, mp.mpf, functools.partial(apply, mp))
        allowed = (
            4 * _to_mp(ball.rad()) + abs(value) * 2.0**-100 + mp.ldexp(self._format.smallest, -64)
        )
        if not abs(value - _to_mp(ball)) <= allowed:
            raise SelfCheckError(
                f"self-check failed: python-flint encloses {ball.str(20)}, and mpmath gives "
                f"{mp.nstr(value, 20)}. This is a fault in lossprobe, not in the candidate."
            )

    def balls(self, ids: Sequence[int], inputs: Sequence[Input]) -> list[Any]:
        """At the first precision."""
        with ctx.workprec(_PRECISIONS[0]):
            return self._run(ids, inputs, {}, arb, lambda name, row: getattr(BALLS, name)(*row))

    def truth(
        self, output: int, inputs: Sequence[Input], by: int | None = None, digits: bool = False
    ) -> Truth:
        """`by` is the input of which the output is a slope. Raises `Undecided`."""
        scalar = int(self._graph.marks["outputs"][output])

        def at(moves: Mapping[int, Fraction]) -> Real:
            return self._enclose(scalar, inputs, moves, digits)

        kinks = self.balls(self._kinks, inputs) if by is not None and self._kinks else ()
        if by is not None and any(kink.is_finite() and kink.contains(0) for kink in kinks):
            # At the end of its role too: a slope of 0 is right for a clamp at 0, from either side.
            sides = (1, -1) if inputs[by].sides else ()
            slopes = [self._one_sided(at, by, side) for side in sides]
            slopes = [slope for slope in slopes if not math.isnan(slope)]
            if slopes:
                return Truth(min(slopes), max(slopes))
        elif not math.isnan(value := at({})):
            return Truth(value, value)
        value = self._limit(at, inputs)
        return Truth(value, value)

    def _one_sided(self, at: Callable[..., Real], by: int, side: int) -> Real:
        far = at({by: Fraction(side, 2**self._step_bits)})
        if math.isnan(far) or 2.0**-40 < abs(far) < 2**20:
            return far
        return limit_of(far, [at({by: Fraction(side, 4**self._step_bits)})])

    def _limit(self, at: Callable[..., Real], inputs: Sequence[Input]) -> Real:
        """Along three paths that keep to the roles. Labels move only if predictions fail."""

        def moves(movable: list[int], bits: int, turn: int) -> dict[int, Fraction]:
            rng = random.Random(turn)
            sides = {at: inputs[at].sides[turn % len(inputs[at].sides)] for at in movable}
            return {
                at: Fraction(side * rng.randrange(64, 512), 2**bits) for at, side in sides.items()
            }

        movable = [at for at, given in enumerate(inputs) if given.sides]
        for group in ([at for at in movable if inputs[at].prediction], movable):
            paths = (self._step_bits, 0), (2 * self._step_bits, 0), (2 * self._step_bits, 1)
            values = [at(moves(group, bits, turn)) for bits, turn in paths]
            defined = [value for value in values[1:] if not math.isnan(value)]
            if defined and not math.isnan(values[0]):
                return limit_of(values[0], defined)
        return context().nan


def limit_of(far: Real, near: Sequence[Real]) -> Real:
    """From a value at a tiny distance, and values at its square. NaN if they lead nowhere."""
    mp, first = context(), near[0]
    if all(abs(value - far) <= _SAME_LIMIT * max(1, abs(far)) for value in near):
        return mp.zero if 256 * abs(first) < abs(far) else first
    # A logarithm with a small weight grows slowly, but no bounded formula grows at all here.
    grows = abs(first) - abs(far) > _SAME_LIMIT * max(1, abs(far))
    if grows and all(abs(value) > abs(far) and value * far > 0 for value in near):
        return mp.inf if far > 0 else -mp.inf
    return mp.nan
