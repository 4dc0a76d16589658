"""Names the function nearest to what a candidate computes on the probes, and how near it is."""

import contextlib
import dataclasses
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from lossprobe.calling import matches
from lossprobe.calling.caller import Caller
from lossprobe.calling.matches import CHANGES, Match, Observed
from lossprobe.calling.observe import Observation
from lossprobe.catalog.functions import Function
from lossprobe.errors import LossprobeError
from lossprobe.scoring.floats import Array


class Fit(IntEnum):
    NONE = 0
    RELATED = 1  # another function, in a way that can be named
    PARTIAL = 2  # the function at most probes: a clamp, a faulty branch, or a NaN at the rest
    FED = 3  # the function of logits that have been through a sigmoid or softmax
    MULTIPLE = 4
    WHOLE = 5


class Identity(NamedTuple):
    match: Match
    fit: Fit
    relation: str | None = None
    """How the outputs follow from the match, if they do not equal it."""
    share: float = 0.0
    """From 0 to 1, to choose among conventions that all fit badly."""


def tolerance(caller: Caller) -> float:
    """Wide enough for an added epsilon; at usual settings, our functions differ by far more."""
    return 0.05 if caller.format.bits == 16 else 0.01


def rounding(caller: Caller) -> float:
    """What careless arithmetic, or an epsilon of 1e-6, can do to a probe."""
    return 0.05 if caller.format.bits == 16 else 1e-4


def identify(
    observation: Observation,
    function: Function | None,
    params: dict[str, float | None],
    returns: tuple[str, ...] | None,
) -> Identity:
    observed, caller = observation.outputs[0], observation.caller
    tried: list[Match] = []
    matches = _matches(caller, function, params, returns)
    for match in matches:
        tried.append(match)
        if match.share(observed, tolerance(caller)) == 1:
            return Identity(_closest(observation, match, matches), Fit.WHOLE)
    # Without --returns, anything less than a multiple of a derivative is chance.
    plausible = [guess for guess in tried if guess.quantity == tried[0].quantity]
    for guess in tried:
        if scaled := guess.scaled_to(observed, 10 * rounding(caller)):
            return Identity(scaled, Fit.MULTIPLE)
    near = (_near_miss(guess, observed, caller) for guess in plausible)
    best = max(near, key=lambda identity: (identity.fit, identity.share))
    if best.fit == Fit.NONE and function is None:
        takes_logits = any(
            np.min(probes.x) < 0 and np.isfinite(got).all() for probes, got in observed.items()
        )
        nearest = min(
            plausible,
            key=lambda guess: (
                guess.function.of_probabilities == takes_logits,
                guess.distance(observed),
            ),
        )
        return Identity(nearest, Fit.NONE, share=1 / (1 + nearest.distance(observed)))
    return best


def _near_miss(match: Match, observed: Observed, caller: Caller) -> Identity:
    function, within = match.function, tolerance(caller)
    feeds = () if function.of_probabilities else ("sigmoid", "softmax")[: 1 + function.rows]
    for change in feeds if function.compiled else ():
        if scaled := match.scaled_to(observed, within, change):
            return Identity(match, Fit.FED, CHANGES[change].format(scaled))
    ratios, labels = match.ratios(observed)
    agree, share = np.abs(ratios - 1) <= rounding(caller), match.share(observed, within)
    by_class = function.labelled and not function.rows and len(ratios)
    got = match.outputs(observed)

    def is_mostly(among: Array) -> bool:
        """Or everywhere but at a clamp's two ends. A loss that drops easy examples gives zeros."""
        others, right = got[among & ~agree], int((among & agree).sum())
        clamped = right >= 2 and len(set(others.tolist())) <= 2 < len(others)
        return (right > len(others) or clamped) and bool(others.any() or not len(others))

    # A loss that is right for one label alone is another function, such as a weighted one.
    classes = [labels == label for label in (0, 1)] if by_class else [np.ones(len(ratios), bool)]
    mostly = all(map(is_mostly, classes))
    if mostly or (share >= 0.25 and not match.contradicted(observed, within)):
        return Identity(match, Fit.PARTIAL, None, share)
    if by_class and match.share(observed, within, "flipped") == 1:
        return Identity(match, Fit.RELATED, CHANGES["flipped"].format(match))
    if by_class and (weights := match.weights(observed, within)):
        relation = f"{match} times {weights[0]:.4g} at label 0 and {weights[1]:.4g} at label 1"
        return Identity(match, Fit.RELATED, relation, share)
    return Identity(match, Fit.NONE, None, share)


def _closest(observation: Observation, match: Match, rest: Iterator[Match]) -> Match:
    """A focal loss with a tiny gamma matches plain cross-entropy too; its own parameters decide."""
    caller, observed = observation.caller, observation.outputs[0]
    rivals = (
        rival
        for rival in rest
        if rival.quantity == match.quantity
        and rival.function != match.function
        and _declared(caller, rival.function)
        and rival.share(observed, tolerance(caller)) == 1
    )
    return min([match, *rivals], key=lambda guess: guess.distance(observed))


def _matches(
    caller: Caller,
    function: Function | None,
    params: dict[str, float | None],
    returns: tuple[str, ...] | None,
) -> Iterator[Match]:
    convention = caller.convention
    functions = (
        [function] if function else matches.functions_like(convention.rows, convention.labelled)
    )
    fitting = [
        function for function in functions if params.keys() <= dict(function.params({})).keys()
    ]
    for quantity in (
        [name for name in returns if name != "_"][:1] if returns else ("value", "grad", "hess")
    ):
        for option in fitting or functions:
            if quantity in option.quantities:
                declared = _declared(caller, option)
                for settings in matches.settings_of(
                    option, params, declared, guess=function is None
                ):
                    yield Match(option, settings, quantity)


def _declared(caller: Caller, function: Function) -> dict[str, float | None]:
    """The function's parameters as the candidate's own defaults or attributes have them."""
    declared: dict[str, float | None] = {}
    settings = caller.binding.settings() if function.parameters else {}
    for parameter in function.parameters:
        with contextlib.suppress(Exception):  # absent, or no single number
            value = float(settings[parameter.name])
            low, high = parameter.allowed
            declared[parameter.name] = value if low <= value <= high else parameter.default
    return declared


def name_outputs(
    observation: Observation, first: Match, quantities: tuple[str, ...] | None
) -> tuple[str, ...]:
    """What each measured value is. An array that fits nothing is an error, never passed over."""
    within = tolerance(observation.caller)
    if (
        len(observation.outputs) == 1
        and first.quantity != "value"
        and quantities != (first.quantity,)
    ):
        raise LossprobeError(f"it returns {first}, not a loss: pass --returns {first.quantity}")
    if first.quantity == "grad" and len(observation.outputs) == 2:
        return "grad", "hess"  # a boosting objective
    names = [first.quantity]
    for observed in observation.outputs[1:]:
        options = (
            dataclasses.replace(first, quantity=quantity) for quantity in first.function.quantities
        )
        fitting = [
            option.quantity
            for option in options
            if option.quantity not in names
            and (option.share(observed, within) >= 0.5 or option.scaled_to(observed, within))
        ]
        if observed and not fitting:
            raise LossprobeError(
                f"it returns {len(observation.caller.convention.returns)} values: name them, as "
                "in --returns "
                "grad,hess or --returns value,_ (an underscore is not measured)"
            )
        names.append(fitting[0] if fitting else "_")
    return tuple(names)
