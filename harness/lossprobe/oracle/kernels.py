"""The compiled loops that fuse a function's fast formula with scoring.

Each is compiled when first needed. Array lengths are multiples of `lanes.WIDTH`.
"""

import functools
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from lossprobe.oracle.dual import Dual
from lossprobe.oracle.frame import Column
from lossprobe.oracle.jit import Kernel, kernel
from lossprobe.oracle.lanes import Lanes
from lossprobe.oracle.number import where
from lossprobe.oracle.rows import Rows
from lossprobe.oracle.scorer import Setting, load_limits, score, sum_terms
from lossprobe.oracle.wide import Wide
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.floats import Floats
from lossprobe.scoring.kinds import Limits

_SCALE = len(Limits._fields)


def settings(expected: Expected) -> Floats:
    """The first argument of every kernel: the limits, the scale, then the function's parameters."""
    params = (value or 0 for _, value in expected.params)
    return np.array([*expected.limits, expected.scale, *params], np.float64)


class Formula:
    """A function's fast formula, in the number type that its format needs."""

    def __init__(self, expected: Expected) -> None:
        self.labelled = expected.function.labelled
        self.wide = expected.format.bits == 64
        module = import_module(f"lossprobe.oracle.formulas.{expected.function.module}")
        self.definition = getattr(module, expected.quantity)
        defaults = dict(expected.function.params({}))
        # A parameter at its default is left out, so that it costs nothing.
        self.slots = {
            name: _SCALE + 1 + at
            for at, (name, value) in enumerate(expected.params)
            if value != defaults[name]
        }
        self.scaled = expected.scale != 1
        number = ("wide" if self.wide else "plain") + "_scaled" * self.scaled
        self.variant = "_".join([expected.function.module, expected.quantity, number, *self.slots])

    def lift(self, lanes: Any) -> Any:
        return (Wide.of(lanes) if self.wide else lanes).of_input(lanes)

    def bind(self, setting: Setting) -> Callable[..., Any]:
        params = {name: self.lift(setting(slot)) for name, slot in self.slots.items()}
        if self.labelled:
            return functools.partial(self.definition, **params)
        return lambda x, _z: self.definition(x, **params)

    def truth(self, setting: Setting, terms: Any) -> tuple[Any, Any]:
        """The value and magnitude, at the candidate's scale, of what a formula returned."""
        value, magnitude = sum_terms(terms)
        if not self.scaled:
            return value, magnitude
        scale = self.lift(setting(_SCALE))
        return value * scale, magnitude * scale

    def allowance(self, setting: Setting, x: Lanes, z: Lanes) -> Any:
        """`allowances.of_item`, by running the formula on dual numbers."""
        limits, formula = load_limits(setting), self.bind(setting)
        half_ulp, at = (-limits.precision).power_of_two(), (self.lift(x), self.lift(z))

        def moved(*inputs: Any) -> Any:
            dual = next(given for given in inputs if isinstance(given, Dual))
            total = dual.like(sum_terms(formula(*inputs))[0])
            return self.truth(setting, total.slope)[1]

        rounding = self.lift(abs(x).at_least(limits.smallest_normal)) * half_ulp
        total = where((x == 0) | (x == 1), 0, moved(Dual(at[0], rounding), at[1]))
        if self.labelled:
            by_label = moved(at[0], Dual(at[1], self.lift(2 * half_ulp)))
            total = total + where((z > 0) & (z < 1), by_label, 0)
        return total

    def scorer(self, setting: Setting) -> Callable[[Lanes, Lanes, Lanes], tuple[Lanes, Lanes]]:
        """(x, z, got) -> (error, kind), for an elementwise function."""
        limits, formula = load_limits(setting), self.bind(setting)

        def scored(x: Lanes, z: Lanes, got: Lanes) -> tuple[Lanes, Lanes]:
            truth = self.truth(setting, formula(self.lift(x), self.lift(z)))
            return score(x, z, got, truth, lambda: self.allowance(setting, x, z), limits)

        return scored


def elementwise_kernel(expected: Expected) -> Kernel:
    """(settings, x, z, got) -> (errors, kinds)."""
    fast = Formula(expected)

    def trace(
        settings: Column, xs: Column, zs: Column, gots: Column, errors: Column, kinds: Column
    ) -> None:
        scored = fast.scorer(settings.spread)
        with xs.each() as at:
            error, kind = scored(xs.load(at), zs.load(at), gots.load(at))
            errors.store(at, error)
            kinds.store(at, kind)

    return _once(f"score_{fast.variant}", trace)


def truth_kernel(expected: Expected) -> Kernel:
    """(settings, x, z) -> (values, magnitudes, allowances), for formats of up to 32 bits."""
    fast = Formula(expected)

    def trace(settings: Column, xs: Column, zs: Column, *outputs: Column) -> None:
        formula = fast.bind(settings.spread)
        with xs.each() as at:
            x, z = xs.load(at), zs.load(at)
            truth = fast.truth(settings.spread, formula(x, z))
            results = *truth, fast.allowance(settings.spread, x, z)
            for column, result in zip(outputs, results, strict=True):
                column.store(at, result)

    return _once(f"truth_{fast.variant}", trace)


def rows_kernel(expected: Expected) -> Kernel:
    """(settings, x, t, each row's telltale, label and pole, allowance, got) -> (errors, kinds).

    x and t are (classes, rows), as are the last four for a gradient.
    """
    fast = Formula(expected)

    def trace(settings: Column, xs: Column, labels: Column, *columns: Column) -> None:
        telltales, softness, poles, allowances, gots, errors, kinds = columns
        limits, formula = load_limits(settings.spread), fast.bind(settings.spread)
        with telltales.each() as first:
            rows = Rows(xs, labels, first, telltales.size, fast.lift)
            x, z = telltales.load(first), softness.load(first)

            def emit(at: Any, terms: Any) -> None:
                truth, got = fast.truth(settings.spread, terms), gots.load(at)
                allowance = functools.partial(allowances.load, at)
                error, kind = score(x, z, got, truth, allowance, limits, poles.load(first))
                errors.store(at, error)
                kinds.store(at, kind)

            result = formula(rows)
            if expected.quantity == "value":
                emit(first, result)
            else:
                with rows.each_class() as (at, entry, label):
                    emit(at, result(entry, label))

    return _once(f"rows_{fast.variant}", trace)


_compiled: dict[str, Kernel] = {}


def _once(variant: str, trace: Callable[..., None]) -> Kernel:
    if variant not in _compiled:
        _compiled[variant] = kernel(trace, variant)
    return _compiled[variant]
