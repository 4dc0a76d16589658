"""A candidate with its settings: one entry of a run."""

from dataclasses import dataclass

from lossprobe.candidates.convention import Candidate
from lossprobe.options import Settings


@dataclass(frozen=True)
class Job:
    candidate: Candidate
    settings: Settings
