"""Names what an observed candidate computes, and says how it differs where it matches nothing."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lossprobe.candidates import matching
from lossprobe.candidates.calling import BadOutput, Caller, Raised
from lossprobe.candidates.matching import Hypothesis
from lossprobe.candidates.observing import Observation, outputs_on
from lossprobe.errors import LossprobeError
from lossprobe.functions import FUNCTIONS, UNIT, Function

RECOGNISED = 0.5  # of the probes: a loss that is right for one label is still that loss
_RELATED = 0.25  # the score of a multiple or a mirror image


class Identity(NamedTuple):
    hypothesis: Hypothesis
    score: float
    relation: str | None = None


def tolerance(caller: Caller) -> float:
    """Wide enough for an added epsilon; at usual settings, our functions differ by far more."""
    return 0.05 if caller.format.bits == 16 else 0.01


def identify(
    observation: Observation,
    function: Function | None,
    params: dict[str, float | None],
    returns: tuple[str, ...] | None,
) -> Identity:
    observed, within = observation.outputs[0], tolerance(observation.caller)
    tried: list[Identity] = []
    hypotheses = _hypotheses(observation.caller, function, params, returns)
    for hypothesis in hypotheses:
        tried.append(Identity(hypothesis, hypothesis.share(observed, within)))
        if tried[-1].score == 1:
            return Identity(_closest(observation, hypothesis, hypotheses), 1.0)
    # Without --returns, a partial match to a derivative is chance.
    plausible = [each for each in tried if each.hypothesis.quantity == tried[0].hypothesis.quantity]
    best = max(plausible, key=lambda each: each.score)
    if best.score >= RECOGNISED:
        return best._replace(relation=best.hypothesis.relation(observed, within))
    for hypothesis, *_ in tried:
        relation = hypothesis.relation(observed, within)
        if relation is not None:
            return Identity(hypothesis, _RELATED, relation)
    if function is not None:
        return Identity(tried[0].hypothesis, 0.0)
    takes_logits = any(
        np.min(probes.x) < 0 and np.isfinite(got).all() for probes, got in observed.items()
    )
    fitting = [
        each for each in plausible if (each.hypothesis.function.domain != UNIT) == takes_logits
    ]
    if not observation.caller.convention.labelled:
        fitting.sort(key=lambda each: each.hypothesis.distance(observed))
    return Identity((fitting or plausible)[0].hypothesis, 0.0)


def _closest(observation: Observation, match: Hypothesis, rest: Iterator[Hypothesis]) -> Hypothesis:
    """A focal loss with a tiny gamma matches plain cross-entropy too; its own parameters decide."""
    caller, observed = observation.caller, observation.outputs[0]
    rivals = (
        each
        for each in rest
        if each.quantity == match.quantity
        and each.function != match.function
        and _declared(caller, each.function)
        and each.share(observed, tolerance(caller)) == 1
    )
    return min([match, *rivals], key=lambda each: each.distance(observed))


def _hypotheses(
    caller: Caller,
    function: Function | None,
    params: dict[str, float | None],
    returns: tuple[str, ...] | None,
) -> Iterator[Hypothesis]:
    convention = caller.convention
    functions = (
        [function] if function else matching.functions_like(convention.rows, convention.labelled)
    )
    fitting = [each for each in functions if params.keys() <= dict(each.params({})).keys()]
    for quantity in (
        [each for each in returns if each != "_"][:1] if returns else ("value", "grad", "hess")
    ):
        for each in fitting or functions:
            if quantity in each.quantities:
                declared = _declared(caller, each)
                for settings in matching.settings_of(
                    each, params, declared, guess=function is None
                ):
                    yield Hypothesis(each, settings, quantity)


def _declared(caller: Caller, function: Function) -> dict[str, float | None]:
    """The function's parameters as the candidate's own defaults or attributes have them."""
    declared: dict[str, float | None] = {}
    for parameter in function.parameters:
        with contextlib.suppress(Exception):  # absent, or no single number
            value = float(caller.binding.declared(parameter.name))
            low, high = parameter.allowed
            declared[parameter.name] = value if low <= value <= high else parameter.default
    return declared


def name_outputs(
    observation: Observation, identity: Identity, quantities: tuple[str, ...] | None
) -> tuple[str, ...]:
    """What each measured value is. An array that fits nothing is an error, never passed over."""
    first, within = identity.hypothesis, tolerance(observation.caller)
    if (
        len(observation.outputs) == 1
        and first.quantity != "value"
        and quantities != (first.quantity,)
    ):
        raise LossprobeError(
            f"it returns {identity.relation or first}, not a loss: pass --returns {first.quantity}"
        )
    if first.quantity == "grad" and len(observation.outputs) == 2:
        return "grad", "hess"  # a boosting objective
    names = [first.quantity]
    for observed in observation.outputs[1:]:
        options = (dataclasses.replace(first, quantity=each) for each in first.function.quantities)
        fitting = [
            each.quantity
            for each in options
            if each.quantity not in names
            and (each.share(observed, within) >= RECOGNISED or each.relation(observed, within))
        ]
        if observed and not fitting:
            raise LossprobeError(
                f"it returns {len(observation.caller.convention.returns)} values: name them, as "
                "in --returns "
                "grad,hess or --returns value,_ (an underscore is not measured)"
            )
        names.append(fitting[0] if fitting else "_")
    return tuple(names)


def remarks_on(observation: Observation, identity: Identity, inferred: bool) -> tuple[str, ...]:
    hypothesis, caller = identity.hypothesis, observation.caller
    remarks = (
        [f"the probes chose {hypothesis}"] if inferred and identity.score >= RECOGNISED else []
    )
    if identity.score < 1:
        nearest = identity
        if not inferred and hypothesis.function.name in FUNCTIONS:
            anything = identify(observation, None, {}, None)
            nearest = anything if anything.score == 1 or not identity.relation else identity
        relation = str(nearest.hypothesis) if nearest.score == 1 else nearest.relation
        if relation is not None:
            remarks.append(f"nearest match on moderate inputs: {relation}")
        elif identity.score < RECOGNISED:
            remarks.append(f"matches no known function on moderate inputs; judged as {hypothesis}")
    elif caller.convention.labelled and caller.convention.label_type in ("float", "dataset"):
        with contextlib.suppress(Raised, BadOutput):
            soft = list(observation.outputs[0])[-1].softened()  # the last set suits any domain
            if hypothesis.share({soft: outputs_on(caller, soft)}, tolerance(caller)) < 1:
                remarks.append(
                    f"matches {hypothesis} on hard labels, but follows another definition on soft "
                    "ones"
                )
    return tuple(remarks)
