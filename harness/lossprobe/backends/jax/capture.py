"""Captures JAX code by interpreting its jaxpr, one primitive at a time."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal

from lossprobe.backends.adapter import Native
from lossprobe.backends.capture import CONSTANT, Capture, Operand, elementwise_name, from_tags, tags
from lossprobe.backends.jax.adapter import enable_x64
from lossprobe.errors import Uncaptured
from lossprobe.graph import compositions
from lossprobe.graph.graph import Ids, Symbol
from lossprobe.loading.sources import Source, source_among
from lossprobe.scoring.floats import Array

_CALLS = (
    *("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call"),
    *("checkpoint", "remat", "remat2"),
)
_FOLDS = {
    "sum": "sum",
    "prod": "product",
    "max": "maximum",
    "min": "minimum",
    "or": "maximum",
    "and": "minimum",
    "logsumexp": "logaddexp",
}
# Those that only move values, with the operands that hold the values. The rest are indices.
_MOVES: dict[str, Any] = {
    **dict.fromkeys(
        (
            *("reshape", "broadcast_in_dim", "squeeze", "expand_dims", "transpose", "slice", "rev"),
            *(
                "concatenate",
                "pad",
                "copy",
                "split",
                "stack",
                "unstack",
                "tile",
                "device_put",
                "name",
            ),
        ),
        range(1 << 20),
    ),
    **{"gather": (0,), "dynamic_slice": (0,), "dynamic_update_slice": (0, 1), "scatter": (0, 2)},
}


class Value(NamedTuple):
    native: Any
    ids: Ids | None = None

    @property
    def operand(self) -> Operand:
        return Operand(np.asarray(self.native), self.ids)


def run(
    capture: Capture,
    call: Callable[..., Sequence[Any]],
    inputs: Sequence[tuple[Native, Ids]],
    lines: bool,
) -> list[Operand]:
    try:
        program = jax.make_jaxpr(call)(*(native for native, _ in inputs))
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise Uncaptured(
            f"JAX cannot trace it, as it could not jit it ({type(error).__name__})"
        ) from None
    values = [Value(*pair) for pair in inputs]
    return [value.operand for value in _Interpreter(capture).run(program, values)]


class _Interpreter:
    def __init__(self, capture: Capture, source: Source = None, backward: bool = False) -> None:
        self._capture, self._source, self._backward = capture, source, backward

    def run(self, program: Any, inputs: Sequence[Value]) -> list[Value]:
        jaxpr, capture = getattr(program, "jaxpr", program), self._capture
        constants = map(Value, getattr(program, "consts", ()))
        values = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*constants, *inputs), strict=True))

        def read(variable: Any) -> Value:
            return Value(variable.val) if isinstance(variable, Literal) else values[variable]

        for equation in jaxpr.eqns:
            info = equation.source_info
            frames = info.traceback.frames if info.traceback else ()
            capture.source = (
                source_among((frame.file_name, frame.line_num) for frame in frames) or self._source
            )
            capture.backward = self._backward or "transpose" in str(info.name_stack)
            inner = _Interpreter(capture, capture.source, capture.backward)
            results = inner._evaluate(equation, [*map(read, equation.invars)])
            values.update(zip(equation.outvars, results, strict=True))
        return [*map(read, jaxpr.outvars)]

    def _evaluate(self, equation: Any, arguments: list[Value]) -> list[Value]:
        primitive, params, capture = equation.primitive, equation.params, self._capture
        if primitive.name in _CALLS:
            return self.run(params.get("jaxpr") or params["call_jaxpr"], arguments)
        if primitive.name == "cond":
            capture.pin(arguments[0].operand)
            return self.run(params["branches"][int(arguments[0].native)], arguments[1:])
        if primitive.name == "scan":
            return self._scan(params, arguments)
        if primitive.name == "while":
            return self._while(params, arguments)
        outputs = primitive.bind(*(value.native for value in arguments), **params)
        outputs = outputs if primitive.multiple_results else [outputs]
        if all(value.ids is None for value in arguments):
            return [*map(Value, outputs)]
        operands = [value.operand for value in arguments]
        if primitive.name in _MOVES:
            return [
                *map(Value, outputs, map(from_tags, self._moved(equation, operands)), strict=True)
            ]
        return [
            Value(
                output, _record(capture, primitive.name, params, operands, np.asarray(output), at)
            )
            for at, output in enumerate(outputs)
        ]

    def _moved(self, equation: Any, operands: list[Operand]) -> list[Any]:
        primitive, params, stand_ins = equation.primitive, equation.params, []
        for at, operand in enumerate(operands):
            if at not in _MOVES[primitive.name]:
                self._capture.pin(operand)
            stand_ins.append(tags(operand) if at in _MOVES[primitive.name] else operand.values)
        shape = equation.outvars[0].aval.shape
        if primitive.name == "broadcast_in_dim":  # the commonest, without a compilation
            new = set(range(len(shape))) - set(params["broadcast_dimensions"])
            return [np.broadcast_to(np.expand_dims(stand_ins[0], (*new,)), shape)]
        if primitive.name == "squeeze" or (
            primitive.name == "reshape" and not params["dimensions"]
        ):
            return [stand_ins[0].reshape(shape)]
        with enable_x64(True):
            if primitive.name == "scatter":  # its parameters are tied to one type
                return [
                    jax.lax.scatter(*stand_ins, params["dimension_numbers"], mode=params["mode"])
                ]
            moved = primitive.bind(*stand_ins, **params)
            return [*moved] if primitive.multiple_results else [moved]

    def _scan(self, params: Any, arguments: list[Value]) -> list[Value]:
        if "ft_in" in params:  # from JAX 0.12
            fixed, carried, _ = map(len, params["ft_in"].unpack())
        else:
            fixed, carried = params["num_consts"], params["num_carry"]
        carry, order, rounds = (
            arguments[fixed : fixed + carried],
            -1 if params["reverse"] else 1,
            [],
        )
        for at in range(params["length"])[::order]:
            items = [
                Value(native[at], None if ids is None else ids[at, ...])
                for native, ids in arguments[fixed + carried :]
            ]
            results = self.run(params["jaxpr"], [*arguments[:fixed], *carry, *items])
            carry = results[:carried]
            rounds.append(results[carried:])

        def stacked(parts: Sequence[Value]) -> Value:
            ids = [
                np.full(np.shape(native), CONSTANT, np.int32) if ids is None else ids
                for native, ids in parts
            ]
            return Value(jax.numpy.stack([part.native for part in parts]), np.stack(ids))

        return [*carry, *map(stacked, zip(*rounds[::order], strict=True))]

    def _while(self, params: Any, arguments: list[Value]) -> list[Value]:
        tested, fixed = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
        carry = arguments[fixed:]
        while True:
            (goes_on,) = self.run(params["cond_jaxpr"], [*arguments[:tested], *carry])
            self._capture.pin(goes_on.operand)
            if not goes_on.native:
                return carry
            carry = self.run(params["body_jaxpr"], [*arguments[tested:fixed], *carry])


def _record(
    capture: Capture, name: str, params: Any, operands: list[Operand], result: Array, output: int
) -> Ids | None:
    graph, first = capture.graph, operands[0]

    def step(build: Callable[..., Symbol], kernel: str = "") -> Ids | None:
        return capture.record(build, operands, result, kernel)

    if name == "convert_element_type":
        return capture.cast(first, result)
    if name == "select_n" and len(operands) == 3:
        return capture.apply("where", [first, operands[2], operands[1]], result)
    if name == "clamp":
        raised = np.maximum(first.values, operands[1].values)
        lower = Operand(raised, capture.apply("maximum", operands[1::-1], raised))
        return capture.apply("minimum", [lower, operands[2]], result)
    if name == "integer_pow":
        return capture.apply("power", [first, Operand(np.asarray(params["y"]))], result)
    if name == "div" and result.dtype.kind in "iu":
        return step(lambda a, b: compositions.ELEMENTWISE["trunc"](graph, a / b))
    if name == "round" and not params["rounding_method"]:
        return step(lambda x: graph.sign(x) * graph.floor(graph.abs(x) + 0.5))
    if name.startswith("reduce_") and name[7:] in _FOLDS:
        return step(lambda x: compositions.reduce(_FOLDS[name[7:]], x, params["axes"]))
    if name.startswith("cum") and name[3:] in _FOLDS:

        def turn(x: Symbol) -> Symbol:
            return x.moved(np.flip, params["axis"]) if params["reverse"] else x

        return step(
            lambda x: turn(compositions.accumulate(_FOLDS[name[3:]], turn(x), params["axis"])), name
        )
    if name in ("argmax", "argmin"):
        return step(lambda x: compositions.first_extreme(x, params["axes"][0], name == "argmax"))
    if name == "top_k":
        axis, places = params.get("axis", -1), np.arange(params["k"])
        return step(
            lambda x: compositions.sort(x, axis, True)[output].moved(np.take, places, axis), name
        )
    if name == "sort" and params["num_keys"] == 1:
        axis = params["dimension"]
        counts = np.moveaxis(operands[output].values, axis, -1) == np.arange(result.shape[axis])
        if not output or (operands[output].ids is None and counts.all()):
            return step(lambda x, *_: compositions.sort(x, axis)[min(output, 1)], name)
    if name == "dot_general":
        return step(lambda a, b: _dot(a, b, params["dimension_numbers"]), name)
    if name == "scatter-add":
        capture.pin(operands[1])
        targets = _targets(operands, params)
        return step(lambda base, _, terms: compositions.scatter_add(base, targets, terms), name)
    if ours := elementwise_name(name, result):
        return capture.apply(ours, operands, result)
    return capture.unknown(name, operands, result)


def _dot(left: Symbol, right: Symbol, dimension_numbers: Any) -> Symbol:
    """Batch axes first, then the free axes of each side."""
    (left_summed, right_summed), (left_batch, right_batch) = dimension_numbers
    shared = dict(zip((*right_summed, *right_batch), (*left_summed, *left_batch), strict=True))
    axes = (
        [*range(left.ids.ndim)],
        [shared.get(at, left.ids.ndim + at) for at in range(right.ids.ndim)],
    )
    free = [at for at in (*axes[0], *axes[1]) if at not in shared.values()]
    return compositions.contract([left, right], axes, [*left_batch, *free])


def _targets(operands: list[Operand], params: Any) -> Array:
    """The flat place to which each term of a scatter is added, read off its transpose."""
    base, indices, terms = (operand.values for operand in operands)

    def scatter(terms: Any) -> Any:
        zeros = np.zeros(base.shape)
        return jax.lax.scatter_add(
            zeros, indices, terms, params["dimension_numbers"], mode=params["mode"]
        )

    with enable_x64(True):
        places = np.arange(1.0, base.size + 1).reshape(base.shape)
        return np.asarray(jax.vjp(scatter, np.zeros(terms.shape))[1](places)[0] - 1, int)
