"""The sentences that every format shares. They are plain text; each renderer escapes them."""

import math

from lossprobe_references.formats import FORMATS
from lossprobe_reports import numbers
from lossprobe_reports.model import (
    Cause,
    Diagnosis,
    Finding,
    LabelSummary,
    Operation,
    Result,
    Run,
    Skipped,
    Witness,
    by_candidate,
    worst_first,
)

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
_HARMS = {
    "nan": "NaN",
    "overflow": "infinity",
    "exception": "an exception",
    "no-gradient": "no gradient",
    "clipped": "changed by a guard",
    "capped": "a finite cap",
    "crash": "a crash",
    "hang": "a hang",
    "out-of-range": "an impossible value",
    "swallowed-nan": "a number",
    "lost-digits": "lost digits",
    "flush-to-zero": "flushed to zero",
    "non-monotonic": "out of order",
    "layout-dependent": "other bits in another layout",
}
_ANSWERS = {
    "broken": "it gives no usable answer at some inputs that training can meet",
    "wrong": "its error is large enough to matter, at some inputs that training can meet",
    "undecided": "part of what was asked for could not be judged",
    "lossy": "it loses digits, but the error is too small to hurt training",
    "accurate": "it is within the budget wherever it was tested in the working range",
    "stale": "none of its results is known to hold for its current code",
}
LOST = "Lost: no correct digit."
QUANTITIES = {"value": "value", "grad": "gradient", "hess": "second derivative"}
_OF_A_ROW = "a row's "
_LONGEST_ROW = 60
_ORDINARY = 4  # inputs up to this size are not what makes a whole call fail


def meaning(kind: str) -> str:
    return _MEANINGS[kind]


def title(result: Result) -> str:
    options = f" ({result.options})" * bool(result.options)
    return f"{result.candidate}, {result.dtype} {result.quantity}{options}"


def verdict_text(result: Result) -> str:
    return f"stale, was {result.verdict}" if result.stale else result.verdict


def error_text(error: float | None, dtype: str) -> str:
    return (
        "no correct digit" if numbers.has_no_digit(error, dtype) else f"{numbers.ulps(error)} ULP"
    )


def error_cell(error: float | None, dtype: str) -> str:
    """For a table in ULPs, which `LOST` goes with."""
    return "lost" if numbers.has_no_digit(error, dtype) else numbers.ulps(error)


def function_text(result: Result) -> str:
    params = (f"{name}={value:g}" for name, value in result.params.items() if value is not None)
    changed = [param for param in params if param != "pos_weight=1"]
    factor = f"{result.scale:g} times " * (result.scale != 1)
    return factor + result.function + (f" ({', '.join(changed)})" if changed else "")


def call_text(result: Result) -> str:
    """A remark says so where the truth is its own formula."""
    truth = f"held to {function_text(result)}, " * (result.truth == "reference")
    return f"{truth}called as {result.called}"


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
    named = {
        "size": f"{_OF_A_ROW}largest |x|",
        "spread": f"{_OF_A_ROW}max(x) - min(x)",  # in schema 1
        "input": "largest |input|",
    }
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
    return finding.kind if finding.sets_verdict else f"{finding.kind} ({finding.severity})"


def headline(finding: Finding, result: Result) -> str:
    meaning = _MEANINGS[finding.kind]
    if finding.kind == "wrong-value" and finding.onset is not None:
        meaning = f"is {harm_text(finding, result)}"
    return f"{meaning} {where_text(finding, result)}"


def harm_text(finding: Finding, result: Result) -> str:
    """What comes out, in a word or a few."""
    if finding.kind == "wrong-value":
        if finding.onset is None:
            return "a wrong value"
        return f"off by over {'10 ULP of max(1, truth)' if '16' in result.dtype else '0.1%'}"
    if finding.kind in ("undefined", "infinite-input"):
        return "infinity" if "inf" in finding.witness.got else "NaN"
    return _HARMS[finding.kind]


def input_text(text: str, result: Result) -> str:
    """To three digits. A probability keeps its distance from 1."""
    value = float.fromhex(text)
    near_one = result.variable == "p" and 0.999 < value < 1
    return f"1 - {numbers.brief(1 - value)}" if near_one else numbers.brief(value)


def onset_text(finding: Finding, result: Result) -> str:
    """The harm and where it begins, as in "NaN for x from 16.6 up"."""
    harm, variable = harm_text(finding, result), variable_text(result)
    if result.quantity != "value" and finding.kind != "no-gradient":
        harm += f" in the {QUANTITIES.get(result.quantity, result.quantity)}"
    low, high = map(float.fromhex, finding.range)
    first, last = (input_text(end, result) for end in finding.range)
    largest = FORMATS[result.dtype].largest
    if finding.witness.batch is not None:
        return f"{harm} in a batch of {finding.witness.batch:,}"
    if math.isnan(low):
        return f"{harm} for an input of NaN"
    if low == math.inf and result.variable != "x":
        return f"{harm} at {'a masked class' if result.variable == 'size' else 'an infinite input'}"
    if result.variable == "input":
        place = (
            f"once an input reaches {first}" if low > _ORDINARY else f"at inputs of size {first}"
        )
    elif first == last:
        place = f"for {variable} {'=' if low == high else 'near'} {first}"
    elif high >= largest:
        place = f"for {variable} from {first} up" if low > -largest else f"at any {variable}"
    else:
        place = f"for {variable} from {f'{last} down' if low <= -largest else f'{first} to {last}'}"
    return f"{harm} {place}" + ", where it has no finite value" * (finding.kind == "undefined")


def statement(finding: Finding, result: Result) -> str:
    error = finding.worst.ulp
    size = f", at worst {error_text(error, result.dtype)}" * bool(error and not finding.is_note)
    return f"{headline(finding, result)} ({numbers.counted(finding.count, 'point')}{size})"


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


def place_text(cause: Cause) -> str:
    """Empty where a library ran the operation from no line of the user's."""
    return "" if cause.place == "?" else cause.place


def line_text(operation: Operation) -> str:
    return "-" if operation.place == "?" else operation.place.rpartition("/")[2]


def operation_error(operation: Operation) -> str:
    """An operation may run in a wider format than its result's, so only the widest is certain."""
    return error_cell(operation.ulp, "float64")


def diagnosis_text(diagnosis: Diagnosis | None) -> list[str]:
    """The cause and what follows from it or, where there is none to give, the symptom."""
    if diagnosis is None:
        return []
    causes = [
        " at ".join(filter(None, [f"{cause.cause} in {cause.operation}", place_text(cause)]))
        + f": {cause.reason}"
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
    return omission_lines(run.unjudged)


def omission_lines(left_out: list[Skipped]) -> list[str]:
    """A reason that several results share is given once."""
    alike: dict[tuple[str, str], list[Skipped]] = {}
    for skipped in left_out:
        alike.setdefault((skipped.candidate * bool(skipped.dtype), skipped.reason), []).append(
            skipped
        )
    lines = []
    for (candidate, reason), omissions in alike.items():
        if len(omissions) == 1:
            lines.append(skipped_text(omissions[0]))
            continue
        names = dict.fromkeys(omission.candidate for omission in omissions)
        candidate = candidate or ", ".join(names) * (len(names) > 1)
        parts = (
            dict.fromkeys(getattr(omission, field) or "" for omission in omissions)
            for field in ("dtype", "quantity")
        )
        what = " ".join(filter(None, [candidate, *map(",".join, parts)]))
        lines.append(f"{what}: {reason}" if what else reason)
    return lines


def answer(run: Run) -> str:
    """Whether anything in the run can hurt training, in a sentence or two."""
    groups = by_candidate(run)
    current = [[one for one in results if not one.stale] for results in groups.values()]
    verdicts = [worst_first(results)[0].verdict if results else "stale" for results in current]
    unjudged = len({error.candidate for error in run.errors} - groups.keys())
    missing = f" {unjudged:,} more could not be judged." * bool(unjudged)
    if not groups:
        return "Nothing could be judged."
    if len(groups) == 1:
        hazard = any(one.hazards for one in current[0]) and verdicts[0] in ("lossy", "accurate")
        but = " It has a hazard, at inputs that only some users meet." * hazard
        return f"{next(iter(groups))} is {verdicts[0]}: {_ANSWERS[verdicts[0]]}.{but}{missing}"
    counts = ", ".join(f"{verdicts.count(one)} {one}" for one in _ANSWERS if one in verdicts)
    harmful = verdicts.count("broken") + verdicts.count("wrong")
    lead = f"{harmful} of {len(groups)} candidates can hurt training"
    lead = lead if harmful else f"None of {len(groups)} candidates was seen to hurt training"
    return f"{lead}. In all: {counts}.{missing}"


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
