from typing import Any

from lossprobe.oracle.number import Number, where


def both(x: Number) -> tuple[Any, Any]:
    """sigmoid(x) and sigmoid(-x), from one exponential."""
    tail = (-abs(x)).exp()
    larger = 1 / (1 + tail)
    smaller = tail * larger
    return where(x.sign > 0, larger, smaller), where(x.sign > 0, smaller, larger)


def value(x: Number) -> Any:
    return both(x)[0]


def grad(x: Number) -> Any:
    rising, falling = both(x)
    return rising * falling


def hess(x: Number) -> Any:
    rising, falling = both(x)
    return rising * falling * falling, -(rising * falling * rising)
