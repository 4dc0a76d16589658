"""Fills in what results of schema 1 lack. Their verdicts stay as they were given."""

from lossprobe_reports.model import NOT_ALONE, Result, Witness


def upgrade(result: Result) -> None:
    """Does nothing to a later result."""
    if result.signature:
        return
    rows, probabilities = result.function in ("softmax-ce", "cross-entropy"), result.variable == "p"
    names = ["p" if probabilities else "x", "z"]
    bounded, axes = ("simplex", "[N,C]") if rows else ("probs", "[N]")
    roles = [bounded if probabilities else "logits", *[bounded] * bool(result.labels)]
    result.signature = [f"{name}={role}{axes}" for name, role in zip(names, roles, strict=False)]
    witnesses = [result.worst] if result.worst else []
    for finding in result.findings:
        witnesses += [finding.witness, finding.worst]
        if finding.kind == "infinite-input":  # it was a note
            finding.reach = "extreme"
    for witness in witnesses:
        witness.alone = not witness.detail.endswith(NOT_ALONE)
        named = zip(names, witness.inputs, strict=False)
        witness.arguments = {name: _shape(witness, entries) for name, entries in named}


def _shape(witness: Witness, entries: str | list[str]) -> list[int]:
    if witness.batch is not None:
        return [witness.batch, *filter(None, [witness.classes])]
    return [] if isinstance(entries, str) else [len(entries)]
