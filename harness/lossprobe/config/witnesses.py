"""A witness as one line of text, for baselines and stores: `17,1`, `0,1 --batch 150`."""

from typing import NamedTuple

from lossprobe.config import values
from lossprobe_reports import numbers
from lossprobe_reports.model import Witness


class Given(NamedTuple):
    """The values of --at, --layout and --batch."""

    at: tuple[tuple[float, ...], ...]
    layout: tuple[int, int, int] | None = None
    batch: int | None = None


def at_text(witness: Witness, dtype: str) -> str:
    shapes = ("x".join(map(str, shape)) + ":" for shape in witness.arguments.values())
    return ",".join(
        shape * witness.whole
        + numbers.row_text([given] if isinstance(given, str) else given, dtype)
        for shape, given in zip(shapes, witness.inputs, strict=True)
    )


def write(witness: Witness, dtype: str) -> str:
    layout = f" --layout {':'.join(map(str, witness.layout))}" if witness.layout[0] > 1 else ""
    return at_text(witness, dtype) + (f" --batch {witness.batch}" if witness.batch else layout)


def read(text: str) -> Given:
    at, _, extra = text.partition(" --")
    flag, _, value = extra.partition(" ")
    if extra:
        values.one_of("layout", "batch")(flag)
    layout = values.layout(value) if flag == "layout" else None
    return Given(
        values.point(at),
        layout,
        values.whole(1, values.MOST_ITEMS)(value) if flag == "batch" else None,
    )
