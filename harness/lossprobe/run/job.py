"""A candidate with its settings: one entry of a run."""

from dataclasses import dataclass

from lossprobe.calling.convention import Candidate
from lossprobe.calling.infer import Pin
from lossprobe.config.options import Settings
from lossprobe.config.witnesses import Given

Witnesses = tuple[Given, ...]
"""Inputs to try first."""


@dataclass(frozen=True)
class Job:
    candidate: Candidate
    settings: Settings
    witnesses: tuple[tuple[str, str, Witnesses], ...] = ()
    """By dtype and quantity."""
    pin: Pin | None = None

    def witnesses_for(self, dtype: str, quantity: str) -> Witnesses:
        return tuple(
            each for *key, known in self.witnesses if key == [dtype, quantity] for each in known
        )
