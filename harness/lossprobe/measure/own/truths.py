"""The score of one output against its formula's enclosure, or against a user's reference."""

import contextlib
import functools
import math
import weakref
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lossprobe.calling.caller import Raised
from lossprobe.catalog.signature import ROLES
from lossprobe.errors import LossprobeError, Uncaptured, Undecided
from lossprobe.graph.exact import Exact, Input, Truth
from lossprobe.graph.formula import Formula
from lossprobe.graph.graph import Graph
from lossprobe.graph.operations import INFINITY_BITS
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import Evaluator
from lossprobe.measure.own.estimates import Estimator
from lossprobe.measure.own.formulas import formulas_for
from lossprobe.scoring.call_reference import CallReference
from lossprobe.scoring.example import Example, coordinates_of, telltales
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.floats import Array, Floats
from lossprobe.scoring.judge import Score
from lossprobe.scoring.kinds import Kind
from lossprobe.scoring.rating import Misses, beside_guards, rate
from lossprobe.scoring.tally import Point
from lossprobe_references.formats import FLOAT64
from lossprobe_references.precision import context

_RATIO = 20  # a log-scale or log-ratio works within this
_exact: weakref.WeakKeyDictionary[Graph, Exact] = weakref.WeakKeyDictionary()


def score_against(
    expected: Expected,
    example: Example,
    got: float,
    truth: Truth,
    allowance: Callable[[], float],
    divisor: int = 1,
) -> Score:
    """`allowance` is called only for an error that would be material without it."""
    exact, format, function = truth.nearest(got), expected.format, expected.function
    if abs(exact) > context().ldexp(1, INFINITY_BITS - 100):
        exact = context().inf if exact > 0 else -context().inf
    entries = np.concatenate(example.values if function.whole else example.values[:1])
    x, label = telltales(entries[None]), coordinates_of(function, example)[1]
    defined = not math.isnan(exact)
    nearest = (format if defined and format.overflows(exact) else FLOAT64).round(exact)
    error = format.error(got, exact) if defined and math.isfinite(got) else 0.0
    miss = float(min(abs(got - exact), FLOAT64.largest)) if error else 0.0
    misses = Misses(x, *(np.array([part]) for part in (label, got, nearest, miss, error)))
    (kind,) = rate(expected, misses, 0.0, divisor)
    if kind == Kind.WRONG_VALUE:
        (kind,) = rate(expected, misses, allowance(), divisor)
    counted = math.isfinite(x[0]) or not example.is_scalar
    return Score(
        Kind(kind), error if counted else 0.0, exact, format.ulp(exact) if defined else exact
    )


def undecided() -> Score:
    return Score(Kind.UNDECIDED, 0.0, context().nan)


class OwnTruth:
    def __init__(self, case: Case) -> None:
        self._case, self._expected, self.formulas = case, case.expected, formulas_for(case)

    def truth(self, graph: Graph, inputs: Floats, output: int, digits: bool = False) -> Truth:
        """Raises `Undecided`."""
        formulas, by = self.formulas, None
        if formulas.order:
            starts = np.cumsum([0, *map(len, graph.inputs)])
            by = int(
                np.concatenate(
                    [np.arange(*starts[at : at + 2]) for at in formulas.roles.predictions]
                )[output]
            )
        view = formulas.view(graph, inputs, by)
        if by is not None and view.graph is not graph:
            by = int(
                np.flatnonzero(np.concatenate(view.graph.inputs) == view.graph.marks["apart"][0])[0]
            )
        given = []
        for value, at in zip(view.inputs[0].tolist(), view.arguments.tolist(), strict=True):
            low, high = ROLES[formulas.signature[at].role].range
            movable = at in formulas.roles.continuous and math.isfinite(value)
            sides = (*[1] * (value < high), *[-1] * (value > low)) if movable else ()
            given.append(Input(value, sides, at in formulas.roles.predictions))
        if view.graph not in _exact:
            _exact[view.graph] = Exact(view.graph, self._expected.format)
        return _exact[view.graph].truth(output, given, by, digits)

    def judge(self, point: Point, reported: bool = False, formula: Formula | None = None) -> Score:
        """One that is `reported` is captured afresh, and recomputed in mpmath."""
        example, output = point.example, point.element or 0
        try:
            formula = formula or self.formulas.for_example(example)
            if reported or formula.branches_on_values:
                formula = self.formulas.for_example(example, afresh=True)
        except Raised, Uncaptured:
            return undecided()
        inputs, divisor = self.formulas.inputs_of(example), formula.divisor

        def against(graph: Graph) -> Score:
            def allowance() -> float:
                estimator = Estimator(
                    self.formulas, self.formulas.view(graph, inputs), self._expected.format
                )
                shape = 1, len(graph.marks["outputs"])
                return float(estimator.allowances(np.zeros(1, int), np.empty(shape))[0, output])

            try:
                truth = self.truth(graph, inputs, output, reported)
            except Undecided:
                infinite = np.isinf(inputs).any() and not math.isfinite(point.got)
                return undecided()._replace(
                    kind=Kind.INFINITE_INPUT if infinite else Kind.UNDECIDED
                )
            return score_against(self._expected, example, point.got, truth, allowance, divisor)

        if output >= len(formula.truth.marks["outputs"]):
            return undecided()
        score = against(formula.truth)
        if score.kind == Kind.UNDEFINED and formula.written is not None:  # it got past its guard
            return against(formula.written)
        if formula.unguarded is None or not math.isfinite(point.got):
            return score
        other = against(formula.unguarded)
        sizes = abs(other.exact - score.exact), other.ulp * self._expected.budget, abs(score.exact)
        (kind,), (counts,) = beside_guards(
            np.array([score.kind]), np.array([other.kind]), *(np.array([it], float) for it in sizes)
        )
        return (other if counts and kind != Kind.HARMLESS else score)._replace(kind=Kind(kind))

    def out_of_reach(self, formula: Formula, inputs: Floats) -> Array:
        """The examples that are extreme by what the formula makes of them."""
        case, format, view = (
            self._case,
            self._expected.format,
            self.formulas.view(formula.reach, inputs),
        )
        marks = self.formulas.program(view.graph).run(view.inputs)

        def beyond(name: str, limit: float, sign: int = 0) -> Array:
            head, _, radius = marks[name]
            return np.asarray(
                (((sign * head if sign else np.abs(head)) > limit) & (radius < np.inf)).any(axis=1)
            )

        extreme = beyond("outputs", format.largest)
        if self.formulas.order and case.expected.function.whole:
            # With no value there is no slope, even if slopes have a limit. The value is judged.
            extreme |= (marks["outputs"].radius == np.inf).any(axis=1)
        if not any(argument.bounds and argument.continuous for argument in self.formulas.signature):
            extreme |= beyond("ratios", _RATIO, 1) | beyond("scales", _RATIO)
        if not case.dtype_named:
            extreme |= beyond("sums", format.largest) & ~beyond("steep", format.largest)
        return extreme


class UncapturedTruth:
    """With no formula, a NaN or an infinity counts where the same call in float64 has an answer."""

    def __init__(self, case: Case) -> None:
        self._case = case

    def judge(self, point: Point, reported: bool = False) -> Score:
        case, wide = self._case, math.nan
        if math.isfinite(point.got):
            return undecided()
        if any(np.isinf(entries).any() for entries in point.example.values):
            return undecided()._replace(kind=Kind.INFINITE_INPUT)
        with contextlib.suppress(Raised, LossprobeError):
            wide = Evaluator(
                replace(case, expected=replace(case.expected, format=FLOAT64))
            ).output_at(point)
        failure = Kind.NAN if math.isnan(point.got) else Kind.OVERFLOW
        return undecided()._replace(
            kind=failure if abs(wide) < case.expected.format.largest else Kind.UNDEFINED
        )


class ReferenceTruth:
    """A user's reference of whole calls."""

    def __init__(self, case: Case) -> None:
        self._expected, self._reference = case.expected, CallReference(case.expected)

    def judge(self, point: Point, reported: bool = False) -> Score:
        example, output = point.example, point.element or 0
        try:
            truth = Truth(*self._reference.ends(example, output))
        except Undecided:
            return undecided()
        allowance = functools.partial(self._reference.allowance, example, output)
        return score_against(self._expected, example, point.got, truth, allowance)
