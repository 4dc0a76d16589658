"""Recomputes in mpmath every point that a report will show, and finds a simple witness."""

import contextlib
import functools
from dataclasses import dataclass
from typing import NamedTuple

from lossprobe.calling.caller import BadOutput, Raised
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import Evaluator
from lossprobe.scoring.floats import step
from lossprobe.scoring.kinds import DOUBTFUL, Kind
from lossprobe.scoring.regions import Region
from lossprobe.scoring.self_check import check_score
from lossprobe.scoring.tally import Layout, Point
from lossprobe_references.precision import decimal
from lossprobe_reports.numbers import shortest

# Kinds that come from how the call went, or from two calls, and not from one output's error.
_OBSERVED = (Kind.EXCEPTION, Kind.CRASH, Kind.HANG, Kind.LAYOUT_DEPENDENT, Kind.NON_MONOTONIC)
_DIGITS_LEFT = 3  # binary ones: an error of an eighth of the value, or more


class Confirmed(NamedTuple):
    kind: Kind
    point: Point
    """With mpmath's error."""
    exact: str
    ulp: float


def confirm(case: Case, kind: Kind, point: Point) -> Confirmed:
    score = case.judge(point)
    # The tally does not keep the oracle's doubts, so mpmath may change a kind, but not an error.
    check_score(case.expected, point.example, kind + DOUBTFUL, point.error, score)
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
        confirm(self.case, kind, cell.lowest)
        confirm(self.case, kind, cell.highest)
        worst = confirm(self.case, kind, cell.worst)
        # The witness must do its harm in the working range, if any of the region does.
        points = [*filter(self._is_working, self.region.points)] or self.region.points
        start = confirm(self.case, kind, max(points, key=lambda point: point.severity))
        start = start if start.kind == kind else worst
        if not self.calls_candidate or worst.kind != kind or kind in (Kind.CRASH, Kind.HANG):
            return worst, start if worst.kind == kind else worst
        evaluator = Evaluator(self.case)
        if kind in (Kind.NON_MONOTONIC, Kind.LAYOUT_DEPENDENT):
            return worst, worst._replace(point=self._with_counterpart(evaluator, worst.point))
        narrow = min(points, key=lambda point: len(point.example.values[0]))
        return worst, confirm(self.case, kind, self._witness(evaluator, start.point, narrow))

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
                not self._is_working(point) or self.case.exceeds_format(point)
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
