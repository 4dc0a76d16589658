"""A coarse grid of error by input and label, for the HTML report."""

from dataclasses import dataclass

import numpy as np

from lossprobe.scoring.floats import snap
from lossprobe.scoring.kinds import NO_ANSWER, UNMEASURED
from lossprobe.tasks.bench import Bench
from lossprobe.tasks.subject import Labels, Subject
from lossprobe_reports.model import HeatMap

_LABELS = (0, 0.001, 0.1, 0.3, 0.5, 0.75, 0.9, 0.999, 1)
_COLUMNS, _SAMPLES = 40, 8
_REACH = 1000.0


@dataclass(frozen=True)
class Heat:
    subject: Subject
    labels: Labels

    def run(self) -> HeatMap:
        bench, format = Bench(self.subject, appeals=0), self.subject.target.format
        low, high = np.clip(self.subject.domain, -_REACH, _REACH)
        # Even in asinh(x), as the plots are; probabilities even in their logit.
        spots = np.sinh(np.linspace(np.arcsinh(low), np.arcsinh(high), _COLUMNS * _SAMPLES + 1))
        if bench.target.function.of_probabilities:
            spots = 1 / (1 + np.exp(-np.linspace(-20, 20, len(spots))))
        labels = [each for each in self.labels if each is not None]
        if None in self.labels or len(labels) > len(_LABELS):
            usual = snap(_LABELS, format).tolist()
            labels = [each for each in usual if None in self.labels or each in labels] or labels[
                : len(_LABELS)
            ]
        labels = sorted(set(labels))
        x, z = np.meshgrid(np.clip(snap(spots[:-1], format), *self.subject.domain), labels)
        scored = bench.scored(x.ravel(), z.ravel())
        errors = scored.counted
        errors[np.isin(scored.kinds, (*NO_ANSWER, *UNMEASURED))] = np.nan
        worst = errors.reshape(len(labels), _COLUMNS, _SAMPLES).max(axis=2).tolist()
        rows = [[None if each != each else float(f"{each:.3g}") for each in row] for row in worst]
        return HeatMap(spots[::_SAMPLES].tolist(), labels, rows)
