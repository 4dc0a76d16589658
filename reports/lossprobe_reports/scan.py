"""A scan as text: a line for each loss, worst first, and then what could not be judged."""

from collections.abc import Iterator

from lossprobe_reports import wording
from lossprobe_reports.model import VERDICTS, Finding, Result, Run

_LONGEST_REASON = 240


def worst_results(run: Run) -> dict[str, Result]:
    """Each candidate's, the worst first."""

    def rank(result: Result) -> tuple[int, bool]:
        return -VERDICTS.index(result.verdict), not result.hazards

    worst: dict[str, Result] = {}
    for result in sorted(run.results, key=rank):
        worst.setdefault(result.candidate, result)
    return worst


def leading_finding(result: Result) -> Finding | None:
    """The one that does harm, or else a hazard."""
    harmful = (it for it in result.findings if it.sets_verdict and it.verdict != "lossy")
    return next(harmful, next(iter(result.hazards), None))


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
    unjudged = dict(_unjudged(run))
    judged = {name: it for name, it in worst_results(run).items() if it.verdict != "undecided"}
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
