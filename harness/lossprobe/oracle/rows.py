"""Rows of classes for fast formulas. Each lane holds one row, so sums need no shuffles."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from lossprobe.oracle.frame import Column, Variable
from lossprobe.oracle.lanes import maximum
from lossprobe.oracle.number import Number


@dataclass
class Rows:
    """`inputs` and `labels` are stored class by class, `count` rows to a class."""

    inputs: Column
    labels: Column
    first: Any
    count: Any
    lift: Callable[[Any], Any]

    @contextmanager
    def each_class(self) -> Iterator[tuple[Any, Any, Any]]:
        with self.inputs.each(start=self.first, stride=self.count) as at:
            yield at, self.lift(self.inputs.load(at)), self.lift(self.labels.load(at))

    def sum(self, term: Callable[[Number, Number], Any]) -> Any:
        total = Variable(self.lift(self.inputs.spread(0).like(0)))
        with self.each_class() as (_, x, label):
            total.set(total.get() + term(x, label))
        return total.get()

    def largest_input(self) -> Any:
        largest = Variable(self.inputs.load(self.first))
        with self.each_class() as (at, _, _):
            largest.set(maximum(self.inputs.load(at), largest.get()))
        return self.lift(largest.get())
