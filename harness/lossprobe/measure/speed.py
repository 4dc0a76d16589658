"""The candidate's own speed, measured while nothing else runs."""

import statistics
import time
from dataclasses import dataclass, replace

import numpy as np

from lossprobe.calling.caller import Raised
from lossprobe.inputs.tensors import Generator
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import BLOCK, LENGTHS, Evaluator, evaluator_for
from lossprobe.scoring.example import Block
from lossprobe.scoring.floats import snap
from lossprobe_reports.model import Timing

_SECONDS = 0.003  # for each cell of the table, past the minimum of calls
_FEWEST_CALLS = 3
_CLASSES = 10


@dataclass(frozen=True)
class Time:
    case: Case
    label: float
    largest: int

    def run(self) -> list[Timing]:
        evaluator = evaluator_for(self.case)
        calls = 32 if evaluator.caller.adapter.compiles else 256  # a framework's take milliseconds
        large = min(
            calls if self.case.convention.looped else BLOCK,
            evaluator.padded(min(self.largest, BLOCK)),
        )
        sizes = min(LENGTHS[1], large), large
        if self.case.expected.function.whole:  # in calls, which only vmap takes many of
            sizes = 1, min(256, self.largest) if self.case.convention.vmap else 1
        timings = []
        for inputs in ("ordinary", "extreme"):
            for size in dict.fromkeys(sizes):
                block = timing_inputs(self.case, size, inputs == "extreme", self.label)
                if self.case.off_limits(x := block[0], np.zeros(x.shape)).any():
                    continue
                try:
                    seconds = _repeat(evaluator, block)
                except Raised:
                    continue
                times = [1e9 * one / x.size for one in seconds]
                timings.append(Timing(inputs, x.size, min(times), statistics.median(times)))
        return timings


@dataclass(frozen=True)
class Race:
    """A task: the seconds of each case's call on the same inputs, taken in turns."""

    cases: tuple[Case, ...]

    def run(self) -> list[float]:
        first = self.cases[0]
        if first.expected.function.whole:  # at a real size, if it has one
            block = timing_inputs(replace(first, sizes=first.sizes[-1:]), 1, False, 1.0)
        else:
            block = timing_inputs(first, 256 if first.convention.looped else BLOCK, False, 1.0)
        evaluators = [*map(evaluator_for, self.cases)]
        turns = [[min(_repeat(one, block)) for one in evaluators] for _ in range(_FEWEST_CALLS)]
        return [*map(min, zip(*turns, strict=True))]


def usual_speed(timings: list[Timing]) -> float | None:
    """On the largest batch of ordinary inputs."""
    ordinary = [timing.ns_per_element for timing in timings if timing.inputs == "ordinary"]
    return ordinary[-1] if ordinary else None


def timing_inputs(case: Case, size: int, extreme: bool, label: float) -> Block:
    """Ordinary logits are normal with deviation 3; extreme ones run from 16 to 1,024."""
    function, rng = case.expected.function, np.random.default_rng(0)
    if function.whole:
        generator = Generator(
            function.signature, dict(case.sizes[:2][-1]), case.expected.format, rng
        )
        return generator.draw(size, extremes=False) if extreme else generator.mild(size)
    shape = (max(size // _CLASSES, 1), _CLASSES) if function.rows else (size,)
    x = 3 * rng.standard_normal(shape)
    if extreme:
        x = np.copysign(np.exp2(rng.uniform(4, 10, shape)), x)
    if function.of_probabilities:
        x = 1 / (1 + np.exp(-x))
    z = (
        np.eye(_CLASSES)[rng.integers(0, _CLASSES, len(x))]
        if function.rows
        else np.full(shape, label)
    )
    return case.block(np.clip(snap(x, case.expected.format), *case.domain), z)


def caller_types(evaluator: Evaluator, block: Block) -> Block:
    return (
        block
        if evaluator.expected.function.whole
        else [array.astype(evaluator.dtype) for array in block]
    )


def _repeat(evaluator: Evaluator, block: Block) -> list[float]:
    """Not `timeit`: a candidate may overwrite its inputs, so each call needs untimed copies."""
    caller, typed = evaluator.caller, caller_types(evaluator, block)

    def on_natives() -> float:
        natives = caller.natives([array.copy() for array in typed])
        caller.adapter.wait(natives[0])
        start = time.perf_counter()
        caller.adapter.wait(caller.loss(*natives))
        return time.perf_counter() - start

    def once() -> float:
        if not (caller.convention.looped or caller.convention.signature):
            return float(caller.guarded(on_natives, caller.patience))
        copies, start = [array.copy() for array in typed], time.perf_counter()
        caller(copies)
        return time.perf_counter() - start

    once()  # warms caches, and compiles
    seconds: list[float] = []
    deadline = time.perf_counter() + _SECONDS
    while len(seconds) < _FEWEST_CALLS or time.perf_counter() < deadline:
        seconds.append(once())
    return seconds
