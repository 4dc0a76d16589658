"""What one result is measured against."""

from dataclasses import dataclass

from lossprobe.catalog.functions import Function, Params
from lossprobe.catalog.signature import REALS
from lossprobe.scoring.kinds import Limits
from lossprobe_references.formats import Format


@dataclass(frozen=True)
class Expected:
    """What a candidate should give: a quantity of a function, in a format, within a budget."""

    function: Function
    params: Params
    quantity: str
    format: Format
    budget: float = 10.0
    flushes: bool = False
    scale: float = 1.0
    """A positive constant by which the candidate multiplies the function."""
    guard: float = 0.0
    """See `Limits.guard`."""

    @property
    def limits(self) -> Limits:
        lowest, highest = self.function.range if self.quantity == "value" else REALS
        lowest, highest = lowest * self.scale, highest * self.scale
        slack = min(self.budget * self.format.smallest, self.format.smallest_normal / 8)
        return Limits(
            budget=self.budget,
            lowest=lowest,
            highest=highest,
            precision=self.format.precision,
            smallest_normal=self.format.smallest_normal,
            largest=self.format.largest,
            flushed_below=self.format.smallest_normal if self.flushes else 0.0,
            flush_error=(self.format.smallest_normal + slack) * self.flushes,
            guard=self.guard,
            returned_ulps=float(self.quantity != "value"),
        )
