"""Traces JAX code by interpreting its jaxpr, one primitive at a time."""

from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from lossprobe.backends.adapter import Loss, Native
from lossprobe.graph.contractions import contracted
from lossprobe.graph.moves import moved
from lossprobe.graph.operations import ALIASES, MEANINGS
from lossprobe.graph.trace import Nodes, Trace, is_float
from lossprobe.loading.sources import source_among
from lossprobe.scoring.floats import Array

_CALLS = (
    *("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call"),
    *("checkpoint", "remat", "remat2"),
)

Value = tuple[Any, Nodes]


def run(trace: Trace, loss: Loss, *arrays: Native) -> Nodes:
    inputs = [(array, trace.leaves(np.asarray(array), "input")) for array in arrays]
    outside = {"source": None, "backward": False}
    return _interpret(trace, jax.make_jaxpr(loss)(*arrays), inputs, outside)[0][1]


def _interpret(trace: Trace, program: Any, inputs: list[Value], caller: Any) -> list[Value]:
    jaxpr = getattr(program, "jaxpr", program)
    constants = [(constant, trace.leaves(constant)) for constant in getattr(program, "consts", ())]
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
        place = {
            "source": source_among((frame.file_name, frame.line_num) for frame in frames)
            or caller["source"],
            "backward": caller["backward"] or "transpose" in str(info.name_stack),
        }
        results = _evaluate(trace, equation, arguments, place)
        values.update(zip(equation.outvars, results, strict=True))
    return [*map(read, jaxpr.outvars)]


def _evaluate(trace: Trace, equation: Any, arguments: list[Value], place: Any) -> list[Value]:
    primitive, params = equation.primitive, equation.params
    if primitive.name in _CALLS:
        return _interpret(trace, params.get("jaxpr") or params["call_jaxpr"], arguments, place)
    if primitive.name == "cond":
        return _interpret(trace, params["branches"][int(arguments[0][0])], arguments[1:], place)
    if primitive.name == "scan":
        return _scan(trace, params, arguments, place)
    outputs = primitive.bind(*(operand for operand, _ in arguments), **params)
    return [
        (output, _record(trace, equation, arguments, at, np.asarray(output), place))
        for at, output in enumerate(outputs if primitive.multiple_results else [outputs])
    ]


def _scan(trace: Trace, params: Any, arguments: list[Value], place: Any) -> list[Value]:
    fixed, carried = params["num_consts"], params["num_carry"]
    carry, order = arguments[fixed : fixed + carried], -1 if params["reverse"] else 1
    rounds = []
    for at in range(params["length"])[::order]:
        items = [(array[at], nodes[at, ...]) for array, nodes in arguments[fixed + carried :]]
        results = _interpret(trace, params["jaxpr"], [*arguments[:fixed], *carry, *items], place)
        carry = results[:carried]
        rounds.append(results[carried:])
    stacked = (zip(*output, strict=True) for output in zip(*rounds[::order], strict=True))
    return [*carry, *((jax.numpy.stack(array), np.stack(nodes)) for array, nodes in stacked)]


def _record(
    trace: Trace, equation: Any, arguments: list[Value], output: int, result: Array, place: Any
) -> Nodes:
    name, params = equation.primitive.name, equation.params
    if not is_float(result):
        return trace.leaves(result)
    values, operands = (
        [np.asarray(operand) for operand, _ in arguments],
        [nodes for _, nodes in arguments],
    )
    if name == "select_n" and len(operands) == 3:
        return trace.selection(values[0], operands[2], operands[1], result, **place)
    if name.startswith("reduce_") and name in ALIASES:
        return trace.reduction(name, operands[0], params["axes"], result, **place)
    if name == "dot_general":
        return contracted(trace, name, _dot(params["dimension_numbers"]), operands, result, **place)
    if name == "clamp":
        raised = trace.elementwise("maximum", operands[1::-1], np.maximum(*values[:2]), **place)
        return trace.elementwise("minimum", [raised, operands[2]], result, **place)
    if name == "integer_pow":
        operands.append(trace.leaves(params["y"]))
    if ALIASES.get(name, name) in MEANINGS:
        return trace.elementwise(name, operands, result, **place)

    def rerun(stand_ins: list[Array]) -> Any:
        tagged = (
            stand_in.astype(np.float64 if real.itemsize == 8 else np.float32)
            if is_float(real)
            else real
            for stand_in, real in zip(stand_ins, values, strict=True)
        )
        if name == "scatter-add":  # its parameters are tied to one type
            return jax.lax.scatter_add(*tagged, params["dimension_numbers"], mode=params["mode"])
        outputs = equation.primitive.bind(*tagged, **params)
        return outputs[output] if equation.primitive.multiple_results else outputs

    nodes = moved(rerun, operands, result)
    return trace.unknown(name, result, **place) if nodes is None else nodes


def _dot(dimension_numbers: Any) -> Any:
    """`dot_general` as an einsum: batch axes first, then the free axes of each side."""
    (left_summed, right_summed), (left_batch, right_batch) = dimension_numbers

    def contract(left: Array, right: Array) -> Any:
        shared = dict(zip((*right_summed, *right_batch), (*left_summed, *left_batch), strict=True))
        right_axes = [shared.get(at, left.ndim + at) for at in range(right.ndim)]
        free = [at for at in (*range(left.ndim), *right_axes) if at not in shared.values()]
        return np.einsum(left, [*range(left.ndim)], right, right_axes, [*left_batch, *free])

    return contract
