"""A digest of a candidate's outputs on fixed inputs, to tell changed behaviour from the same."""

import hashlib
from dataclasses import dataclass

import numpy as np

from lossprobe.inputs import rows, scalars
from lossprobe.inputs.tensors import Generator
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import LENGTHS, evaluator_for
from lossprobe.scoring.floats import Array, Floats, from_ordinals, snap

_CLASSES = 3


@dataclass(frozen=True)
class Sample:
    case: Case

    def run(self) -> str:
        case, evaluator, rng = self.case, evaluator_for(self.case), np.random.default_rng(0)
        function, format = case.expected.function, case.expected.format
        count = 256 if case.convention.looped else LENGTHS[2]
        if function.whole:
            block = Generator(function.signature, dict(case.sizes[0]), format, rng).draw(256)
            return _digest(*evaluator.outputs(block))
        if function.rows:
            x, z = rows.build(rng, count, _CLASSES, format, False, function.of_probabilities)
            x = np.clip(snap(x, format), *case.domain)
        else:
            x = from_ordinals(scalars.stratified(rng, count, format, case.domain), format)
            z = np.resize([0, 1, 0.25][: 2 + case.takes_soft], count)
        return _digest(*evaluator.outputs(case.block(x, z)))


def _digest(got: Floats, states: Array) -> str:
    return hashlib.sha256(repr((got.tolist(), states.tolist())).encode()).hexdigest()
