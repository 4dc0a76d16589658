"""A task's way to the candidate and the oracle: inputs in, outputs scored and tallied."""

import functools
import math
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from lossprobe.calling.caller import Caller, Raised, load
from lossprobe.calling.convention import Candidate, Convention
from lossprobe.catalog.functions import Function
from lossprobe.measure.case import Case
from lossprobe.measure.exceptions import call_around_exceptions
from lossprobe.scoring.floats import Array, Floats, dtype_of
from lossprobe.scoring.judge import judge
from lossprobe.scoring.kinds import SCORED, Kind
from lossprobe.scoring.tally import Group, Layout, Point, Tally
from lossprobe.scoring.truth import exact_of_group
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
    x: Floats
    z: Floats
    got: Floats
    errors: Floats
    kinds: Array

    @property
    def counted(self) -> Floats:
        """The errors, with none for excused and unanswered points."""
        return np.where(self.kinds <= max(SCORED), self.errors, 0)


class Intercepted(BaseException):
    """Carries the inputs of the call that `Evaluator.intercepted_call` names."""


@functools.cache
def _caller(
    candidate: Candidate,
    loaded_for: Function | None,
    convention: Convention,
    format: Format,
    timeout: float,
    quantity: str,
) -> Caller:
    return Caller(load(candidate, loaded_for), candidate, convention, format, timeout, quantity)


@functools.cache
def recorder() -> "Recorder":
    from lossprobe.oracle.recorder import Recorder

    return Recorder()


class Evaluator:
    intercepted_call: ClassVar[int | None] = None

    def __init__(self, case: Case, appeals: int = 128) -> None:
        self.case, self.expected, self._appeals = case, case.expected, appeals
        self.dtype = dtype_of(self.expected.format)
        self.caller = _caller(
            case.candidate,
            case.loaded_for,
            case.convention,
            self.expected.format,
            case.timeout,
            self.expected.quantity,
        )
        self.row_count: int | None = None
        """For a row function, the one length that calls are padded to."""
        self.tally = Tally()
        """For what a task records itself; `finish` adds the rest."""

    @functools.cached_property
    def screen(self) -> "Screen":
        from lossprobe.oracle.screen import Screen  # loads Numba, which many tasks can do without

        return Screen(self.expected, self._appeals)

    @functools.cached_property
    def recorder(self) -> "Recorder":
        recorder().drain()  # of a task that ended in an error
        return recorder()

    def finish(self) -> Tally:
        self.tally.absorb(self.recorder.drain())
        self.tally.mpmath_points += self.screen.mpmath_points
        return self.tally

    def announce(self, *inputs: object) -> None:
        """Numbers the coming call, so that a death can be traced to its inputs."""
        guard.count_call()
        if guard.calls == Evaluator.intercepted_call:
            raise Intercepted(*inputs)

    def padded(self, count: int) -> int:
        if not self.caller.adapter.compiles or self.case.convention.looped:
            return count
        if self.expected.function.rows:
            return self.row_count or count
        return next(length for length in LENGTHS if length >= count)

    def call(
        self, x: Floats, z: Floats, length: int, stride: int = 1
    ) -> tuple[Floats, dict[int, str]]:
        """One call on fresh copies, repeated up to `length`. May raise `Raised`."""
        self.announce(x, z)
        got, raised = self.caller(*(self._laid_out(each, length, stride) for each in (x, z)))
        return got[: len(x)].astype(np.float64), {at: raised[at] for at in raised if at < len(x)}

    def _laid_out(self, values: Floats, length: int, stride: int) -> Array:
        typed = values.astype(self.dtype)
        if length != len(values):
            typed = np.resize(typed, (length, *values.shape[1:]))
        if stride == 1:
            return typed
        spaced = np.full(length * stride, _BETWEEN, self.dtype)[::stride]
        spaced[:] = typed
        return spaced

    def outputs(self, x: Floats, z: Floats, barred: Array) -> tuple[Floats, Array]:
        """The outputs, and for each point OK or the kind that says why there is none."""
        return call_around_exceptions(
            lambda part: self.call(x[part], z[part], self.padded(len(x[part]))),
            x,
            barred,
            self.caller.output_shape(x),
        )

    def scored(self, x: Floats, z: Floats) -> Scored:
        got, states = self.outputs(x, z, self.case.off_limits(x, z))
        if not states.any():
            return Scored(x, z, got, *self.screen.score(x, z, got))
        errors, answered = np.zeros(len(x)), states == Kind.OK
        states[(states == Kind.EXCEPTION) & np.isinf(x)] = Kind.INFINITE_INPUT
        errors[answered], states[answered] = self.screen.score(
            x[answered], z[answered], got[answered]
        )
        return Scored(x, z, got, errors, states)

    def measure(self, x: Floats, z: Floats, fair: bool = True) -> Scored:
        """Calls, scores and tallies one block."""
        scored = self.scored(x, z)
        self.recorder.add(scored, (self.padded(len(x)), np.arange(len(x)), 1), fair=fair)
        return scored

    def batch_arrays(self, pattern: Group, size: int) -> list[Array]:
        function = self.expected.function
        shape = (size, function.batch_width) if function.rows else (size,)
        return [np.resize(np.array(each).astype(self.dtype), shape) for each in pattern[:2]]

    def replay(self, point: Point) -> float:
        """The output at one point, in the point's layout. May raise `Raised`."""
        group = point.group
        if group is not None and group.batch is not None:
            self.announce([point])
            outputs = self.caller.reduced(*self.batch_arrays(group, group.batch))
            return float(outputs.flat[group.element or 0])
        length, position, stride = Layout() if self.case.convention.looped else point.layout
        x, z = ([point.x], [point.z]) if group is None else ([group.xs], [group.zs])
        copies = (np.repeat(np.array(each), position + 1, axis=0) for each in (x, z))
        got, raised = self.call(*copies, length, stride)  # type: ignore[call-arg, arg-type]
        if raised:
            raise Raised(raised[0])
        return float(np.ravel(got[position])[(group and group.element) or 0])

    def measure_alone(self, point: Point) -> None:
        """Replays one point, and tallies mpmath's ruling on it."""
        try:
            got = self.replay(point)
        except Raised as error:
            infinite = np.isinf(point.x if point.group is None else point.group.xs).any()
            kind = Kind.INFINITE_INPUT if infinite else Kind.EXCEPTION
            self.tally.record(kind, point._replace(detail=str(error)))
            return
        reduction = self.case.convention.reduction
        ruling = judge(self.expected, point.x, point.z, got, point.group, reduction)
        scored = point._replace(got=got, error=ruling.error)
        self.tally.record(ruling.kind, scored, self.is_beyond_format(point))

    def is_beyond_format(self, point: Point) -> bool:
        """See `Case.is_beyond_format`."""
        group = point.group
        if group is None or group.batch is None:
            return group is not None and self.case.is_beyond_format(len(group.xs), 0)
        if group.element is not None or math.isnan(point.x):
            return False
        total = exact_of_group(self.expected, group, "sum").magnitude / min(self.expected.scale, 1)
        return self.case.is_beyond_format(group.batch, float(total))

    def allows(self, point: Point) -> bool:
        """Whether a point that was not planned may be tried."""
        xs = np.array([point.x] if point.group is None else point.group.xs)
        low, high = self.case.domain
        inside = all(math.isnan(x) or low <= x <= high for x in xs)
        return inside and not self.case.off_limits(xs, np.full(len(xs), point.z)).any()
