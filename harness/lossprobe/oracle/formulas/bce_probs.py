from typing import Any

from lossprobe.oracle.number import Number, where


def inverse(p: Any) -> Any:
    """1/p, or the stand-in for infinity at 0."""
    return where(p.sign == 0, p.huge, 1 / p)


def value(p: Number, z: Number) -> Any:
    return -(z * p.log() + (1 - z) * (-p).log1p())


def grad(p: Number, z: Number) -> Any:
    return (1 - z) * inverse(1 - p), -(z * inverse(p))


def hess(p: Number, z: Number) -> Any:
    above, below = inverse(1 - p), inverse(p)
    return (1 - z) * above * above + z * below * below
