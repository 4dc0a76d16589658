"""What a candidate accepts in one dtype, found out before any budget is spent on it."""

import contextlib
import dataclasses
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lossprobe.backends.adapter import NO_GRADIENT
from lossprobe.calling import matches
from lossprobe.calling.caller import BadOutput, Raised, Unavailable
from lossprobe.calling.describe import describe_call
from lossprobe.calling.gradients import other_gradient
from lossprobe.calling.observe import outputs_on, typed
from lossprobe.calling.recipes import recipe
from lossprobe.measure.case import Case, Traits
from lossprobe.measure.evaluator import Evaluator, evaluator_for
from lossprobe.scoring import allowances
from lossprobe.scoring.example import Block
from lossprobe.scoring.floats import snap

_LARGEST_GUARD = 1e-3  # any more changes the loss of ordinary predictions
_VMAP_TRIALS = (0.0, 1e-3, 0.3, 0.999, 1, -5, 9, -15, 17, -40, 40, 95, -110, 800)


def _probes(case: Case) -> tuple[matches.Probes, ...]:
    function = case.expected.function
    return matches.probe_sets(function, function.rows)


def _raised_by_all(evaluator: Evaluator, block: Block) -> str | None:
    """The exception, if every one of these inputs raises: then it is the sort that fails."""
    message = None
    for part in (slice(None), *(slice(at, at + 1) for at in range(len(block[0])))):
        try:
            got, raised = evaluator.call([array[part] for array in block])
        except Raised as error:
            message = message or str(error)
        else:
            return raised[0] if len(raised) == len(got) else None
    return message


class Refused(NamedTuple):
    message: str
    on_purpose: bool
    """If not, it is a fault, which the measurement will meet and report."""


@dataclass(frozen=True)
class Refusal:
    """Whether the candidate fails on a whole sort of input: a `dtype`, `soft` labels or `nan`.

    The sort `derivative` is for a dtype in which the value is known to work.
    """

    case: Case
    sort: str

    def run(self) -> Refused | None:
        sets = [probe.softened() if self.sort == "soft" else probe for probe in _probes(self.case)]
        x, z = (
            np.concatenate(column)
            for column in zip(*(probes.arrays() for probes in sets), strict=True)
        )
        try:
            evaluator = evaluator_for(self.case)
            caller = evaluator.caller
        except (Raised, Unavailable) as error:  # it cannot be built, or has no such quantity
            return Refused(str(error), True)
        message = _raised_by_all(
            evaluator, self.case.block(x * (math.nan if self.sort == "nan" else 1), z)
        )
        if message is None:
            return None
        caller, failure = caller, evaluator.caller.failure
        if self.sort != "derivative":
            return Refused(message, failure.refuses(self.sort))
        second = evaluator.expected.quantity == "hess" and not failure.slip
        return Refused(
            message,
            second or failure.lacks_kernel or (caller.uses_sibling and not failure.misspelt),
        )


@dataclass(frozen=True)
class Inspect:
    case: Case

    def run(self) -> Traits:
        evaluator = evaluator_for(self.case)
        caller, probes = evaluator.caller, _probes(self.case)[-1]
        traits = Traits(
            describe_call(caller),
            caller.adapter.compiles,
            caller.adapter.name,
            recipe(caller, self.case.candidate),
        )
        try:
            got, _ = caller(typed(caller, probes))
            observed = outputs_on(caller, probes)
        except Raised as error:
            return dataclasses.replace(traits, lacks_gradient=NO_GRADIENT in str(error))
        gradient = evaluator.expected.quantity == "grad" and evaluator.expected.function.catalogued
        return dataclasses.replace(
            traits,
            output_dtype=got.dtype.name,
            flushes=flushes(evaluator),
            gradient_by_hand=caller.uses_sibling,
            lacks_gradient=bool(
                evaluator.expected.quantity == "grad"
                and evaluator.expected.function.compiled
                and caller.derivatives
                and not observed.any()
            ),
            other_gradient=other_gradient(caller, evaluator.expected, probes, observed)
            if gradient
            else None,
        )


def flushes(evaluator: Evaluator) -> bool:
    """Whether the library, in the candidate's floating-point mode, flushes a product."""
    adapter, format = evaluator.caller.adapter, evaluator.expected.format
    factors = [
        np.full(31, factor).astype(evaluator.dtype) for factor in (format.smallest_normal, 0.25)
    ]
    if adapter.name == "math":
        return bool(evaluator.caller.guarded(lambda: 2.0**-1022 * factors[1].item(0) == 0, 1))

    def multiply() -> Any:
        return adapter.to_numpy(adapter.to_native(factors[0]) * adapter.to_native(factors[1]))

    return not evaluator.caller.guarded(multiply, evaluator.caller.patience).astype(float).all()


@dataclass(frozen=True)
class FindGuard:
    """How far a loss keeps a probability from 0 and 1, read from what it gives at the poles."""

    case: Case

    def run(self) -> float:
        expected, found = self.case.expected, [0.0]
        x, z = np.array([0.0, 1.0]), np.array([1.0, 0.0])
        if expected.function.rows:
            x, z = x[None], z[None]
        for quantity in ("value", "grad")[: 1 + (expected.quantity != "value")]:
            with contextlib.suppress(Raised, Unavailable, BadOutput):
                asked = dataclasses.replace(expected, quantity=quantity)
                evaluator = evaluator_for(dataclasses.replace(self.case, expected=asked))
                got, _ = evaluator.outputs(self.case.block(x, z))
                nats = np.abs(got.ravel()) / allowances.nat(expected)
                found += (np.exp(-nats) if quantity == "value" else 1 / nats).tolist()
        # With a tenth to spare for the rounding of what was read.
        tiny = 1.1 * max(_LARGEST_GUARD, 2.0 ** (1 - expected.format.precision))
        return max(size for size in found if size <= tiny)


@dataclass(frozen=True)
class VmapAgrees:
    """Whether `vmap` gives what single calls give. It may swap a fused kernel for a formula."""

    case: Case

    def run(self) -> bool:
        case, format = self.case, self.case.expected.format
        mapped = dataclasses.replace(case.convention, vmap=True)
        x, z = _probes(case)[0].arrays()
        if x.ndim == 1:
            x, z = np.repeat(_VMAP_TRIALS, 2), np.tile([0.0, 1.0], len(_VMAP_TRIALS))
        elif case.domain[0] < 0:
            x, z = np.concatenate([x, 10 * x, 100 * x]), np.concatenate([z, z, z])
        x = np.clip(snap(x, format), *case.domain)
        try:
            alone, raised = evaluator_for(case).call(case.block(x, z))
            evaluator = evaluator_for(dataclasses.replace(case, convention=mapped))
            together, _ = evaluator.call(case.block(x, z))
        except Raised, BadOutput, NotImplementedError:
            return False
        # Vector and scalar routines of one library may differ in the last place or two.
        close = np.isclose(together, alone, 2.0 ** (3 - format.precision), format.smallest, True)
        return not raised and bool(close.all())
