"""Runs a plan's tasks and merges their tallies, going round inputs that end a worker."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from lossprobe.catalog.signature import Interval
from lossprobe.errors import WorkerFailure
from lossprobe.measure.case import Case
from lossprobe.measure.crashes import investigate
from lossprobe.scoring.tally import Tally
from lossprobe.workers.pool import Pool

_MOST_FAILURES = 4


@dataclass
class Collector:
    """A result's tally so far, and the inputs that later tasks must keep out of."""

    pool: Pool
    tally: Tally = field(default_factory=Tally)
    quarantine: tuple[Interval, ...] = ()
    failures: int = 0
    complete: bool = True
    """False once a task has been given up."""

    @staticmethod
    def gives_up_at(failures: int) -> bool:
        return failures >= _MOST_FAILURES

    def careful(self, case: Case) -> Case:
        """With the quarantine so far, which holds for every path."""
        return dataclasses.replace(case, quarantine=self.quarantine)

    def run(
        self, tasks: Callable[[], Iterable[Any]], advance: Callable[[int], object] | None = None
    ) -> None:
        """Outcomes are taken in order and later ones dropped at a crash, so timing never shows."""
        done = 0
        while not self.gives_up_at(self.failures):
            remaining = itertools.islice(tasks(), done, None)
            ours, theirs = itertools.tee(
                dataclasses.replace(task, case=self.careful(task.case)) for task in remaining
            )
            try:
                with contextlib.closing(self.pool.map(theirs)) as outcomes:
                    for task in ours:
                        self.tally.absorb(next(outcomes), task.case.path)
                        if advance and not task.case.path:
                            advance(task.points)
                        done += 1
                    return
            except WorkerFailure as failure:
                self.failures += 1
                found, before = Tally(), self.quarantine
                self.quarantine = investigate(self.pool, task, failure, found).quarantine
                self.tally.absorb(found, task.case.path)
                if self.quarantine == before:
                    self.complete = False
                    done += 1
        self.complete = False
