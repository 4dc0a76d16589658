"""Errors and kinds for a block of outputs, against the candidate's own formula.

The compiled balls settle most. What they leave in doubt goes to the enclosures, the gravest first.
Doubt is never a pass: what is left is undecided, or in a search counts as not tried.
"""

import contextlib
import math
from typing import Any, NamedTuple

import numpy as np

from lossprobe.errors import Undecided
from lossprobe.graph.formula import Formula
from lossprobe.graph.graph import Graph
from lossprobe.inputs.tensors import is_extreme
from lossprobe.measure.case import Case
from lossprobe.measure.own.estimates import Estimator
from lossprobe.measure.own.truths import OwnTruth, ReferenceTruth, UncapturedTruth
from lossprobe.oracle.program import Balls
from lossprobe.scoring.example import Block, Example, coordinates, telltales
from lossprobe.scoring.floats import Array, Floats, ulps_of
from lossprobe.scoring.kinds import FAILURES, NO_LIMIT, UNMEASURED, Kind
from lossprobe.scoring.rating import MATERIAL, Misses, beside_guards, is_material, rate
from lossprobe.scoring.self_check import check_ball
from lossprobe_references.formats import ERROR_CAP
from lossprobe_reports.model import MATERIAL_SHARE

_SELF_CHECKS = 4  # a task
_ALLOWANCES = 3  # times the cost of a block itself
_OUTPUTS_AN_APPEAL = 3
_SUSPECT = 1.0
"""The error of an undecided output that may well be harmful."""


class Rated(NamedTuple):
    """For each example and output."""

    errors: Floats
    kinds: Array
    shares: Floats
    """The error as a share of max(1, |truth|), which a search climbs."""
    truths: Floats

    def settle(self, where: Array, kind: Kind) -> None:
        self.kinds[where], self.errors[where] = kind, 0


class OwnScreen:
    def __init__(
        self, case: Case, truth: OwnTruth | UncapturedTruth | ReferenceTruth, appeals: int
    ) -> None:
        self._case, self._expected, self._truth, self._appeals = case, case.expected, truth, appeals
        self._self_checks, self._undecidable = _SELF_CHECKS, False
        self._poles: list[tuple[float, float, Kind]] = []
        """Inputs with no limit, and what came out. A search comes back to them many times."""
        self.mpmath_points = 0
        self.samples = True
        """Whether the inputs are drawn, so that leaving some out leaves a smaller search."""

    def score(self, block: Block, got: Floats) -> tuple[Floats, Array]:
        rated, _, _ = self.rate(block, got)
        return rated.errors.ravel(), rated.kinds.ravel()

    def rate(self, block: Block, got: Floats) -> tuple[Rated, Array, Array]:
        """With whether each example is extreme, and whether it counts as tried."""
        case, function, got = self._case, self._expected.function, got.reshape(len(got), -1)
        rated = Rated(
            np.zeros(got.shape),
            np.full(got.shape, Kind.UNDECIDED, np.uint8),
            *np.zeros((2, *got.shape)),
        )
        extreme = is_extreme(function.signature, block, self._expected.format, function.whole)
        owners: list[Any] = [None] * len(got)
        if isinstance(self._truth, OwnTruth):
            given = self._truth.formulas.caller.as_given(block)
            inputs = np.concatenate(
                [array.reshape(len(got), -1).astype(np.float64) for array in given], axis=1
            )
            x, label = (
                telltales(inputs if function.whole else block[0].reshape(len(got), -1)),
                coordinates(function, block)[1],
            )
            for formula, rows in self._truth.formulas.groups(block, inputs):
                width = min(len(formula.truth.marks["outputs"]), got.shape[1])
                part = self._rate_formula(
                    formula, inputs[rows], x[rows], label[rows], got[rows, :width]
                )
                rated.kinds[rows, width:] = Kind.OK
                for whole, own in zip(rated, part, strict=True):
                    whole[rows, :width] = own
                for row in rows[np.isin(part.kinds, UNMEASURED).any(axis=1)].tolist():
                    owners[row] = formula
                grave = rows[(part.kinds >= Kind.LOST_DIGITS).any(axis=1) & ~extreme[rows]]
                if len(grave) and not case.given:
                    extreme[grave] |= self._truth.out_of_reach(formula, inputs[grave])
        unanswered = ~np.isfinite(got) & (rated.kinds == Kind.UNDECIDED)
        infinite = np.isinf(coordinates(function, block)[0])[:, None]
        rated.errors[unanswered] = _SUSPECT
        self._appeal(block, got, rated, extreme, owners)
        rated.kinds[(rated.kinds == Kind.UNDECIDED) & unanswered & infinite] = Kind.INFINITE_INPUT
        extreme |= (rated.kinds == Kind.UNDEFINED).any(axis=1)
        terms = max(array[0].size for array in block)
        extreme = (extreme | case.is_beyond_format(terms, 0)) & (not case.given)
        unknown = (rated.kinds == Kind.UNDECIDED).any(axis=1)
        telling = (
            np.isin(rated.kinds, (*FAILURES, *NO_LIMIT))
            | (rated.errors > 0) & (rated.kinds == Kind.UNDECIDED)
        ).any(axis=1)
        spare = self.samples and not case.given and not case.uncaptured and not self._undecidable
        return rated, extreme, ~(unknown & ~telling & spare)

    def _rate_formula(
        self, formula: Formula, inputs: Floats, x: Floats, label: Floats, got: Floats
    ) -> Rated:
        given = inputs, x, label, got
        bare = formula.unguarded
        other = None if bare is None else self._rate_graph(formula, bare, *given, False)
        rated = self._rate_graph(formula, formula.truth, *given, True, other and other.truths)
        if formula.written is not None:  # a NaN that gets past a guard
            rated.kinds[rated.kinds == Kind.UNDEFINED] = Kind.UNDECIDED
        if other is not None:
            ulps = ulps_of(other.truths, self._expected.format)
            effect, budget = np.abs(other.truths - rated.truths), ulps * self._expected.budget
            kinds, counts = beside_guards(
                rated.kinds, other.kinds, effect, budget, np.abs(rated.truths)
            )
            rated = rated._replace(kinds=kinds, errors=np.where(counts, other.errors, rated.errors))
        if formula.broke_a_tie:  # no sign of harm, unless a capture of its own shows it
            doubtful = np.isin(rated.kinds, (*MATERIAL, Kind.UNDECIDED)) & np.isfinite(got)
            rated.kinds[doubtful], rated.errors[doubtful] = Kind.UNDECIDED, 0
        if formula.branches_on_values:  # rounding may have taken another branch
            doubtful = np.isin(rated.kinds, MATERIAL)
            rated.kinds[doubtful], rated.errors[doubtful] = Kind.UNDECIDED, _SUSPECT
        return rated

    def _rate_graph(
        self,
        formula: Formula,
        graph: Graph,
        inputs: Floats,
        x: Floats,
        label: Floats,
        got: Floats,
        weighs: bool,
        unguarded: Floats | None = None,
    ) -> Rated:
        assert isinstance(self._truth, OwnTruth)
        expected, format, formulas = self._expected, self._expected.format, self._truth.formulas
        estimator = Estimator(formulas, view := formulas.view(graph, inputs), format)
        balls, width, plain = estimator.estimate()
        self._check(graph, inputs, balls, plain)
        head, tail, radius = (part[:, : got.shape[1]] for part in balls)
        width, valid, answered = width[:, : got.shape[1]], radius < np.inf, np.isfinite(got)
        miss = np.maximum(np.abs((got - head) - tail) - width, 0)
        truth = np.where(answered & (width > 0), np.clip(got, head - width, head + width), head)
        # Just below a power of two, only the tail or the radius tells the binade.
        inner = np.abs(truth) - np.maximum(radius, 5e-324 * (np.sign(tail) == -np.sign(truth)))
        finer = ulps_of(
            np.where(
                inner == np.abs(truth),
                inner * (1 - 2.0**-53 * ((radius > 0) | (tail * truth < 0))),
                inner,
            ),
            format,
        )
        errors = np.where(answered & valid, np.minimum(miss / finer, ERROR_CAP), 0)
        most = (miss + radius) / finer
        kinds, shares = (
            np.zeros(got.shape, np.uint8),
            np.nan_to_num(miss / np.maximum(1, np.abs(truth))),
        )
        low, high = expected.limits.lowest, expected.limits.highest
        fine = (most < expected.budget) & (got >= low) & (got <= high) & np.isfinite(x)[:, None]
        fine &= ((got != 0) & (not expected.flushes)) | (most < 1)
        rows, columns = at = np.nonzero(~fine)
        overflows = (
            np.abs(truth[at]) - format.largest
            >= float(ulps_of(np.array(format.largest), format)) / 2
        )
        nearest = np.where(
            radius[at] == np.inf, np.nan, np.where(overflows, truth[at] * np.inf, truth[at])
        )
        slack, coarser = (
            np.where(valid[at], radius[at], 0),
            ulps_of(np.abs(truth[at]) + radius[at], format),
        )
        coarser = np.where(radius[at] < np.abs(tail[at]), finer[at], coarser)
        common = x[rows], label[rows], got[at], nearest
        least = np.maximum(miss[at] - slack, 0)
        bounds = (
            Misses(*common, least, np.minimum(least / coarser, ERROR_CAP)),
            Misses(*common, miss[at] + slack, np.minimum(most[at], ERROR_CAP)),
        )
        best, worst = (rate(expected, misses, 0.0, formula.divisor) for misses in bounds)
        # What a guard decides is not weighed: `beside_guards` will excuse it.
        effect = 0 if unguarded is None else np.abs(unguarded[at] - truth[at])
        unexcused = ~is_material(effect, np.abs(truth[at]))
        suspects = np.flatnonzero((worst == Kind.WRONG_VALUE) & unexcused)
        affordable = max(_ALLOWANCES * len(got) // estimator.cost_of_allowance, 32)
        best[suspects] = Kind.UNDECIDED if weighs else best[suspects]
        # Once one is wrong beyond its allowance, the others could not change the verdict.
        while (
            weighs
            and len(suspects)
            and not (best[unexcused & plain[rows]] == Kind.WRONG_VALUE).any()
        ):
            weighed = np.unique(rows[suspects])[: affordable if expected.function.whole else None]
            allowances = estimator.allowances(
                weighed, np.empty((len(weighed), balls.head.shape[1]))
            )
            known, suspects = np.split(suspects, [(rows[suspects] <= weighed[-1]).sum()])
            allowed = allowances[np.searchsorted(weighed, rows[known]), columns[known]]
            for outcome, misses in zip((best, worst), bounds, strict=True):
                outcome[known] = rate(expected, misses.at(known), allowed, formula.divisor)
        harmless = (
            ~np.isin(worst, (*MATERIAL, Kind.UNDECIDED))
            & np.isfinite(got[at])
            & (weighs or best != Kind.OK)
        )
        settled = np.where(best == worst, best, np.where(harmless, Kind.HARMLESS, Kind.UNDECIDED))
        # A slope between the two sides of a kink is held to them only by the enclosures.
        unsure = np.isnan(radius[at]) | (~plain[rows] & (worst == Kind.WRONG_VALUE) & weighs)
        kinds[at] = np.where(unsure, Kind.UNDECIDED, settled)
        if (
            formulas.order
            and view.graph is graph
            and len(tied := np.flatnonzero(unsure & ~plain[rows]))
        ):
            pairs = rows[tied], columns[tied]
            right = estimator.between_sides(*pairs, got[pairs])
            kinds[pairs[0][right], pairs[1][right]] = Kind.HARMLESS
        undecided = kinds == Kind.UNDECIDED
        errors = np.where(undecided, _SUSPECT * (valid & (shares > MATERIAL_SHARE / 2)), errors)
        errors[kinds == Kind.HARMLESS] = 0
        if expected.function.scalar:
            errors[np.isinf(x)] = 0
        return Rated(errors, kinds, np.where(valid & answered, shares, 0), truth)

    def _check(self, graph: Graph, inputs: Floats, balls: Balls, plain: Array) -> None:
        """A ball must hold what the enclosures give."""
        assert isinstance(self._truth, OwnTruth)
        rows, columns = np.nonzero(balls.valid & np.isfinite(balls.head) & plain[:, None])
        if not self._self_checks or not len(rows) or len(inputs) == 1:
            return
        self._self_checks -= 1
        at = np.random.default_rng(len(rows)).integers(len(rows))
        head, tail, radius = map(float, balls.at((rows[at], columns[at])))
        with contextlib.suppress(Undecided):
            true, format = (
                self._truth.truth(graph, inputs[rows[at], None], columns[at]),
                self._expected.format,
            )
            check_ball(true.nearest(head), head, tail, radius, format)

    def _appeal(
        self, block: Block, got: Floats, rated: Rated, extreme: Array, owners: list[Any]
    ) -> None:
        """Each block may take half of the appeals that are left, so that later ones get some."""
        for pole, got_there, kind in self._poles * (block[0].size == got.size == len(got)):
            rated.settle((block[0].reshape(got.shape) == pole) & (got == got_there), kind)
        undecided, own = rated.kinds == Kind.UNDECIDED, isinstance(self._truth, OwnTruth)
        stakes = (
            2.0 * undecided + 4 * (undecided & (rated.errors > 0)) + (rated.kinds == Kind.HARMLESS)
        )
        if self._case.uncaptured:
            stakes *= ~np.isfinite(got)
        worst = stakes.max(axis=1)
        worst = np.where(extreme & self.samples, (worst > 4) * 1.5, worst)
        positions, rows = coordinates(self._expected.function, block)[0], np.flatnonzero(worst)
        rows = rows[np.lexsort((np.abs(positions[rows]) * (worst[rows] > 4), -worst[rows]))]
        budget = (
            math.inf
            if isinstance(self._truth, ReferenceTruth)
            else max(self._appeals // (1 + self.samples), 2)
        )
        for row in rows.tolist():
            if self._poles and rated.kinds[row, 0] in NO_LIMIT:
                continue
            point = self._case.point(Example.at(block, row))
            outputs = np.argsort(-stakes[row], kind="stable")[: int((stakes[row] > 0).sum())]
            # The ties of a large call give thousands of outputs that differ in nothing.
            alike = got[row, outputs] + 1j * rated.truths[row, outputs]
            merges = own and len(got) == 1 and len(outputs) > 32
            firsts = np.sort(np.unique(alike, return_index=True)[1]) if merges else slice(None)
            chosen = outputs[firsts][: _OUTPUTS_AN_APPEAL if own and len(got) > 1 else 32]
            for output in chosen.tolist():
                if budget <= 0:
                    return
                tried = point._replace(
                    got=float(got[row, output]), element=None if point.example.is_scalar else output
                )
                score = self._truth.judge(tried, False, *[owners[row]] * own)
                budget, self._appeals, self.mpmath_points = (
                    budget - 1,
                    self._appeals - 1,
                    self.mpmath_points + 1,
                )
                if score.kind != Kind.UNDECIDED:
                    rated.kinds[row, output], rated.errors[row, output] = score.kind, score.error
                    if merges and score.kind == Kind.OK:
                        same = outputs[alike == got[row, output] + 1j * rated.truths[row, output]]
                        rated.kinds[row, same], rated.errors[row, same] = Kind.HARMLESS, 0
                elif rated.kinds[row, output] == Kind.UNDECIDED and not extreme[row]:
                    self._undecidable = True
                if score.kind in NO_LIMIT and len(block) == 1 and point.example.is_scalar:
                    x = block[0].reshape(got.shape)
                    self._poles.append((x[row, 0], tried.got, score.kind))
                    rated.settle((x == x[row, 0]) & (got == tried.got), score.kind)
                if score.kind in (*MATERIAL, *NO_LIMIT):  # the example is settled
                    rated.errors[row, rated.kinds[row] == Kind.UNDECIDED] = 0
                    break
