"""The same inputs at other lengths, positions and strides."""

from dataclasses import dataclass

import numpy as np

from lossprobe.calling.caller import Raised
from lossprobe.inputs import scalars
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import LENGTHS, Evaluator, Scored, evaluator_for
from lossprobe.scoring.coverage import Labels
from lossprobe.scoring.floats import from_ordinals
from lossprobe.scoring.kinds import FAILURES, Kind
from lossprobe.scoring.tally import Tally

_SINGLE, _SHORT, _LONG, _ = LENGTHS
MOST_POINTS = 3 * _LONG
_STRIDE = 3


@dataclass(frozen=True)
class Layouts:
    case: Case
    labels: Labels
    points: int
    seed: tuple[int, ...]
    counted: bool
    """False after a sweep, which has counted these inputs already."""

    def run(self) -> Tally:
        evaluator, rng = evaluator_for(self.case), np.random.default_rng(self.seed)
        format, count = evaluator.expected.format, self.points // 3
        x = from_ordinals(
            rng.permutation(scalars.stratified(rng, count, format, self.case.domain)), format
        )
        z = np.choose(
            rng.integers(0, len(self.labels[:32]), count),
            [scalars.labels_for(rng, count, format, label) for label in self.labels[:32]],
        )
        allowed = ~self.case.off_limits(x, z)
        if not allowed.any():
            return evaluator.finish()
        base = evaluator.scored(self.case.block(x[allowed], z[allowed]))
        shown = np.flatnonzero(self.counted | np.isin(base.kinds, FAILURES))
        layout = evaluator.padded(len(base.got)), shown, 1
        evaluator.recorder.add(base.at(shown), layout, int(self.counted))

        answered = np.flatnonzero(~np.isin(base.kinds, (Kind.EXCEPTION, Kind.UNTESTED)))
        self._compare(evaluator, base, answered[::-1][None], _STRIDE)
        short = answered[: len(answered) // 4 // _SHORT * _SHORT]
        self._compare(evaluator, base, short.reshape(-1, _SHORT), 1)
        self._compare(evaluator, base, answered[: count // 32].reshape(-1, _SINGLE), 1)
        return evaluator.finish()

    def _compare(
        self, evaluator: Evaluator, base: Scored, calls: np.typing.NDArray[np.int64], stride: int
    ) -> None:
        """Each row of `calls` picks the inputs of one call."""
        if not calls.size:
            return
        length = evaluator.padded(calls.shape[1])
        blocks = (self.case.block(*base.at(row)[:2]) for row in calls)
        try:
            got = np.concatenate([evaluator.call(block, length, stride)[0] for block in blocks])
        except Raised:
            return  # refusing a layout, as scikit-learn refuses strides, gives no wrong answer
        usual = base.at(calls.ravel())
        changed = np.flatnonzero((got != usual.got) & ~(np.isnan(got) & np.isnan(usual.got)))
        x, z, _, _, before = usual.at(changed)
        errors, kinds = evaluator.screen.score(self.case.block(x, z), got[changed])
        # A point that failed in the same way before is no news.
        news = (kinds == Kind.OK) | (kinds != before)
        kinds[kinds == Kind.OK] = Kind.LAYOUT_DEPENDENT
        scored = Scored(x, z, got[changed], errors, kinds).at(news)
        evaluator.recorder.add(scored, (length, changed[news] % calls.shape[1], stride))
