"""Examples of real size, made of a few long runs so that they cost little to evaluate exactly."""

import math

import numpy as np

from lossprobe.catalog.signature import CLASSES, Signature
from lossprobe.inputs.tensors import Generator, Sizes, class_place, normalised
from lossprobe.scoring.floats import Floats, snap
from lossprobe_references.formats import Format

_RUNS = 3


def stretched(
    signature: Signature, sizes: Sizes, format: Format, rng: np.random.Generator, turn: int
) -> list[Floats]:
    """A block of one: a small example, with each entry repeated along the long axes.

    The first turn is ordinary, and the second has all but its last classes masked.
    """
    short = {axis: min(size, _RUNS) for axis, size in sizes.items()}
    generator = Generator(signature, short, format, rng)
    block = generator.mild() if turn < 2 else generator.draw(1, extremes=False)
    lengths = {}
    for axis, size in sizes.items():
        cuts = 1 + np.sort(rng.choice(size - 1, short[axis] - 1, replace=False))
        lengths[axis] = np.diff([0, *cuts, size]).astype(int)
    for at, (argument, array) in enumerate(zip(signature, block, strict=True)):
        if argument.role == "index" and CLASSES in sizes and math.isinf(argument.range[1]):
            labels = np.full(array.shape, short[CLASSES] - 1) if turn == 1 else array.astype(int)
            array = np.where(
                labels < 0, array, (np.cumsum(lengths[CLASSES]) - 1)[np.maximum(labels, 0)]
            )
        if turn == 1 and CLASSES in argument.axes and short[CLASSES] > 1:
            early = np.moveaxis(array, class_place(argument), -1)[..., :-1]
            masks = argument.role == "masked-logits" or (
                argument.role == "logits" and not argument.bounds
            )
            early[...] = -np.inf if masks else 0 if argument.role == "simplex" else early
        for place, axis in enumerate(argument.axes, 1):
            array = array if axis.isdigit() else np.repeat(array, lengths[axis], axis=place)
        block[at] = (
            array if argument.role != "simplex" else snap(normalised(argument, array), format)
        )
    return block
