"""What a candidate accepts in one dtype, found out before any budget is spent on it."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lossprobe.candidates import matching
from lossprobe.candidates.calling import PATIENCE_SECONDS, BadOutput, Raised, Unavailable, load
from lossprobe.candidates.describing import describe_call
from lossprobe.candidates.identifying import RECOGNISED, tolerance
from lossprobe.candidates.observing import outputs_on, typed
from lossprobe.candidates.probing import Probe, Probed
from lossprobe.candidates.recipes import recipe
from lossprobe.functions import Function
from lossprobe.scoring.floats import Floats, dtype_of, snap
from lossprobe.scoring.user_reference import describe_reference
from lossprobe.tasks.bench import Bench, recorder
from lossprobe.tasks.subject import Subject
from lossprobe.workers.guard import guard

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


def _refusal(bench: Bench, x: Floats, z: Floats) -> str | None:
    """The exception, if every one of these inputs raises: then it is the sort that is refused."""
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


@dataclass(frozen=True)
class Refusal:
    """Why the candidate refuses a sort of input ("moderate", "soft" or "nan"), or None."""

    subject: Subject
    sort: str

    def run(self) -> str | None:
        sets = [each.softened() if self.sort == "soft" else each for each in _probes(self.subject)]
        x, z = (
            np.concatenate(each) for each in zip(*(each.arrays() for each in sets), strict=True)
        )
        try:
            return _refusal(Bench(self.subject), x * (math.nan if self.sort == "nan" else 1), z)
        except (Raised, Unavailable) as error:
            return str(error)


@dataclass(frozen=True)
class Traits:
    called: str
    compiles: bool = False
    library: str = "numpy"
    recipe: str = ""
    output_dtype: str | None = None
    flushes: bool = False
    by_default: bool = True
    """False for a `gradient` method that does not look like this function's."""


@dataclass(frozen=True)
class Inspect:
    subject: Subject

    def run(self) -> Traits:
        bench, target = Bench(self.subject), self.subject.target
        caller, probes = bench.caller, _probes(self.subject)[-1]
        traits = Traits(
            describe_call(caller),
            caller.adapter.compiles,
            caller.adapter.name,
            recipe(caller, self.subject.candidate),
        )
        try:
            got, _ = caller(*typed(caller, probes))
            observed = {probes: outputs_on(caller, probes)}
        except Raised:
            return traits
        hypothesis = matching.Hypothesis(target.function, target.params, target.quantity)
        resembles = not caller.uses_sibling or (
            hypothesis.share(observed, tolerance(caller)) >= RECOGNISED
            or hypothesis.relation(observed, tolerance(caller)) is not None
        )
        return dataclasses.replace(
            traits, output_dtype=got.dtype.name, flushes=self._flushes(bench), by_default=resembles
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
        load(self.probe.candidate, self.probe.function)
        probed = self.probe.run() if self.probes else None
        empty = np.empty(0)
        recorder().add((empty,) * 5, (1, empty, 1))
        for format in self.probe.formats:
            dtype_of(format)
        return probed
