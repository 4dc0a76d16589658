"""Wide rows of logits, cut down to the classes that decide a softmax cross-entropy."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lossprobe.inputs.archives import Context, write_call
from lossprobe.scoring.floats import Array

_CLASSES = 8
_MOST_ROWS = 1 << 12


def _rows(logits: Array, labels: Array, most: int) -> Iterator[tuple[Array, int]]:
    """From all over the batch, each with its class. Ignored rows are left out."""
    dense = labels.shape == logits.shape
    if not dense and labels.shape != logits.shape[:-1] and logits.ndim > 2:
        logits = np.moveaxis(logits, 1, -1)
    if logits.ndim < 2 or not (dense or labels.shape == logits.shape[:-1]):
        return
    count = logits.size // logits.shape[-1]
    for flat in range(0, count, -(-count // most)):
        at = np.unravel_index(flat, logits.shape[:-1])
        label = labels[at].argmax() if dense else labels[at]
        if 0 <= label < logits.shape[-1]:
            yield logits[at], int(label)


def is_cross_entropy(loss: float, logits: Array, labels: Array) -> bool:
    """Whether a true loss is the plain mean or sum of these rows', so that it has no slip."""
    losses = []
    for row, label in _rows(logits, labels, 16 * _MOST_ROWS):
        with np.errstate(all="ignore"):
            shifted = row.astype(np.float64) - float(row.max())
            losses.append(float(np.log(np.exp(shifted).sum()) - shifted[label]))
    return any(math.isclose(loss * count, sum(losses)) for count in (1, len(losses) or 1))


def write_leading(path: Path, logits: Array, labels: Array) -> bool:
    """Rows with their label's class and their largest ones. False if there are no such rows."""
    rows, indices = [], []
    for row, label in _rows(logits, labels, _MOST_ROWS):
        size = min(_CLASSES, len(row))
        largest = np.argpartition(row.astype(np.float64), -size)[-size:]
        kept = np.sort([label, *largest[largest != label][1 - size :]])
        rows.append(row[kept])
        indices.append(np.searchsorted(kept, label))
    if rows:
        write_call(path, {"logits": np.array(rows), "labels": np.array(indices)}, Context())
    return bool(rows)
