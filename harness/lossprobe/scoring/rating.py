"""Kinds for arrays of outputs whose truths are floats, by the same rule as everywhere."""

from typing import Any, NamedTuple

import numpy as np

from lossprobe.scoring.expected import Expected
from lossprobe.scoring.floats import Array, Floats, ulps_of
from lossprobe.scoring.kinds import Kind, classify, harm
from lossprobe_references.formats import ERROR_CAP
from lossprobe_reports.model import MATERIAL_SHARE

MATERIAL = (Kind.WRONG_VALUE, Kind.OUT_OF_RANGE, Kind.OVERFLOW, Kind.NAN)


class Misses(NamedTuple):
    """Outputs against their truths."""

    x: Floats
    """The input that `classify` must see."""
    label: Floats
    got: Floats
    truth: Floats
    """Infinite where it overflows the format, and NaN where there is none."""
    miss: Floats
    error: Floats

    def at(self, index: Any) -> Misses:
        return Misses(*(part[index] for part in self))


def rate(expected: Expected, misses: Misses, allowance: Any = 0.0, divisor: float = 1) -> Array:
    """`divisor` is what a mean has divided a gradient by; its harm is weighed without that."""
    x, label, got, truth, miss, error = misses
    nearest, answered = np.where(np.isnan(truth), np.inf, truth), np.isfinite(got)
    error = np.where(answered, np.where(np.isnan(truth), ERROR_CAP, error), 0)
    size = np.maximum(1, np.abs(nearest) * divisor)
    ulp, limits = ulps_of(size, expected.format), expected.limits
    harmful = harm(
        error, miss * divisor / ulp, allowance * divisor / ulp, size / ulp, limits, np.where
    )
    kinds = classify(
        x,
        label,
        got,
        nearest=nearest,
        error=error,
        harm=harmful,
        to_pole=np.ones(1),
        limits=limits,
        where=np.where,
    )
    unanswered = np.where(np.isinf(x), Kind.INFINITE_INPUT, Kind.UNDEFINED)
    return np.where(np.isnan(truth) & ~answered, unanswered, kinds).astype(np.uint8)


def is_material(change: Array | float, size: Array) -> Array:
    """An unknown change is."""
    return np.asarray(~(change <= MATERIAL_SHARE * np.maximum(1, size)))


def beside_guards(
    guarded: Array, unguarded: Array, effect: Array, budget: Array, size: Array
) -> tuple[Array, Array]:
    """The kinds, given those with and without the guards on its inputs; and where the latter count.

    What such a guard changes is at worst `clipped`, or a cap on what has no finite value.
    `effect` is how far it moves the truth, which is of `size`; `budget` is the error allowed.
    """
    has_effect = ~(effect <= budget / 2)
    harmless = np.isin(guarded, (Kind.OK, Kind.LOST_DIGITS, Kind.FLUSH_TO_ZERO, Kind.HARMLESS))
    # Where a clamp decides the result, so does the rounding of its constant: 1 - 1e-7 is no float.
    harmless |= (guarded == Kind.WRONG_VALUE) & is_material(effect, size)
    clips = (
        harmless
        & has_effect
        & np.isin(unguarded, (Kind.LOST_DIGITS, Kind.WRONG_VALUE, Kind.OUT_OF_RANGE))
    )
    counts = harmless | np.isin(unguarded, (Kind.OK, Kind.LOST_DIGITS)) & (
        guarded == Kind.WRONG_VALUE
    )
    kinds = np.where(
        unguarded == Kind.UNDECIDED, Kind.HARMLESS, np.where(clips, Kind.CLIPPED, unguarded)
    )
    kinds = np.where(kinds == Kind.WRONG_VALUE, Kind.LOST_DIGITS, kinds)
    return np.where(counts, kinds, guarded).astype(np.uint8), counts
