"""What a campaign's store holds besides its results."""

from dataclasses import dataclass

from lossprobe_reports.model import Finding, Result


@dataclass
class Progress:
    """How far a campaign has come with one result."""

    title: str
    verdict: str | None
    points: int
    swept: int
    sweepable: int


@dataclass
class StoredFinding:
    """A finding as a store keeps it, from its first sighting on."""

    number: int
    status: str
    """present; or, after the code has changed, to retest, still present or fixed.

    One of schema 1 is superseded until today's rules find it again.
    """
    first_seen: float
    finding: Finding
    result: Result


@dataclass
class Overview:
    streams: list[Progress]
    findings: list[StoredFinding]
    progress: list[tuple[float, float, int]]
    """The clock time, then running totals of working seconds and of points."""

    @property
    def points_a_second(self) -> float:
        recent = [(0.0, 0.0, 0), *self.progress][-6:]
        seconds, points = (recent[-1][at] - recent[0][at] for at in (1, 2))
        return points / seconds if seconds else 0.0
