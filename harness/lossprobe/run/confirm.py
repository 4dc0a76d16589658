"""Recomputes in mpmath every point that a report will show, and finds a simple witness."""

import contextlib
import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lossprobe.calling.caller import BadOutput, Raised
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import Evaluator, evaluator_for
from lossprobe.measure.own.search import MOST_SMALL_ENTRIES
from lossprobe.measure.own.shrink import shrink_call
from lossprobe.scoring.example import Example
from lossprobe.scoring.floats import step
from lossprobe.scoring.judge import Score
from lossprobe.scoring.kinds import DOUBTFUL, Kind
from lossprobe.scoring.rating import MATERIAL
from lossprobe.scoring.regions import Region
from lossprobe.scoring.self_check import check_score
from lossprobe.scoring.tally import Layout, Point
from lossprobe_references.precision import context, decimal
from lossprobe_reports.numbers import shortest

# Kinds that come from how the call went, or from two calls, and not from one output's error.
_OBSERVED = (Kind.EXCEPTION, Kind.CRASH, Kind.HANG, Kind.LAYOUT_DEPENDENT, Kind.NON_MONOTONIC)
_TRIES = 4
_DIGITS_LEFT = 3  # binary ones: an error of an eighth of the value, or more


class Confirmed(NamedTuple):
    kind: Kind
    point: Point
    """With mpmath's error."""
    exact: str
    ulp: float
    working: bool = False
    """For a whole call's witness, whether it was simplified into the working range."""


def confirm(case: Case, kind: Kind, point: Point) -> Confirmed:
    function = case.expected.function
    if not (function.own or function.whole):
        score = evaluator_for(case).judge(point)
        # The tally does not keep the oracle's doubts, so mpmath may change a kind, not an error.
        check_score(case.expected, point.example, kind + DOUBTFUL, point.error, score)
    elif kind in (Kind.CRASH, Kind.HANG):  # a capture would end the worker too
        score = Score(kind, 0.0, context().nan)
    else:
        score = evaluator_for(case).judge(point, reported=True)
    return Confirmed(
        kind if kind in _OBSERVED else score.kind,
        point._replace(error=score.error),
        decimal(score.exact),
        float(score.ulp),
    )


@dataclass(frozen=True)
class ConfirmPoints:
    case: Case
    points: tuple[tuple[Kind, Point], ...]

    def run(self) -> list[Confirmed]:
        return [confirm(self.case, kind, point) for kind, point in self.points]


@dataclass(frozen=True)
class ConfirmRegion:
    """Gives the region's worst point and its witness."""

    case: Case
    region: Region
    any_soft_label: bool
    simplifies: bool
    calls_candidate: bool = True

    def _is_working(self, point: Point) -> bool:
        return self.region.is_working(point, self.case.working)

    def run(self) -> tuple[Confirmed, Confirmed]:
        kind, cell = self.region.kind, self.region.merged
        if self.case.expected.function.whole:
            return self._whole_call()
        confirm(self.case, kind, cell.lowest)
        confirm(self.case, kind, cell.highest)
        worst = confirm(self.case, kind, cell.worst)
        # The witness must do its harm in the working range, if any of the region does.
        points = [*filter(self._is_working, self.region.points)] or self.region.points
        start = confirm(self.case, kind, max(points, key=lambda point: point.severity))
        start = start if start.kind == kind else worst
        if not self.calls_candidate or worst.kind != kind or kind in (Kind.CRASH, Kind.HANG):
            return worst, start if worst.kind == kind else worst
        evaluator = evaluator_for(self.case)
        if kind in (Kind.NON_MONOTONIC, Kind.LAYOUT_DEPENDENT):
            return worst, worst._replace(point=self._with_counterpart(evaluator, worst.point))
        narrow = min(points, key=lambda point: len(point.example.values[0]))
        return worst, confirm(self.case, kind, self._witness(evaluator, start.point, narrow))

    def _whole_call(self) -> tuple[Confirmed, Confirmed]:
        """Its points need not all be confirmed: one that stands makes the finding."""
        kind, points = self.region.kind, [*dict.fromkeys(self.region.points)]
        smallest = min(point.example.size for point in points)
        gravest = sorted(
            points, key=lambda point: (point.example.size <= 4 * smallest + 64, point.severity)
        )[::-1]
        tried = [confirm(self.case, kind, gravest[0])]
        for point in gravest[1:_TRIES]:
            tried += [confirm(self.case, kind, point)] if tried[-1].kind != kind else []
        worst = (
            tried[-1]
            if tried[-1].kind == kind
            else max(tried, key=lambda one: one.kind in MATERIAL)
        )
        if worst.kind != kind or not self.calls_candidate or kind in (Kind.CRASH, Kind.HANG):
            return worst, worst
        evaluator: Any = evaluator_for(self.case, 1 << 20)
        # A mild error often has another cause than a gross one: a rounding, and not the clamp.
        least_error = worst.point.error / 64 if kind == Kind.WRONG_VALUE else 0
        least_error = min(least_error, 2.0 ** (self.case.expected.format.precision - _DIGITS_LEFT))

        def fails(example: Example) -> Point | None:
            if example.size > MOST_SMALL_ENTRIES and not math.isfinite(worst.point.got):
                got, raised = evaluator.call(example.block())  # the truth is slow at this size
                (wrong,) = np.nonzero(
                    np.isnan(got[0]) if math.isnan(worst.point.got) else np.isinf(got[0])
                )
                return (
                    None
                    if raised or not len(wrong)
                    else self.case.point(example, int(wrong[0]))._replace(
                        got=float(got[0, wrong[0]])
                    )
                )
            found, point, extreme = evaluator.gravest(example)
            same = (
                found == kind and extreme <= self.region.key.extreme and point.error >= least_error
            )
            return point if same else None

        mildest = sorted(points, key=lambda point: (point.example.size, point.position))
        starts = [point for point in mildest if point.error >= least_error][:_TRIES]
        start = next(filter(None, (fails(point.example) for point in (*starts, worst.point))), None)
        if start is None:
            return worst, worst._replace(point=worst.point._replace(alone=False))
        large, compiles = (
            start.example.size > MOST_SMALL_ENTRIES,
            self.case.convention.library == "jax",
        )
        simple = start
        if self.simplifies and not (large and math.isfinite(start.got)):
            simple = shrink_call(self.case, start, fails, reshapes=not compiles)
        if kind == Kind.EXCEPTION:
            simple = evaluator.try_alone(simple)[1]
        witness = confirm(self.case, kind, simple)
        if witness.kind != kind or (
            large and evaluator.is_extreme(simple) > self.region.key.extreme
        ):
            witness = confirm(self.case, kind, start)
        witness = witness if witness.kind == kind else worst
        if self.region.key.extreme and kind in MATERIAL and witness.point.alone:
            witness = witness._replace(working=not evaluator.is_extreme(witness.point))
        return witness if large and not witness.point.error else worst, witness

    def _with_counterpart(self, evaluator: Evaluator, point: Point) -> Point:
        """Says what the same call gives at the float below, or in another layout."""
        format = evaluator.expected.format
        if self.region.kind == Kind.NON_MONOTONIC:
            below, alone = float(step(point.position, -1, format)), point._replace(layout=Layout())
            with contextlib.suppress(Raised):
                point = alone if evaluator.output_at(alone) == point.got else point
            others = {f"the float below, {shortest(below, format.name)},": point.moved(below)}
        else:
            others = {
                "the same input alone": point._replace(layout=Layout()),
                "the same input in an array of 4099": point._replace(layout=Layout(4099)),
            }
        for wording, other in others.items():
            try:
                got = evaluator.output_at(other)
            except Raised:
                continue
            if got != point.got:
                return point._replace(detail=f"{wording} gives {shortest(got, format.name)}")
        return point

    def _witness(self, evaluator: Evaluator, worst: Point, narrow: Point) -> Point:
        from lossprobe.measure.shrink import row_length, simplify

        kind, cell = self.region.kind, self.region.merged
        # A mild error in the same region often has another cause: a rounding, and not the clamp.
        gross = 2.0 ** (evaluator.expected.format.precision - _DIGITS_LEFT)
        least_error = gross if kind == Kind.WRONG_VALUE and worst.error >= 2 * gross else 0

        @functools.cache
        def rerun(point: Point) -> Point | None:
            """The point as it comes out now, if it fails as the worst one does."""
            x, low, high = point.position, cell.lowest.position, cell.highest.position
            outside = point.example.is_scalar and (x < low or x > high)
            strays = self._is_working(worst) and (
                not self._is_working(point) or evaluator.is_extreme(point)
            )
            if outside or strays or not self.case.allows(point):
                return None
            try:
                found, point = evaluator.try_alone(point._replace(detail=""))
            except BadOutput:
                return None
            # A tail that is lost altogether is the more telling symptom, so the witness keeps it.
            same = found == kind and (point.got == 0 or worst.got != 0)
            return point if same and point.error >= least_error else None

        length, position, stride = worst.layout
        layouts = (
            Layout(),
            *(Layout(length, (position + shift) % length, stride) for shift in (0, 1, -1)),
        )
        start = next(filter(rerun, (worst._replace(layout=layout) for layout in layouts)), None)
        if start is None:
            return worst._replace(alone=False)
        if not self.simplifies:
            return rerun(start) or worst

        def fails(point: Point) -> bool:
            return rerun(point) is not None

        simple = simplify(evaluator, start, fails, self.any_soft_label)
        # The worst point may need all its classes where another of the region needs only two.
        narrow = narrow._replace(layout=Layout())
        if row_length(narrow) < row_length(simple) and fails(narrow):
            other = simplify(evaluator, narrow, fails, self.any_soft_label)
            # Unless it takes far larger inputs: then the two have different causes.
            simple = other if other.position <= 8 * max(simple.position, 1) else simple
        return rerun(simple) or worst
