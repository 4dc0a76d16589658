"""Ways to look for the worst float32 input. Each gives the largest error that its budget found."""

import cloudpickle
import hypothesis
import numpy as np
from hypothesis import strategies

from lossprobe.calling.convention import Candidate, Convention
from lossprobe.catalog.functions import DEFAULT_FUNCTION
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import BLOCK, Evaluator
from lossprobe.measure.search import Search
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.floats import from_ordinals
from lossprobe.scoring.kinds import SCORED
from lossprobe_references.formats import FLOAT32

LAST = 0x7F7FFFFF
KEPT = 20


def subject_for(loss, format=FLOAT32, function=DEFAULT_FUNCTION, quantity="value"):
    expected = Expected(function, function.params({}), quantity, format)
    convention = Convention(labelled=function.labelled, returns=(quantity,))
    return Case(
        Candidate("loss", pickled=cloudpickle.dumps(loss)),
        None,
        convention,
        expected,
        10,
        function.domain,
    )


def errors_at(evaluator, label, x):
    """The others score with our oracle too, so that only the choice of points differs."""
    parts = [
        evaluator.scored(part, np.full(len(part), label))
        for part in np.array_split(x, -(-len(x) // BLOCK))
    ]
    return np.concatenate([each.counted for each in parts])


def guided(case, label, budget, seed):
    tally = Search(case, label, budget, (seed,)).run()
    return max(entry.worst.error for place, entry in tally.entries.items() if place.kind in SCORED)


def uniform_bits(case, label, budget, seed):
    ordinals = np.random.default_rng(seed).integers(-LAST, LAST + 1, budget)
    return errors_at(Evaluator(case), label, from_ordinals(ordinals, FLOAT32)).max()


def interval_halving(case, label, budget, seed):
    """Zimmermann's method: halve each interval, sample the halves, keep the best 20."""
    evaluator, rng = Evaluator(case), np.random.default_rng(seed)
    samples = max(budget // (2 * KEPT * 24), 1)
    starts, width, worst = np.array([-(1 << 31)]), 1 << 32, 0.0
    while budget >= 2 * len(starts) * samples and width > samples:
        width //= 2
        starts = np.concatenate([starts, starts + width])
        offsets = (
            rng.integers(0, width, (len(starts), samples)) if width > samples else np.arange(width)
        )
        ordinals = np.clip(starts[:, None] + offsets, -LAST, LAST)
        peaks = (
            errors_at(evaluator, label, from_ordinals(ordinals.ravel(), FLOAT32))
            .reshape(len(starts), -1)
            .max(axis=1)
        )
        budget, worst = budget - ordinals.size, max(worst, peaks.max())
        starts = starts[np.argsort(-peaks, kind="stable")[:KEPT]]
    return worst


def hypothesis_trail(case, label, budget, seed, enough):
    """The running maximum after each example, until the budget is spent or `enough` is reached."""
    evaluator, trail = Evaluator(case), [0.0]

    class Enough(BaseException):
        pass

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=budget,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.expected],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategies.floats(width=32, allow_nan=False, allow_infinity=False))
    def climb(x):
        error = float(errors_at(evaluator, label, np.array([x]))[0])
        hypothesis.expected(error)
        trail.append(max(trail[-1], error))
        if trail[-1] >= enough or len(trail) > budget:
            raise Enough

    try:  # noqa: SIM105
        climb()
    except Enough:
        pass
    return trail[1:]
