"""Searches rows of one length: built ones first, then the worst of those nudged."""

from dataclasses import dataclass

import numpy as np

from lossprobe.inputs import rows
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import BLOCK, evaluator_for
from lossprobe.scoring.floats import snap
from lossprobe.scoring.tally import Tally

CLASS_COUNTS = (2, 3, 10, 100, 1000, 50_000)
_EXPLORING = 0.75
_ELITE = 16


@dataclass(frozen=True)
class RowSearch:
    case: Case
    soft: bool
    classes: int
    points: int
    """Entries, not rows."""
    seed: tuple[int, ...]

    def run(self) -> Tally:
        evaluator, rng = evaluator_for(self.case), np.random.default_rng(self.seed)
        format, domain = evaluator.expected.format, self.case.domain
        of_probabilities = evaluator.expected.function.of_probabilities
        total = max(self.points // self.classes, 1)
        # Equal blocks: one shape for each number of classes.
        blocks = max(min(total, 4), -(-total * self.classes // BLOCK))
        count = max(total // blocks, 1)
        evaluator.row_count = count
        best = np.empty((0, self.classes)), np.empty((0, self.classes)), np.empty(0)
        for block in range(min(blocks, total)):
            exploring = block < blocks * _EXPLORING
            if exploring:
                x, labels = rows.build(
                    rng, count, self.classes, format, self.soft, of_probabilities
                )
                if block == 0 and self.classes == 3:
                    rows.add_examples(x, labels, self.seed, of_probabilities)
                x = np.clip(snap(x, format), *domain)
                if block == 0 and count > 1 and self.case.tests_nan:
                    x[-1, labels[-1].argmax()] = np.nan
            else:
                parents = rng.integers(0, len(best[0]), count)
                x, labels = (
                    rows.nudge(rng, best[0][parents], format, domain),
                    best[1][parents],
                )
            errors = (
                evaluator.measure((x, labels), exploring).counted.reshape(count, -1).max(axis=1)
            )
            merged = [np.concatenate(pair) for pair in zip(best, (x, labels, errors), strict=True)]
            elite = np.argsort(-merged[2], kind="stable")[:_ELITE]
            best = merged[0][elite], merged[1][elite], merged[2][elite]
        return evaluator.finish()
