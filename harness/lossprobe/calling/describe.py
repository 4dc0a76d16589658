"""The line of a report that says how a candidate was called."""

from lossprobe.calling.caller import Caller
from lossprobe.catalog.signature import predictions


def describe_call(caller: Caller) -> str:
    autocast = caller.hints.autocast
    call, *details = _plain_call(caller).split("; ")
    return "; ".join([f"{call} under {autocast} autocast" if autocast else call, *details])


def _plain_call(caller: Caller) -> str:
    convention = caller.convention
    if convention.signature:
        call = caller.binding.describe(*(argument.name for argument in convention.signature))
        how = "through vmap" if convention.vmap else "one example a call"
        by = ", ".join(convention.signature[at].name for at in predictions(convention.signature))
        return f"{call} on {caller.adapter.name} arrays, {how}" + f"; grad by {by}" * bool(
            caller.derivatives
        )
    names = ("labels", "x") if convention.labels_first else ("x", "labels")
    call = caller.binding.describe(*(names if convention.labelled else ("x",)))
    shape = {
        "1d": "one 1-D row" if convention.rows else "1-D arrays",
        "2d": "(rows, classes) arrays",
        "column": "(n, 1) arrays",
        "row": "(1, n) arrays",
        "scalar": "scalars",
    }[convention.shape]
    parts = [f"{'-' if caller.negates else ''}{call} on {caller.adapter.name} {shape}"]
    if caller.hints.device != "cpu":
        parts.append(f"on {caller.hints.device}")
    if convention.label_type != "float":
        parts.append(f"{convention.label_type} labels")
    if convention.returns != ("value",):
        parts.append(f"returns {','.join(convention.returns)}")
    if convention.reduction != "none":
        parts.append(f"returns a {convention.reduction}")
    if convention.one_at_a_time:
        how = " through vmap" if convention.vmap else ""
        parts.append(f"one {'row' if convention.rows else 'element'} a call{how}")
    if caller.derivatives:
        parts.append(f"{caller.quantity} by autodiff")
    return "; ".join(parts)
