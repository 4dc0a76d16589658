"""A coarse grid of error by input and label, for the HTML report."""

from dataclasses import dataclass

import numpy as np

from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import evaluator_for
from lossprobe.scoring.coverage import Labels
from lossprobe.scoring.floats import snap
from lossprobe.scoring.kinds import NO_ANSWER, UNMEASURED
from lossprobe_reports.model import HeatMap

_LABELS = (0, 0.001, 0.1, 0.3, 0.5, 0.75, 0.9, 0.999, 1)
_COLUMNS, _SAMPLES = 40, 8
_REACH = 1000.0


@dataclass(frozen=True)
class MapErrors:
    case: Case
    labels: Labels

    def run(self) -> HeatMap:
        evaluator, format = evaluator_for(self.case, appeals=0), self.case.expected.format
        low, high = np.clip(self.case.domain, -_REACH, _REACH)
        # Even in asinh(x), as the plots are; probabilities even in their logit.
        spots = np.sinh(np.linspace(np.arcsinh(low), np.arcsinh(high), _COLUMNS * _SAMPLES + 1))
        if evaluator.expected.function.of_probabilities:
            spots = 1 / (1 + np.exp(-np.linspace(-20, 20, len(spots))))
        labels = [label for label in self.labels if label is not None]
        if None in self.labels or len(labels) > len(_LABELS):
            usual = snap(_LABELS, format).tolist()
            labels = [label for label in usual if None in self.labels or label in labels] or labels[
                : len(_LABELS)
            ]
        labels = sorted(set(labels))
        x, z = np.meshgrid(np.clip(snap(spots[:-1], format), *self.case.domain), labels)
        scored = evaluator.scored(self.case.block(x.ravel(), z.ravel()))
        errors = scored.counted
        errors[np.isin(scored.kinds, (*NO_ANSWER, *UNMEASURED))] = np.nan
        worst = errors.reshape(len(labels), _COLUMNS, _SAMPLES).max(axis=2).tolist()
        rows = [
            [None if error != error else float(f"{error:.3g}") for error in row] for row in worst
        ]
        return HeatMap(spots[::_SAMPLES].tolist(), labels, rows)
