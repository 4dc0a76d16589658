"""Whether a patched candidate is the same function in exact arithmetic, guards aside."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from lossprobe.calling.caller import Raised
from lossprobe.calling.convention import Candidate
from lossprobe.errors import Uncaptured
from lossprobe.inputs.tensors import Generator
from lossprobe.measure.case import Case
from lossprobe.measure.own.formulas import formulas_for
from lossprobe.measure.speed import timing_inputs
from lossprobe.oracle.program import Balls
from lossprobe.repair.observe import one_call
from lossprobe.scoring.example import Block, Example
from lossprobe.scoring.floats import Floats

_EXAMPLES = 24
_WITHIN = 1e-8  # torch's softplus is itself 2e-9 from the function
_WITHIN_FLOAT32 = 1e-6  # a library may round a constant before it is captured
_WITHIN_GUARD = 1e-3  # what is left of a guard, where it is not in a logarithm


@dataclass(frozen=True)
class Differs:
    """A task that says how the patched candidate differs; empty if it does not."""

    case: Case
    patched: Candidate
    exactly: bool
    """Otherwise only the result's dtype and shape are compared."""
    removes_guard: bool

    def run(self) -> str:
        cases = self.case, replace(self.case, candidate=self.patched)
        try:
            before, after = ([(it.dtype.name, it.shape) for it in one_call(one)] for one in cases)
            # NumPy's bfloat16 is an add-on, which any Python float turns into float32.
            add_on = (self.case.convention.library, self.case.expected.format.name)
            if before != after and add_on != ("numpy", "bfloat16"):
                return f"its result would be {after}, and not {before}"
            return self._in_exact_arithmetic(*cases) if self.exactly else ""
        except (Raised, Uncaptured) as error:
            return f"it could not be shown to be the same function: {error}"

    def _blocks(self) -> Iterator[Block]:
        case, function = self.case, self.case.expected.function
        if not function.whole:
            for label in (0.0, 1.0, 0.25)[: 2 + case.takes_soft]:
                size = _EXAMPLES * (10 if function.rows else 1)
                yield timing_inputs(case, size, False, label)
            return
        rng = np.random.default_rng(0)
        generator = Generator(
            function.signature, dict(case.sizes[:2][-1]), case.expected.format, rng
        )
        yield generator.mild(_EXAMPLES)
        if not self.removes_guard:
            yield generator.draw(_EXAMPLES, extremes=False)

    @staticmethod
    def _truths(case: Case, block: Block) -> Iterator[tuple[int, Balls, bool]]:
        """For each example: its outputs, and whether it lies on a kink."""
        formulas = formulas_for(case)
        examples = (Example.at(block, at) for at in range(len(block[0])))
        inputs: Floats = np.concatenate([*map(formulas.inputs_of, examples)])
        for formula, rows in formulas.groups(block, inputs):
            balls = formulas.program(formula.truth).run(inputs[rows])
            kinked = np.asarray((balls["kinks"].may_be_zero | ~balls["kinks"].valid).any(axis=1))
            yield from ((row, balls["outputs"].at(at), kinked[at]) for at, row in enumerate(rows))

    def _in_exact_arithmetic(self, original: Case, patched: Case) -> str:
        expected, compared = original.expected, 0
        within = _WITHIN if expected.format.bits == 64 else _WITHIN_FLOAT32
        within = _WITHIN_GUARD if self.removes_guard else within
        for block in self._blocks():
            known = {row: rest for row, *rest in self._truths(original, block)}
            for row, new, kinked in self._truths(patched, block):
                old, was_kinked = known.get(row, (None, True))
                if not isinstance(old, Balls) or (
                    expected.quantity != "value" and (kinked or was_kinked)
                ):
                    continue
                with np.errstate(invalid="ignore", over="ignore"):
                    allowed = old.radius + new.radius + within * np.maximum(1, abs(old.head))
                    apart = abs(old.head - new.head) > allowed
                if (old.valid & (apart | (new.radius == np.inf))).any():
                    return f"its {expected.quantity} would be another function"
                compared += bool((old.valid & new.valid).any())
        judged = compared or expected.quantity != "value"  # a gradient may be all kinks
        return "" if judged else "no input had an exact value to compare"
