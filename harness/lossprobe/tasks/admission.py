"""What a candidate accepts in one dtype, found out before any budget is spent on it."""

import contextlib
import dataclasses
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lossprobe.candidates import matching
from lossprobe.candidates.arrays.adapter import NO_GRADIENT
from lossprobe.candidates.calling import PATIENCE_SECONDS, BadOutput, Raised, Unavailable, load
from lossprobe.candidates.describing import describe_call
from lossprobe.candidates.fingerprints import note_opened_files
from lossprobe.candidates.gradients import other_gradient
from lossprobe.candidates.observing import outputs_on, typed
from lossprobe.candidates.probing import Probe, Probed
from lossprobe.candidates.recipes import recipe
from lossprobe.functions import Function
from lossprobe.scoring import allowances
from lossprobe.scoring.floats import Floats, dtype_of, snap
from lossprobe.scoring.user_reference import describe_reference
from lossprobe.sources import local_modules
from lossprobe.tasks.bench import Bench, recorder
from lossprobe.tasks.subject import Subject
from lossprobe.workers.guard import guard

_LARGEST_GUARD = 1e-3  # any more changes the loss of ordinary predictions
_VMAP_TRIALS = (
    0.0,
    1e-3,
    0.3,
    0.999,
    1.0,
    -5.0,
    9.0,
    -15.0,
    17.0,
    -40.0,
    40.0,
    95.0,
    -110.0,
    800.0,
)


def _probes(subject: Subject) -> tuple[matching.Probes, ...]:
    function = subject.target.function
    return matching.probe_sets(function, function.rows)


def _raised_by_all(bench: Bench, x: Floats, z: Floats) -> str | None:
    """The exception, if every one of these inputs raises: then it is the sort that fails."""
    message = None
    for part in (slice(None), *(slice(at, at + 1) for at in range(len(x)))):
        try:
            _, raised = bench.call(x[part], z[part], bench.padded(len(x[part])))
        except Raised as error:
            message = message or str(error)
            continue
        if len(raised) < len(x[part]):
            return None
        return raised[0]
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

    subject: Subject
    sort: str

    def run(self) -> Refused | None:
        sets = [each.softened() if self.sort == "soft" else each for each in _probes(self.subject)]
        x, z = (
            np.concatenate(each) for each in zip(*(each.arrays() for each in sets), strict=True)
        )
        try:
            bench = Bench(self.subject)
        except (Raised, Unavailable) as error:  # it cannot be built, or has no such quantity
            return Refused(str(error), True)
        message = _raised_by_all(bench, x * (math.nan if self.sort == "nan" else 1), z)
        if message is None:
            return None
        caller, failure = bench.caller, bench.caller.failure
        if self.sort != "derivative":
            return Refused(message, failure.refuses(self.sort))
        second = bench.target.quantity == "hess" and not failure.slip
        return Refused(
            message,
            second or failure.lacks_kernel or (caller.uses_sibling and not failure.misspelt),
        )


@dataclass(frozen=True)
class Traits:
    called: str
    compiles: bool = False
    library: str = "numpy"
    recipe: str = ""
    output_dtype: str | None = None
    flushes: bool = False
    lacks_gradient: bool = False
    other_gradient: str | None = None
    """How its gradient is, on purpose, not the function's."""


@dataclass(frozen=True)
class Inspect:
    subject: Subject

    def run(self) -> Traits:
        bench = Bench(self.subject)
        caller, probes = bench.caller, _probes(self.subject)[-1]
        traits = Traits(
            describe_call(caller),
            caller.adapter.compiles,
            caller.adapter.name,
            recipe(caller, self.subject.candidate),
        )
        try:
            got, _ = caller(*typed(caller, probes))
            observed = outputs_on(caller, probes)
        except Raised as error:
            return dataclasses.replace(traits, lacks_gradient=NO_GRADIENT in str(error))
        gradient = bench.target.quantity == "grad" and bench.target.function.compiled
        return dataclasses.replace(
            traits,
            output_dtype=got.dtype.name,
            flushes=self._flushes(bench),
            lacks_gradient=bool(gradient and caller.derivatives and not observed.any()),
            other_gradient=other_gradient(caller, bench.target, probes, observed)
            if gradient
            else None,
        )

    def _flushes(self, bench: Bench) -> bool:
        """Whether the library, in the candidate's floating-point mode, flushes a product."""
        adapter, format = bench.caller.adapter, bench.target.format
        factors = [np.full(31, each).astype(bench.dtype) for each in (format.smallest_normal, 0.25)]
        if adapter.name == "math":
            return bool(bench.caller.guarded(lambda: 2.0**-1022 * factors[1].item(0) == 0, 1))

        def multiply() -> Any:
            return adapter.to_numpy(adapter.to_native(factors[0]) * adapter.to_native(factors[1]))

        return not bench.caller.guarded(multiply, bench.caller.patience).astype(float).all()


@dataclass(frozen=True)
class FindGuard:
    """How far a loss keeps a probability from 0 and 1, read from what it gives at the poles."""

    subject: Subject

    def run(self) -> float:
        target, found = self.subject.target, [0.0]
        x, z = np.array([0.0, 1.0]), np.array([1.0, 0.0])
        if target.function.rows:
            x, z = x[None], z[None]
        for quantity in ("value", "grad")[: 1 + (target.quantity != "value")]:
            with contextlib.suppress(Raised, Unavailable, BadOutput):
                asked = dataclasses.replace(target, quantity=quantity)
                bench = Bench(dataclasses.replace(self.subject, target=asked))
                got, _ = bench.outputs(x, z, np.zeros(len(x), bool))
                nats = np.abs(got.ravel()) / allowances.nat(target)
                found += (np.exp(-nats) if quantity == "value" else 1 / nats).tolist()
        # With a tenth to spare for the rounding of what was read.
        tiny = 1.1 * max(_LARGEST_GUARD, 2.0 ** (1 - target.format.precision))
        return max(each for each in found if each <= tiny)


@dataclass(frozen=True)
class VmapAgrees:
    """Whether `vmap` gives what single calls give. It may swap a fused kernel for a formula."""

    subject: Subject

    def run(self) -> bool:
        subject, format = self.subject, self.subject.target.format
        mapped = dataclasses.replace(subject.convention, vmap=True)
        x, z = _probes(subject)[0].arrays()
        if x.ndim == 1:
            x, z = np.repeat(_VMAP_TRIALS, 2), np.tile([0.0, 1.0], len(_VMAP_TRIALS))
        elif subject.domain[0] < 0:
            x, z = np.concatenate([x, 10 * x, 100 * x]), np.concatenate([z, z, z])
        x = np.clip(snap(x, format), *subject.domain)
        try:
            alone, raised = Bench(subject).call(x, z, len(x))
            bench = Bench(dataclasses.replace(subject, convention=mapped))
            together, _ = bench.call(x, z, bench.padded(len(x)))
        except (Raised, BadOutput, NotImplementedError):
            return False
        # Vector and scalar routines of one library may differ in the last place or two.
        close = np.isclose(together, alone, 2.0 ** (3 - format.precision), format.smallest, True)
        return not raised and bool(close.all())


@dataclass(frozen=True)
class DescribeReference:
    spec: str

    def run(self) -> Function:
        return guard.run(lambda: describe_reference(self.spec), PATIENCE_SECONDS)


@dataclass(frozen=True)
class WarmUp:
    """Pays the imports on every worker at once; one of them also probes the candidate."""

    probe: Probe
    probes: bool

    def run(self) -> Probed | None:
        if self.probe.fingerprinted:
            note_opened_files()
        load(self.probe.candidate, self.probe.function)
        probed = self.probe.run() if self.probes else None
        empty = np.empty(0)
        recorder().add((empty,) * 5, (1, empty, 1))
        for format in self.probe.formats:
            dtype_of(format)
        return probed


@dataclass(frozen=True)
class HasNoUserCode:
    """Whether a worker holds nothing that could have changed on disk."""

    def run(self) -> bool:
        return not local_modules()
