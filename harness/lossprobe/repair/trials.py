"""Chooses among drafts by measuring each: by the worst case first, then the smallest."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from lossprobe.calling.convention import Candidate
from lossprobe.config.options import Settings
from lossprobe.config.witnesses import Given
from lossprobe.errors import FatalError, LossprobeError, NotMeasured
from lossprobe.measure.case import Case, Prepared
from lossprobe.measure.plan import plan
from lossprobe.measure.points import witness_tasks
from lossprobe.repair.drafts import WIDEN, Draft, Drafts
from lossprobe.repair.printing import Unprintable
from lossprobe.repair.rewriting import CAREFUL, OFF, PLAIN, Site
from lossprobe.repair.sameness import Differs
from lossprobe.scoring.kinds import Kind
from lossprobe.scoring.regions import regions_of
from lossprobe.scoring.tally import Tally
from lossprobe.workers.pool import Pool
from lossprobe_reports.model import VERDICT_OF_KIND

_CALLS, _POINTS = 200, 2000  # of a trial, beside the witnesses; the whole check follows
HARMFUL = {"broken", "wrong"}


@dataclass
class Target:
    """One result of the original's check."""

    prepared: Prepared
    faults: set[str]
    """Of "broken", "wrong", "lossy" and "hazard", those that it has."""
    witnesses: list[Given] = field(default_factory=list)


def new_faults(before: set[str], after: set[str]) -> set[str]:
    """A NaN in the working range hides what lies behind it, but it must not turn into a wrong
    number, which nobody would notice."""
    return (after - before) - {"lossy"} - ({"hazard"} if before & HARMFUL else set())


class Cost(NamedTuple):
    """Lower is better, and the first field counts most."""

    new: int
    harmful: int
    harmful_witnesses: int
    hazards: int
    infinite: int
    """The bits of the count of failures at infinite inputs: a masked class can be mended, and a
    logit of +inf cannot."""
    lossy: int


def _faults(case: Case, tally: Tally) -> set[str]:
    found = set[str]()
    for region in regions_of(tally):
        verdict = VERDICT_OF_KIND.get(region.kind.label, "accurate")
        working = any(region.is_working(point, case.working) for point in region.points)
        working &= region.kind != Kind.UNDEFINED
        found.add(verdict if working else "hazard" if verdict == "broken" else "accurate")
    return found - {"accurate"}


class Trials:
    def __init__(
        self,
        pool: Pool,
        drafts: Drafts,
        targets: Sequence[Target],
        settings: Settings,
        loadable: Candidate,
    ) -> None:
        """`loadable` is the candidate by a name whose source can be imported."""
        self._pool, self._drafts, self._targets = pool, drafts, targets
        self._settings, self._loadable = settings, loadable
        self._harmful = any(target.faults & HARMFUL for target in targets)
        self._costs: dict[Any, Cost | None] = {}
        self._seen: dict[Any, set[tuple[str, str, str]]] = {}

    def candidate(self, draft: Draft) -> Candidate:
        return replace(self._loadable, overlay=draft.overlay)

    def _tasks(self, target: Target, candidate: Candidate) -> Iterator[tuple[bool, Any]]:
        """Each with whether it is a witness."""
        first, *others = (
            replace(path, case=replace(path.case, candidate=candidate, sizes=path.case.sizes[:2]))
            for path in target.prepared.paths
        )
        function = first.case.expected.function
        calls = function.whole or (first.case.convention.looped and function.own)
        settings = replace(self._settings, points=_CALLS if calls else _POINTS, exhaustive=False)
        with contextlib.suppress(NotMeasured):
            planned = plan(replace(first, others=()), settings)
            yield from ((False, task) for task in planned.tasks())
            for path in (first, *others):
                tasks = witness_tasks(planned.labels, path.case, target.witnesses)
                yield from ((True, task) for task in tasks)

    def _measure(self, draft: Draft) -> Cost:
        tasks = [
            (at, *pair)
            for at, target in enumerate(self._targets)
            for pair in self._tasks(target, self.candidate(draft))
        ]
        faults: list[set[str]] = [set() for _ in self._targets]
        witnessed: list[set[str]] = []
        infinite = 0
        outcomes = self._pool.map(task for *_, task in tasks)
        for (at, is_witness, task), tally in zip(tasks, outcomes, strict=True):
            found = _faults(task.case, tally)
            faults[at] |= found
            infinite += tally.count(Kind.INFINITE_INPUT)
            witnessed += [found] * is_witness
        pairs = [*zip(self._targets, faults, strict=True)]
        self._seen[draft.overlay] = {
            (target.prepared.case.expected.format.name, target.prepared.case.expected.quantity, it)
            for target, found in pairs
            for it in found
        }
        return Cost(
            sum(len(new_faults(target.faults, found)) for target, found in pairs),
            sum(len(found & HARMFUL) for found in faults),
            sum(bool(found & HARMFUL) for found in witnessed),
            # A patch for real harm is not lengthened for inputs that its user may never meet.
            sum("hazard" in found for found in (*faults, *witnessed)) * (not self._harmful),
            infinite.bit_length() * (not self._harmful),
            sum(bool(found - {"hazard"}) for found in faults),
        )

    def _cost(self, draft: Draft) -> Cost | None:
        """None if it does not even run."""
        if draft.overlay not in self._costs:
            self._costs[draft.overlay] = None
            for fresh in (False, True):  # a second import may trip over what the first registered
                try:
                    self._costs[draft.overlay] = self._measure(draft)
                    break
                except FatalError:
                    raise
                except LossprobeError as error:
                    if fresh or "does not load" not in str(error):
                        break
                    self._pool.renew()
        return self._costs[draft.overlay]

    def missed(self, draft: Draft, faults: Mapping[tuple[str, str], set[str]]) -> bool:
        """Whether the whole check found a fault that counts, which the draft's trial did not."""
        counting = HARMFUL if self._harmful else {"hazard", "lossy"}
        found = {(*key, fault) for key, own in faults.items() for fault in own & counting}
        return bool(found - self._seen[draft.overlay])

    def differs(self, draft: Draft) -> str:
        """How the draft is not the same function; empty if it is."""
        cases = [path.case for target in self._targets for path in target.prepared.paths]
        widest = max(case.expected.format.bits for case in cases)
        tasks = [
            Differs(case, self.candidate(draft), exactly, draft.removes_guard)
            for case in cases
            if (exactly := case.expected.format.bits == widest) or case.expected.quantity == "value"
        ]
        return next(filter(None, self._pool.map_or(tasks, lambda _, error: str(error))), "")

    def _simpler(
        self, levels: Mapping[Site, int], blamed: set[tuple[str, int]]
    ) -> Iterable[Mapping[Site, int]]:
        """Steps towards the original, the largest first."""
        changes = self._drafts.changes(levels)
        sites = [*changes]
        names = {path: seen.name for path, seen in self._drafts.observation.files.items()}
        innocent = [
            site
            for site in sites
            if not any((names[site.file], line) in blamed for line in changes[site].lines)
        ]
        singular = [site for site in sites if site.rule]
        # A fault in a helper is mended there, and not at each of its calls.
        ordered = sorted(sites, key=lambda site: (not site.rule, -len(changes[site].lines)))
        groups = [singular, innocent, [WIDEN], *([site] for site in ordered)]
        yield from (dict.fromkeys(group, OFF) for group in groups[:3])
        yield dict.fromkeys(sites, PLAIN)
        yield from (dict.fromkeys(group, OFF) for group in groups[3:])
        yield from ({site: PLAIN} for site in ordered)

    def best(self, blamed: set[tuple[str, int]], strictly: bool = False) -> Draft | None:
        """From every site on, down to the least that does as well.

        With `strictly`, each step is also held to being the same function.
        """
        self._costs.clear()

        def tried(levels: Mapping[Site, int]) -> tuple[Draft | None, Cost | None]:
            try:
                draft = self._drafts.draft(levels)
            except Unprintable:
                return None, None
            return draft, None if strictly and self.differs(draft) else self._cost(draft)

        levels, steps = dict[Site, int](), list[Mapping[Site, int]]()
        draft, cost = tried(levels)
        while fresh := [it for it in self._simpler(levels, blamed) if it not in steps]:
            steps += fresh
            for step in fresh:
                lower = {
                    site: min(level, levels.get(site, CAREFUL)) for site, level in step.items()
                }
                other, price = tried(levels | lower)
                # Float32 is for harm: it would take some error off nearly any 16-bit loss.
                fields = -1 if WIDEN in step and self._harmful else None
                if price and (cost is None or price[:fields] <= cost[:fields]):
                    levels, draft, cost = levels | lower, other, price
        return draft if draft and draft.overlay and cost else None
