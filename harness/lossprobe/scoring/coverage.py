"""Whether a result is a proof. `check` and campaigns both ask here."""

from typing import NamedTuple

from lossprobe.scoring.grid import SOFT, label_class
from lossprobe.scoring.kinds import UNMEASURED
from lossprobe.scoring.tally import Tally

Labels = tuple[float | None, ...]
"""Each is a label to hold fixed, or None for soft labels drawn at random."""


def classes_of(labels: Labels) -> set[int]:
    return {SOFT if label is None else label_class(label) for label in labels}


class Coverage(NamedTuple):
    """The labels at which every input has been tried, and those still to go."""

    swept: Labels = ()
    pending: Labels = ()

    def proven(self, tally: Tally, complete: bool) -> set[int]:
        """The label classes that are swept whole, if no task was given up and no point left out."""
        if not complete or tally.count(*UNMEASURED):
            return set()
        return classes_of(self.swept) - classes_of(self.pending)
