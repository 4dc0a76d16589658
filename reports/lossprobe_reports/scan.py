"""A scan as text: a line for each loss, worst first, and then what could not be judged."""

from collections.abc import Iterator

from lossprobe_reports import wording
from lossprobe_reports.model import VERDICTS, Finding, Result, Run

_LONGEST_REASON = 240


def by_candidate(run: Run) -> dict[str, list[Result]]:
    """The worst candidate first, and each one's worst result first."""

    def rank(result: Result) -> tuple[int, bool]:
        return -VERDICTS.index(result.verdict), not any(it.is_hazard for it in result.findings)

    groups: dict[str, list[Result]] = {}
    for result in sorted(run.results, key=rank):
        groups.setdefault(result.candidate, []).append(result)
    return groups


def leading_finding(result: Result) -> Finding | None:
    """The one that does harm, or else a hazard."""
    harmful = (it for it in result.findings if it.sets_verdict and it.verdict != "lossy")
    return next(harmful, next((it for it in result.findings if it.is_hazard), None))


def _summary(result: Result) -> str:
    if (finding := leading_finding(result)) is None:
        return ""
    text = wording.headline(finding, result)
    return f"{'hazard: ' * finding.is_hazard}{'gradient ' * (result.quantity == 'grad')}{text}"


def _name(candidate: str) -> str:
    return candidate.rpartition(":")[2]


def _unjudged(run: Run) -> Iterator[tuple[str, str]]:
    reasons: dict[str, str] = {}
    for skipped in run.unjudged:
        reason = skipped.reason.removeprefix("not judged: ").replace(skipped.candidate, "it")
        reasons.setdefault(skipped.candidate, reason)
    for candidate, reason in reasons.items():
        yield candidate, reason[:_LONGEST_REASON] + "..." * (len(reason) > _LONGEST_REASON)


def render(run: Run) -> str:
    groups, unjudged = by_candidate(run), dict(_unjudged(run))
    judged = {
        name: results[0] for name, results in groups.items() if results[0].verdict != "undecided"
    }
    places = [run.places.get(name, "") for name in judged]
    widths = [max(map(len, texts), default=0) for texts in ([*map(_name, judged)], places)]
    lines = [
        "  ".join(
            [
                f"{worst.verdict:8}",
                _name(name).ljust(widths[0]),
                place.ljust(widths[1]),
                _summary(worst),
            ]
        ).rstrip()
        for (name, worst), place in zip(judged.items(), places, strict=True)
    ]
    if unjudged:
        lines += [*[""] * bool(lines), "Not judged"]
        for name, reason in unjudged.items():
            where = f"{_name(name)} ({run.places[name]})" if name in run.places else name
            lines.append(f"  {where}: {reason}")
    return "".join(f"{wording.printable(line)}\n" for line in lines)
