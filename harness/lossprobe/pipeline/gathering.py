"""Runs a plan's tasks and merges their tallies, going round inputs that end a worker."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from lossprobe.pipeline.quarantine import investigate
from lossprobe.scoring.tally import Tally
from lossprobe.tasks.subject import Subject
from lossprobe.workers.pool import Pool
from lossprobe.workers.process import Death

_MOST_DEATHS = 4


@dataclass
class Gathering:
    pool: Pool
    subject: Subject
    """With the quarantine so far."""
    tally: Tally = field(default_factory=Tally)
    deaths: int = 0
    complete: bool = True
    """False once a task has been given up."""

    @staticmethod
    def gives_up_at(deaths: int) -> bool:
        return deaths >= _MOST_DEATHS

    def run(
        self, tasks: Callable[[], Iterator[Any]], advance: Callable[[int], object] = int
    ) -> None:
        """Outcomes are taken in order and later ones dropped at a death, so timing never shows."""
        done = 0
        while not self.gives_up_at(self.deaths):
            remaining = itertools.islice(tasks(), done, None)
            ours, theirs = itertools.tee(
                dataclasses.replace(each, subject=self.subject) for each in remaining
            )
            with contextlib.closing(self.pool.map(theirs)) as outcomes:
                for task, outcome in zip(ours, outcomes, strict=True):
                    if isinstance(outcome, Death):
                        break
                    self.tally.absorb(outcome)
                    advance(task.points)
                    done += 1
                else:
                    return
            self.deaths += 1
            before, self.subject = self.subject, investigate(self.pool, task, outcome, self.tally)
            if self.subject.quarantine == before.quarantine:
                self.complete = False
                done += 1
        self.complete = False
