"""From tasks' tallies to regions and safe ranges."""

import math
from dataclasses import dataclass
from types import SimpleNamespace

from lossprobe.measure import gather
from lossprobe.scoring.kinds import FAILURES, Kind
from lossprobe.scoring.regions import clear_range, regions_of
from lossprobe.scoring.tally import Point, Tally
from lossprobe.workers.process import WorkerFailure
from lossprobe_references.formats import FLOAT16


def tally_of(kinds_by_x, z=1.0):
    tally = Tally(mpmath_points=1)
    for x, kind in kinds_by_x.items():
        tally.record(kind, Point(x, z, 0.0, 0.0))
    return tally


def ladder(**failing):
    """A point in each cell from 1 to 448. `failing` gives each kind's ranges."""
    xs = [quarter * 2.0**power for power in range(-2, 7) for quarter in range(4, 8)]
    kinds = dict.fromkeys(xs, Kind.OK)
    for name, spans in failing.items():
        kinds |= {x: Kind[name] for x in xs for low, high in spans if low <= x <= high}
    return tally_of(kinds)


def outline(tally):
    return [
        (each.kind.label, each.entry.lowest.x, each.entry.highest.x, each.scattered)
        for each in regions_of(tally)
    ]


def test_a_lull_joins_two_regions_and_a_long_gap_parts_them():
    assert outline(ladder(NAN=[(2, 3), (8, 12), (128, 160)], LOST_DIGITS=[(1, 1.5)])) == [
        ("lost-digits", 1, 1.5, False),
        ("nan", 2, 12, True),
        ("nan", 128, 160, False),
    ]


def test_label_classes_stay_apart():
    tally = tally_of({2.0: Kind.NAN}, z=0.0)
    tally.absorb(tally_of({2.0: Kind.NAN}, z=0.5))
    tally.absorb(tally_of({1.0: Kind.OK, 3.0: Kind.OK}))
    assert [each.place.label_class for each in regions_of(tally)] == [0, 2]
    assert (clear_range(tally, 1, FAILURES, FLOAT16), tally.mpmath_points) == ((1, 3), 3)


def test_a_safe_range_holds_no_failure_and_nothing_untested():
    assert clear_range(ladder(NAN=[(1, 1.5), (40, 56)]), 1, FAILURES, FLOAT16) == (1.75, 32)
    assert clear_range(ladder(UNTESTED=[(40, 56)]), 1, FAILURES, FLOAT16) == (1, 32)
    assert clear_range(ladder(NAN=[(0, math.inf)]), 1, FAILURES, FLOAT16) is None


@dataclass(frozen=True)
class Case:
    quarantine: tuple = ()
    path: int = 0


@dataclass(frozen=True)
class Task:
    case: object
    x: float
    points: int = 1


def gathered(monkeypatch, avoidable):
    """Three tasks, of which the second is fatal until its input is in quarantine."""

    def outcomes(tasks):
        for each in tasks:
            fatal = each.x == 2 and not each.case.quarantine
            yield WorkerFailure(False, 1, "") if fatal else tally_of({each.x: Kind.OK})

    monkeypatch.setattr(
        gather, "investigate", lambda *_: SimpleNamespace(quarantine=((2, 2),) * avoidable)
    )
    run = gather.Collector(SimpleNamespace(map=outcomes))
    run.run(lambda: (Task(Case(), x) for x in (1.0, 2.0, 3.0)))
    return run.complete, sorted((each.lowest.x, each.points) for each in run.tally.entries.values())


def test_each_task_counts_once_across_a_death(monkeypatch):
    assert gathered(monkeypatch, avoidable=True) == (True, [(1, 1), (2, 1), (3, 1)])


def test_a_task_that_is_given_up_leaves_the_result_incomplete(monkeypatch):
    assert gathered(monkeypatch, avoidable=False) == (False, [(1, 1), (3, 1)])
