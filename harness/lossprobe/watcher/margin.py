"""How far a healthy run's inputs were from the nearest at which its loss does harm."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from lossprobe import api
from lossprobe.backends.readings import Range
from lossprobe.catalog.signature import Argument, predictions
from lossprobe_reports import wording
from lossprobe_reports.model import Finding, Result
from lossprobe_reports.terminal import wrap


@dataclass(frozen=True)
class Margin:
    """A check of the loss, set against the ranges that a run has seen."""

    ranges: dict[str, tuple[float, float]]
    report: api.Report
    nearest: tuple[Result, Finding] | None = None
    distance: float | None = None
    """From the predictions' range to that finding; 0 within it, and None if there is none."""

    def __str__(self) -> str:
        lines = [f"{name}: {low:.4g} to {high:.4g}" for name, (low, high) in self.ranges.items()]
        if self.nearest is None:
            lines.append("The check finds no harm at any finite input.")
        else:
            result, finding = self.nearest
            lines.append(f"{result.dtype} {result.quantity} {wording.headline(finding, result)}")
            lines.append(
                f"The margin is {self.distance:.3g}."
                if self.distance
                else "There is no margin: the run has had inputs of that size."
            )
        return "".join(f"{wrap(line, 0)}\n" for line in lines)


def margin_of(
    loss: Callable[..., Any],
    ranges: Mapping[str, Range],
    library: str,
    autocast: str | None,
    settings: Mapping[str, str],
    options: Mapping[str, Any],
) -> Margin:
    ranges = {name: one for name, one in ranges.items() if one.low <= one.high}
    arguments = tuple(Argument(name, "real") for name in ranges)
    predicted = [ranges[arguments[at].name] for at in predictions(arguments)]
    as_called: dict[str, Any] = {
        "library": library,
        "dtype": predicted[0].dtype,
        "autocast": autocast,
        "arg": [f"{name}={code}" for name, code in settings.items()],
    }
    owner = getattr(loss, "__self__", None)
    candidate = owner if callable(owner) and getattr(loss, "__name__", "") == "forward" else loss
    report = api.check(candidate, **(as_called | dict(options)))
    low, high = min(one.low for one in predicted), max(one.high for one in predicted)

    def distance(result: Result, finding: Finding) -> float:
        first, last = map(float.fromhex, finding.range)
        if result.variable in ("size", "input"):
            return max(min(abs(first), abs(last)) - max(-low, high), 0)
        return max(first - high, low - last, 0)

    harms = [
        (gap, (result, finding))
        for result in report.results
        for finding in result.findings
        if finding.verdict in ("wrong", "broken") and finding.witness.batch is None
        if finding.kind not in ("undefined", "infinite-input", "swallowed-nan")
        if (gap := distance(result, finding)) < float("inf")
    ]
    least, nearest = min(harms, key=lambda pair: pair[0], default=(None, None))
    return Margin({name: one[:2] for name, one in ranges.items()}, report, nearest, least)
