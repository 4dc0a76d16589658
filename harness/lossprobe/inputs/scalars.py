"""Where to look: hard points, binade-stratified points and soft labels, for any format."""

import functools
import math
from collections.abc import Iterator

import numpy as np

from lossprobe.catalog.signature import Interval
from lossprobe.scoring.floats import (
    Floats,
    Integers,
    finite_ordinals,
    from_ordinals,
    snap,
    step,
    to_ordinals,
)
from lossprobe_references.formats import FORMATS, Format

ORDINARY: Interval = (2.0**-8, 2.0**10)
"""Magnitudes at which losses change regime, and at which real logits lie."""
# With 2^18 points for a label this spaces them under 1/2,600 of a binade apart.
_ORDINARY_SHARE = 0.75
_JITTER = 0.25  # of the spacing: enough to randomise the low bits, too little to open a gap


@functools.cache
def hard_points(format: Format, domain: Interval) -> Floats:
    """Most telling first, so that a small budget can take a prefix. NaN is not among them."""
    limits = [format.largest, format.smallest, format.smallest_normal, 1.0, 0.5]
    thresholds = [
        abs(math.log(limit))
        for source in (format, *FORMATS.values())  # code borrows other formats' cut-offs
        for limit in (
            source.largest,
            source.smallest_normal,
            source.smallest,
            *(2.0 ** (source.precision + extra) for extra in (-1, 0, 1)),
        )
    ]
    thresholds += [threshold + math.log(2) for threshold in thresholds] + [
        threshold / 2 for threshold in thresholds
    ]
    round_numbers = [*range(2, 41), *range(45, 111, 5), 200, 250, 500, 700, 709, 710, 750, 1000]
    decades = 10.0 ** np.arange(-16, 17)
    binades = 2.0 ** np.arange(format.emin, format.emax + 1, 1 if format.bits < 64 else 16)
    sizes = snap(
        np.concatenate([limits, thresholds, round_numbers, decades, 1 - decades, binades]), format
    )
    near = step(sizes[:, None], [0, -1, 1, -2, 2], format)
    points = np.concatenate([[0.0, -0.0, *domain], np.stack([near, -near], axis=-1).ravel()])
    points = points[(points >= domain[0]) & (points <= domain[1])]
    points = points if domain[0] < 0 else points + 0.0  # -0.0 goes with the negative numbers
    firsts: Integers = np.unique(points.view(np.int64), return_index=True)[1]
    return points[np.sort(firsts)]


@functools.cache
def _strata(format: Format, domain: Interval) -> tuple[Integers, Floats, Floats]:
    """Each binade's first ordinal, its number of floats, and the share of points up to its end."""
    powers = 2.0 ** np.arange(format.emin - format.precision + 1, format.emax + 1)
    cuts = [powers, -powers, np.zeros(1)]
    if 0 < domain[1] < math.inf:  # probabilities crowd against 1 as they do against 0
        cuts.append(domain[1] * (1 - 2.0 ** -np.arange(1, format.precision + 1)))
    low, high = finite_ordinals(domain, format)
    inner = np.clip(to_ordinals(np.concatenate(cuts), format), low, high)
    edges = np.unique(np.concatenate([[low, high + 1], inner]))
    middles = np.abs(from_ordinals(edges[:-1] + np.diff(edges) // 2, format))
    ordinary = (middles >= ORDINARY[0]) & (middles < ORDINARY[1])
    weights = np.where(
        ordinary,
        _ORDINARY_SHARE / max(int(ordinary.sum()), 1),
        (1 - _ORDINARY_SHARE) / max(int((~ordinary).sum()), 1),
    )
    return edges[:-1], np.diff(edges).astype(float), np.cumsum(weights) / weights.sum()


def grids(
    rng: np.random.Generator, count: int, layers: int, format: Format, domain: Interval
) -> Iterator[Integers]:
    """Layers of `count` finite points each, as ascending ordinals.

    Together the layers are evenly spaced within each binade, and each spans the whole domain.
    """
    firsts, widths, shares = _strata(format, domain)
    ends = np.minimum((shares * count + rng.random()).astype(np.int64), count)
    ends[-1] = count
    counts = np.diff(ends, prepend=0)
    spacings = np.repeat(widths / np.maximum(counts, 1) / layers, counts)
    phases = rng.random(len(counts)) * (1 - _JITTER) - (ends - counts) * layers
    starts = (np.arange(count) * layers + np.repeat(phases, counts)) * spacings
    firsts, lasts = np.repeat(firsts, counts), np.repeat(np.nextafter(widths, 0), counts)
    jitter = rng.random(count + layers) * _JITTER
    for layer in range(layers):
        offsets = starts + (jitter[layer : layer + count] + layer) * spacings
        yield firsts + np.minimum(offsets, lasts).astype(np.int64)


def stratified(rng: np.random.Generator, count: int, format: Format, domain: Interval) -> Integers:
    return next(grids(rng, count, 1, format, domain))


@functools.cache
def listed_soft_labels(format: Format) -> tuple[float, ...]:
    """Most telling first. Those that round to 0 or 1 in the format are left out."""
    below_one = float(step(1.0, -1, format))
    wanted = [below_one, format.smallest, 0.1, 0.9, 0.5, 0.3, 0.75, 0.95, 0.99, 0.999, 0.01, 0.001]
    wanted += [1 - below_one, format.smallest_normal, 0.05, 0.999999]
    return tuple(dict.fromkeys(label for label in snap(wanted, format).tolist() if 0 < label < 1))


def swept_soft_labels(format: Format) -> tuple[float, ...]:
    return listed_soft_labels(format)[: 14 if format.bits == 16 else 4]


def soft_labels(rng: np.random.Generator, count: int, format: Format) -> Floats:
    """Listed, uniform, and log-uniform towards 1, towards 0 and down to the smallest float."""
    family, uniform = rng.integers(0, 8, count, np.uint8), rng.random(count)
    depth = np.where(family == 7, format.precision - format.emin, format.precision + 1)
    small = np.exp2(-depth * uniform)
    listed = np.array(listed_soft_labels(format))
    labels = np.select(
        [family < 2, family < 4, family < 6],
        [listed[(uniform * len(listed)).astype(np.intp)], uniform, 1 - small],
        small,
    )
    return np.clip(snap(labels, format), format.smallest, listed[0])


def labels_for(rng: np.random.Generator, count: int, format: Format, label: float | None) -> Floats:
    return soft_labels(rng, count, format) if label is None else np.full(count, label)
