"""What every task of a result shares."""

import math
from dataclasses import dataclass

import numpy as np

from lossprobe.calling.convention import Candidate, Convention
from lossprobe.catalog.functions import Function
from lossprobe.catalog.signature import Interval
from lossprobe.errors import NotMeasured
from lossprobe.inputs.tensors import Generator
from lossprobe.scoring.example import Block, Example
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.floats import Array, Floats
from lossprobe.scoring.tally import Point
from lossprobe_reports.model import Skipped

WORKING = 1024.0
"""Training does not meet larger logits."""
_SHORT_SUM = 10  # its roundings alone cannot pass 10 ULP


@dataclass(frozen=True)
class Case:
    """One candidate, called one way, in one dtype, for one quantity."""

    candidate: Candidate
    loaded_for: Function | None
    convention: Convention
    expected: Expected
    timeout: float
    domain: Interval
    """Both ends are floats of the tested format."""
    tests_nan: bool = True
    takes_soft: bool = True
    takes_widest_rows: bool = True
    quarantine: tuple[Interval, ...] = ()
    """Inputs that end the worker. (nan, nan) stands for NaN."""
    working: float = WORKING
    """The largest size of input that sets the verdict: infinite where the user chose the inputs."""
    dtype_named: bool = False
    path: int = 0
    """0 for the call that the probes settled on; others are its default reduction, or indices."""
    declared: bool = False
    """Whether the probes alone would not hold it to this function."""
    batched: bool = True
    lacks_gradient: bool = False
    given: bool = False
    """Whether its inputs are the user's own, so that none is extreme."""
    only_soft: bool = False
    """Whether another case has the hard labels."""
    uncaptured: str = ""
    """Why its own formula is unknown, if it is."""
    sizes: tuple[tuple[tuple[str, int], ...], ...] = ()
    """For whole calls, the lengths of the named axes to search at, smallest first."""

    def skipped(self, why: NotMeasured) -> Skipped:
        dtype, quantity = self.expected.format.name, self.expected.quantity
        return Skipped(self.candidate.name, str(why), dtype, quantity, why.asked)

    @property
    def reduces(self) -> bool:
        """Whether the quantity is also a mean or a sum over a whole batch, or its gradient."""
        convention, quantity = self.convention, self.expected.quantity
        autodiff = convention.library not in ("numpy", "math") and "grad" not in convention.returns
        measurable = quantity == "value" or (quantity == "grad" and autodiff)
        return convention.takes_batches and self.batched and measurable

    def is_beyond_format(self, terms: int, total: float) -> bool:
        """Whether a sum can fail only for those who choose a 16-bit format, as this user did not.

        NumPy has no bfloat16 of its own, and the one that is added to it sums in 8 bits.
        """
        format = self.expected.format
        overflows = format.name == "float16" and max(terms, total) >= format.largest
        stalls = format.name == "bfloat16" and self.convention.library == "numpy"
        return not self.dtype_named and (overflows or (stalls and terms > _SHORT_SUM))

    def block(self, x: Floats, labels: Floats) -> Block:
        """Without the labels, if the function has none."""
        return (x, labels)[: len(self.expected.function.signature)]

    def held(self, label: float) -> tuple[float, ...]:
        """The arguments after the first, of a scalar function."""
        return (label,) if self.expected.function.labelled else ()

    def plain_example(self, label: float) -> Example:
        """A mild one in the domain."""
        function, x = self.expected.function, float(np.clip(0.5, *self.domain))
        if function.whole:
            rng, sizes = np.random.default_rng(0), dict(self.sizes[0])
            return Example.at(
                Generator(function.signature, sizes, self.expected.format, rng).mild(), 0
            )
        if self.expected.function.rows:
            return Example.of((x, x), (label, 1 - label))
        return Example.of(x, *self.held(label))

    def point(self, example: Example, element: int | None = None) -> Point:
        return Point.of(self.expected.function, example, element)

    def points(self, example: Example) -> list[Point]:
        """One for each output that the example has."""
        by_entry = self.expected.quantity != "value" and not example.is_scalar
        by_entry &= not self.expected.function.whole  # it has one point, at its worst output
        elements = range(len(example.values[0])) if by_entry else [None]
        point = self.point(example)
        return [point._replace(element=element) for element in elements]

    def off_limits(self, positions: Floats, labels: Floats) -> Array:
        barred = np.zeros(positions.shape, bool) if self.takes_soft else (labels > 0) & (labels < 1)
        if not self.tests_nan:
            barred |= np.isnan(positions)
        for low, high in self.quarantine:
            inside = (positions >= low) & (positions <= high)
            barred |= np.isnan(positions) if math.isnan(low) else inside
        return barred

    def allows(self, point: Point) -> bool:
        """Whether a point that was not planned may be tried."""
        if self.expected.function.whole:
            return True
        x, (low, high) = np.array(point.example.values[0]), self.domain
        outside = (x < low) | (x > high)
        return not (outside | self.off_limits(x, np.full(len(x), point.label))).any()


@dataclass(frozen=True)
class Traits:
    """What a trial in one dtype showed of a candidate."""

    called: str
    compiles: bool = False
    library: str = "numpy"
    recipe: str = ""
    output_dtype: str | None = None
    flushes: bool = False
    lacks_gradient: bool = False
    other_gradient: str | None = None
    """How its gradient is, on purpose, not the function's."""
    gradient_by_hand: bool = False


@dataclass(frozen=True)
class Prepared:
    """A case that is ready to be measured, with what its result will say of it."""

    case: Case
    traits: Traits
    remarks: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    fingerprint: str = ""
    untested: tuple[str, ...] = ()
    """What was asked for, and cannot be judged."""
    others: tuple[Prepared, ...] = ()
    """The other paths, in the order of their numbers."""
    always_raises: bool = False
    guessed: tuple[str, ...] | None = None
    """See `Probed.guessed`."""
    affordable: float = math.inf
    """The most points that a default run has time for."""

    @property
    def paths(self) -> tuple[Prepared, ...]:
        return self, *self.others
