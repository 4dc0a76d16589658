"""The sentences that every format shares. They are plain text; each renderer escapes them."""

import math

from lossprobe_references.formats import FORMATS
from lossprobe_reports import numbers
from lossprobe_reports.model import Diagnosis, Finding, LabelSummary, Result, Run, Skipped, Witness

_MEANINGS = {
    "nan": "returns NaN",
    "overflow": "returns an infinity",
    "exception": "raises",
    "no-gradient": "passes no gradient back",
    "undefined": "has no answer where the truth is not finite",
    "clipped": "is changed by a guard on its probabilities",
    "capped": "returns a finite cap where the truth is not finite",
    "crash": "ends the process",
    "hang": "does not return",
    "wrong-value": "returns a wrong value",
    "out-of-range": "returns a value that the function never takes",
    "swallowed-nan": "turns NaN into a number",
    "lost-digits": "loses digits",
    "flush-to-zero": "flushes subnormal numbers to zero",
    "infinite-input": "has no answer at an infinite input",
    "non-monotonic": "goes down as its input goes up",
    "layout-dependent": "gives other bits in another array layout",
}
_OF_A_ROW = "a row's "
_LONGEST_ROW = 60


def meaning(kind: str) -> str:
    return _MEANINGS[kind]


def title(result: Result) -> str:
    return f"{result.candidate}, {result.dtype} {result.quantity}"


def function_text(result: Result) -> str:
    params = (f"{name}={value:g}" for name, value in result.params.items() if value is not None)
    changed = [param for param in params if param != "pos_weight=1"]
    factor = f"{result.scale:g} times " * (result.scale != 1)
    return factor + result.function + (f" ({', '.join(changed)})" if changed else "")


def range_text(ends: tuple[str, str] | None, dtype: str) -> str:
    """`max` is the format's largest finite number."""
    if ends is None:
        return "nowhere"
    names = {FORMATS[dtype].largest: "max", -FORMATS[dtype].largest: "-max"}
    low, high = (names.get(float.fromhex(end)) or numbers.from_hex(end, dtype) for end in ends)
    return low if low == high else f"{low} to {high}"


def inputs_text(witness: Witness, result: Result) -> str:
    def text(value: str | list[str]) -> str:
        if isinstance(value, str):
            return numbers.from_hex(value, result.dtype)
        row = numbers.row_text(value, result.dtype)
        return (
            f"[{row}]"
            if len(row) <= _LONGEST_ROW
            else f"[{row[:_LONGEST_ROW]}...; {len(numbers.expanded(value))} in all]"
        )

    named = zip(witness.arguments, witness.inputs, strict=True)
    parts = [f"{name}={_sizes(witness, name)}{text(value)}" for name, value in named]
    if witness.element is not None and witness.whole:
        parts += [_output_text(witness, result)] * bool(
            witness.element or result.quantity != "value"
        )
    elif witness.element is not None:
        parts.append(f"class {witness.element}")
    if witness.batch is not None:
        parts.append(
            f"batch of {witness.batch}" + f" rows of {witness.classes}" * bool(witness.classes)
        )
    length, position, stride = witness.layout
    if length > 1:
        parts.append(
            f"at {position} of {length}" + (f" with stride {stride}" if stride > 1 else "")
        )
    return ", ".join(parts)


def _sizes(witness: Witness, name: str) -> str:
    shape = witness.arguments[name]
    return f"({'x'.join(map(str, shape))})" if witness.whole and len(shape) > 1 else ""


def _output_text(witness: Witness, result: Result) -> str:
    return f"output {witness.element}" if result.quantity == "value" else f"slope by {witness.by}"


def got_text(finding: Finding, result: Result) -> str:
    raised = (
        finding.witness.detail and finding.witness.got == "nan" and finding.kind == "no-gradient"
    )
    if raised or finding.kind in ("exception", "crash", "hang"):
        return "-"
    return numbers.from_hex(finding.witness.got, result.dtype)


def label_text(label_class: str) -> str:
    return {"none": "", "soft": "soft labels", "hard": "hard labels"}.get(
        label_class, f"label {label_class}"
    )


def span_text(finding: Finding, result: Result) -> str:
    if finding.witness.batch is not None:
        return "batches"
    if finding.range[0] == "inf" and result.variable in ("size", "input"):
        return "masked rows" if result.variable == "size" else "infinite inputs"
    return range_text(finding.range, result.dtype)


def variable_text(result: Result) -> str:
    named = {"size": f"{_OF_A_ROW}largest |x|", "input": "largest |input|"}
    return named.get(result.variable, result.variable)


def where_text(finding: Finding, result: Result) -> str:
    span, path = span_text(finding, result), f", with {finding.path}" * bool(finding.path)
    if span == "batches":
        return f"in a batch{path}"
    some = "at scattered points for" if finding.scattered else "for"
    place = f"{some} {variable_text(result)} {'from' if ' to ' in span else '='} {span}"
    place = {
        "masked rows": "in rows with a masked class",
        "infinite inputs": "at infinite inputs",
    }.get(span, place)
    return " and ".join(filter(None, [place, label_text(finding.label_class)])) + path


def kind_text(finding: Finding) -> str:
    aside = "note" if finding.is_note else "hazard" if finding.is_hazard else "extreme"
    return finding.kind if finding.sets_verdict else f"{finding.kind} ({aside})"


def headline(finding: Finding, result: Result) -> str:
    meaning = _MEANINGS[finding.kind]
    if finding.kind == "wrong-value" and finding.onset is not None:
        meaning = f"is off by over {'10 ULP of max(1, truth)' if '16' in result.dtype else '0.1%'}"
    return f"{meaning} {where_text(finding, result)}"


def statement(finding: Finding, result: Result) -> str:
    size = (
        f", up to {numbers.ulps(finding.worst.ulp)} ULP"
        if finding.worst.ulp and not finding.is_note
        else ""
    )
    count = f"{finding.count:,} point{'s' * (finding.count != 1)}"
    return f"{headline(finding, result)} ({count}{size})"


def evidence(finding: Finding, result: Result) -> str:
    witness, got = finding.witness, got_text(finding, result)
    digits = 1 + math.ceil(FORMATS[result.dtype].precision * math.log10(2))
    true = f"true {numbers.exact_text(witness.exact, digits)}"
    if witness.exact == "nan" and finding.kind != "swallowed-nan":
        true = "no true value" + " is known" * (finding.kind not in ("undefined", "capped"))
    outcome = true if got == "-" or (witness.detail and got == "nan") else f"got {got}, {true}"
    return f"at {inputs_text(witness, result)}: " + "; ".join(
        filter(None, [outcome, witness.detail])
    )


def diagnosis_text(diagnosis: Diagnosis | None) -> list[str]:
    """The cause and what follows from it or, where there is none to give, the symptom."""
    if diagnosis is None:
        return []
    causes = [
        f"{cause.cause} in {cause.operation} at {cause.place}: {cause.reason}"
        for cause in diagnosis.causes
    ]
    lines = [f"{'then' if at else 'cause:'} {cause}" for at, cause in enumerate(causes)]
    lines += [f"symptom: {diagnosis.symptom}"] if diagnosis.symptom else []
    return lines + ([f"no cause given: {diagnosis.untraced}"] if diagnosis.untraced else [])


def safe_text(summary: LabelSummary, result: Result) -> str:
    """A whole call's size says too little: a tie or a zero may fail at any."""
    by_size = result.variable != "input"
    return range_text(summary.safe_range, result.dtype) if by_size else "not told by size"


def safe_ranges(result: Result) -> str:
    """Where each label class is safe and, if that differs, where it is at least finite."""
    parts = []
    if result.variable == "input":
        return "safe inputs: not told by size"
    for summary in result.by_label:
        part = safe_text(summary, result)
        unanswered = any(
            finding.verdict == "broken" and finding.label_class == summary.label_class
            for finding in result.findings
        )
        if unanswered and summary.finite_range != summary.safe_range:
            part += f" (finite {range_text(summary.finite_range, result.dtype)})"
        parts.append(": ".join(filter(None, [label_text(summary.label_class), part])))
    return f"safe {variable_text(result).removeprefix(_OF_A_ROW)}, {basis(result)}: " + "; ".join(
        parts
    )


def basis(result: Result) -> str:
    proven = [label_text(summary.label_class) for summary in result.by_label if summary.proven]
    if len(proven) == len(result.by_label):
        return "proven for the labels tested" if result.labels else "proven"
    return f"proven for {' and '.join(proven)}, else as searched" if proven else "as searched"


def skipped_text(omission: Skipped) -> str:
    what = " ".join(filter(None, [omission.candidate, omission.dtype, omission.quantity]))
    return omission.reason if omission.reason.startswith(what) else f"{what}: {omission.reason}"


def unjudged_lines(run: Run) -> list[str]:
    """A reason that several results share is given once."""
    alike: dict[tuple[str, str], list[Skipped]] = {}
    for skipped in run.unjudged:
        alike.setdefault((skipped.candidate * bool(skipped.dtype), skipped.reason), []).append(
            skipped
        )
    lines = []
    for (candidate, reason), omissions in alike.items():
        if len(omissions) == 1:
            lines.append(skipped_text(omissions[0]))
            continue
        parts = (
            dict.fromkeys(getattr(omission, field) or "" for omission in omissions)
            for field in ("dtype", "quantity")
        )
        what = " ".join(filter(None, [candidate, *map(",".join, parts)]))
        lines.append(f"{what}: {reason}" if what else reason)
    return lines


def failure_lines(run: Run) -> list[str]:
    """Why the gate fails."""
    own = [f"{title(result)}: {reason}" for result in run.results for reason in result.failures]
    return own + run.lapses


def printable(text: str) -> str:
    """With control and direction characters spelled out, so that they cannot act."""
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in text
    )


def printable_lines(source: str) -> str:
    """Line breaks and tabs stay: a diff without them would not apply."""
    return "\n".join("\t".join(map(printable, line.split("\t"))) for line in source.split("\n"))
