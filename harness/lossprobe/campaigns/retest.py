"""Replays an old finding's witnesses on the current code: not being found again is no fix."""

from lossprobe.campaigns.history import Outcome
from lossprobe.config import witnesses
from lossprobe.measure.case import Prepared
from lossprobe.measure.gather import Collector
from lossprobe.measure.points import witness_tasks
from lossprobe.scoring.coverage import Labels
from lossprobe.scoring.kinds import UNMEASURED, Kind
from lossprobe.workers.pool import Pool
from lossprobe_reports.model import VERDICT_OF_KIND, Finding


def retest(pool: Pool, prepared: Prepared, labels: Labels, finding: Finding) -> Outcome | None:
    """None if the witness can no longer be tried, or judged."""
    dtype = prepared.case.expected.format.name
    texts = dict.fromkeys(witnesses.write(one, dtype) for one in (finding.witness, finding.worst))
    given = [witnesses.read(text) for text in texts]
    tasks = [task for path in prepared.paths for task in witness_tasks(labels, path.case, given)]
    collector = Collector(pool)
    collector.run(lambda: tasks)
    kinds = {key.kind for key in collector.tally.cells}
    found = {kind.label for kind in kinds}
    if finding.kind in found:
        return Outcome(same=True)
    for kind, verdict in VERDICT_OF_KIND.items():
        if kind in found and verdict != "accurate":
            return Outcome(otherwise=kind)
    # A point that is certainly harmless settles a harmful finding, but not one of lost digits.
    doubts = set(UNMEASURED) - (
        {Kind.HARMLESS} if finding.verdict in ("broken", "wrong") else set()
    )
    return Outcome() if kinds and collector.complete and not kinds & doubts else None
