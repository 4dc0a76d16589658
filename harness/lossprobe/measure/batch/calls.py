"""Calls the candidate on a batch, or on a part of it, and scores all that comes back."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from lossprobe.calling.caller import Raised
from lossprobe.calling.conversions import typed
from lossprobe.calling.whole import WholeCaller
from lossprobe.errors import LossprobeError, Uncaptured
from lossprobe.inputs.calls import FileCall
from lossprobe.inputs.cuts import Cut, cut_out, is_empty
from lossprobe.measure.batch.scores import Scores, score
from lossprobe.measure.batch.truths import CallTruth
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import evaluator_for
from lossprobe.measure.own.formulas import formulas_for
from lossprobe.oracle.arrays import Ball
from lossprobe.scoring.floats import Array, dtype_of

_KNOWN = 1e-9  # the widest radius of a true loss that is shown


def caller_of(case: Case) -> WholeCaller:
    caller = evaluator_for(case).caller
    assert isinstance(caller, WholeCaller)
    return caller


def arrays_of(case: Case, call: FileCall, cut: Cut) -> list[Array]:
    """In the types in which the candidate gets them."""
    signature, opened = case.expected.function.signature, call.open()
    arrays = cut_out(signature, [opened[argument.name] for argument in signature], cut)
    tested = dtype_of(case.expected.format)
    pairs = zip(arrays, caller_of(case).types, strict=True)
    return [np.require(array, typed(np.empty(0), tested, own).dtype, "C") for array, own in pairs]


def outputs_of(case: Case, arrays: Sequence[Array], copies: bool = True) -> list[Array]:
    """Each output, flat. Raises `Raised`."""
    caller = caller_of(case)

    def call() -> list[Array]:
        natives = (caller.adapter.to_native(array.copy() if copies else array) for array in arrays)
        return [np.ravel(caller.to_array(output)) for output in caller.one_call(*natives)]

    outputs: list[Array] = caller.guarded(call, caller.patience)
    return outputs


@dataclass
class Judged:
    """One call, by quantity."""

    scores: dict[str, Scores] = field(default_factory=dict)
    loss: float = math.nan
    """Its sum, as it was returned."""
    true_loss: float = math.nan
    weight: float = 1.0
    """See `Passes.weight`."""
    uncaptured: str = ""


def judge(cases: Sequence[Case], arrays: Sequence[Array]) -> Judged:
    """The cases differ only in their quantity. Raises `Raised`."""
    judged, truth = Judged(uncaptured=cases[0].uncaptured), None
    try:
        truth = None if judged.uncaptured else CallTruth(cases[0], arrays)
    except (Uncaptured, Raised) as error:
        judged.uncaptured = str(error)
    loss = outputs_of(valued(cases[0]), arrays)
    judged.loss = float(loss[0].sum(dtype=np.float64))
    if truth:
        own = truth.balls["value"]
        true = float(own.mid[: truth.loss_size].sum())
        radius = np.broadcast_to(own.reach, own.mid.shape)[: truth.loss_size].sum()
        judged.true_loss = true if radius <= _KNOWN * max(abs(true), 1) else math.nan
        judged.weight = truth.weight if 0 < truth.weight < math.inf else 1.0
    for case in cases:
        quantity = case.expected.quantity
        outputs = loss if quantity == "value" else outputs_of(case, arrays)
        got = np.concatenate([np.asarray(part, np.float64) for part in outputs])
        unknown = Ball(np.zeros(len(got)), np.nan)
        judged.scores[quantity] = score(
            case.expected,
            got,
            truth.balls[quantity] if truth else unknown,
            functools.partial(_neighbours, truth, quantity),
            1 if quantity == "value" else max(1 / judged.weight, 1),
        )
    return judged


def _neighbours(truth: CallTruth | None, quantity: str) -> list[Ball]:
    return [balls[quantity] for balls in truth.neighbours] if truth else []


def valued(case: Case) -> Case:
    return replace(case, expected=replace(case.expected, quantity="value"))


def _rejected(case: Case, call: FileCall, error: Raised) -> LossprobeError:
    return LossprobeError(f"{case.candidate.name} rejects the arrays {call.describe()}: {error}")


@dataclass(frozen=True)
class JudgePart:
    """A task. Gives None for a part that has no answer only because all of it is ignored."""

    cases: tuple[Case, ...]
    call: FileCall
    cut: Cut

    def run(self) -> Judged | None:
        case = self.cases[0]
        arrays = arrays_of(case, self.call, self.cut)
        try:
            if self.cut and is_empty(case.expected.function.signature, arrays):
                loss, *_ = outputs_of(valued(case), arrays)
                if not np.isfinite(loss).any():
                    return None
            return judge(self.cases, arrays)
        except Raised as error:
            raise _rejected(case, self.call, error) from None


class Whole(NamedTuple):
    """What one call on the whole batch shows."""

    loss: float
    """Its sum."""
    outputs: int
    dtype: str
    scalars: float
    """About how many the graph has for each entry of the batch."""


@dataclass(frozen=True)
class CallWhole:
    """A task."""

    case: Case
    call: FileCall

    def run(self) -> Whole:
        case = valued(self.case)
        try:
            loss, *_ = outputs_of(case, arrays_of(case, self.call, {}), copies=False)
        except Raised as error:
            raise _rejected(case, self.call, error) from None
        small = replace(case, sizes=case.sizes[-1:]).plain_example(1.0)
        scalars = 1 if case.uncaptured else formulas_for(case).capture(small).size / small.size
        return Whole(float(loss.sum(dtype=np.float64)), loss.size, loss.dtype.name, scalars)
