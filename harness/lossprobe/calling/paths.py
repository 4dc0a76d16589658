"""The other ways in which users call a candidate: its default reduction, its other labels."""

import contextlib
from dataclasses import replace

import numpy as np

from lossprobe.calling import matches
from lossprobe.calling.caller import BadOutput, Caller, Raised
from lossprobe.calling.convention import Convention
from lossprobe.calling.identify import tolerance
from lossprobe.calling.matches import Match, Probes
from lossprobe.calling.observe import MakeCaller, observe, outputs_on, typed
from lossprobe.config.options import Hints


def other_paths(
    make: MakeCaller, first: Convention, hints: Hints, match: Match
) -> tuple[list[Convention], list[str]]:
    """Those to test as well, and why any cannot be. `first` is what the probes settled on."""
    labelled = [first]
    if first.rows and hints.label_type is None:
        other = replace(first, label_type="float" if first.label_type == "index" else "index")
        labelled += [other] if _takes_labels(make, other, match) else []
    paths, untested = labelled[1:], []
    for convention in labelled if first.asks_reduction and hints.reduction is None else ():
        try:
            paths += _default_reduction(make, convention, hints, match)
        except BadOutput as error:
            untested = [f"its default reduction: {error}; --reduction none leaves it out"]
    return paths, untested


def _takes_labels(make: MakeCaller, convention: Convention, match: Match) -> bool:
    """On purpose: indices also broadcast, by chance, through code for dense labels."""
    probes = matches.probe_sets(match.function, rows=True)[0]
    caller = make(convention)
    try:
        if convention.shape == "2d" and convention.reduction != "none":
            caller.reduced(typed(caller, probes))
        got = outputs_on(caller, probes)
        if not match.contradicted({probes: got}, tolerance(caller)):
            return True
        each_class = Probes((probes.x[0],) * 3, tuple(map(tuple, np.eye(3).tolist())))  # type: ignore[arg-type]
        by_label = np.append(outputs_on(caller, each_class), 0) if got.ndim == 1 else np.zeros(2)
    except Raised:
        return caller.failure.misspelt
    except BadOutput:
        return False
    # A loss, if a wrong one: it differs from class to class, and not as the index's own multiple.
    return convention.shape == "2d" and len(set(by_label.tolist())) == len(by_label)


def _default_reduction(
    make: MakeCaller, asking: Convention, hints: Hints, match: Match
) -> list[Convention]:
    bare = replace(asking, asks_reduction=False, reduction="none")
    try:
        binding = make(bare).binding
    except Raised as error:
        raise BadOutput(str(error)) from None
    declared = binding.settings().get("reduction", "")
    arrays = ["x"] * (1 + asking.labelled)
    if declared == "none" or binding.describe(*arrays) == make(asking).binding.describe(*arrays):
        return []
    if declared in ("mean", "sum"):  # so that a sum that calls itself a mean is wrong
        return [replace(bare, reduction=declared)]
    sets = matches.probe_sets(match.function, asking.rows)
    try:
        seen = observe(make, bare, replace(hints, returns=asking.returns), sets)
    except Raised:
        return [replace(bare, reduction="mean")]
    if match.contradicted(seen.outputs[0], tolerance(seen.caller)):
        raise BadOutput("it is neither a mean nor a sum")
    return [seen.caller.convention]


def combines_otherwise(caller: Caller, match: Match) -> bool:
    """Whether a batch gives neither the mean nor the sum of its items, and nothing promised one."""
    convention = caller.convention
    declared = caller.hints.reduction or caller.binding.settings().get("reduction")
    if not convention.takes_batches or caller.quantity != "value" or declared in ("mean", "sum"):
        return False
    function = match.function
    sets = matches.probe_sets(function, function.rows)[:1]
    for probes in (*sets, *[matches.other_probes(function)] * function.compiled):
        with contextlib.suppress(Raised, BadOutput):
            total = getattr(np, convention.reduction)(outputs_on(caller, probes))
            batch = float(caller.reduced(typed(caller, probes))[0])
            if abs(batch - total) > tolerance(caller) * abs(total) and np.isfinite(batch):
                return True
    return False
