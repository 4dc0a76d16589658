"""What got better or worse between two runs."""

from lossprobe_references.formats import FORMATS
from lossprobe_reports import wording
from lossprobe_reports.model import VERDICTS, Result, Run
from lossprobe_reports.tables import Table

_ORDER = ("worse", "mixed", "gone", "better", "new", "same")


def clearly_larger(error: float, than: float, dtype: str) -> bool:
    """By more than another seed or another CPU's libm can account for."""
    no_digit_right = 2.0 ** FORMATS[dtype].precision
    error, than = min(error, no_digit_right), min(than, no_digit_right)
    # A small maximum is an ULP or so of libm; a large one is a rare peak that a search may miss.
    return error > (1.25 * than + 1 if than < 32 else 2.5 * than)


def changes(old: Run, new: Run) -> Table:
    """Results pair up by candidate; if each run has only one, its name may differ."""
    by_name = any(len({result.candidate for result in run.results}) != 1 for run in (old, new))
    before, after = (
        {
            (
                result.candidate * by_name,
                wording.function_text(result),
                result.dtype,
                result.quantity,
            ): result
            for result in run.results
        }
        for run in (old, new)
    )
    rows = []
    for key in before | after:
        was, now = before.get(key), after.get(key)
        change, details = _compare(was, now) if was and now else ("new" if now else "gone", [])
        verdicts = dict.fromkeys(result.verdict for result in (was, now) if result)
        rows.append(
            [
                (now or before[key]).candidate,
                *key[1:],
                change,
                " to ".join(verdicts),
                "; ".join(details),
            ]
        )
    rows.sort(key=lambda row: _ORDER.index(row[4]))
    return Table(
        "Changes", ["candidate", "function", "dtype", "of", "change", "verdict", "what"], rows
    )


def _compare(was: Result, now: Result) -> tuple[str, list[str]]:
    worse, better = _setbacks(was, now, "new", "up"), _setbacks(now, was, "no more", "down")
    step = VERDICTS.index(now.verdict) - VERDICTS.index(was.verdict)
    if step or bool(worse) != bool(better):
        return ("worse" if (step or len(worse) - len(better)) > 0 else "better"), worse + better
    return ("mixed" if worse else "same"), worse + better


def _setbacks(first: Result, second: Result, presence: str, direction: str) -> list[str]:
    """What is worse in `second`, among the label classes that both tested."""
    shared = {summary.label_class: summary for summary in first.by_label}
    known = {(finding.kind, finding.label_class) for finding in first.findings}
    found = [
        " at ".join(
            filter(None, [f"{presence} {finding.kind}", wording.label_text(finding.label_class)])
        )
        for finding in second.findings
        if not finding.is_note
        and finding.label_class in shared
        and (finding.kind, finding.label_class) not in known
    ]
    for summary in second.by_label:
        other = shared.get(summary.label_class)
        label = wording.label_text(summary.label_class)
        if other and clearly_larger(summary.max_ulp or 0, other.max_ulp or 0, second.dtype):
            ends = (other.max_ulp, summary.max_ulp)[:: 1 if direction == "up" else -1]
            texts = (wording.error_cell(end, second.dtype) for end in ends)
            found.append(f"{label} ULP {direction} from {' to '.join(texts)}".strip())
        if other and _clearly_narrower(summary.finite_range, other.finite_range):
            found.append(
                f"{label} finite range {'narrower' if direction == 'up' else 'wider'}".strip()
            )
    return list(dict.fromkeys(found))


def _clearly_narrower(ends: tuple[str, str] | None, than: tuple[str, str] | None) -> bool:
    if ends is None or than is None:
        return than is not None
    (low, high), (old_low, old_high) = (map(float.fromhex, span) for span in (ends, than))
    return low > old_low + 0.05 * abs(old_low) or high < old_high - 0.05 * abs(old_high)
