from typing import Any

from lossprobe.oracle.formulas.bce_probs import inverse
from lossprobe.oracle.number import Number
from lossprobe.oracle.rows import Rows


def _in_base(nats: Number, base: Number | None) -> Any:
    return nats if base is None else nats / base.log()


def value(rows: Rows, base: Number | None = None) -> Any:
    return _in_base(-rows.sum(lambda y, label: label * y.log()), base)


def grad(_rows: Rows, base: Number | None = None) -> Any:
    return lambda y, label: _in_base(-(label * inverse(y)), base)
