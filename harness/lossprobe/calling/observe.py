"""Tries one calling convention on the probes."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lossprobe.calling.caller import BadOutput, Caller, Raised
from lossprobe.calling.convention import Convention
from lossprobe.calling.matches import Observed, Probes
from lossprobe.config.options import Hints
from lossprobe.scoring.example import Block
from lossprobe.scoring.floats import Floats, dtype_of

MakeCaller = Callable[..., Caller]


@dataclass
class Observation:
    """What one way of calling gave on the probes."""

    caller: Caller
    outputs: list[Observed]
    """For each value that is measured; empty where it is no array of numbers."""


def typed(caller: Caller, probes: Probes) -> Block:
    arrays = probes.arrays()[: 1 + caller.convention.labelled]
    return [array.astype(dtype_of(caller.format)) for array in arrays]


def outputs_on(caller: Caller, probes: Probes) -> Floats:
    got, raised = caller(typed(caller, probes))
    if len(raised) == len(got):
        raise Raised(next(iter(raised.values())))
    got = got.astype(np.float64)
    got[list(raised)] = np.nan
    return got


def observe(
    make: MakeCaller, convention: Convention, hints: Hints, sets: tuple[Probes, ...]
) -> Observation:
    """Raises `Raised` or `BadOutput` if the candidate cannot be called this way."""
    failure: Exception | None = None
    observation: Observation | None = None
    for probes in sets:
        try:
            observation = observation or _first_look(make, convention, hints, probes)
            first, *others = observation.outputs
            first[probes] = outputs_on(observation.caller, probes)
        except (Raised, BadOutput) as error:
            failure = failure or error
            continue
        settled = observation.caller.convention
        for name, observed in zip(settled.measured[1:], others, strict=True):
            try:
                observed[probes] = outputs_on(make(settled, name), probes)
            except Raised, BadOutput:
                continue
    if observation is None or not observation.outputs[0]:
        assert failure is not None
        raise failure
    return observation


def _first_look(
    make: MakeCaller, convention: Convention, hints: Hints, probes: Probes
) -> Observation:
    """Counts the values returned, and tells an elementwise result from a mean or a sum."""
    caller = make(convention)

    def call() -> object:
        natives = caller.natives(typed(caller, probes))
        return caller.raw(*((native[0] for native in natives) if convention.looped else natives))

    output = caller.guarded(call, caller.patience)
    values = output if isinstance(output, tuple) else (output,)
    if hints.returns is not None and len(hints.returns) != len(values):
        raise BadOutput(
            f"it returned {len(values)} values, but --returns names {len(hints.returns)}"
        )
    # Such as a metric's name and direction in LightGBM, or a dictionary of extras.
    numeric = [
        at
        for at, value in enumerate(values)
        if len(values) == 1 or not isinstance(value, str | bool | dict | None)
    ]
    guessed = (
        "_" if at not in numeric else f"#{at}" if at > numeric[0] else "value"
        for at in range(len(values))
    )
    returns = hints.returns or tuple(guessed)
    convention = dataclasses.replace(convention, returns=returns)
    if not values or not convention.measured:
        raise BadOutput("it returned nothing to measure")
    main = values[returns.index(convention.measured[0])]
    first = caller.guarded(lambda: caller.to_array(main), caller.timeout)
    if not convention.looped and first.size == 1 and hints.reduction != "none":
        reduction = hints.reduction or _mean_or_sum(make, convention, probes, float(first.item()))
        convention = dataclasses.replace(convention, reduction=reduction)
    elif hints.reduction not in (None, "none"):
        raise BadOutput(
            f"it returned shape {first.shape}, not the {hints.reduction} of --reduction"
        )
    return Observation(make(convention), [{} for _ in convention.measured])


def _mean_or_sum(make: MakeCaller, convention: Convention, probes: Probes, batch: float) -> str:
    """Whichever is nearer. If it is neither, the batch tests will say so."""
    alone = outputs_on(make(dataclasses.replace(convention, reduction="sum")), probes)
    if np.isnan(alone).all() or not np.isfinite(batch):
        raise Raised("it gave no number to tell a mean from a sum by; pass --reduction")
    total = abs(float(np.nansum(alone)))
    return "sum" if abs(batch) > total / np.sqrt(len(alone)) else "mean"
