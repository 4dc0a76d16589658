"""The terminal's report of an `--inputs` batch: the effect, then the elements that matter."""

import itertools
import math
from collections.abc import Iterator

from lossprobe_references.formats import FORMATS
from lossprobe_reports import numbers, tables, wording
from lossprobe_reports.model import Effect, Finding, Result, Run, by_candidate
from lossprobe_reports.terminal import finding_lines, joined, skipped_section, wrap, wrap_line


def are_known(run: Run) -> bool:
    return bool(run.results) and all(result.effect for result in run.results)


def render(run: Run) -> str:
    sections = []
    for candidate, results in by_candidate(run).items():
        for dtype, group in itertools.groupby(results, lambda result: result.dtype):
            alike = [*group]
            verdicts = ", ".join(f"{result.quantity} {result.verdict}" for result in alike)
            said = (wrap(line) for result in alike for line in lines(result))
            sections.append([wrap_line(f"{candidate}, {dtype}: {verdicts}"), *said])
        for result in results:
            firsts = {one.kind: one for one in reversed(result.findings) if _matters(one, result)}
            found = [line for one in firsts.values() for line in finding_lines(one, result)]
            sections += [[wrap_line(f"{wording.title(result)}: {result.verdict}"), *found]] * bool(
                found
            )
        called, *remarks = tables.calls(results, brief=True)
        sections.append([wrap_line(f"{candidate}: {called}"), *map(wrap, remarks)])
    if any(result.verdict in ("broken", "wrong") for result in run.results):
        sections.append(["`lossprobe explain` and `lossprobe fix` take the same --inputs."])
    return joined([*map("\n".join, sections), skipped_section(run)])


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
