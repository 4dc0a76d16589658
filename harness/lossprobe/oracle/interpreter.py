"""Runs a list of instructions on balls, with an example in each lane.

It is compiled once for all formulas: compiling each would take longer than running it.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import register_jitable

from lossprobe.graph.operations import INFINITY_BITS
from lossprobe.oracle import ball
from lossprobe.oracle.ball import Ball
from lossprobe.oracle.frame import Column, Variable, unless_all
from lossprobe.oracle.jit import Kernel, jit, vectorise
from lossprobe.oracle.lanes import WIDTH
from lossprobe.oracle.number import where

_ARITHMETIC: dict[str, Callable[..., Ball]] = {
    "add": ball.add,
    "subtract": ball.subtract,
    "multiply": ball.multiply,
    "divide": ball.divide,
    "sqrt": ball.sqrt,
    "exp": ball.exp,
    "log": ball.log,
}
VECTOR = (*_ARITHMETIC, "negative", "chain", "case", "load", "export")
SCALAR = ("floor", "sin", "cos", "arctan", "short_erf", "short_erfc")
"""These take an exported ball and use the C library. Their results must be loaded."""
INSTRUCTIONS = (*VECTOR, *SCALAR)
OPERATION, RESULT, ROUNDED, ARGUMENTS, FIELDS = 0, 1, 2, 3, 7
_FLOOR, _SIN, _COS, _ARCTAN, _ERF, _ERFC = range(len(VECTOR), len(INSTRUCTIONS))
_LIBM_ERROR = 2.0**-49  # 8 ULP; glibc lists at most 5 for these


def _trace_step(instruction: Column, memory: Column, rounding: Column) -> None:
    builder = memory.builder
    fields = [instruction.integer(at) for at in range(FIELDS)]

    def places(field: int) -> list[Any]:
        first = builder.mul(fields[field], fields[field].type(4 * WIDTH))
        return [builder.add(first, first.type(part * WIDTH)) for part in range(4)]

    def read(argument: int) -> Ball:
        return Ball(*map(memory.load, places(ARGUMENTS + argument)))

    def write(result: Ball) -> None:
        for place, part in zip(places(RESULT), result, strict=True):
            memory.store(place, part)

    def when(*names: str) -> Any:
        tests = (fields[OPERATION].type(INSTRUCTIONS.index(name)) for name in names)
        matches = (builder.icmp_signed("==", fields[OPERATION], test) for test in tests)
        return builder.if_then(functools.reduce(builder.or_, matches))

    def arithmetic(operation: Callable[..., Ball]) -> Ball:
        arguments = [read(at) for at in range(operation.__code__.co_argcount)]
        result = operation(*arguments)
        radius = result.radius
        for argument in arguments:
            radius = where(argument.radius < math.inf, radius, math.nan)
        for argument in arguments:
            radius = where(argument.radius == math.inf, math.inf, radius)
        return result._replace(radius=radius).normalised()

    for name, operation in _ARITHMETIC.items():
        with when(name, *["chain"] * (name == "multiply")):
            write(arithmetic(operation))
    with when("chain"):
        product, a, b = Ball(*map(memory.load, places(RESULT))), read(0), read(1)
        write(product.unless(a.is_zero, a).unless(b.is_zero, b))
    with when("negative"):
        write(ball.negative(read(0)))
    with when("case"):
        x, *choices = map(read, range(4))
        chosen = [Variable(part) for part in ball.choose(x, *choices)]
        with unless_all(ball.has_sign(x)):
            either = (
                ball.hull(*choices)
                .normalised()
                .unless((x.radius == math.inf) | (x.radius != x.radius), x)
            )
            settled = either.unless(ball.has_sign(x), Ball(*(part.get() for part in chosen)))
            for part, value in zip(chosen, settled, strict=True):
                part.set(value)
        write(Ball(*(part.get() for part in chosen)))
    with when("load"):
        write(read(0).normalised())
    with when("export"):
        write(read(0).exported())
    rounds = builder.icmp_signed("!=", fields[ROUNDED], fields[ROUNDED].type(0))
    with builder.if_then(rounds):
        result = Ball(*map(memory.load, places(RESULT)))
        write(result._replace(radius=abs(result.head).fma(rounding.spread(0), result.radius)))


@register_jitable  # type: ignore[untyped-decorator]
def _from_library(operation: int, head: float, tail: float, radius: float) -> tuple[float, float]:
    """The function of the head, and a bound from its steepest slope over the ball."""
    reach = radius + abs(tail)
    if not (radius < np.inf and abs(head) < np.inf):
        return 0.0, np.inf if radius == np.inf else np.nan
    if operation == _FLOOR:
        whole = np.floor(head) - (head == np.floor(head) and tail < 0)
        margin = min(head - whole + tail, whole + 1 - head - tail)
        return whole, 0.0 if (radius < margin or not radius) and abs(tail) < 1 else reach + 1
    nearest, slope = max(abs(head) - reach, 0.0), 1.0
    if operation == _SIN:
        value = math.sin(head)
    elif operation == _COS:
        value = math.cos(head)
    elif operation == _ARCTAN:
        value, slope = math.atan(head), 1 / (1 + nearest * nearest)
    else:
        value = math.erf(head) if operation == _ERF else math.erfc(head)
        slope = 1.13 * math.exp(-nearest * nearest)
    return value, slope * reach + _LIBM_ERROR * abs(value)


step: Any = None  # the compiled variant has its own


def _run(
    code: Any,
    memory: Any,
    inputs: Any,
    heads: Any,
    tails: Any,
    outputs: Any,
    balls: Any,
    rounding: Any,
) -> None:
    """`memory` is (balls, 4, lanes). `heads` and `tails` are (examples, inputs)."""
    flat = memory.reshape(-1)
    for first in range(0, len(heads), WIDTH):
        for at in range(len(inputs)):
            for lane in range(WIDTH):
                example = min(first + lane, len(heads) - 1)
                head, infinite = heads[example, at], np.isinf(heads[example, at])
                memory[inputs[at], 0, lane] = np.sign(head) if infinite else head
                memory[inputs[at], 1, lane] = 0.0 if infinite else tails[example, at]
                memory[inputs[at], 2, lane] = 0.0 if head == head else np.nan
                memory[inputs[at], 3, lane] = INFINITY_BITS if infinite else 0
        for at in range(len(code)):
            if code[at, OPERATION] < _FLOOR:
                step((code[at], flat, rounding))
                continue
            given, result = code[at, ARGUMENTS], code[at, RESULT]
            for lane in range(WIDTH):
                parts = memory[given, 0, lane], memory[given, 1, lane], memory[given, 2, lane]
                value, radius = _from_library(code[at, OPERATION], *parts)
                memory[result, 0, lane], memory[result, 2, lane] = value, radius
                memory[result, 1, lane] = memory[result, 3, lane] = 0.0
        for lane in range(min(WIDTH, len(heads) - first)):
            for at in range(len(outputs)):
                for part in range(3):
                    balls[part, first + lane, at] = memory[outputs[at], part, lane]


@functools.cache
def interpreter() -> Kernel:
    return jit(_run, "balls", step=vectorise(_trace_step))
