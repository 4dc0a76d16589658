"""A digest of a candidate's outputs on fixed inputs, to tell changed behaviour from the same."""

import hashlib
from dataclasses import dataclass

import numpy as np

from lossprobe.scoring.floats import from_ordinals, snap
from lossprobe.tasks import inputs, row_inputs
from lossprobe.tasks.bench import LENGTHS, Bench
from lossprobe.tasks.subject import Subject

_CLASSES = 3


@dataclass(frozen=True)
class Sample:
    subject: Subject

    def run(self) -> str:
        subject, bench, rng = self.subject, Bench(self.subject), np.random.default_rng(0)
        function, format = subject.target.function, subject.target.format
        count = 256 if subject.convention.looped else LENGTHS[2]
        if function.rows:
            x, z = row_inputs.build(rng, count, _CLASSES, format, False, function.of_probabilities)
            x = np.clip(snap(x, format), *subject.domain)
        else:
            x = from_ordinals(inputs.stratified(rng, count, format, subject.domain), format)
            z = np.resize([0, 1, 0.25][: 2 + subject.takes_soft], count)
        got, states = bench.outputs(x, z, np.zeros(count, bool))
        return hashlib.sha256(repr((got.tolist(), states.tolist())).encode()).hexdigest()
