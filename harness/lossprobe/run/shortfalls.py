"""What a measurement left out, and whether that is too much for a pass."""

import math
from collections import Counter
from collections.abc import Iterator

from lossprobe.config.options import Settings
from lossprobe.measure.case import Case, Prepared
from lossprobe.measure.gather import Collector
from lossprobe.scoring.kinds import Kind
from lossprobe_reports.numbers import counted

_MOST_UNDECIDED = 0.01  # of the points in the working range
_UNMEASURED_REASONS = {
    Kind.UNTESTED: "among inputs that it refuses, or that raise, crash or hang",
    Kind.UNDECIDED: "where the true value could not be decided",
    Kind.HARMLESS: "with no harm, but an error that could not be told to an ULP",
}
_GIVEN_UP = "part of the plan, after crashes or hangs that could not be avoided"


def left_out(collector: Collector, prepared: Prepared, settings: Settings) -> Iterator[str]:
    tally = collector.tally
    for kind, why in _UNMEASURED_REASONS.items():
        if tally.count(kind):
            yield f"{counted(tally.count(kind), 'point')} {why}"
    if not collector.complete:
        yield _GIVEN_UP
    elif (
        any(path.case.reduces for path in prepared.paths)
        and not (settings.at or settings.inputs)
        and not any(key.batched for key in tally.cells)
    ):
        yield "batches: they need inputs that do no harm on their own"


def too_little(collector: Collector, case: Case, to_an_ulp: bool) -> list[str]:
    """Why a result with no harmful finding is still no pass."""
    if not collector.complete:
        return [_GIVEN_UP]
    counts, suspects = Counter[Kind](), False
    for key, cell in collector.tally.cells.items():
        nearest = min(abs(cell.lowest.position), abs(cell.highest.position))
        # A user's reference has no central difference at the very end of its domain.
        at_an_end = cell.lowest.position == cell.highest.position in case.expected.function.domain
        if at_an_end and key.kind == Kind.UNDECIDED:
            continue
        if (
            not key.path
            and not key.extreme
            and (nearest <= case.working or case.working == math.inf)
        ):
            counts[key.kind] += cell.points
            suspects |= key.kind == Kind.UNDECIDED and cell.worst.error > 0
    few = _MOST_UNDECIDED * counts.total()
    allowed = {
        Kind.UNTESTED: 0,
        Kind.UNDECIDED: 0 if suspects else few,
        Kind.HARMLESS: few if to_an_ulp else math.inf,
    }
    return [
        f"{counted(counts[kind], 'point')} {why}"
        for kind, why in _UNMEASURED_REASONS.items()
        if counts[kind] > allowed[kind]
    ]
