"""Watches a JAX loss, under `jit` or not. A call reaches the host only if it has no answer."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from lossprobe.backends.readings import Call, Fault, Listener, Range

LIBRARY = "jax"
type Report = Callable[..., None]

# The identity, whose transpose reports the gradient. A custom VJP would forbid forward mode.
_tap = Primitive("lossprobe_tap")
_tap.def_impl(lambda x, *_, report: x)
_tap.def_abstract_eval(lambda x, *_, report: x)
mlir.register_lowering(_tap, lambda _, x, *arrays, report: [x])


def _tangent(primals: Any, tangents: Any, *, report: Report) -> tuple[Any, Any]:
    if type(tangents[0]) is ad.Zero:
        return primals[0], tangents[0]
    return primals[0], _tap.bind(tangents[0], *primals[1:], report=report)


def _transposed(gradient: Any, _: Any, *arrays: Any, report: Report) -> list[Any]:
    if type(gradient) is not ad.Zero:
        report(arrays, [gradient])
    return [gradient, *[None] * len(arrays)]


def _batched(operands: Any, axes: Any, *, report: Report) -> tuple[Any, Any]:
    if axes[0] is None:
        return operands[0], None
    x, *arrays = (
        one if axis is None else jnp.moveaxis(one, axis, 0)
        for one, axis in zip(operands, axes, strict=True)
    )
    mapped = [None if axis is None else 0 for axis in axes[1:]]

    def each(arrays: Sequence[Any], checked: Sequence[Any]) -> None:
        jax.vmap(report, (mapped, 0))([*arrays], checked)

    return _tap.bind(x, *arrays, report=each), 0


ad.primitive_jvps[_tap] = _tangent
ad.primitive_transposes[_tap] = _transposed
batching.primitive_batchers[_tap] = _batched


def register(listener: Listener) -> None:
    """Callbacks hold the listener themselves."""


def rank() -> int | None:
    return jax.process_index() if jax.process_count() > 1 else None


def settle() -> None:
    jax.effects_barrier()


def takes(call: Call) -> bool:
    return any(isinstance(one, jax.Array) for one in call.arguments.values())


def _is_float(value: Any) -> bool:
    return isinstance(value, jax.Array | np.ndarray) and jnp.issubdtype(value.dtype, jnp.floating)


def _floats_in(output: Any) -> list[Any]:
    return [*filter(_is_float, jax.tree.leaves(output))]


def watched(listener: Listener, call: Call) -> Any:
    """The loss's own output."""
    given = {n: one for n, one in call.arguments.items() if isinstance(one, jax.Array | np.ndarray)}
    arrays = [*map(jax.lax.stop_gradient, given.values())]
    # A Python number that `jit` has traced is weakly typed. No tracer may outlive its trace.
    numbers = [n for n, one in given.items() if getattr(one, "weak_type", 0) and not one.ndim]
    others = {
        name: ... if name in given or _has_tracer(one) else one
        for name, one in call.arguments.items()
    }
    reporter = _Reporter(listener, call._replace(arguments=others), [*given], numbers)
    tapped = {
        name: _tap.bind(one, *arrays, report=functools.partial(reporter.check, [name]))
        for name, one in given.items()
        if _is_float(one) and isinstance(one, jax.core.Tracer)
    }
    output = call.on(listener.loss, tapped)
    reporter.measure(arrays)
    reporter.check([], arrays, _floats_in(output))
    return output


def _has_tracer(value: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


class _Reporter:
    """For one traced call."""

    def __init__(
        self, listener: Listener, call: Call, names: list[str], numbers: list[str]
    ) -> None:
        self._listener, self._call, self._names, self._numbers = listener, call, names, numbers

    def measure(self, arrays: Sequence[Any]) -> None:
        named = dict(zip(self._names, arrays, strict=True))
        numbers = {name: named.pop(name) for name in self._numbers}
        ranges = [
            (one.min(initial=np.inf, where=one > -np.inf), one.max(initial=-np.inf))
            for one in filter(_is_float, named.values())
        ]
        names = [name for name, one in named.items() if _is_float(one)]
        jax.debug.callback(functools.partial(self._on_call, names), ranges, numbers)

    def check(self, by: Sequence[str], arrays: Sequence[Any], checked: Sequence[Any]) -> None:
        checked = [*map(jax.lax.stop_gradient, checked)]
        is_bad = ~jnp.array([jnp.isfinite(one).all() for one in checked]).all()

        def report(*operands: Any) -> None:
            is_nan = jnp.array([jnp.isnan(one).any() for one in operands[1]]).any()
            jax.debug.callback(functools.partial(self._on_fault, by), is_bad, is_nan, operands[0])

        operands = [*map(jax.lax.stop_gradient, arrays)], checked
        if isinstance(is_bad, jax.core.Tracer) or any(map(_has_tracer, operands)):
            jax.lax.cond(is_bad, report, lambda *_: None, *operands)
        elif is_bad:
            report(*operands)

    def _on_call(self, names: list[str], ranges: Sequence[Any], numbers: dict[str, Any]) -> None:
        plain = {name: np.asarray(one).item() for name, one in numbers.items()}
        seen = (Range(float(low), float(high), low.dtype.name) for low, high in ranges)
        call = self._call._replace(arguments={**self._call.arguments, **plain})
        self._listener.note_call(LIBRARY, call, dict(zip(names, seen, strict=True)))

    def _on_fault(self, by: Sequence[str], is_bad: Any, is_nan: Any, given: Sequence[Any]) -> None:
        if not is_bad or self._listener.is_done:  # under `vmap`, both branches run
            return
        arrays = {name: np.array(one) for name, one in zip(self._names, given, strict=True)}
        numbers = {name: arrays.pop(name).item() for name in self._numbers}
        call = self._call._replace(arguments={**self._call.arguments, **arrays, **numbers})

        def recurs() -> bool:
            def total(changed: dict[str, Any]) -> Any:
                return sum(one.mean() for one in _floats_in(call.on(self._listener.loss, changed)))

            slopes = jax.grad(total)({name: jnp.asarray(call.arguments[name]) for name in by})
            return not all(jnp.isfinite(one).all() for one in slopes.values())

        # To wait here for more JAX work could block the device for good.
        fault = Fault(LIBRARY, call, arrays, by, bool(is_nan), recurs)
        self._listener.note_fault(fault, waits=False)
