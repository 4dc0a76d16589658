"""Memory, loops and branches for kernels that are written over `Lanes`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from lossprobe.oracle.double_double import DoubleDouble
from lossprobe.oracle.lanes import WIDTH, Lanes, Mask, doubles
from lossprobe.oracle.wide import Wide

_INDEX = ir.IntType(64)


@dataclass
class Column:
    """A contiguous array of float64, float32 or uint8, read and written as float64."""

    builder: Any
    data: Any
    element: Any
    size: Any

    def _address(self, at: Any, kind: Any) -> Any:
        offset = _INDEX(at) if isinstance(at, int) else at
        return self.builder.bitcast(self.builder.gep(self.data, [offset]), kind.as_pointer())

    def load(self, at: Any) -> Lanes:
        kind = ir.VectorType(self.element, WIDTH)
        value = self.builder.load(self._address(at, kind), align=1)
        wide = doubles(self.builder)
        return Lanes(self.builder, value if kind == wide else self.builder.fpext(value, wide))

    def store(self, at: Any, lanes: Lanes) -> None:
        kind = ir.VectorType(self.element, WIDTH)
        value = lanes.value if kind == lanes.value.type else self.builder.fptoui(lanes.value, kind)
        self.builder.store(value, self._address(at, kind), align=1)

    def integer(self, at: int) -> Any:
        """One entry of an array of integers."""
        return self.builder.load(self._address(at, self.element))

    def spread(self, at: int) -> Lanes:
        return Lanes.spread(self.builder, self.builder.load(self._address(at, self.element)))

    @contextmanager
    def each(self, stop: Any = None, start: Any = None, stride: Any = None) -> Iterator[Any]:
        """A loop over offsets: by default, every vector of this column."""
        with cgutils.for_range_slice(
            self.builder,
            _INDEX(0) if start is None else start,
            self.size if stop is None else stop,
            _INDEX(WIDTH) if stride is None else stride,
        ) as (at, _):
            yield at


class Variable:
    """A `Lanes` or `Wide` that a loop or branch can change."""

    def __init__(self, initial: Any) -> None:
        parts = _parts(initial)
        self._builder = parts[0].builder
        self._slots = [cgutils.alloca_once(self._builder, part.value.type) for part in parts]
        self.set(initial)

    def set(self, value: Any) -> None:
        for slot, part in zip(self._slots, _parts(value), strict=True):
            self._builder.store(part.value, slot)

    def get(self) -> Any:
        parts = [Lanes(self._builder, self._builder.load(slot)) for slot in self._slots]
        return parts[0] if len(parts) == 1 else Wide(DoubleDouble(*parts[:2]), parts[2])


def _parts(value: Any) -> list[Lanes]:
    return [*value.digits, value.exponent] if isinstance(value, Wide) else [value]


def unless_all(mask: Mask) -> Any:
    """A `with` block that runs when the mask is clear in any lane."""
    return mask.builder.if_then(mask.not_all())
