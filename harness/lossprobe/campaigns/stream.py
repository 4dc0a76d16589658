"""One result's share of a campaign: rounds of search, and a sweep that turns them into a proof."""

import hashlib
import itertools
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from lossprobe.campaigns.origin import Origin
from lossprobe.campaigns.retest import retest
from lossprobe.campaigns.sample import Sample
from lossprobe.campaigns.state import Packed
from lossprobe.campaigns.writer import Writer
from lossprobe.config import witnesses
from lossprobe.config.options import Settings
from lossprobe.errors import LossprobeError, NotMeasured
from lossprobe.measure.case import Prepared
from lossprobe.measure.gather import Collector
from lossprobe.measure.plan import Plan, plan
from lossprobe.measure.points import witness_tasks
from lossprobe.measure.sweep import Sweep
from lossprobe.run.result import conclude, refine_edges
from lossprobe.scoring.coverage import Coverage, classes_of
from lossprobe.scoring.floats import from_ordinals, to_ordinals
from lossprobe.scoring.grid import LABEL_CLASSES
from lossprobe.scoring.kinds import SCORED, TESTED, Kind
from lossprobe.scoring.tally import Tally
from lossprobe.workers.pool import Pool
from lossprobe_reports.json import as_text
from lossprobe_reports.model import Result, Skipped

_SLICE_SECONDS = 1.5  # the most that a kill loses, unless one task takes longer
_CONCLUDING_SHARE = 0.02  # of the time, for results that hold no new kind
_SWEEP_SLICES = 3  # for each slice of search, once a search has stopped yielding


class Stream:
    """One result in a campaign, with its tallies and how far its sweep has come."""

    def __init__(
        self,
        store: Writer,
        pool: Pool,
        prepared: Prepared,
        settings: Settings,
        origin: Origin,
        usual: Plan,
        gate: Callable[[Result], None],
    ) -> None:
        self._store, self._pool, self._prepared, self._settings = store, pool, prepared, settings
        self._usual, self._gate = usual, gate
        case, expected = prepared.case, prepared.case.expected
        self._scope = (
            f"{as_text(expected.function.name)} {expected.format.name} {expected.quantity}"
        )
        asked = (settings.labels, settings.logits, settings.exhaustive, settings.max_ulp)
        given = {name: value for name, value in vars(settings.hints).items() if value}
        if expected.function.whole:  # however it was stated
            given |= {"takes": expected.function.takes, "example": None}
        if case.only_soft:
            given["labels"] = "soft"
        self.key = repr((case.candidate.name, self._scope, expected.params, asked, given))
        self._sweep = self._sweep_plan()
        title = f"{case.candidate.name}, {self._scope}"
        samples = pool.map_or(
            [Sample(path.case) for path in prepared.paths], lambda _, why: str(why)
        )
        sums = expected.function.rows or any(path.case.reduces for path in prepared.paths)
        named = case.dtype_named and sums and expected.format.bits == 16  # see `is_beyond_format`
        behaviour = repr([samples, expected.scale, expected.guard, named])
        self.state = store.open_stream(
            self.key,
            as_text(title),
            origin,
            prepared.fingerprint,
            hashlib.sha256(behaviour.encode()).hexdigest()[:16],
            self._sweep.points if self._sweep else 0,
            as_in_schema_1=not (sums or prepared.others or expected.scale != 1),
        )
        self._swept, self._searched = self.state.swept.unpack(), self.state.searched.unpack()
        self._sizes, self._slices, self._next_conclusion = {"sweep": pool.size, "search": 1}, 0, 0.0
        self._published_kinds: set[object] | None = None
        self.skipped: Skipped | None = None
        """Set while none of its points could be judged."""

    def _sweep_plan(self) -> Plan | None:
        case, settings = self._prepared.case, self._settings
        format = case.expected.format
        if settings.exhaustive:
            return self._usual if self._usual.exhaustive else None
        slow = case.convention.looped or not case.expected.function.catalogued
        labels = settings.labels
        if labels is None and format.bits == 16 and not slow:
            labels = (
                0.0,
                1.0,
                *from_ordinals(np.arange(1, int(to_ordinals(1.0, format))), format).tolist(),
            )
        try:
            swept = plan(
                self._prepared, replace(settings, exhaustive=True, points=None, labels=labels)
            )
        except LossprobeError:  # rows, or too many floats
            return None
        return swept if swept.exhaustive and (format.bits == 16 or not slow) else None

    def _sweep_tasks(self, count: int) -> list[Any]:
        first = self.state.sweep_tasks
        return (
            list(itertools.islice(self._sweep.tasks(), first, first + count)) if self._sweep else []
        )

    @property
    def _sweeping(self) -> bool:
        return bool(self._sweep_tasks(1))

    @property
    def _searching(self) -> bool:
        if self._usual.exhaustive:  # its one round is what `check` does
            return not self._settings.exhaustive and not self.state.search_rounds
        return not classes_of(self._usual.labels) <= self._proven()

    @property
    def finished(self) -> bool:
        return Collector.gives_up_at(self.state.failures) or not (self._sweeping or self._searching)

    @property
    def staleness(self) -> float:
        """The stream with the least goes next: mostly the time since it last found anything."""
        return self.state.seconds - 0.75 * self.state.seconds_at_last_gain

    def _coverage(self) -> Coverage:
        if self._sweep is None:
            return Coverage()
        settings, labels = self._settings, self._sweep.labels
        done = self.state.swept_points * len(labels) // self._sweep.points
        narrow = self._prepared.case.expected.format.bits == 16
        # Unless they are named or can all be swept, soft labels are never done with.
        endless = () if settings.labels or settings.exhaustive or narrow else (None,)
        return Coverage(labels[:done], (*labels[done:], *endless))

    def _proven(self) -> set[int]:
        return self._coverage().proven(self._swept, self.state.complete)

    def advance(self) -> int:
        """Runs and stores one slice of work. Returns its points."""
        state, start, before, yielded = self.state, time.monotonic(), self._points(), self._yield()
        self._slices += 1
        fresh = state.seconds - state.seconds_at_last_gain < _SLICE_SECONDS
        searches = self._searching and (
            not self._sweeping
            or not state.search_rounds
            or self._slices % (2 if fresh else _SWEEP_SLICES + 1) == 0
        )
        collector = self._collector(self._searched if searches else self._swept)
        (self._search if searches else self._sweep_on)(collector)
        state.quarantine, state.failures, state.complete = (
            collector.quarantine,
            collector.failures,
            collector.complete,
        )

        seconds, which = time.monotonic() - start, "search" if searches else "sweep"
        self._sizes[which] = max(
            1, min(8 * self._sizes[which], int(self._sizes[which] * _SLICE_SECONDS / seconds))
        )
        state.seconds += seconds
        state.seconds_at_last_gain = (
            state.seconds if self._yield() != yielded else state.seconds_at_last_gain
        )
        state.swept, state.searched, state.concluded = (
            Packed.of(self._swept),
            Packed.of(self._searched),
            False,
        )
        self._store.save(self.key, state, self._points(), seconds, self._points() - before)
        if (
            self.finished
            or self._kinds() != self._published_kinds
            or time.monotonic() > self._next_conclusion
        ):
            self.conclude()
        return self._points() - before

    def _collector(self, tally: Tally) -> Collector:
        state = self.state
        return Collector(self._pool, tally, state.quarantine, state.failures, state.complete)

    def _sweep_on(self, collector: Collector) -> None:
        tasks = self._sweep_tasks(-(-self._sizes["sweep"] // self._pool.size) * self._pool.size)
        collector.run(lambda: tasks)
        self.state.sweep_tasks += len(tasks)
        self.state.swept_points += sum(task.points for task in tasks if isinstance(task, Sweep))

    def _search(self, collector: Collector) -> None:
        state, settings, before = self.state, self._settings, self._yield()
        known = self._store.witnesses_after(self._scope, state.last_witness)
        stored = tuple(witnesses.read(text) for _, text in known)
        tasks = [
            task
            for path in self._prepared.paths
            for task in witness_tasks(self._usual.labels, path.case, stored)
        ]
        for _ in range(1 if self._usual.exhaustive else self._sizes["search"]):
            seeded = replace(settings, seed=settings.seed + (state.search_rounds << 32))
            tasks += plan(self._prepared, seeded).tasks()
            state.search_rounds += 1
        collector.run(lambda: tasks)
        state.last_witness = known[-1][0] if known else state.last_witness
        if self._yield() != before:
            refine_edges(collector, self._prepared, self._usual)

    def _points(self) -> int:
        return self._swept.count(*TESTED) + self._searched.count(*TESTED)

    def _kinds(self) -> set[object]:
        return {key[:2] for tally in (self._swept, self._searched) for key in tally.cells}

    def _yield(self) -> object:
        """Changes when a failure appears in a new cell, or a maximum grows in its second digit."""
        cells = [pair for tally in (self._swept, self._searched) for pair in tally.cells.items()]
        errors = [
            max(
                (
                    cell.worst.error
                    for key, cell in cells
                    if key.label_class == label_class and key.kind in SCORED
                ),
                default=0,
            )
            for label_class in range(LABEL_CLASSES)
        ]
        return {key for key, _ in cells if key.kind != Kind.OK}, [
            f"{error:.2g}" for error in errors
        ]

    def _combined(self, proven: set[int]) -> Tally:
        """In a proven class the sweep's counts are exact; a search adds only what it alone saw."""
        tally = Tally(mpmath_points=self._searched.mpmath_points)
        tally.absorb(self._swept)
        for key, cell in self._searched.cells.items():
            if key.label_class not in proven or (
                (key.kind != Kind.OK or key.batched or key.path) and key not in self._swept.cells
            ):
                tally.add(key, cell)
        for label_class in set(range(LABEL_CLASSES)) - proven:
            tally.histogram[label_class] += self._searched.histogram[label_class]
        return tally

    def conclude(self) -> None:
        """Brings the stored result and findings up to date with the tallies."""
        if not self.state.concluded:
            self._publish()
        if self.state.concluded and (self._swept_whole or self.state.search_rounds):
            for number, finding in self._store.to_retest(self.key).items():
                outcome = retest(self._pool, self._prepared, self._usual.labels, finding)
                if outcome is not None:
                    self._store.settle(number, outcome)

    @property
    def _swept_whole(self) -> bool:
        return self._sweep is not None and not self._sweeping and not self._searching

    def _publish(self) -> None:
        start, usual = time.monotonic(), self._usual
        if self._swept_whole and self._sweep is not None and self._sweep.labels != usual.labels:
            usual = replace(usual, remarks=(f"swept at all {len(self._sweep.labels):,} labels",))
        collector, self.skipped = self._collector(self._combined(self._proven())), None
        try:
            result = conclude(collector, self._prepared, self._settings, usual, self._coverage())
        except NotMeasured as why:
            self.skipped = self._prepared.case.skipped(why)
            return
        finally:
            self._published_kinds, now = self._kinds(), time.monotonic()
            self._next_conclusion = now + (now - start) / _CONCLUDING_SHARE
        self._gate(result)
        self.state.concluded = True
        self._store.publish(self.key, self.state, result, self._scope)
