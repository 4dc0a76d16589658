"""What the truth alone says about an error of a few roundings.

An output is a whole number of ULPs, so the truth fixes the error's fraction. And one relative error
is twice as many ULPs at the top of a binade as at its foot. Both come for the price of the oracle,
without a call to the candidate.
"""

import numpy as np

from lossprobe.scoring.floats import Floats
from lossprobe.tasks.bench import Bench

_LOUDEST = 64  # ULPs up to which a fraction of one is worth sifting for


def is_noise(bench: Bench, record: float) -> bool:
    """A float64 truth, held in a float64, has no fraction."""
    target = bench.target
    return 0.5 < record < _LOUDEST and target.format.bits < 64 and target.function.compiled


def truths_in_ulps(bench: Bench, x: Floats, z: Floats) -> Floats:
    return bench.screen.unreviewed(x, z, np.zeros(len(x)))[0]


def heights(bench: Bench, truths: Floats) -> Floats:
    """From 1/2 at the foot of a binade to 1 at its top."""
    return np.clip(truths / 2.0**bench.target.format.precision, 0.5, 1)


def sides(truths: Floats, errors: Floats) -> Floats:
    """1 where the output is further from zero than the truth, and -1 where it is nearer."""
    above = truths + errors
    return np.where(np.abs(above - np.rint(above)) < 0.001, 1.0, -1.0)


def steps_beyond(record: float, truths: Floats, sides: Floats) -> Floats:
    """By how much an error to the given side must pass the record, if it passes it at all."""
    steps = truths * -sides - record
    steps -= np.floor(steps)
    return steps
