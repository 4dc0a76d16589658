"""Runs a plan's tasks and merges their tallies, going round inputs that end a worker."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from lossprobe.catalog.functions import Interval
from lossprobe.measure.case import Case
from lossprobe.measure.crashes import investigate
from lossprobe.scoring.tally import Tally
from lossprobe.workers.pool import Pool
from lossprobe.workers.process import WorkerFailure

_MOST_DEATHS = 4


@dataclass
class Collector:
    pool: Pool
    tally: Tally = field(default_factory=Tally)
    quarantine: tuple[Interval, ...] = ()
    deaths: int = 0
    complete: bool = True
    """False once a task has been given up."""

    @staticmethod
    def gives_up_at(deaths: int) -> bool:
        return deaths >= _MOST_DEATHS

    def careful(self, case: Case) -> Case:
        """With the quarantine so far, which holds for every path."""
        return dataclasses.replace(case, quarantine=self.quarantine)

    def run(
        self, tasks: Callable[[], Iterator[Any]], advance: Callable[[int], object] = int
    ) -> None:
        """Outcomes are taken in order and later ones dropped at a death, so timing never shows."""
        done = 0
        while not self.gives_up_at(self.deaths):
            remaining = itertools.islice(tasks(), done, None)
            ours, theirs = itertools.tee(
                dataclasses.replace(each, case=self.careful(each.case)) for each in remaining
            )
            with contextlib.closing(self.pool.map(theirs)) as outcomes:
                for task, outcome in zip(ours, outcomes, strict=True):
                    if isinstance(outcome, WorkerFailure):
                        break
                    self.tally.absorb(outcome, task.case.path)
                    advance(0 if task.case.path else task.points)
                    done += 1
                else:
                    return
            self.deaths += 1
            found, before = Tally(), self.quarantine
            self.quarantine = investigate(self.pool, task, outcome, found).quarantine
            self.tally.absorb(found, task.case.path)
            if self.quarantine == before:
                self.complete = False
                done += 1
        self.complete = False
