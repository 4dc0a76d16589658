"""Decides which reference a candidate may be held to. Another function is never called wrong.

It is held to one that the user, a baseline or its own name or parameters declare, or that it agrees
with. A constant factor is kept. The classic slips are held to the function that they spoil: a
dropped sign, a sigmoid or softmax applied twice, and a clamp.
"""

import contextlib
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from lossprobe.calling import declarations, matches, names
from lossprobe.calling.caller import BadOutput, Caller, Raised
from lossprobe.calling.convention import Candidate
from lossprobe.calling.identify import Fit, Identity, rounding, tolerance
from lossprobe.calling.matches import Match, Probes
from lossprobe.calling.observe import Observation, outputs_on
from lossprobe.catalog.functions import FUNCTIONS, Params
from lossprobe.errors import NotJudged, Uncatalogued
from lossprobe.scoring.floats import Floats

_GROWN = 0.01  # ten times what a guard of 1e-3 adds


@dataclass(frozen=True)
class Held:
    match: Match
    """A negative scale is one that the candidate means."""
    remarks: tuple[str, ...] = ()
    declared: bool = False
    """Whether something other than agreement chose it, so that every disagreement is a fault."""
    passed: Params = ()
    """Parameters to give the candidate, to show that it ignores them."""


def by_declaration(name: str, identity: Identity, nearest: Identity, reason: str | None) -> Held:
    """`identity` is within the declared function, and `nearest` among them all."""
    match = _with_meant_sign(name, identity.match, unlabelled_may_flip=False)
    remarks = [f"held to {match}, {reason}"] if reason else []
    if match.scale != 1 and not reason:
        remarks.append(f"it computes {match}")
    if identity.fit < Fit.MULTIPLE or match != identity.match:
        remarks += _nearest_remark(max(identity, nearest, key=lambda found: found.fit))
    return Held(match, tuple(remarks), declared=True)


def by_baseline(pinned: Match, identity: Identity, nearest: Identity) -> Held:
    pinned = replace(pinned, quantity=identity.match.quantity)
    if str(identity.match) == str(pinned):  # a baseline keeps only a few digits
        pinned = identity.match
    differs = nearest.match != pinned or nearest.fit < Fit.MULTIPLE
    remarks = [f"held to {pinned}, as in the baseline", *_nearest_remark(nearest) * differs]
    return Held(pinned, tuple(remarks), declared=differs)


def by_agreement(observation: Observation, identity: Identity, candidate: Candidate) -> Held:
    """Raises `NotJudged` for what may be another function."""
    name = candidate.name
    if identity.fit < Fit.PARTIAL:
        refuse(name, "computes no function that lossprobe knows", identity, Uncatalogued)
    if names.means_divergence(name) and identity.match.function.of_probabilities:
        # It equals cross-entropy at hard labels, but its guards act on the labels too.
        refuse(name, "is a divergence", identity, Uncatalogued)
    if is_coincidence(observation, identity):
        refuse(name, "computes no function that lossprobe knows", identity, Uncatalogued)
    if names.means_no_known_function(name):
        refuse(name, "does not compute what its name says", identity)
    function, given = identity.match.function, input_name(observation.caller)
    if (names.means_logits if function.of_probabilities else names.means_probabilities)(given):
        takes = "probabilities" if function.of_probabilities else "logits"
        refuse(name, f"calls its input {given}, and takes it as {takes}", identity)
    if identity.fit >= Fit.MULTIPLE:
        _confirm(observation, identity, name)
        if held := _contradiction(observation, identity, candidate):
            return held
    match = _with_meant_sign(name, identity.match, unlabelled_may_flip=True)
    slipped = identity.fit == Fit.FED or match != identity.match
    remarks = (f"the probes chose {match}", *_nearest_remark(identity) * slipped)
    return Held(match, remarks, declared=slipped or identity.fit == Fit.PARTIAL)


def is_coincidence(observation: Observation, identity: Identity) -> bool:
    """At one-hot labels, any distance between logarithms is a multiple of cross-entropy."""
    function = identity.match.function
    scaled = identity.fit == Fit.MULTIPLE and function.of_probabilities and function.rows
    return scaled and soft_labels(observation, identity.match) == "another"


def input_name(caller: Caller) -> str:
    inputs = caller.binding.inputs or ("",)
    return inputs[-1 if caller.convention.labels_first else 0]


def refuse(name: str, why: str, nearest: Identity, kind: type[NotJudged] = NotJudged) -> NoReturn:
    """As `Uncatalogued` if it is merely another function, and contradicts nothing that it says."""
    function = nearest.match.function
    params = " and any --param" * bool(function.parameters)
    raise kind(
        f"{name} {why}, so it was not judged. The nearest match is "
        f"{nearest.relation or nearest.match}. If it is meant to be that, say so with "
        f"--function {function.name}{params}; for any other, give --example or --takes"
    )


def _nearest_remark(nearest: Identity) -> list[str]:
    if nearest.fit < Fit.MULTIPLE and nearest.relation is None:
        return []
    advice = "; if it is a log-likelihood, pass --log-likelihood" * (nearest.match.scale < 0)
    return [f"nearest match on moderate inputs: {nearest.relation or nearest.match}{advice}"]


def _with_meant_sign(name: str, match: Match, unlabelled_may_flip: bool) -> Match:
    """A loss must not be negative, but -log_sigmoid(x) is as good a function as log_sigmoid(x)."""
    labelled = match.function.labelled
    meant = names.means_log_likelihood(name) if labelled else unlabelled_may_flip
    return match if meant else replace(match, scale=abs(match.scale))


def _tried(observation: Observation, probes: Probes) -> Floats | None:
    with contextlib.suppress(Raised, BadOutput):
        return outputs_on(observation.caller, probes)
    return None


def _confirm(observation: Observation, identity: Identity, name: str) -> None:
    """Looks for what the first probes cannot show: weights, and small terms that grow."""
    caller, match = observation.caller, identity.match
    function = match.function
    probes = matches.other_probes(function)
    got = _tried(observation, probes)
    if got is not None and match.contradicted({probes: got}, tolerance(caller)):
        what = "the number of classes" if function.rows else "the rest of the batch"
        refuse(name, f"computes a function that depends on {what}", identity, Uncatalogued)
    if (
        got is None
        and function.rows
        and _tried(observation, matches.other_probes(function, 2)) is None
    ):
        refuse(name, "takes only one number of classes", identity, Uncatalogued)
    if match.share(observation.outputs[0], rounding(caller) / 10) == 1:
        return
    # A guard flattens a loss far out. An extra term, such as smoothing or a z-loss, raises it.
    probes = matches.far_probes(function)
    got, truth = _tried(observation, probes), match.truth(probes)
    smooths = any("smooth" in departure for departure in declarations.departures(caller, function))
    raised = got is not None and (np.isfinite(got) & ((got - truth) / match.scale > _GROWN)).any()
    if smooths or (raised and function.labelled and match.quantity == "value"):
        refuse(name, "adds a small term to a function that lossprobe knows", identity, Uncatalogued)


def _contradiction(
    observation: Observation, identity: Identity, candidate: Candidate
) -> Held | None:
    """The function that its parameters or its name promise, where it computes a plainer one."""
    name, match, caller = candidate.name, identity.match, observation.caller
    if not match.function.labelled:
        return None
    ignored = declarations.ignored(observation, candidate)
    settings = caller.binding.settings()
    for key, value in match.params:
        own = settings.get(key)
        heeded = key not in ignored and isinstance(own, int | float)
        if heeded and not declarations.is_neutral(key, value) and own != value:
            refuse(name, f"has {key}={own:g}, and acts as if it were {value:g}", identity)
    idle = {key for key, value in ignored.items() if declarations.is_neutral(key, value)}
    if declarations.modes(caller):  # another mode may heed them
        ignored = {key: value for key, value in ignored.items() if key not in idle}
    plain = dict(match.params).get("gamma") is None
    if names.means_focal(name) and plain and "gamma" not in settings:
        ignored["gamma"], why = 2.0, "its name declares a focal loss"
    elif ignored:
        why = f"it declares {' and '.join(ignored)}, with no effect"
    else:
        return None
    focal = ignored.keys() & {"gamma", "alpha"} or match.function.name == "focal"
    function = FUNCTIONS["focal" if focal else "bce-logits"]
    values = {"gamma": 0.0} | dict(match.params)
    for key, value in ignored.items():
        usable = key not in idle and isinstance(value, int | float)
        values[key] = float(value) if usable else declarations.TRIALS[key]
    allowed = {parameter.name: parameter.allowed for parameter in function.parameters}
    if (
        match.function.name not in ("bce-logits", "focal")
        or declarations.modes(caller)
        or (focal and values.get("pos_weight", 1) != 1)
        or not all(
            key in allowed and allowed[key][0] <= (values[key] or 0) <= allowed[key][1]
            for key in ignored
        )
    ):
        refuse(name, f"is not what it declares ({why})", identity)
    promised = replace(
        match, function=function, params=function.params(values), scale=abs(match.scale)
    )
    remarks = (f"held to {promised}, because {why}", *_nearest_remark(identity))
    return Held(
        promised, remarks, True, tuple((key, values[key]) for key in ignored if key in idle)
    )


def soft_labels(observation: Observation, match: Match) -> str:
    """Whether it `agrees` on them, rounds them to `hard` ones, or has `another` definition."""
    caller, hard = observation.caller, list(observation.outputs[0])[-1]  # it suits any domain
    soft = hard.softened()
    got = _tried(observation, soft) if caller.convention.has_soft_labels else None
    if got is None or not match.contradicted({soft: got}, tolerance(caller)):
        return "agrees"
    changes = ("",) if match.function.rows else ("", "flipped")
    options = [0 * got, *(match.truth(hard, change) for change in changes)]
    rounded = np.isclose(got, options, tolerance(caller), 0).any(axis=0).all()
    return "hard" if rounded else "another"
