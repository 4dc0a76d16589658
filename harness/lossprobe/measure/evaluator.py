"""A task's way to the candidate and the oracle: inputs in, outputs scored and tallied."""

import functools
import math
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from lossprobe.calling.caller import Caller, Raised, load
from lossprobe.calling.convention import Candidate, Convention
from lossprobe.calling.whole import WholeCaller
from lossprobe.catalog.functions import Function
from lossprobe.measure.case import Case
from lossprobe.measure.exceptions import call_around_exceptions
from lossprobe.scoring.example import Block, Example, coordinates
from lossprobe.scoring.floats import Array, Floats, dtype_of
from lossprobe.scoring.judge import Score, judge
from lossprobe.scoring.kinds import SCORED, Kind
from lossprobe.scoring.tally import Layout, Point, Tally
from lossprobe.scoring.truth import exact_of
from lossprobe.workers.guard import guard
from lossprobe_references.formats import Format

if TYPE_CHECKING:
    from lossprobe.oracle.recorder import Recorder
    from lossprobe.oracle.screen import Screen

BLOCK = 1 << 15  # with its temporaries, it stays in the second-level cache
_BETWEEN = 0.375  # fills the gaps of a strided array, so that reading them shows
LENGTHS = (1, 31, 4099, BLOCK)
"""All that a candidate which may be compiled ever sees. The odd ones leave vector remainders."""


class Scored(NamedTuple):
    """A block's outputs, each with its example's coordinates and its score."""

    positions: Floats
    labels: Floats
    got: Floats
    errors: Floats
    kinds: Array

    def at(self, index: Array) -> Scored:
        return Scored(*(column[index] for column in self))

    @property
    def counted(self) -> Floats:
        """The errors, with none for excused and unanswered points."""
        return np.where(self.kinds <= max(SCORED), self.errors, 0)


class Intercepted(BaseException):
    """Carries the inputs of the call that `Evaluator.intercepted_call` names."""


@functools.cache
def caller_for(
    candidate: Candidate,
    loaded_for: Function | None,
    convention: Convention,
    format: Format,
    timeout: float,
    quantity: str,
) -> Caller:
    kind = WholeCaller if convention.signature else Caller
    return kind(load(candidate, loaded_for), candidate, convention, format, timeout, quantity)


@functools.cache
def recorder() -> Recorder:
    from lossprobe.oracle.recorder import Recorder

    return Recorder()


class Evaluator:
    """Calls the candidate on blocks or single points, scores its outputs, and tallies them."""

    intercepted_call: ClassVar[int | None] = None

    def __init__(self, case: Case, appeals: int = 128) -> None:
        self.case, self.expected, self._appeals = case, case.expected, appeals
        self.dtype = dtype_of(self.expected.format)
        self.row_count: int | None = None
        """For a row function, the one length that calls are padded to."""
        self.tally = Tally()
        """For what a task records itself; `finish` adds the rest."""

    @functools.cached_property
    def caller(self) -> Caller:
        case, expected = self.case, self.expected
        return caller_for(
            case.candidate,
            case.loaded_for,
            case.convention,
            expected.format,
            case.timeout,
            expected.quantity,
        )

    @functools.cached_property
    def screen(self) -> Screen:
        from lossprobe.oracle.screen import Screen  # loads Numba, which many tasks can do without

        return Screen(self.expected, self._appeals)

    @functools.cached_property
    def recorder(self) -> Recorder:
        recorder().clear()  # of a task that ended in an error
        return recorder()

    def finish(self) -> Tally:
        self.tally.absorb(self.recorder.drain(self._scalar_point))
        self.tally.mpmath_points += self.screen.mpmath_points
        return self.tally

    def _scalar_point(self, x: float, z: float, error: float, got: float, at: Layout) -> Point:
        count = len(self.expected.function.signature)
        return Point(x, z, Example(((x,), (z,))[:count], ((),) * count), got, error, at)

    def announce(self, inputs: Block | Point) -> None:
        """Numbers the coming call, so that a crash can be traced to its inputs."""
        guard.count_call()
        if guard.calls == Evaluator.intercepted_call:
            raise Intercepted(inputs)

    def padded(self, count: int) -> int:
        if (
            not self.caller.adapter.compiles
            or self.case.convention.looped
            or self.expected.function.whole
        ):
            return count
        if self.expected.function.rows:
            return self.row_count or count
        return next(length for length in LENGTHS if length >= count)

    def call(self, block: Block, length: int = 0, stride: int = 1) -> tuple[Floats, dict[int, str]]:
        """One call on fresh copies, repeated up to `length` or as usual. May raise `Raised`."""
        self.announce(block)
        count = len(block[0])
        length = length or self.padded(count)
        got, raised = self.caller([self._laid_out(array, length, stride) for array in block])
        return got[:count].astype(np.float64), {at: raised[at] for at in raised if at < count}

    def _laid_out(self, values: Floats, length: int, stride: int) -> Array:
        if self.expected.function.whole:  # its caller gives each argument its type
            return values
        typed = values.astype(self.dtype)
        if length != len(values):
            typed = np.resize(typed, (length, *values.shape[1:]))
        if stride == 1:
            return typed
        spaced = np.full(length * stride, _BETWEEN, self.dtype)[::stride]
        spaced[:] = typed
        return spaced

    def outputs(self, block: Block, barred: Array | None = None) -> tuple[Floats, Array]:
        """The outputs, and for each example OK or the kind that says why there is none."""
        return call_around_exceptions(
            lambda part: self.call([array[part] for array in block]),
            block[0],
            np.zeros(len(block[0]), bool) if barred is None else barred,
            self.caller.output_shape(block),
        )

    def scored(self, block: Block) -> Scored:
        place = coordinates(self.expected.function, block)
        got, states = self.outputs(block, self.case.off_limits(*place))
        count, width = len(got), math.prod(got.shape[1:])
        positions, labels = (np.repeat(axis, width) if width > 1 else axis for axis in place)
        if not states.any():
            return Scored(positions, labels, got.ravel(), *self.screen.score(block, got))
        answered, infinite = states == Kind.OK, np.isinf(place[0])
        infinite |= np.isinf(block[0]).reshape(count, -1).any(axis=1)
        states[(states == Kind.EXCEPTION) & infinite] = Kind.INFINITE_INPUT
        errors, kinds = np.zeros(got.size), np.repeat(states, width)
        if answered.any():
            scores = self.screen.score([array[answered] for array in block], got[answered])
            errors[np.repeat(answered, width)], kinds[np.repeat(answered, width)] = scores
        return Scored(positions, labels, got.ravel(), errors, kinds)

    def measure(self, block: Block, fair: bool = True) -> Scored:
        """Calls, scores and tallies one block."""
        scored = self.scored(block)
        self.recorder.add(
            scored, (self.padded(len(block[0])), np.arange(len(scored.got)), 1), 1, fair
        )
        if self.expected.function.rows:
            self._keep_examples(block, len(scored.got) // len(block[0]))
        return scored

    def _keep_examples(self, block: Block, width: int) -> None:
        """The recorder holds only coordinates, from which no array can be made again."""
        example_at = functools.cache(lambda index: Example.at(block, index))

        def point(position: float, label: float, error: float, got: float, at: Layout) -> Point:
            index, element = divmod(at.position, width)
            by_entry = None if self.expected.quantity == "value" else element
            return Point(position, label, example_at(index), got, error, element=by_entry)

        found, beyond = self.recorder.drain(point), self.case.is_beyond_format(block[0][0].size, 0)
        found.cells = {key._replace(extreme=beyond): cell for key, cell in found.cells.items()}
        self.tally.absorb(found)

    def output_at(self, point: Point) -> float:
        """The candidate's output at one point, in the point's layout. May raise `Raised`."""
        example = point.example
        if example.batch is not None:
            self.announce(point)
            block = [array.astype(self.dtype) for array in example.block(example.batch)]
            return float(self.caller.reduced(block).flat[point.element or 0])
        length, position, stride = Layout() if self.case.convention.looped else point.layout
        got, raised = self.call(example.block(position + 1), length, stride)
        if raised:
            raise Raised(raised[0])
        return float(np.ravel(got[position])[point.element or 0])

    def judge(self, point: Point, reported: bool = False) -> Score:
        """mpmath's score of an output. One that is `reported` has all its digits."""
        reduction = self.case.convention.reduction
        return judge(self.expected, point.example, point.got, point.element, reduction)

    def is_extreme(self, point: Point) -> bool:
        """See `CellKey.extreme`."""
        example = point.example
        if example.batch is None:
            return self.case.is_beyond_format(len(example.values[0]), 0)
        if point.element is not None or math.isnan(point.position):
            return False
        total = exact_of(self.expected, example, reduction="sum").magnitude
        return self.case.is_beyond_format(example.batch, float(total / min(self.expected.scale, 1)))

    def try_alone(self, point: Point) -> tuple[Kind, Point]:
        """One call, and mpmath's score of it."""
        try:
            point = point._replace(got=self.output_at(point))
        except Raised as error:
            infinite = any(np.isinf(entries).any() for entries in point.example.values)
            raised = point._replace(got=math.nan, error=0.0, detail=str(error))
            return Kind.INFINITE_INPUT if infinite else Kind.EXCEPTION, raised
        score = self.judge(point)
        return score.kind, point._replace(error=score.error)

    def measure_alone(self, point: Point) -> None:
        kind, point = self.try_alone(point)
        self.tally.record(kind, point, not point.detail and self.is_extreme(point))


def evaluator_for(case: Case, appeals: int = 128) -> Evaluator:
    function = case.expected.function
    if not (function.own or function.whole):
        return Evaluator(case, appeals)
    from lossprobe.measure.own.evaluator import OwnEvaluator  # loads Numba and python-flint

    return OwnEvaluator(case, appeals)
