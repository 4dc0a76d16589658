"""What the entries of a version 1 baseline mean today.

They were written before kinds followed harm, when rows were placed by their spread and only one
path was tested. They must pass unchanged code, and still catch what they have the means to.
"""

import math
from collections.abc import Sequence

from lossprobe.config import witnesses
from lossprobe.gate.baselines import Accepted
from lossprobe_references.formats import FORMATS
from lossprobe_reports.model import Finding, Result

_FORMER_KINDS = {
    "clipped": {"out-of-range"},
    "capped": {"wrong-value", "lost-digits", "infinite-input"},
    "undefined": {"nan", "overflow"},
    "no-gradient": {"wrong-value"},
}


def never_tested(finding: Finding, result: Result) -> bool:
    return bool(finding.path) or (finding.witness.batch is not None and result.quantity != "value")


def former_kinds(finding: Finding, result: Result) -> set[str]:
    """Other kinds under which version 1 may have listed the same points."""
    kinds = set(_FORMER_KINDS.get(finding.kind, ()))
    if all(math.isinf(float.fromhex(end)) for end in finding.range):
        kinds.add("infinite-input")
    # It allowed a soft label's rounding ten times over, which in 16 bits could be material.
    if finding.kind == "wrong-value" and finding.label_class == "soft" and "16" in result.dtype:
        kinds.add("lost-digits")
    return kinds


def has_new_error(finding: Finding) -> bool:
    """Version 1 gave a row with a masked class no error."""
    row = finding.worst.inputs[0]
    return isinstance(row, list) and "-inf" in row


def comes_nearer(finding: Finding, result: Result, known: Sequence[Accepted]) -> bool:
    """By the witnesses, which were the simplest inputs with no answer or with a gross error."""
    inputs = [witnesses.read(text)[0][0] for accepted in known for text in accepted.witnesses]
    if not inputs or finding.witness.batch or result.variable == "p":
        return False
    before, now = min(max(map(abs, given)) for given in inputs), finding.witness.inputs[0]
    if isinstance(now, list):  # shrinking a row can stop far from the onset, so only the ordinary
        size = float.fromhex(finding.range[0])
        return finding.verdict == "broken" and 8 * max(size, 1) <= min(before, 32)
    gross = finding.witness.ulp >= 2.0 ** (FORMATS[result.dtype].precision - 3)
    hard = finding.kind == "wrong-value" and finding.label_class != "soft"
    return hard and gross and 3 * max(abs(float.fromhex(now)), 1) < before <= 1024
