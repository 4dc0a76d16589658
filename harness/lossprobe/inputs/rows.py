"""Rows of logits or probabilities, and their labels."""

import numpy as np

from lossprobe.catalog.signature import Interval
from lossprobe.inputs.draw import draw_examples
from lossprobe.scoring.floats import Floats, snap, step
from lossprobe_references.formats import Format

# A wide row repeats this many values, so that mpmath can recompute it quickly.
_DISTINCT = 12
_EXAMPLES = 32
_EXAMPLE_LOGITS = (0, 1, -1, 10, 17, 20, -20, 37, 40, 89, -104, 710, -746, 1e4, -1e4, -np.inf)
_EXAMPLE_PROBABILITIES = (0.5, 0.25, 0.125, 0, 0.1, 1e-3, 1e-7, 1e-12, 1e-30)
# Soft labels are multiples of 1/128, so that they sum to exactly 1 even in bfloat16.
_LABEL_STEPS = 128


def build(
    rng: np.random.Generator,
    count: int,
    classes: int,
    format: Format,
    soft: bool,
    of_probabilities: bool,
) -> tuple[Floats, Floats]:
    """Ordinary rows, one dominant class, ties, huge spreads and offsets, and masked classes."""
    rows, distinct = np.arange(count), min(classes, _DISTINCT)

    def chance(share: float, shape: tuple[int, ...] = (count, 1)) -> np.typing.NDArray[np.bool_]:
        return rng.random(shape) < share

    def sizes(low: float, high: float) -> Floats:
        return np.exp2(rng.uniform(low, high, (count, 1)))

    spread = np.where(chance(0.05), sizes(10, format.emax - 3), sizes(-6, 7))
    values = rng.standard_normal((count, distinct)) * np.where(chance(0.1), 0, spread)
    values = np.where(chance(0.15), np.rint(values), values)
    x = values[:, np.arange(classes) % distinct]
    target = rng.integers(0, classes, count)
    # Usually the labelled class is the one that dominates: a confident, correct prediction.
    leader = np.where(chance(0.75, (count,)), target, rng.integers(0, classes, count))
    x[rows, leader] += np.where(chance(0.6), sizes(0, 10), 0)[:, 0]

    labels = np.zeros((count, classes))
    parts = np.ones((count, 1))
    if soft:
        cuts = np.sort(rng.integers(1, _LABEL_STEPS, (count, min(classes, 4) - 1)), axis=1)
        parts = np.diff(cuts, prepend=0, append=_LABEL_STEPS)[:, ::-1] / _LABEL_STEPS
    labels[rows[:, None], (target[:, None] + np.arange(parts.shape[1])) % classes] = parts

    if of_probabilities:
        x = np.exp(x - x.max(axis=1, keepdims=True))
        x /= x.sum(axis=1, keepdims=True)
        # The entropy of the labels themselves.
        return np.where(chance(0.05), labels, x), labels
    offset = np.where(chance(0.5), sizes(3, 14), sizes(14, format.emax)) * rng.choice(
        [-1, 1], (count, 1)
    )
    x = np.clip(x + np.where(chance(0.2), offset, 0), -format.largest, format.largest)
    masked = chance(0.08) & chance(0.5, (count, distinct))[:, np.arange(classes) % distinct]
    return np.where(masked & (labels == 0), -np.inf, x), labels


def add_examples(x: Floats, labels: Floats, seed: tuple[int, ...], of_probabilities: bool) -> None:
    """Overwrites the first rows with round numbers that Hypothesis combines."""
    from hypothesis import strategies

    values = strategies.sampled_from(
        _EXAMPLE_PROBABILITIES if of_probabilities else _EXAMPLE_LOGITS
    )
    examples = draw_examples(strategies.tuples(*[values] * x.shape[1]), _EXAMPLES, seed)
    for at, example in enumerate(examples[: len(x) // 2]):
        row = np.array(example, float)
        if of_probabilities:
            row[-1] = 1 - row[:-1].sum()
        x[at] = np.where((labels[at] > 0) & np.isinf(row), 0, row)


def nudge(rng: np.random.Generator, x: Floats, format: Format, domain: Interval) -> Floats:
    """Nearby rows, in which equal entries stay equal."""
    count = len(x)
    if domain[0] >= 0:  # probabilities must still sum to 1, to within rounding
        moved = x ** rng.uniform(0.9, 1.1, (count, 1))
        return np.clip(snap(moved / moved.sum(axis=1, keepdims=True), format), *domain)
    reach = np.exp2(rng.uniform(0, format.precision - 3, (count, 1)))
    moves = np.rint(reach * rng.uniform(-1, 1, (count, 2))).astype(np.int64)
    moved = step(x, np.where(x == x.max(axis=1, keepdims=True), moves[:, :1], moves[:, 1:]), format)
    bounded = np.clip(moved, *np.clip(domain, -format.largest, format.largest))
    return np.where(np.isfinite(x), bounded, x)
