"""Judges a batch in one call or, if its graph would be too large, in parts that add up to it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from lossprobe.inputs.calls import FileCall
from lossprobe.inputs.cuts import Cut, split
from lossprobe.measure.batch.calls import CallWhole, Judged, JudgePart, Whole
from lossprobe.measure.batch.scores import Output, Scores
from lossprobe.measure.batch.truths import MOST_SCALARS
from lossprobe.measure.case import Case
from lossprobe.scoring.kinds import Kind
from lossprobe.scoring.rating import MATERIAL
from lossprobe.workers.pool import Pool
from lossprobe_references.formats import FORMATS

PART_SCALARS = 4_000_000
_APART = "its graph is too large for one call, and its loss is no mean or sum of those of parts"


@dataclass
class Batch:
    """All that was found of a batch in one dtype."""

    whole: Whole
    scores: dict[str, Scores]
    true_loss: float = math.nan
    parts: int = 1
    untested: list[str] = field(default_factory=list)


def judge_batch(
    pool: Pool, cases: Sequence[Case], call: FileCall, advance: Callable[[float], object]
) -> Batch:
    """The cases differ only in their quantity. `advance` is told each share that is done."""
    signature, opened = cases[0].expected.function.signature, call.open()
    arrays = [opened[argument.name] for argument in signature]
    whole = pool.run(CallWhole(cases[0], call))

    def judged(cuts: Sequence[Cut]) -> list[tuple[Cut, Judged | None]]:
        found = []
        tasks = (JudgePart((*cases,), call, cut) for cut in cuts)
        for pair in zip(cuts, pool.map(tasks), strict=True):
            found.append(pair)
            advance(1 / len(cuts))
        return found

    def batch_of(cuts: Sequence[Cut]) -> Batch:
        parts = judged(cuts)
        live = [(cut, part) for cut, part in parts if part]
        if not live:
            return batch_of([{}])
        batch = _combined(whole, live)
        # A NaN can come from an ignored item too, but those need a live one beside them.
        beside = [_joined(cut, live[0][0]) for cut, part in parts if not part]
        for cut, part in judged(beside) if not _harms(batch.scores) else ():
            if part and (_harms(part.scores) or part.uncaptured):
                for quantity, scores in part.scores.items():
                    batch.scores[quantity].absorb(scores, cut, 1)
        return batch

    batch = batch_of(split(signature, arrays, math.ceil(PART_SCALARS / whole.scalars)))
    if _APART not in batch.untested:
        return batch
    # The parts say nothing of this loss. The estimate of its size is rough, hence the 2.
    if whole.scalars * sum(array.size for array in arrays) > 2 * MOST_SCALARS:
        cases = [replace(case, uncaptured=_APART) for case in cases]
    return batch_of([{}])


def _joined(one: Cut, other: Cut) -> Cut:
    return {axis: sorted({*one[axis], *other[axis]}) for axis in one}


def _harms(scores: dict[str, Scores]) -> bool:
    return any(kind in one.counts for one in scores.values() for kind in MATERIAL)


def _combined(whole: Whole, parts: Sequence[tuple[Cut, Judged]]) -> Batch:
    first = parts[0][1]
    batch = Batch(whole, {quantity: Scores() for quantity in first.scores}, parts=len(parts))
    batch.untested += {
        f"only NaN and infinity were sought: {part.uncaptured}": None
        for _, part in parts
        if part.uncaptured
    }
    losses, truths, counts = np.array(
        [(part.loss, part.true_loss, 1 / part.weight) for _, part in parts]
    ).T
    precision = FORMATS[whole.dtype].precision if whole.dtype in FORMATS else 53
    within = 2.0 ** (1 - precision) * (2 if precision < 24 else 32)
    options = [counts / counts.sum()] * (whole.outputs == 1) + [np.ones(len(parts))]
    fitting = [
        shares
        for shares in options
        if len(parts) == 1
        or abs(shares @ losses - whole.loss) <= within * (shares @ np.abs(losses))
    ]
    shares = (fitting or options)[0]
    for (cut, part), share in zip(parts, shares.tolist(), strict=True):
        for quantity, scores in part.scores.items():
            batch.scores[quantity].absorb(scores, cut, 1 if quantity == "value" else share)
    if fitting:
        batch.true_loss = float(shares @ truths)
    elif math.isfinite(whole.loss):
        batch.untested.append(_APART)
    elif np.isfinite(losses).all():  # as when a float16 sum overflows
        kind, scores = Kind.NAN if math.isnan(whole.loss) else Kind.OVERFLOW, Scores()
        scores.counts[kind], scores.worst[kind] = 1, [Output(0, 0, whole.loss, math.nan)]
        batch.scores.get("value", Scores()).absorb(scores, {}, 1)
    return batch
