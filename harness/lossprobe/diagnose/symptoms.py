"""What can be said of a candidate from its outputs alone."""

import math
from collections.abc import Callable

from lossprobe.measure.bracket import find_edge
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.floats import snap
from lossprobe.scoring.tally import Point

_FURTHER = (1.25, 2, 4, 16)
_TAIL = 0.01  # a larger truth is no tail: the value is capped, or the gradient dead


def plateau(
    expected: Expected, point: Point, truth: float, output_at: Callable[[float], float | None]
) -> str | None:
    """Describes the range beyond the witness, if the output is the same all through it."""
    format, of_probabilities = expected.format, expected.function.of_probabilities
    centre = 0.5 if of_probabilities else 0.0
    if not point.example.is_scalar or not math.isfinite(point.position) or point.position == centre:
        return None

    def is_flat(x: float) -> bool:
        return repr(output_at(x)) == repr(point.got)

    end = float(point.position > centre)
    further = [
        end + (point.position - end) / factor if of_probabilities else point.position * factor
        for factor in _FURTHER
    ]
    finite = [x for x in snap(further, format).tolist() if math.isfinite(x)]
    if not all(map(is_flat, [point.position, *finite])) or is_flat(centre):
        return None
    edge = find_edge(centre, point.position, format, 1, lambda xs: int(not is_flat(xs[0])))
    place = f"beyond x = {edge:.3g}"
    if of_probabilities:
        nearness = "at" if edge == end else f"within {abs(edge - end):.1g} of"
        place = f"{nearness} p = {end:g}"
    if not math.isfinite(point.got):
        return f"{point.got} {place}"
    if point.got == 0:
        return f"exactly 0 {place}" + ": the tail is lost" * (abs(truth) < _TAIL)
    if (
        expected.quantity == "value"
        and expected.function.labelled
        and point.label in (0, 1)
        and 1 < point.got < -math.log(format.smallest)
    ):
        floor = f"{math.exp(-point.got):.0e}".replace("e-0", "e-")
        return f"constant at {point.got:.4g} {place}: clipped at about {floor}"
    return f"constant at {point.got:.4g} {place}"
