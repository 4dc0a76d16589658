"""Searches whole calls of one shape: drawn ones first, then the most harmful of those mutated."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lossprobe.calling.caller import Raised
from lossprobe.errors import Uncaptured
from lossprobe.inputs.stretch import stretched
from lossprobe.inputs.tensors import Generator, shape_of
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import evaluator_for
from lossprobe.scoring.floats import Floats
from lossprobe.scoring.tally import Tally
from lossprobe.workers.quotas import memory_capped

_BLOCK_ENTRIES = 1 << 16
_EXPLORING, _ELITE = 0.8, 32
_LABEL_PATTERNS = 4  # in a block, where each takes a capture of its own
_APPEALS = 24
_SPAN = 1 << 15  # examples a task
_SHARES = (0.55, 0.33, 0.1, 0.02)  # of the examples, from the smallest shape up
LARGE_TURNS = 3
MOST_SMALL_ENTRIES = 1024


@dataclass(frozen=True)
class CallSearch:
    case: Case
    sizes: tuple[tuple[str, int], ...]
    points: int
    seed: tuple[int, ...]

    def run(self) -> Tally:
        evaluator, rng = evaluator_for(self.case, _APPEALS), np.random.default_rng(self.seed)
        signature, sizes = self.case.expected.function.signature, dict(self.sizes)
        generator = Generator(signature, sizes, self.case.expected.format, rng)
        entries = sum(math.prod(shape_of(argument, sizes)) for argument in signature)
        blocks = max(min(self.points // 8, 5), -(-self.points * entries // _BLOCK_ENTRIES), 1)
        count = -(-self.points // blocks)  # equal blocks, so that a library compiles once
        patterns = _LABEL_PATTERNS * self._branches_on_labels(evaluator)
        elite: list[Floats] = []
        for block in range(blocks):
            exploring = block < blocks * _EXPLORING or not elite
            if exploring:
                drawn = generator.draw(count, patterns)
            else:
                parents = np.sort(rng.integers(0, len(elite[0]), count))
                drawn = generator.mutate([array[parents] for array in elite[1:]])
            scored = evaluator.measure(drawn, exploring)
            merged = [scored.errors, *drawn]
            merged = (
                [np.concatenate(pair) for pair in zip(elite, merged, strict=True)]
                if elite
                else merged
            )
            kept = np.argsort(-merged[0], kind="stable")[: patterns or _ELITE]
            elite = [array[kept] for array in merged]
        return evaluator.finish()

    def _branches_on_labels(self, evaluator: Any) -> bool:
        with contextlib.suppress(Raised, Uncaptured, AttributeError):
            formula = evaluator.truth.formulas.for_example(self.case.plain_example(1.0))
            return formula.conditions is not None
        return False


@dataclass(frozen=True)
class LargeCalls:
    """A few examples of real size. One that the candidate has no room for is left out."""

    case: Case
    sizes: tuple[tuple[str, int], ...]
    seed: tuple[int, ...]
    points: int = LARGE_TURNS

    def run(self) -> Tally:
        evaluator, rng, expected = (
            evaluator_for(self.case, 4),
            np.random.default_rng(self.seed),
            self.case.expected,
        )
        for turn in range(self.points):
            block = stretched(
                expected.function.signature, dict(self.sizes), expected.format, rng, turn
            )
            if not turn:
                with memory_capped():
                    if evaluator.call(block)[1]:
                        break
            evaluator.measure(block, fair=False)
        return evaluator.finish()


def searches(case: Case, budget: int, seed: int) -> Iterator[CallSearch | LargeCalls]:
    """The large ones come first, since they take longest."""
    signature = case.expected.function.signature

    def is_small(sizes: Any) -> bool:
        return sum(math.prod(shape_of(one, dict(sizes))) for one in signature) <= MOST_SMALL_ENTRIES

    small = [case.sizes[0], *filter(is_small, case.sizes[1:])][: len(_SHARES)]
    large = [sizes for sizes in case.sizes if sizes not in small] if budget >= 1024 else []
    for at, sizes in enumerate(large):
        yield LargeCalls(case, sizes, (seed, 1, at))
    budget -= LARGE_TURNS * len(large)
    for at, (sizes, share) in reversed([*enumerate(zip(small, _SHARES, strict=False))]):
        entries = sum(math.prod(shape_of(one, dict(sizes))) for one in signature)
        points = int(budget * share / sum(_SHARES[: len(small)]) * min(1, 64 / entries))
        pieces = -(-points // _SPAN)
        for piece in range(pieces):
            yield CallSearch(case, sizes, points // pieces // 5 * 5 or points, (seed, 0, at, piece))
