"""The terminal's report of an `--inputs` batch: the effect, then the elements that matter."""

import math
from collections.abc import Callable, Iterator

from lossprobe_references.formats import FORMATS
from lossprobe_reports import numbers, wording
from lossprobe_reports.model import Effect, Finding, Result, Run


def are_known(run: Run) -> bool:
    return bool(run.results) and all(result.effect for result in run.results)


def render(
    run: Run, wrap: Callable[..., str], finding_lines: Callable[[Finding, Result], list[str]]
) -> str:
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in run.results:
        groups.setdefault((result.candidate, result.dtype), []).append(result)
    sections = []
    for (candidate, dtype), results in groups.items():
        verdicts = ", ".join(f"{result.quantity} {result.verdict}" for result in results)
        said = (line for result in results for line in lines(result))
        sections.append([wrap(f"{candidate}, {dtype}: {verdicts}", 0), *map(wrap, said)])
        for result in results:
            shown = {one.kind: one for one in reversed(result.findings) if _matters(one, result)}
            if shown:
                found = (finding_lines(one, result) for one in reversed(shown.values()))
                title = wrap(f"{wording.title(result)}: {result.verdict}", 0)
                sections.append([title, *(line for part in found for line in part)])
        last = results[-1]
        remarks = dict.fromkeys(
            remark + f" ({result.quantity})" * any(remark not in one.remarks for one in results)
            for result in results
            for remark in result.remarks
        )
        called = f"{wording.function_text(last)}, called as {last.called}"
        left = (f"skipped {reason}" for result in results for reason in result.skipped)
        sections.append(["How it was called", *map(wrap, (called, *remarks, *left))])
    if any(result.verdict in ("broken", "wrong") for result in run.results):
        sections.append(["`lossprobe explain` and `lossprobe fix` take the same --inputs."])
    if run.skipped:
        sections.append(["Skipped", *(wrap(wording.skipped_text(one)) for one in run.skipped)])
    return "\n\n".join(map("\n".join, sections)) + "\n"


def _matters(finding: Finding, result: Result) -> bool:
    harmful = finding.verdict in ("broken", "wrong")
    return harmful or (bool(result.failures) and finding.verdict == result.verdict)


def lines(result: Result) -> Iterator[str]:
    effect = result.effect
    assert effect is not None
    error = [] if effect.error is None else [f"relative error {effect.error:.2g}"]
    if effect.loss:
        (got, true), dtype = map(float.fromhex, effect.loss), result.output_dtype or ""
        parts = [numbers.shortest(got, dtype if dtype in FORMATS else "float64")]
        parts += [f"true {true:.9g}"] * (not math.isnan(true))
        yield f"loss: {', '.join(parts + error)}"
        return
    rest = [text + " over the rest" * bool(effect.unanswered) for text in error]
    name = "loss" if result.quantity == "value" else "gradient"
    yield f"{name}: {'; '.join([_counts(effect), *rest])}"
    yield from effect.elements


def _counts(effect: Effect) -> str:
    text = f"{effect.unanswered:,} of {effect.outputs:,} elements have no answer"
    return text + f", and {effect.wrong:,} a material error" * bool(effect.wrong)
