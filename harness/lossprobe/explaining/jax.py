"""Traces JAX code by interpreting its jaxpr, one primitive at a time."""

from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from lossprobe.candidates.arrays.adapter import Loss, Native
from lossprobe.explaining.meanings import ALIASES, MEANINGS
from lossprobe.explaining.trace import Nodes, Trace, is_float
from lossprobe.scoring.floats import Array
from lossprobe.sources import source_among

_CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint", "remat")

Value = tuple[Any, Nodes]


def run(trace: Trace, loss: Loss, x: Native, z: Native) -> Nodes:
    inputs = [(each, trace.leaves(np.asarray(each), "input")) for each in (x, z)]
    return _interpret(trace, jax.make_jaxpr(loss)(x, z), inputs, None)[0][1]


def _interpret(trace: Trace, program: Any, inputs: list[Value], caller: Any) -> list[Value]:
    jaxpr = getattr(program, "jaxpr", program)
    constants = [(each, trace.leaves(each)) for each in getattr(program, "consts", ())]
    values: dict[Any, Value] = dict(
        zip((*jaxpr.constvars, *jaxpr.invars), (*constants, *inputs), strict=True)
    )

    def read(variable: Any) -> Value:
        if isinstance(variable, Literal):
            return variable.val, trace.leaves(np.asarray(variable.val).astype(variable.aval.dtype))
        return values[variable]

    for equation in jaxpr.eqns:
        arguments, info = [*map(read, equation.invars)], equation.source_info
        frames = info.traceback.frames if info.traceback else ()
        own = {
            "source": source_among((each.file_name, each.line_num) for each in frames),
            "backward": "transpose" in str(info.name_stack),
        }
        # JAX caches the bodies of its own functions, with the line that first called them.
        place = own if caller is None else {key: caller[key] or own[key] for key in own}
        if equation.primitive.name in _CALLS:
            body = equation.params.get("jaxpr") or equation.params["call_jaxpr"]
            is_users = not hasattr(jax.numpy, equation.params.get("name", "").lstrip("_"))
            results = _interpret(trace, body, arguments, caller if is_users else place)
        else:
            outputs = equation.primitive.bind(*(each for each, _ in arguments), **equation.params)
            outputs = outputs if equation.primitive.multiple_results else [outputs]
            results = [
                (each, _record(trace, equation, arguments, np.asarray(each), place))
                for each in outputs
            ]
        values.update(zip(equation.outvars, results, strict=True))
    return [*map(read, jaxpr.outvars)]


def _record(
    trace: Trace, equation: Any, arguments: list[Value], result: Array, place: Any
) -> Nodes:
    name, operands = equation.primitive.name, [nodes for _, nodes in arguments]
    if not is_float(result):
        return trace.leaves(result)
    if name == "select_n" and len(operands) == 3:
        return trace.selection(
            np.asarray(arguments[0][0]), operands[2], operands[1], result, **place
        )
    if name.startswith("reduce_") and name in ALIASES:
        return trace.reduction(name, operands[0], equation.params["axes"], result, **place)
    if name == "integer_pow":
        operands.append(trace.leaves(equation.params["y"]))
    if ALIASES.get(name, name) in MEANINGS:
        return trace.elementwise(name, operands, result, **place)
    return trace.unknown(operands, result, **place)
