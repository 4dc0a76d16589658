"""Works out how a candidate wants to be called, and which function it computes.

Conventions are tried from the plainest on, and the one whose outputs best match a reference wins.
`holding` then decides whether the candidate may be judged against it.
"""

import dataclasses
import itertools
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lossprobe.candidates import declarations, holding, matching, names, paths
from lossprobe.candidates.arrays import FRAMEWORKS
from lossprobe.candidates.calling import BadOutput, Caller, Raised, load
from lossprobe.candidates.convention import Candidate, Convention
from lossprobe.candidates.fingerprints import fingerprint
from lossprobe.candidates.holding import Held
from lossprobe.candidates.identifying import Fit, Identity, identify, name_outputs
from lossprobe.candidates.matching import Hypothesis
from lossprobe.candidates.observing import Observation, observe
from lossprobe.candidates.registry import is_installed
from lossprobe.errors import LossprobeError
from lossprobe.functions import FUNCTIONS, Function, Params, taking
from lossprobe.workers.guard import guard
from lossprobe_references.formats import FLOAT32, FLOAT64, Format

# An exception of these types says that the call was wrong, not that the candidate is.
_MISCALLS = ("TypeError", "AttributeError", "NameError", "ImportError", "ModuleNotFoundError")


@dataclass(frozen=True)
class Probed:
    convention: Convention
    function: Function
    params: Params
    remarks: tuple[str, ...] = ()
    answered: bool = True
    """False if the candidate raised or died on every probe."""
    has_gradient: bool = False
    """By autodiff, or as a method beside the loss."""
    fingerprint: str = ""
    own_format: str | None = None
    """The precision of a candidate on Python floats."""
    scale: float = 1.0
    declared: bool = False
    """See `Held.declared`."""
    soft: str = "agrees"
    """See `holding.soft_labels`."""
    others: tuple[Convention, ...] = ()
    """The other paths to test."""
    untested: tuple[str, ...] = ()
    batched: bool = True
    """False if it combines a batch in a way of its own."""


class Pin(NamedTuple):
    """What a baseline holds a candidate to."""

    function: str
    params: Params
    scale: float
    soft: bool


class _Attempt(NamedTuple):
    observation: Observation
    identity: Identity
    native: bool

    @property
    def rank(self) -> tuple[Fit, float, bool, bool]:
        looped = self.observation.caller.convention.looped
        return self.identity.fit, self.identity.share, self.native, not looped

    @property
    def settles(self) -> bool:
        return self.identity.fit >= Fit.MULTIPLE and self.native


@dataclass
class Probe:
    """A task. A death reports the number of its attempt, and `fatal` ones are skipped."""

    candidate: Candidate
    function: Function | None
    params: dict[str, float | None]
    quantities: tuple[str, ...] | None
    formats: tuple[Format, ...]
    timeout: float
    fingerprinted: bool = False
    pin: Pin | None = None
    fatal: tuple[int, ...] = ()
    _failures: list[Exception] = field(default_factory=list)
    _redirect: str | None = None
    _within: Function | None = None
    """The one function that the present search tries, if any."""

    def run(self) -> Probed:
        probed = self._probe()
        if not self.fingerprinted:
            return probed
        found, _ = load(self.candidate, self.function)
        return dataclasses.replace(
            probed, fingerprint=fingerprint(self.candidate, found, probed.function.name)
        )

    def _probe(self) -> Probed:
        best = self._search(self.function)
        if best is None:
            return self._without_an_answer()
        name, nearest = self.candidate.name, best.identity
        if self.function is not None and self.function.compiled and nearest.fit < Fit.WHOLE:
            nearest = identify(best.observation, None, {}, None)
        if pinned := self._pinned():
            same = best.identity.hypothesis.function == pinned.function
            if same or best.observation.caller.convention.labelled == pinned.function.labelled:
                within = best if same else self._search_declared(pinned.function)
                if within is not None:
                    held = holding.by_baseline(pinned, within.identity, nearest)
                    return self._conclude(within, held)
        if self.function is not None:
            return self._conclude(best, holding.by_declaration(name, best.identity, nearest, None))
        function, reason = self._declared_function()
        caller, hypothesis = best.observation.caller, nearest.hypothesis
        agrees = (
            nearest.fit >= Fit.MULTIPLE
            and hypothesis.function == function
            and caller.convention.label_type != "sign"
            and (hypothesis.scale > 0 or hypothesis.function.labelled)
        )
        if (
            function is not None
            and not agrees
            and caller.convention.labelled == function.labelled
            and (self.params or not declarations.departures(caller, function))
            and (within := self._search_declared(function))
        ):
            held = holding.by_declaration(name, within.identity, nearest, reason)
            return self._conclude(within, held)
        return self._conclude(best, holding.by_agreement(best.observation, nearest, self.candidate))

    def _pinned(self) -> Hypothesis | None:
        pin = self.pin
        function = self.function or (FUNCTIONS.get(pin.function) if pin else None)
        if pin is None or function is None or function.name != pin.function:
            return None
        return Hypothesis(function, function.params(dict(pin.params)), scale=pin.scale)

    def _search_declared(self, function: Function) -> _Attempt | None:
        """A lone output is the value: code called softplus may not return its derivative."""
        found = self._search(function)
        if found is None or len(found.observation.outputs) > 1 or self.candidate.hints.returns:
            return found
        return found._replace(
            identity=identify(found.observation, function, self.params, ("value",))
        )

    def _declared_function(self) -> tuple[Function | None, str]:
        if self.params:
            return taking(self.params), "which --param names"
        return names.only_meaning(self.candidate.name), "which its name declares"

    def _search(self, function: Function | None) -> _Attempt | None:
        self._within = function
        for format in dict.fromkeys((FLOAT32, FLOAT64, *self.formats)):
            best = self._best_attempt(format)
            if best is not None:
                return self._with_exact_scale(self._on_mlx_arrays(format, best) or best)
        return None

    def _with_exact_scale(self, best: _Attempt) -> _Attempt:
        """A factor that is no round number must be known to float64's last digit."""
        if best.identity.fit != Fit.MULTIPLE:
            return best
        wide = self._attempt(FLOAT64, best.observation.caller.convention)
        fits = wide is not None and wide.identity.fit == Fit.MULTIPLE
        return best._replace(identity=wide.identity) if wide and fits else best

    def _on_mlx_arrays(self, format: Format, best: _Attempt) -> _Attempt | None:
        """NumPy's operators take in MLX arrays, so MLX code can pass for NumPy code."""
        caller, mlx = best.observation.caller, sys.modules.get("mlx.core")
        if mlx is None or caller.adapter.name != "numpy" or self.candidate.hints.library:
            return None
        mlx.reset_peak_memory()
        if self._attempt(format, caller.convention) is None or not mlx.get_peak_memory():
            return None
        own = self._attempt(format, dataclasses.replace(caller.convention, library="mlx"))
        returns_mlx = own is not None and own.observation.caller.output_library == "mlx"
        return own if own and returns_mlx and own.rank >= best.rank else None

    def _make(self, format: Format, convention: Convention, quantity: str | None = None) -> Caller:
        loaded = load(self.candidate, self.function)
        return Caller(loaded, self.candidate, convention, format, self.timeout, quantity)

    def _best_attempt(self, format: Format) -> _Attempt | None:
        best: _Attempt | None = None
        for library in self._libraries():
            for convention in self._with_python_floats(self._conventions(library, format)):
                if best is not None and best.settles and not _column_form(convention, best):
                    continue
                attempt = self._attempt(format, convention)
                if attempt is None:
                    continue
                best = attempt if best is None or attempt.rank > best.rank else best
                if best.settles and best.rank[-1]:
                    return best
                returned = attempt.observation.caller.output_library
                if (
                    library == "numpy"
                    and returned in FRAMEWORKS
                    and not self.candidate.hints.library
                ):
                    self._redirect = returned
                    break
            if best is not None and best.settles:
                break
        return best

    def _with_python_floats(self, conventions: Iterator[Convention]) -> Iterator[Convention]:
        """Code that uses `math` also runs on NumPy scalars, in a mix of precisions nobody meant."""
        for each in conventions:
            if (each.library, each.shape) == (
                "numpy",
                "scalar",
            ) and not self.candidate.hints.library:
                yield dataclasses.replace(each, library="math")
            yield each

    def _libraries(self) -> Iterator[str]:
        if self.candidate.hints.library is not None:
            yield self.candidate.hints.library
            return
        if self.candidate.hints.device != "cpu":
            imported = [library for library in ("torch", "jax") if library in sys.modules]
            if not imported:
                raise LossprobeError(
                    "--device is for torch and JAX candidates; if it is one, pass --library"
                )
            yield from imported
            return
        yield "numpy"
        if self._redirect is not None:  # it took NumPy arrays, and returned its own library's
            yield self._redirect
            return
        yield "math"
        yield from [library for library in FRAMEWORKS if library in sys.modules]
        # Code such as `x.relu()` names no library, and only torch has such methods.
        wants_methods = any("ndarray' object has no attr" in str(each) for each in self._failures)
        if wants_methods and "torch" not in sys.modules and is_installed("torch"):
            yield "torch"

    def _conventions(self, library: str, format: Format) -> Iterator[Convention]:
        hints, function = self.candidate.hints, self._within
        params = tuple((name, value) for name, value in self.params.items())
        for asks_reduction, as_arrays in itertools.product(
            (True, False), (False, True) if params else (False,)
        ):
            base = Convention(
                library, asks_reduction=asks_reduction, params=params, params_as_arrays=as_arrays
            )
            guard.count_call()
            try:
                binding = None if guard.calls in self.fatal else self._make(format, base).binding
            except Raised as error:
                self._failures.append(error)
                continue
            if binding is None:
                continue
            arities = (2, 1) if binding.inputs is None else (len(binding.inputs),)
            if function is not None and 1 + function.labelled not in arities:
                wanted = "an input and labels" if function.labelled else "one input"
                raise LossprobeError(
                    f"{function.name} takes {wanted}, but {binding.text} takes {binding.inputs}; "
                    "--keywords names the array parameters and --arg sets the others"
                )
            orders = binding.orders
            if hints.order or hints.keywords:
                orders = (hints.order == "labels,logits",)
            for arity, (rows, shape, label_type) in itertools.product(arities, _forms(library)):
                allowed = (
                    hints.shape in (None, shape)
                    and hints.label_type in (None, label_type)
                    and (label_type != "sign" or function is None or hints.label_type)
                    and (arity == 2 or (not rows and label_type == "float"))
                    and (
                        function is None or (function.rows, function.labelled) == (rows, arity == 2)
                    )
                )
                for labels_first in (orders if arity == 2 else (False,)) if allowed else ():
                    yield dataclasses.replace(
                        base,
                        shape=shape,
                        label_type=label_type,
                        labels_first=labels_first,
                        rows=rows,
                        labelled=arity == 2,
                    )
            if "reduction=" not in binding.describe(*["x"] * arities[0]) and not params:
                return  # asking for none changed nothing

    def _attempt(self, format: Format, convention: Convention) -> _Attempt | None:
        guard.count_call()
        if guard.calls in self.fatal:
            return None
        sets = matching.probe_sets(self._within, convention.rows)
        try:
            observation = observe(
                lambda *how: self._make(format, *how), convention, self.candidate.hints, sets
            )
        except (Raised, BadOutput) as error:
            self._failures.append(error)
            return None
        caller = observation.caller
        native = caller.output_library == caller.adapter.name or (
            caller.output_library not in FRAMEWORKS and convention.library != "math"
        )
        identity = identify(observation, self._within, self.params, self.candidate.hints.returns)
        return _Attempt(observation, identity, native)

    def _conclude(self, best: _Attempt, held: Held) -> Probed:
        observation, hints = best.observation, self.candidate.hints
        caller, hypothesis = observation.caller, held.hypothesis
        returns = hints.returns
        if returns is None:
            named = iter(name_outputs(observation, hypothesis, self.quantities))
            returns = tuple(
                each if each == "_" else next(named) for each in caller.convention.returns
            )
        own_format = None
        if caller.convention.library == "math":
            outputs = np.concatenate([each.ravel() for each in observation.outputs[0].values()])
            single = np.array_equal(outputs, outputs.astype(np.float32), equal_nan=True)
            own_format = "float32" if single and best.identity.fit >= Fit.PARTIAL else "float64"
        convention = dataclasses.replace(
            caller.convention,
            returns=returns,
            negated=hypothesis.scale < 0,
            params=(*caller.convention.params, *held.passed),
        )
        positive = dataclasses.replace(hypothesis, scale=abs(hypothesis.scale))

        def make(*how: Any) -> Caller:
            return self._make(caller.format, *how)

        guard.count_call()
        others, untested = paths.other_paths(make, convention, hints, positive)
        ours = self.function is not None or self.pin is not None
        batched = ours or not any(
            paths.combines_otherwise(make(each), positive) for each in (convention, *others)
        )
        if not batched:
            untested.append(
                "batches: it combines them by neither a mean nor a sum; --reduction holds it to one"
            )
        return Probed(
            convention,
            hypothesis.function,
            hypothesis.params,
            held.remarks,
            has_gradient=caller.adapter.differentiates
            or bool(caller.binding.derivative_method("grad")),
            own_format=own_format,
            scale=positive.scale,
            declared=held.declared,
            soft=self._soft_labels(observation, held),
            others=tuple(others),
            untested=tuple(untested),
            batched=batched,
        )

    def _soft_labels(self, observation: Observation, held: Held) -> str:
        """A declared function has one definition on them, unless it is only known to be focal."""
        if held.declared or (self.pin and self.pin.soft):
            return "agrees"
        soft = holding.soft_labels(observation, held.hypothesis)
        named = names.only_meaning(self.candidate.name) == held.hypothesis.function
        varies = declarations.departures(observation.caller, held.hypothesis.function)
        return "agrees" if soft == "another" and named and not varies else soft

    def plain_call(self) -> Probed | None:
        """For a candidate that fails however it is called: measuring it turns that into a finding.

        None unless something declares its function: any other may need inputs that were not tried.
        """
        pinned, hints = self._pinned(), self.candidate.hints
        function = self.function or (pinned.function if pinned else self._declared_function()[0])
        if function is None:
            return None
        convention = Convention(
            hints.library or "numpy",
            hints.shape or ("2d" if function.rows else "1d"),
            labels_first=hints.order == "labels,logits",
            rows=function.rows,
            labelled=function.labelled,
        )
        params = pinned.params if pinned else function.params(self.params)
        return Probed(convention, function, params, answered=False, declared=True)

    def _without_an_answer(self) -> Probed:
        messages = [str(each) for each in self._failures]
        bad_outputs = [str(each) for each in self._failures if isinstance(each, BadOutput)]
        deliberate = len(set(messages)) == 1 and not messages[0].startswith(_MISCALLS)
        if not bad_outputs and (self.fatal or deliberate) and (plain := self.plain_call()):
            return plain
        specific = [each for each in messages if not each.startswith(_MISCALLS)]
        cause = next(
            iter([*bad_outputs, *specific, *messages]), "no convention fits the flags given"
        )
        raise LossprobeError(
            f"{self.candidate.name} could not be called: {cause}. It must give one result an "
            "element, or a mean or sum. To say how to call it, use --library, --order, --keywords, "
            "--shape, --label-type, --reduction, --returns, --build or --arg"
        )


def _forms(library: str) -> Iterator[tuple[bool, str, str]]:
    """(rows, shape, label type), plainest first."""
    shapes = ("scalar", "1d") if library == "math" else ("1d", "column", "row", "scalar")
    for shape, label_type in itertools.product(shapes, ("float", "int")):
        yield False, shape, label_type
    if library == "numpy":
        yield False, "1d", "dataset"
    yield False, shapes[0], "sign"
    for shape, label_type in itertools.product(("2d", "1d"), ("float", "index")):
        yield True, shape, label_type


def _column_form(convention: Convention, best: _Attempt) -> bool:
    """A mean over the last axis, as in Keras, is elementwise on a column."""
    settled = best.observation.caller.convention
    same = dataclasses.replace(settled, shape="column", reduction="none", returns=("value",))
    return convention == same
