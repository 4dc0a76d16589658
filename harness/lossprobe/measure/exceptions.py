"""Gets what outputs can be had from a block on which the candidate raises."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from lossprobe.calling.caller import Raised
from lossprobe.scoring.floats import Array, Floats, Integers
from lossprobe.scoring.kinds import Kind

Call = Callable[[Any], tuple[Floats, dict[int, str]]]

# Enough for about 30 separate edges; past it the exceptions are too scattered to go round.
_MOST_CALLS = 1024
# Parts larger than 1/16 of a block are always split, so that a working range is not skipped.
_PARTS = 16
_FEW = 8


def call_around_exceptions(
    call: Call, x: Floats, barred: Array, shape: tuple[int, ...]
) -> tuple[Floats, Array]:
    """Outputs and states. `call` takes an index into the block.

    A raising block is sorted and halved. A part whose ends and middle each raise alone is taken to
    lie in a raising region: those three become exceptions and the rest stays untested.
    """
    states = barred.view(np.uint8) * np.uint8(Kind.UNTESTED)
    if not barred.any():
        with contextlib.suppress(Raised):
            got, raised = call(slice(None))
            if raised:
                states[list(raised)], got[list(raised)] = Kind.EXCEPTION, np.nan
            return got, states
    got = np.full(shape, np.nan)
    calls = 0

    def mildest(part: Integers) -> int:
        """The one to blame for a whole call: an extreme input would make it a mere hazard."""
        sizes = np.nan_to_num(np.abs(x[part]), nan=np.inf).reshape(len(part), -1).max(axis=1)
        return int(part[sizes.argmin()])

    def answers(part: Integers) -> bool:
        nonlocal calls
        calls += 1
        try:
            got[part], raised = call(part)
        except Raised:
            return False
        if raised:
            states[part[list(raised)]] = Kind.EXCEPTION
        return True

    def sort_out(part: Integers) -> bool:
        """Whether the part raised."""
        if answers(part):
            return False
        landmarks = part[[0, len(part) // 2, -1]]
        if len(part) == 1:
            states[part] = Kind.EXCEPTION
        elif calls > _MOST_CALLS:  # by now, depth first, some exception has been pinned down
            states[part] = Kind.UNTESTED
        elif _FEW < len(part) <= len(x) // _PARTS and not any(map(answers, landmarks[:, None])):
            states[part] = Kind.UNTESTED
            states[landmarks] = Kind.EXCEPTION
        elif not any([sort_out(half) for half in np.array_split(part, 2)]):  # noqa: C419
            states[mildest(part)] = Kind.EXCEPTION  # raised only in company
        return True

    allowed = np.flatnonzero(~barred)
    order = np.argsort(x[allowed] if x.ndim == 1 else np.abs(x[allowed]).max(axis=1), kind="stable")
    if len(allowed) and not sort_out(allowed[order]) and not barred.any():
        states[mildest(allowed)] = Kind.EXCEPTION  # raised only in the first order, or only once
    got[states != Kind.OK] = np.nan
    return got, states
