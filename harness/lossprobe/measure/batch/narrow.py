"""Finds the elements that matter in a failing batch: the smallest cut of it that still fails."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lossprobe.calling.caller import BadOutput, Raised
from lossprobe.catalog.signature import CLASSES, Signature
from lossprobe.inputs.calls import FileCall
from lossprobe.inputs.cuts import Cut, is_empty, item_axes, leading_classes, lengths
from lossprobe.measure.batch.calls import arrays_of, judge, outputs_of
from lossprobe.measure.case import Case
from lossprobe.scoring.kinds import Kind

_CLASS_COUNTS = (1, 8, 200)


@dataclass(frozen=True)
class Narrow:
    """A task. `place` is where the fault showed, by axis, as far as that is known."""

    case: Case
    call: FileCall
    kind: Kind
    start: Cut
    place: dict[str, int]

    @property
    def _signature(self) -> Signature:
        return self.case.expected.function.signature

    def run(self) -> Cut:
        arrays = arrays_of(self.case, self.call, {})
        cut: Cut = {axis: range(size) for axis, size in lengths(self._signature, arrays).items()}
        cut = {**{axis: cut[axis] for axis in item_axes(self._signature)}, **self.start}
        while smaller := next(filter(self._fails, self._smaller(cut)), None):
            cut = smaller
        if any(CLASSES in argument.axes for argument in self._signature):
            return next(filter(self._fails, self._fewer_classes(cut)), cut)
        return cut

    def _smaller(self, cut: Cut) -> Iterator[Cut]:
        axes = [axis for axis in cut if len(cut[axis]) > 1]
        placed = [axis for axis in axes if self.place.get(axis, -1) in cut[axis]]
        for count in range(len(placed), 0, -1):
            yield {**cut, **{axis: [self.place[axis]] for axis in placed[:count]}}
        for axis in axes:
            middle = math.ceil(len(cut[axis]) / 2)
            yield from ({**cut, axis: half} for half in (cut[axis][:middle], cut[axis][middle:]))

    def _fewer_classes(self, cut: Cut) -> Iterator[Cut]:
        arrays = arrays_of(self.case, self.call, cut)
        placed = {self.place[CLASSES]} if CLASSES in self.place else set()
        for count in _CLASS_COUNTS:
            kept = leading_classes(self._signature, arrays, count) | placed
            yield {**cut, CLASSES: sorted(kept)}

    def _fails(self, cut: Cut) -> bool:
        case = self.case
        arrays = arrays_of(case, self.call, cut)
        if is_empty(self._signature, arrays):
            return False
        with contextlib.suppress(Raised, BadOutput):
            if self.kind not in (Kind.NAN, Kind.OVERFLOW):
                return self.kind in judge([case], arrays).scores[case.expected.quantity].counts
            shows = np.isnan if self.kind == Kind.NAN else np.isinf
            return any(shows(output).any() for output in outputs_of(case, arrays))
        return False
