"""The compiled loops that fuse a function's fast formula with scoring.

Each is compiled when first needed. Array lengths are multiples of `lanes.WIDTH`.
"""

import functools
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from lossprobe.oracle.compiling import Kernel, kernel
from lossprobe.oracle.dual import Dual
from lossprobe.oracle.frame import Column
from lossprobe.oracle.lanes import Lanes
from lossprobe.oracle.rows import Rows
from lossprobe.oracle.scorer import Setting, load_limits, score, sum_terms
from lossprobe.oracle.wide import Wide
from lossprobe.scoring.floats import Floats
from lossprobe.scoring.kinds import Limits
from lossprobe.scoring.target import Target


def settings(target: Target) -> Floats:
    """The first argument of every kernel: the limits, then the function's parameters."""
    return np.array([*target.limits, *(value or 0 for _, value in target.params)], np.float64)


class Formula:
    """A target's fast formula, in the number type that its format needs."""

    def __init__(self, target: Target) -> None:
        self.labelled = target.function.labelled
        self.wide = target.format.bits == 64
        module = import_module(f"lossprobe.oracle.formulas.{target.function.module}")
        self.definition = getattr(module, target.quantity)
        defaults = dict(target.function.params({}))
        # A parameter at its default is left out, so that it costs nothing.
        self.slots = {
            name: len(Limits._fields) + at
            for at, (name, value) in enumerate(target.params)
            if value != defaults[name]
        }
        number = "wide" if self.wide else "plain"
        self.variant = "_".join([target.function.module, target.quantity, number, *self.slots])

    def lift(self, lanes: Any) -> Any:
        return (Wide.of(lanes) if self.wide else lanes).of_input(lanes)

    def bind(self, setting: Setting) -> Callable[..., Any]:
        params = {name: self.lift(setting(slot)) for name, slot in self.slots.items()}
        if self.labelled:
            return functools.partial(self.definition, **params)
        return lambda x, _z: self.definition(x, **params)

    def scorer(self, setting: Setting) -> Callable[[Lanes, Lanes, Lanes], tuple[Lanes, Lanes]]:
        """(x, z, got) -> (error, kind), for an elementwise function."""
        limits, formula = load_limits(setting), self.bind(setting)

        def scored(x: Lanes, z: Lanes, got: Lanes) -> tuple[Lanes, Lanes]:
            inputs = self.lift(x), self.lift(z)
            leverage = functools.partial(_leverage, formula, *inputs) if self.labelled else None
            return score(x, z, got, sum_terms(formula(*inputs)), leverage, limits)

        return scored


def _leverage(formula: Callable[..., Any], x: Any, z: Any) -> Any:
    """z * df/dz."""
    dual = Dual(z, z)
    result = formula(x, dual)
    return sum(
        dual.like(term).slope for term in (result if isinstance(result, tuple) else [result])
    )


def elementwise_kernel(target: Target) -> Kernel:
    """(settings, x, z, got) -> (errors, kinds)."""
    fast = Formula(target)

    def trace(
        settings: Column, xs: Column, zs: Column, gots: Column, errors: Column, kinds: Column
    ) -> None:
        scored = fast.scorer(settings.spread)
        with xs.each() as at:
            error, kind = scored(xs.load(at), zs.load(at), gots.load(at))
            errors.store(at, error)
            kinds.store(at, kind)

    return _once(f"score_{fast.variant}", trace)


def truth_kernel(target: Target) -> Kernel:
    """(settings, x, z) -> (values, magnitudes, leverages), for formats of up to 32 bits."""
    fast = Formula(target)

    def trace(settings: Column, xs: Column, zs: Column, *outputs: Column) -> None:
        formula = fast.bind(settings.spread)
        with xs.each() as at:
            x, z = xs.load(at), zs.load(at)
            results = *sum_terms(formula(x, z)), _leverage(formula, x, z)
            for column, result in zip(outputs, results, strict=True):
                column.store(at, result)

    return _once(f"truth_{fast.variant}", trace)


def rows_kernel(target: Target) -> Kernel:
    """(settings, x, t, each row's telltale input and label, got) -> (errors, kinds).

    x and t are (classes, rows), as are the last three for a gradient.
    """
    fast = Formula(target)

    def trace(settings: Column, xs: Column, labels: Column, *columns: Column) -> None:
        telltales, softness, gots, errors, kinds = columns
        limits, formula = load_limits(settings.spread), fast.bind(settings.spread)
        with telltales.each() as first:
            rows = Rows(xs, labels, first, telltales.size, fast.lift)
            x, z = telltales.load(first), softness.load(first)

            def emit(at: Any, terms: Any) -> None:
                error, kind = score(x, z, gots.load(at), sum_terms(terms), None, limits)
                errors.store(at, error)
                kinds.store(at, kind)

            result = formula(rows)
            if target.quantity == "value":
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
