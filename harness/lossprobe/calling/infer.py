"""Works out how a candidate wants to be called, and which function it computes.

`attempts` finds the convention, `holding` the reference, and `paths` the other ways to call it.
"""

import contextlib
import dataclasses
import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lossprobe.calling import agreement, declarations, names, paths
from lossprobe.calling.agreement import Held
from lossprobe.calling.attempts import Attempt, Attempts
from lossprobe.calling.caller import BadOutput, Caller, load
from lossprobe.calling.convention import Candidate, Convention
from lossprobe.calling.fingerprints import fingerprint
from lossprobe.calling.identify import Fit, identify, name_outputs
from lossprobe.calling.matches import Match
from lossprobe.calling.observe import Observation
from lossprobe.catalog.functions import FUNCTIONS, Function, Params, taking
from lossprobe.errors import CallNotFound, NotJudged, Uncatalogued
from lossprobe.workers.guard import guard
from lossprobe_references.formats import Format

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
    dtypes: tuple[str, ...] | None = None
    """The example's."""
    sizes: dict[str, int] | None = None
    """The lengths of the named axes in a whole call that works."""
    names: tuple[str, ...] = ()
    """The parameters that take the function's arguments, in the function's order."""
    guessed: tuple[str, ...] | None = None
    """If the call was worked out, the `--takes` text of each role that nothing supports."""


class Pin(NamedTuple):
    """What a baseline holds a candidate to."""

    function: str
    params: Params
    scale: float
    soft: bool
    of_version_1: bool
    """Such a baseline may have accepted code that contradicts itself, without saying so."""


@dataclass
class Probe:
    """A task."""

    candidate: Candidate
    function: Function | None
    params: dict[str, float | None]
    quantities: tuple[str, ...] | None
    formats: tuple[Format, ...]
    timeout: float
    fingerprinted: bool = False
    pin: Pin | None = None
    fatal: tuple[int, ...] = ()

    @functools.cached_property
    def _attempts(self) -> Attempts:
        return Attempts(
            self.candidate, self.function, self.params, self.formats, self.timeout, self.fatal
        )

    def run(self) -> Probed:
        probed = self._probe()
        if not self.fingerprinted:
            return probed
        found, _ = load(self.candidate, self.function)
        return dataclasses.replace(
            probed, fingerprint=fingerprint(self.candidate, found, probed.function.name)
        )

    def _probe(self) -> Probed:
        best = self._attempts.best(self.function)
        if best is None:
            return self._without_an_answer()
        name, nearest = self.candidate.name, best.identity
        if self.function is not None and self.function.compiled and nearest.fit < Fit.WHOLE:
            nearest = identify(best.observation, None, {}, None)
        if pinned := self._pinned():
            same = best.identity.match.function == pinned.function
            if same or best.observation.caller.convention.labelled == pinned.function.labelled:
                within = best if same else self._search_declared(pinned.function)
                if within is not None:
                    held = agreement.by_baseline(pinned, within.identity, nearest)
                    if not (held.declared or self.function or (self.pin and self.pin.of_version_1)):
                        with contextlib.suppress(
                            NotJudged
                        ):  # it may have come to ignore a parameter
                            held = agreement.by_agreement(best.observation, nearest, self.candidate)
                    return self._conclude(within, held)
        if self.function is not None:
            return self._conclude(
                best, agreement.by_declaration(name, best.identity, nearest, None)
            )
        function, reason = self._declared_function()
        caller, match = best.observation.caller, nearest.match
        # "Softmax cross-entropy" can also be of a softmax's output, if its parameter says so.
        if names.means_probabilities(agreement.input_name(caller)) and not (
            self.params or names.means_logits(name)
        ):
            function = None
        agrees = (
            nearest.fit >= Fit.MULTIPLE
            and match.function == function
            and caller.convention.label_type != "sign"
            and (match.scale > 0 or match.function.labelled)
        )
        if (
            function is not None
            and not agrees
            and caller.convention.labelled == function.labelled
            and (self.params or not declarations.departures(caller, function))
            and (within := self._search_declared(function))
        ):
            held = agreement.by_declaration(name, within.identity, nearest, reason)
            return self._conclude(within, held)
        try:
            held = agreement.by_agreement(best.observation, nearest, self.candidate)
        except Uncatalogued as why:
            why.nearest = Probed(
                caller.convention,
                match.function,
                (),
                declared=nearest.fit >= Fit.RELATED
                and not agreement.is_coincidence(best.observation, nearest),
                names=self._names(caller),
            )
            raise
        return self._conclude(best, held)

    @staticmethod
    def _names(caller: Caller) -> tuple[str, ...]:
        convention = caller.convention
        given = caller.binding.inputs or ("x0", "x1")[: 1 + convention.labelled]
        return tuple(given[::-1] if convention.labels_first else given)

    def _pinned(self) -> Match | None:
        pin = self.pin
        function = self.function or (FUNCTIONS.get(pin.function) if pin else None)
        if pin is None or function is None or function.name != pin.function:
            return None
        return Match(function, function.params(dict(pin.params)), scale=pin.scale)

    def _search_declared(self, function: Function) -> Attempt | None:
        """A lone output is the value: code called softplus may not return its derivative."""
        found = self._attempts.best(function)
        if found is None or len(found.observation.outputs) > 1 or self.candidate.hints.returns:
            return found
        return found._replace(
            identity=identify(found.observation, function, self.params, ("value",))
        )

    def _declared_function(self) -> tuple[Function | None, str]:
        if self.params:
            return taking(self.params), "which --param names"
        return names.only_meaning(self.candidate.name), "which its name declares"

    def _conclude(self, best: Attempt, held: Held) -> Probed:
        observation, hints = best.observation, self.candidate.hints
        caller, match = observation.caller, held.match
        returns = hints.returns
        if returns is None:
            named = iter(name_outputs(observation, match, self.quantities))
            returns = tuple(
                name if name == "_" else next(named) for name in caller.convention.returns
            )
        own_format = None
        if caller.convention.library == "math":
            outputs = np.concatenate([output.ravel() for output in observation.outputs[0].values()])
            single = np.array_equal(outputs, outputs.astype(np.float32), equal_nan=True)
            own_format = "float32" if single and best.identity.fit >= Fit.PARTIAL else "float64"
        convention = dataclasses.replace(
            caller.convention,
            returns=returns,
            negated=match.scale < 0,
            params=(*caller.convention.params, *held.passed),
        )
        positive = dataclasses.replace(match, scale=abs(match.scale))

        def make(*how: Any) -> Caller:
            return self._attempts.make(caller.format, *how)

        guard.count_call()
        others, untested = paths.other_paths(make, convention, hints, positive)
        ours = self.function is not None or self.pin is not None
        batched = ours or not any(
            paths.combines_otherwise(make(path), positive) for path in (convention, *others)
        )
        return Probed(
            convention,
            match.function,
            match.params,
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
            names=self._names(caller),
        )

    def _soft_labels(self, observation: Observation, held: Held) -> str:
        """A declared function has one definition on them, unless it is only known to be focal."""
        if held.declared or (self.pin and self.pin.soft):
            return "agrees"
        soft = agreement.soft_labels(observation, held.match)
        named = names.only_meaning(self.candidate.name) == held.match.function
        varies = declarations.departures(observation.caller, held.match.function)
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
        messages = [str(failure) for failure in self._attempts.failures]
        bad_outputs = [
            str(failure) for failure in self._attempts.failures if isinstance(failure, BadOutput)
        ]
        deliberate = len(set(messages)) == 1 and not messages[0].startswith(_MISCALLS)
        if not bad_outputs and (self.fatal or deliberate) and (plain := self.plain_call()):
            return plain
        specific = [message for message in messages if not message.startswith(_MISCALLS)]
        cause = next(
            iter([*bad_outputs, *specific, *messages]), "no convention fits the flags given"
        )
        raise CallNotFound(
            f"{self.candidate.name} could not be called: {cause}. It must give one result an "
            "element, or a mean or sum. To say how to call it, use --library, --order, --keywords, "
            "--shape, --label-type, --reduction, --returns, --build or --arg"
        )
