"""Geometry for the SVG plots. The templates draw it."""

import itertools
import math
from dataclasses import dataclass, field
from typing import NamedTuple

from lossprobe_references.formats import FORMATS
from lossprobe_reports import numbers, wording
from lossprobe_reports.model import VERDICT_OF_KIND, LabelSummary, Result

WIDTH, HEIGHT = 420, 230
LEFT, RIGHT, TOP, BOTTOM = 46, 408, 12, 194
_REACH = 2000.0  # everything further out is drawn at the edge
_LOGIT_REACH = 21.0
_SMALLEST_ERROR = 0.1


class Box(NamedTuple):
    style: str
    x: float
    y: float
    width: float
    height: float


class Mark(NamedTuple):
    style: str
    x: float
    y: float
    text: str


@dataclass
class Plot:
    title: str
    x_name: str
    x_ticks: list[tuple[float, str]] = field(default_factory=list)
    y_ticks: list[tuple[float, str]] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)
    lines: list[tuple[str, str]] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    legend: list[tuple[str, str]] = field(default_factory=list)


def _between(share: float, start: float, end: float) -> float:
    return round(start + min(max(share, 0), 1) * (end - start), 1)


def _across(result: Result, x: float) -> float:
    """Even in asinh(x): linear near 0 and logarithmic beyond. Probabilities by their logit."""
    if result.variable == "p":
        logit = math.log(max(x, 1e-300)) - math.log(max(1 - x, 1e-300))
        return _between(0.5 + logit / (2 * _LOGIT_REACH), LEFT, RIGHT)
    share = math.asinh(x) / math.asinh(_REACH)
    return _between(
        share if result.variable in ("size", "spread") else 0.5 + share / 2, LEFT, RIGHT
    )


def _input_plot(title: str, result: Result) -> Plot:
    ticks = {f"{tick:g}": float(tick) for tick in (-1000, -100, -10, 0, 10, 100, 1000)}
    if result.variable == "p":
        ticks = {"1e-8": 1e-8, "1e-4": 1e-4, "0.5": 0.5, "1-1e-4": 1 - 1e-4, "1-1e-8": 1 - 1e-8}
    shown = [
        (_across(result, x), text) for text, x in ticks.items() if x >= 0 or result.variable == "x"
    ]
    return Plot(title, wording.variable_text(result), shown)


class _ErrorScale:
    """Logarithmic, up to the error at which no digit is left."""

    def __init__(self, dtype: str) -> None:
        self.decades = math.ceil((FORMATS[dtype].precision + 1) * math.log10(2))

    def share(self, error: float) -> float:
        return (math.log10(max(error, _SMALLEST_ERROR)) + 1) / (self.decades + 1)

    def ticks(self, start: float, end: float) -> list[tuple[float, str]]:
        powers = range(0, self.decades + 1, -(-self.decades // 4))
        return [
            (_between(self.share(10.0**power), start, end), numbers.ulps(10.0**power))
            for power in powers
        ]


def _points(pairs: list[tuple[float, float]]) -> str:
    return " ".join(f"{x:g},{y:g}" for (x, y), _ in itertools.groupby(pairs))


def _series(result: Result) -> list[tuple[str, LabelSummary]]:
    styles = {"1": "second", "soft": "third"}
    return [(styles.get(summary.label_class, "first"), summary) for summary in result.by_label]


def error_by_input(result: Result) -> Plot:
    plot, scale = _input_plot("Largest ULP error by input", result), _ErrorScale(result.dtype)
    plot.y_ticks = scale.ticks(BOTTOM, TOP)
    for style in ("failing", "unanswered"):
        spans: list[list[float]] = []
        for low, high in sorted(
            [_across(result, float.fromhex(end)) for end in finding.range]
            for finding in result.findings
            if not finding.is_note
            and not finding.witness.batch
            and (finding.verdict == "broken") == (style == "unanswered")
            and not {"nan", "inf"} & {finding.range[0]}
            and finding.range[1] != "-inf"
        ):
            if spans and low <= spans[-1][1]:
                spans[-1][1] = max(spans[-1][1], high)
            else:
                spans.append([low, high])
        plot.boxes += [
            Box(style, low, TOP, round(max(high - low, 1.5), 1), BOTTOM - TOP)
            for low, high in spans
        ]
        plot.legend += [(style, "over budget" if style == "failing" else "no answer")] * bool(spans)
    budget = _between(scale.share(result.budget), BOTTOM, TOP)
    plot.lines.append(("budget", _points([(LEFT, budget), (RIGHT, budget)])))
    plot.marks.append(Mark("note", (LEFT + RIGHT) / 2, budget - 4, "budget"))
    for style, summary in _series(result):
        for drawn, cells in itertools.groupby(
            summary.profile, lambda cell: bool(cell[2]) or VERDICT_OF_KIND.get(cell[3]) != "broken"
        ):
            heights: dict[float, float] = {}
            for low, high, error, _ in cells if drawn else ():
                x = round(_across(result, low / 2 + high / 2))
                heights[x] = min(heights.get(x, BOTTOM), _between(scale.share(error), BOTTOM, TOP))
            plot.lines += [(style, _points(list(heights.items())))] * drawn
        plot.legend.append((style, wording.label_text(summary.label_class) or "error"))
    return plot


def heat_map(result: Result) -> Plot | None:
    grid = result.heat_map
    if grid is None or len(grid.labels) < 2:
        return None
    plot, height = (
        _input_plot("Sampled error by input and label", result),
        (BOTTOM - TOP) / len(grid.labels),
    )
    edges = [_across(result, edge) for edge in grid.edges]
    bands = [
        (1, "under 1 ULP"),
        (result.budget, "in budget"),
        (result.budget * 100, "to 100x"),
        (math.inf, "beyond"),
    ]

    def style(error: float | None) -> str:
        return (
            "unanswered"
            if error is None
            else f"heat{next(at for at, (top, _) in enumerate(bands) if error <= top)}"
        )

    for row, (label, errors) in enumerate(zip(grid.labels, grid.errors, strict=False)):
        y = BOTTOM - (row + 1) * height
        plot.y_ticks.append((round(y + height / 2, 1), f"{label:.3g}"))
        cells = zip(edges, edges[1:], errors, strict=False)
        for name, group in itertools.groupby(cells, lambda cell: style(cell[2])):
            run = list(group)
            plot.boxes.append(
                Box(
                    name,
                    run[0][0],
                    round(y, 1),
                    round(run[-1][1] - run[0][0], 1),
                    round(height - 1, 1),
                )
            )
    plot.legend = [
        *((f"heat{at}", text) for at, (_, text) in enumerate(bands)),
        ("unanswered", "no answer"),
    ]
    return plot


def histogram(result: Result) -> Plot:
    scale = _ErrorScale(result.dtype)
    plot = Plot("Share of points by ULP error", "ULP", scale.ticks(LEFT, RIGHT))
    plot.y_ticks = [
        (_between(1 + power / 6, BOTTOM, TOP), text)
        for power, text in ((0, "100%"), (-2, "1%"), (-4, "0.01%"))
    ]
    for style, summary in _series(result):
        total, shares = sum(count for _, count in summary.histogram), dict[float, float]()
        for ceiling, count in summary.histogram if total > 0 else ():
            top = min(max(ceiling, 0.25), 10.0**scale.decades)
            shares[top] = shares.get(top, 0) + count / total
        steps: list[tuple[float, float]] = []
        for top, share in shares.items():
            left, right = (_between(scale.share(value), LEFT, RIGHT) for value in (top / 2, top))
            y = _between(1 + math.log10(max(share, 1e-9)) / 6, BOTTOM, TOP)
            if steps and left - steps[-1][0] > 1:
                steps += [(steps[-1][0], BOTTOM), (left, BOTTOM)]
            steps += [(left, y), (right, y)]
        plot.lines.append((style, _points(steps)))
        plot.legend.append((style, wording.label_text(summary.label_class) or "points"))
    return plot


def accuracy_against_speed(results: list[Result]) -> Plot | None:
    """For results of one function, dtype and quantity. Points are numbered, as the legend is."""
    timed = [
        (result, math.log10(result.ns_per_element))
        for result in results
        if (result.ns_per_element or 0) > 0 and result.ns_per_element
    ]
    if len(timed) < 2:
        return None
    low, high = (
        math.floor(min(at for _, at in timed) * 2) / 2,
        math.floor(max(at for _, at in timed) * 2 + 1) / 2,
    )
    scale, first = _ErrorScale(results[0].dtype), results[0]
    plot = Plot(
        f"{wording.function_text(first)}, {first.dtype} {first.quantity}: max ULP", "ns per element"
    )
    plot.y_ticks = scale.ticks(BOTTOM, TOP)
    halves = (halves / 2 for halves in range(int(2 * low), int(2 * high) + 1))
    plot.x_ticks = [
        (
            _between((power - low) / (high - low), LEFT, RIGHT),
            f"{10**power:.1g}" if power < 0 else f"{10**power:.0f}",
        )
        for power in halves
    ]
    for number, (result, at) in enumerate(timed, 1):
        x, y = (
            _between((at - low) / (high - low), LEFT, RIGHT),
            _between(scale.share(result.max_ulp or 0), BOTTOM, TOP + 6),
        )
        while any(abs(x - other.x) < 15 and abs(y - other.y) < 13 for other in plot.marks):
            y += 14  # equal figures stack, so that each number can be read
        plot.marks.append(Mark(result.verdict, x, y, str(number)))
        plot.legend.append(("", f"{number} {result.candidate} ({result.verdict})"))
    return plot


def points_over_time(progress: list[tuple[float, float, int]]) -> Plot:
    _, seconds, points = progress[-1] if progress else (0, 0, 0)
    plot = Plot("Points tested", "minutes of work")
    plot.x_ticks = [(_between(at / 4, LEFT, RIGHT), f"{seconds * at / 240:.3g}") for at in range(5)]
    plot.y_ticks = [
        (_between(at / 2, BOTTOM, TOP), numbers.ulps(float(f"{points * at / 2:.2g}")))
        for at in range(3)
    ]
    path = [
        (_between(when / (seconds or 1), LEFT, RIGHT), _between(count / (points or 1), BOTTOM, TOP))
        for _, when, count in progress
    ]
    plot.lines.append(("first", _points([(LEFT, BOTTOM), *path])))
    return plot
