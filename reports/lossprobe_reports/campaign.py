"""What a campaign's store holds besides its results."""

from dataclasses import dataclass

from lossprobe_reports.model import Finding, Result, Skipped

OPEN = ("present", "still present", "came back")
"""The statuses of a finding that the current code has."""
RECENT_SAMPLES = 8
"""Those of the progress that give its rate. The store never thins them out."""


@dataclass
class Progress:
    """How far a campaign has come with one result."""

    title: str
    verdict: str | None
    points: int
    swept: int
    sweepable: int
    options: str
    stale: str


@dataclass
class StoredFinding:
    """A finding as a store keeps it, from its first sighting on."""

    number: int
    status: str
    """One of `OPEN`; or, after the code has changed, to retest, changed or fixed.

    One of schema 1 is superseded until today's rules find it again.
    """
    first_seen: float
    finding: Finding
    result: Result
    now: str
    """If it has changed, the kind that its witness now fails with."""


@dataclass
class Session:
    """The last run of `fuzz`, by the clock."""

    started: float
    deadline: float
    ended: float | None
    failure: str | None


@dataclass
class Overview:
    streams: list[Progress]
    findings: list[StoredFinding]
    progress: list[tuple[float, float, int]]
    """The clock time, then running totals of working seconds and of points."""
    errors: list[Skipped]
    session: Session | None
    """Schema 1 kept none."""
    has_writer: bool
    read_at: float

    @property
    def state(self) -> str:
        ended = self.session is not None and self.session.ended is not None
        if self.has_writer and not ended:
            return "running"
        if self.session is None:
            return "not running"
        return "finished" if ended and not self.session.failure else "stopped"

    @property
    def seconds_left(self) -> float | None:
        """At the most: a campaign with nothing left to prove ends early."""
        if self.state != "running" or self.session is None:
            return None
        return max(self.session.deadline - self.read_at, 0)

    @property
    def points_a_second(self) -> float | None:
        """Lately. None unless it is running, and has done some work since it started."""
        if self.state != "running":
            return None
        started = self.session.started if self.session else 0
        samples = [(0.0, 0.0, 0), *self.progress]
        count = min(sum(sample[0] >= started for sample in self.progress), RECENT_SAMPLES - 1)
        seconds, points = (samples[-1][at] - samples[-1 - count][at] for at in (1, 2))
        return points / seconds if seconds else None
