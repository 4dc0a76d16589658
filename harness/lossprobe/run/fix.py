"""`fix`: from a check to a patch that has passed the whole check again."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from lossprobe.calling.caller import Raised
from lossprobe.calling.convention import Candidate
from lossprobe.config import witnesses
from lossprobe.config.witnesses import Given
from lossprobe.errors import LossprobeError
from lossprobe.loading.specs import is_file_spec
from lossprobe.measure.speed import Race
from lossprobe.repair.drafts import Draft, Drafts
from lossprobe.repair.observe import Observe
from lossprobe.repair.trials import HARMFUL, Target, Trials, new_faults
from lossprobe.run.inputs import as_saved
from lossprobe.run.job import Job
from lossprobe.run.pools import open_pool
from lossprobe.run.prepare import prepare
from lossprobe.run.runner import run_jobs
from lossprobe.workers.pool import Pool
from lossprobe_reports import wording
from lossprobe_reports.model import Finding, Result, Run
from lossprobe_reports.patch import Patch

_ROUNDS = 3  # of the whole check, each with the counterexamples of the last
Key = tuple[str, str]


def _counted(results: Iterable[Result]) -> Iterator[tuple[Key, str, Finding]]:
    """Each finding that a patch should mend, with its result and its class of fault."""
    for result in results:
        for finding in result.findings:
            if finding.sets_verdict or finding.is_hazard:
                fault = "hazard" if finding.is_hazard else finding.verdict
                yield (result.dtype, result.quantity), fault, finding


def _faults(run: Run) -> dict[Key, set[str]]:
    found = defaultdict(set)
    for key, fault, _ in _counted(run.results):
        found[key].add(fault)
    return found


def _witnesses(run: Run) -> dict[Key, list[Given]]:
    """For each result, those of the first finding of each kind and class of label."""
    texts = defaultdict[Key, dict[object, str]](dict)
    for key, fault, finding in _counted(run.results):
        for at, witness in enumerate((finding.witness, finding.worst)[: 1 + (fault != "hazard")]):
            text = witnesses.write(witness, key[0])
            texts[key].setdefault((finding.kind, fault, finding.label_class, at), text)
    return {key: [*map(witnesses.read, dict.fromkeys(it.values()))] for key, it in texts.items()}


def _is_worse(before: Run, after: Run) -> bool:
    def judged(run: Run) -> set[Key]:
        return {(it.dtype, it.quantity) for it in run.results if it.verdict != "undecided"}

    old = _faults(before)
    lost = not judged(before) <= judged(after) or len(after.errors) > len(before.errors)
    return lost or any(new_faults(old[key], found) for key, found in _faults(after).items())


def _mends(before: Run, after: Run) -> bool:
    """Whether some kind of finding is gone: a harmful one, if there was any."""
    old, new = (
        {(key, fault, finding.kind, finding.label_class) for key, fault, finding in found}
        for found in (_counted(before.results), _counted(after.results))
    )
    harm = {entry for entry in old if entry[1] in HARMFUL}
    return bool((harm or old) - new) or (not harm and 2 * _infinite(after) < _infinite(before))


def _infinite(run: Run) -> int:
    """Masked classes are most of these points, and logits of +inf the rest."""
    return sum(it.count for *_, it in _counted(run.results) if it.kind == "infinite-input")


def _jobs(pool: Pool, job: Job) -> list[Job]:
    """A patch for the user's own inputs must hold on all others too."""
    if job.settings.at is None and job.settings.inputs is None:
        return [job]
    general = as_saved(pool, job)
    settings = replace(general.settings, at=None, layout=None, batch=None, inputs=None)
    return [replace(general, settings=settings), job]


def _loadable(candidate: Candidate) -> Candidate | None:
    if candidate.pickled is None:
        return candidate
    hints = replace(candidate.hints, extract=True)  # its file may be the script that is running
    return Candidate(candidate.name, hints) if is_file_spec(candidate.name) else None


def fix(pool: Pool, job: Job, known: Run | None = None) -> Patch:
    """`known` is the job's run, if it has been made. Each result that it mends gets the patch."""
    jobs = _jobs(pool, replace(job, settings=replace(job.settings, illustrated=False)))
    before = Run() if known and not jobs[1:] else run_jobs(pool, jobs[: 1 if known else 2])[0]
    if known:
        before = replace(known, results=[*before.results, *known.results])
    if not before.results:
        raise LossprobeError(wording.skipped_text(before.errors[0]))
    if not any(_counted(before.results)):
        return Patch(before, reason=f"{job.candidate.name} has nothing to mend.")
    if (loadable := _loadable(jobs[0].candidate)) is None:
        return Patch(before, reason=f"No patch: name {job.candidate.name} as file.py:name.")
    patch = _search(pool, jobs, loadable, before)
    pool.renew()  # its workers hold a draft in place of the source
    for result in before.results:
        if patch.diff and any(_counted([result])):
            result.fix = patch.text
    return patch


def add_patches(jobs: Sequence[Job], run: Run) -> None:
    """For each candidate that does harm, where it was checked in one way only."""
    names = [job.candidate.name for job in jobs]
    harmful = {result.candidate for result in run.results if result.verdict in HARMFUL}
    for job, name in zip(jobs, names, strict=True):
        if name in harmful and names.count(name) == 1:
            results = [result for result in run.results if result.candidate == name]
            with open_pool([job], searches=True) as pool, contextlib.suppress(LossprobeError):
                fix(pool, job, Run(results=results))


def _search(pool: Pool, jobs: list[Job], loadable: Candidate, before: Run) -> Patch:
    faults, stored, targets = _faults(before), _witnesses(before), dict[Key, list[Target]]()
    for prepared in prepare(pool, jobs[0], []):
        key = prepared.case.expected.format.name, prepared.case.expected.quantity
        targets.setdefault(key, []).append(Target(prepared, faults[key], stored.get(key, [])))
    every = [target for group in targets.values() for target in group]
    usual = min(targets, key=lambda key: (key[0] != "float32", key[1] != "grad"))
    observed = pool.run(Observe((*(p.case for it in targets[usual] for p in it.prepared.paths),)))
    counted = [(fault, finding) for _, fault, finding in _counted(before.results)]
    aimed = [it for fault, it in counted if fault in HARMFUL] or [it for _, it in counted]
    drafts = Drafts(observed, every[0].prepared.traits.library, {it.kind for it in aimed})
    blamed = {
        (file, int(line))
        for finding in aimed
        for cause in (finding.diagnosis.causes if finding.diagnosis else ())
        for file, _, line in [cause.place.rpartition(":")]
        if line.isdigit()
    }
    trials = Trials(pool, drafts, every, jobs[0].settings, loadable)
    best: tuple[Draft, Run] | None = None
    tried, reason = list[Draft](), "no rewrite that lossprobe knows mends a finding"
    for _ in range(_ROUNDS):
        draft = trials.best(blamed)
        if draft and (difference := trials.differs(draft)):
            draft, reason = trials.best(blamed, strictly=True), difference
        if draft is None or any(draft.overlay == it.overlay for it in tried):
            break
        tried.append(draft)
        replayed = tuple((*key, (*group[0].witnesses,)) for key, group in targets.items())
        patched = trials.candidate(draft)
        after = run_jobs(pool, [replace(it, candidate=patched, witnesses=replayed) for it in jobs])[
            0
        ]
        if _is_worse(before, after):
            reason = "the rewrites that mend a finding bring a new one"
        elif _mends(before, after) and (best is None or _mends(best[1], after)):
            best = draft, after
        if not trials.missed(draft, _faults(after)):
            break
        for key, more in _witnesses(after).items():
            for target in targets.get(key, ()):
                target.witnesses = [*dict.fromkeys((*target.witnesses, *more))]
    if best is None:
        return Patch(before, reason=f"No patch for {jobs[0].candidate.name}: {reason}.")
    return _patch(pool, before, *best, drafts, trials.candidate(best[0]), targets[usual][0])


def _patch(
    pool: Pool,
    before: Run,
    draft: Draft,
    after: Run,
    drafts: Drafts,
    patched: Candidate,
    timed: Target,
) -> Patch:
    seen = [(drafts.observation.files[path], content) for path, content in draft.overlay]
    files = {file.writable_at or "": (file.content, content) for file, content in seen}
    patch = Patch(
        before, after, drafts.diff(draft), draft.notes, files={} if "" in files else files
    )
    case = timed.prepared.case
    with contextlib.suppress(Raised, LossprobeError):
        old, new = pool.run(Race((case, replace(case, candidate=patched))))
        patch.cost = new / old
    return patch
