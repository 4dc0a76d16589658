"""One entry of a run."""

from dataclasses import dataclass

from lossprobe.calling.convention import Candidate
from lossprobe.calling.infer import Pin
from lossprobe.config.options import Settings
from lossprobe.config.witnesses import Given


@dataclass(frozen=True)
class Job:
    """A candidate with its settings. It gives a result for each dtype and quantity."""

    candidate: Candidate
    settings: Settings
    witnesses: tuple[tuple[str, str, tuple[Given, ...]], ...] = ()
    """Inputs to try first, by dtype and quantity."""
    pin: Pin | None = None

    def witnesses_for(self, dtype: str, quantity: str) -> tuple[Given, ...]:
        return tuple(
            given for *key, known in self.witnesses if key == [dtype, quantity] for given in known
        )
