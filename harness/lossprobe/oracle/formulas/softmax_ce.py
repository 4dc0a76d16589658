from typing import Any

from lossprobe.oracle.number import Number, where
from lossprobe.oracle.rows import Rows


def _rest(rows: Rows, top: Number) -> Any:
    """The sum of exp(x - top), less the 1 of one top class, which would absorb the others."""
    ties = rows.sum(lambda x, _: where((x - top).sign == 0, x.like(1), 0))
    return (ties - 1) + rows.sum(lambda x, _: where((x - top).sign == 0, 0, (x - top).exp()))


def value(rows: Rows) -> Any:
    top = rows.largest_input()
    log_total = _rest(rows, top).log1p()
    return rows.sum(lambda x, label: label * ((top - x) + log_total))


def grad(rows: Rows) -> Any:
    top = rows.largest_input()
    rest, labels = _rest(rows, top), rows.sum(lambda _, label: label)
    share = 1 / (1 + rest)

    def of_class(x: Number, label: Number) -> Any:
        own = (x - top).exp() * share
        others = where((x - top).sign == 0, rest * share, 1 - own)  # else own <= 1/2
        return (labels - label) * own, -(label * others)

    return of_class
