"""Tasks' tallies are merged once each, whatever ends a worker."""

from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from lossprobe.errors import WorkerFailure
from lossprobe.measure import gather
from lossprobe.scoring.example import Example
from lossprobe.scoring.kinds import Kind
from lossprobe.scoring.tally import Point, Tally

pytestmark = pytest.mark.quick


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
            if fatal:
                raise WorkerFailure("killed", call=1)
            tally = Tally()
            tally.record(Kind.OK, Point(each.x, 1.0, Example.of(each.x, 1.0)))
            yield tally

    monkeypatch.setattr(
        gather, "investigate", lambda *_: SimpleNamespace(quarantine=((2, 2),) * avoidable)
    )
    run = gather.Collector(SimpleNamespace(map=outcomes))
    run.run(lambda: (Task(Case(), x) for x in (1.0, 2.0, 3.0)))
    return run.complete, sorted(
        (each.lowest.position, each.points) for each in run.tally.cells.values()
    )


def test_each_task_counts_once_across_a_crash(monkeypatch):
    assert gathered(monkeypatch, avoidable=True) == (True, [(1, 1), (2, 1), (3, 1)])


def test_a_task_that_is_given_up_leaves_the_result_incomplete(monkeypatch):
    assert gathered(monkeypatch, avoidable=False) == (False, [(1, 1), (3, 1)])
