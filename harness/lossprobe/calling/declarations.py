"""What a candidate's parameters and attributes declare, and whether it heeds them."""

import contextlib
import copy
import dataclasses
import numbers
import re
from typing import Any

import numpy as np

from lossprobe.calling.caller import BadOutput, Caller, Raised
from lossprobe.calling.convention import Candidate
from lossprobe.calling.observe import Observation, outputs_on
from lossprobe.catalog.functions import Function

TRIALS = {"gamma": 3.0, "pos_weight": 3.0, "alpha": 0.375}
"""Parameters whose meaning is common knowledge, each with a value that must have an effect."""
# Settings that choose a guard, an axis or a type, and leave the function as it is.
_INCIDENTAL = re.compile(
    "eps|threshold|clip|clamp|dim|axis|ignore|num_|n_class|reduc|name|dtype|device|training"
)
_MOST_SWITCHES = 8


def is_neutral(name: str, value: Any) -> bool:
    """Whether one of `TRIALS` is switched off. Many losses take alpha=1 or -1 for no weighting."""
    if not isinstance(value, numbers.Real):
        return value is None
    return {"gamma": value == 0, "pos_weight": value == 1, "alpha": not 0 < float(value) < 1}[name]


def modes(caller: Caller) -> list[str]:
    """Settings in words, which may choose among several functions."""
    settings = caller.binding.settings().items()
    return [name for name, value in settings if type(value) is str and not _INCIDENTAL.search(name)]


def departures(caller: Caller, function: Function) -> list[str]:
    """Settings, such as a weight or label smoothing, that could make it a variant of `function`."""
    own = dict(function.params({}))

    def matters(name: str, value: Any) -> bool:
        if isinstance(value, bool):
            return bool(re.search("logit|prob", name))
        if isinstance(value, numbers.Real):
            return value not in (0, 1)
        return isinstance(value, list | tuple) or hasattr(value, "shape")

    return modes(caller) + [
        name
        for name, value in caller.binding.settings().items()
        if name not in own and not _INCIDENTAL.search(name) and matters(name, value)
    ]


def ignored(observation: Observation, candidate: Candidate) -> dict[str, Any]:
    """Those of `TRIALS` that it declares, and that change nothing whichever switch is thrown."""
    settings = observation.caller.binding.settings()
    binding = observation.caller.binding
    declared = [name for name in TRIALS if name in settings and binding.is_own_setting(name)]
    switches = [{name: not value} for name, value in settings.items() if isinstance(value, bool)]

    def is_ignored(name: str) -> bool:
        taken = isinstance(settings[name], numbers.Real) and settings[name] == TRIALS[name]
        other = TRIALS[name] / (2 if taken else 1)
        contexts: list[dict[str, Any]] = [
            *switches[:_MOST_SWITCHES],
            *({other_name: TRIALS[other_name]} for other_name in declared),
        ]
        for context in [{}, *(context for context in contexts if name not in context)]:
            before, after = (
                _outputs_with(observation, candidate, context | change)
                for change in ({}, {name: other})
            )
            if before is None and context:
                continue
            if before is None or after is None or not np.array_equal(before, after, equal_nan=True):
                return False
        return True

    return {name: settings[name] for name in declared if is_ignored(name)}


def _outputs_with(observation: Observation, candidate: Candidate, changes: dict[str, Any]) -> Any:
    """None if the changes cannot be made, or make it raise."""
    caller, loaded = observation.caller, observation.caller.loaded
    passed = {name: repr(value) for name, value in changes.items() if caller.binding.accepts(name)}
    hints = dataclasses.replace(
        candidate.hints, arg=tuple((dict(candidate.hints.arg) | passed).items())
    )
    with contextlib.suppress(Raised, BadOutput, AttributeError, TypeError):
        changed = Caller(
            loaded,
            dataclasses.replace(candidate, hints=hints),
            caller.convention,
            caller.format,
            caller.timeout,
        )
        if attributes := changes.keys() - passed.keys():
            binding, owner = changed.binding, copy.copy(changed.binding.owner)
            if owner is binding.owner:  # a function, with the setting in its closure
                return None
            for name in attributes:
                setattr(owner, name, changes[name])
            binding.function = getattr(owner, binding.method) if binding.method else owner
        return outputs_on(changed, list(observation.outputs[0])[-1])
    return None
