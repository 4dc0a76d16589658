"""Geometry for the SVG plots. The templates draw it.

A point stands at its true value. One that is beyond an axis stands at the end, which says so.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from lossprobe_references.formats import FORMATS
from lossprobe_reports import numbers, tables, wording
from lossprobe_reports.model import VERDICT_OF_KIND, Finding, LabelSummary, Result

WIDTH, HEIGHT = 420, 244
LEFT, RIGHT, TOP, BOTTOM = 62, 400, 28, 206
_REACH = 2000.0  # everything further out is drawn at the edge
_LOGIT_REACH = 21.0
_SMALLEST_ERROR = 0.1
_LETTER, _LINE = 7, 13  # the room that text takes
_ERROR_AXIS = "largest error, in ULP"


class Box(NamedTuple):
    style: str
    x: float
    y: float
    width: float
    height: float


class Dot(NamedTuple):
    style: str
    x: float
    y: float


class Label(NamedTuple):
    """Text that is centred on `x`."""

    style: str
    x: float
    y: float
    text: str


@dataclass
class Plot:
    title: str
    x_name: str
    y_name: str
    x_ticks: list[tuple[float, str]] = field(default_factory=list)
    y_ticks: list[tuple[float, str]] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)
    lines: list[tuple[str, str]] = field(default_factory=list)
    dots: list[Dot] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    legend: list[tuple[str, str]] = field(default_factory=list)
    note: str = ""


def _between(share: float, start: float, end: float) -> float:
    return round(start + min(max(share, 0), 1) * (end - start), 1)


def _across(result: Result, x: float) -> float:
    """Even in asinh(x): linear near 0 and logarithmic beyond. Probabilities by their logit."""
    if result.variable == "p":
        logit = math.log(max(x, 1e-300)) - math.log(max(1 - x, 1e-300))
        return _between(0.5 + logit / (2 * _LOGIT_REACH), LEFT, RIGHT)
    share = math.asinh(x) / math.asinh(_REACH)
    return _between(0.5 + share / 2 if result.variable == "x" else share, LEFT, RIGHT)


def _input_plot(title: str, y_name: str, result: Result) -> Plot:
    ticks = {f"{tick:g}": float(tick) for tick in (-1000, -100, -10, 0, 10, 100, 1000)}
    name = wording.variable_text(result)
    if result.variable == "p":
        ticks = {"1e-8": 1e-8, "1e-4": 1e-4, "0.5": 0.5, "1-1e-4": 1 - 1e-4, "1-1e-8": 1 - 1e-8}
    shown = [
        (_across(result, x), text) for text, x in ticks.items() if x >= 0 or result.variable == "x"
    ]
    return Plot(
        title, {"x": "the input, x", "p": "the probability, p"}.get(name, name), y_name, shown
    )


class _ErrorScale:
    """Logarithmic, up to the error at which no digit is left."""

    def __init__(self, dtype: str) -> None:
        self.decades = math.ceil((FORMATS[dtype].precision + 1) * math.log10(2))

    def share(self, error: float) -> float:
        return (math.log10(max(error, _SMALLEST_ERROR)) + 1) / (self.decades + 1)

    def ticks(self, start: float, end: float) -> list[tuple[float, str]]:
        step = -(-self.decades // 4)
        inner = range(step - 1, self.decades - step // 2, step)
        texts = {power: numbers.ulps(10.0**power) for power in inner}
        texts |= {-1: f"≤{_SMALLEST_ERROR}", self.decades: f"≥{numbers.ulps(10.0**self.decades)}"}
        return [(_between(self.share(10.0**at), start, end), text) for at, text in texts.items()]


def _points(pairs: list[tuple[float, float]]) -> str:
    return " ".join(f"{x:g},{y:g}" for (x, y), _ in itertools.groupby(pairs))


def _series(result: Result) -> list[tuple[str, LabelSummary]]:
    styles = {"1": "second", "soft": "third"}
    return [(styles.get(summary.label_class, "first"), summary) for summary in result.by_label]


def _add_budget(plot: Plot, result: Result, scale: _ErrorScale) -> None:
    y = _between(scale.share(result.budget), BOTTOM, TOP)
    plot.lines.append(("budget", _points([(LEFT, y), (RIGHT, y)])))
    plot.legend.append(("budget", f"budget: {result.budget:g} ULP"))
    text = f"budget {result.budget:g}"
    plot.labels.append(Label("budget", LEFT + 4 + len(text) * _LETTER / 2, y - 4, text))


def _drawn(result: Result) -> list[Finding]:
    """The findings that lie at finite inputs."""
    return [
        finding
        for finding in result.findings
        if not (finding.is_note or finding.witness.batch)
        and finding.range[0] not in ("nan", "inf")
        and finding.range[1] != "-inf"
    ]


def _add_regions(plot: Plot, result: Result) -> None:
    for style, meaning in (("failing", "over budget"), ("unanswered", "no answer")):
        spans: list[list[float]] = []
        for low, high in sorted(
            [_across(result, float.fromhex(end)) for end in finding.range]
            for finding in _drawn(result)
            if (finding.verdict == "broken") == (style == "unanswered")
        ):
            if spans and low <= spans[-1][1]:
                spans[-1][1] = max(spans[-1][1], high)
            else:
                spans.append([low, high])
        plot.boxes += [
            Box(style, low, TOP, round(max(high - low, 1.5), 1), BOTTOM - TOP)
            for low, high in spans
        ]
        plot.legend += [(style, f"{meaning}, at some or all points")] * bool(spans)


def _add_onsets(plot: Plot, result: Result) -> None:
    """Above the plot, where each lack of an answer begins: the mildest first, while they fit."""
    taken: list[tuple[float, float, float]] = []
    marked = set[float]()
    for finding in _drawn(result):
        if finding.verdict != "broken" or finding.onset is None:
            continue
        x = _across(result, float.fromhex(finding.onset))
        word = "at" if finding.range[0] == finding.range[1] else "from"
        onset = wording.input_text(finding.onset, result)
        text = f"{wording.harm_text(finding, result)} {word} {onset}"
        half = len(text) * _LETTER / 2
        centre = round(min(max(x, half), WIDTH - half), 1)
        free = (
            y
            for y in (TOP - 6, TOP - 6 - _LINE)
            if all(y != row or abs(centre - at) > half + other for at, other, row in taken)
        )
        if x not in marked and (y := next(free, None)) is not None:
            marked.add(x)
            taken.append((centre, half, y))
            plot.labels.append(Label("onset", centre, y, text))
            plot.lines.append(("onset", _points([(x, y + 2), (x, BOTTOM)])))


def error_by_input(result: Result) -> Plot:
    plot, scale = _input_plot("Error by input", _ERROR_AXIS, result), _ErrorScale(result.dtype)
    plot.y_ticks = scale.ticks(BOTTOM, TOP)
    beyond = (
        "nearer to 0 or 1 than 1e-9" if result.variable == "p" else f"beyond {_REACH:,.0f} in size"
    )
    plot.note = f"Inputs {beyond} are drawn at the edge."
    _add_regions(plot, result)
    _add_onsets(plot, result)
    _add_budget(plot, result, scale)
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


def approach(result: Result) -> Plot | None:
    """For a loss of several tensors, whose error no one input decides."""
    way = result.approach
    if way is None or len(way.errors) < 2 or not result.findings:
        return None
    scale, count = _ErrorScale(result.dtype), len(way.errors)
    plot = Plot(
        "Error on the way to the failing input",
        "share of a straight line from an ordinary input to the failing one",
        _ERROR_AXIS,
        [(_between(at / 4, LEFT, RIGHT), f"{25 * at}%") for at in range(5)],
        scale.ticks(BOTTOM, TOP),
        note=f"It ends at {wording.inputs_text(result.findings[0].witness, result)}.",
    )
    _add_budget(plot, result, scale)
    xs = [_between(at / (count - 1), LEFT, RIGHT) for at in range(count)]
    steps = list(zip(xs, way.errors, way.kinds, strict=False))
    for judged, run in itertools.groupby(steps, lambda step: step[1] is not None):
        path = [(x, _between(scale.share(error or 0), BOTTOM, TOP)) for x, error, _ in run]
        plot.lines += [("first", _points(path))] * judged
        plot.dots += [Dot("step", *point) for point in path if judged]
    plot.legend.append(("first", "error"))
    unanswered = [(x, kind) for x, _, kind in steps if VERDICT_OF_KIND.get(kind) == "broken"]
    half = (RIGHT - LEFT) / (count - 1) / 2
    for x, _ in unanswered:
        left, right = round(max(x - half, LEFT), 1), round(min(x + half, RIGHT), 1)
        plot.boxes.append(Box("unanswered", left, TOP, round(right - left, 1), BOTTOM - TOP))
    if unanswered:
        x = unanswered[0][0]
        text = f"no answer at {(x - LEFT) / (RIGHT - LEFT):.0%}"
        plot.labels.append(Label("onset", min(x, WIDTH - len(text) * _LETTER / 2), TOP - 6, text))
        plot.legend.append(("unanswered", "no answer"))
    return plot


def heat_map(result: Result) -> Plot | None:
    grid = result.heat_map
    if grid is None or len(grid.labels) < 2:
        return None
    plot, height = (
        _input_plot("Sampled error by input and label", "the label", result),
        (BOTTOM - TOP) / len(grid.labels),
    )
    edges = [_across(result, edge) for edge in grid.edges]
    bands = [
        (min(1, result.budget), f"to {min(1, result.budget):g} ULP"),
        (result.budget, f"to {result.budget:g}"),
        (result.budget * 100, f"to {result.budget * 100:g}"),
        (math.inf, "more"),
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
    plot = Plot(
        "How common each error is", "error, in ULP", "share of the points", scale.ticks(LEFT, RIGHT)
    )
    plot.y_ticks = [
        (_between(1 + power / 6, BOTTOM, TOP), text)
        for power, text in ((0, "100%"), (-2, "1%"), (-4, "0.01%"), (-6, "≤1e-4%"))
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
    """For results of one function, dtype and quantity. Points are numbered, as the legend is.

    A broken candidate has no error to speak of, so it stands in a band above the axis.
    """
    timed = [(one, one.ns_per_element) for one in results if one.ns_per_element]
    timed = sorted((pair for pair in timed if 0 < pair[1] < math.inf), key=lambda pair: pair[1])
    if len(timed) < 2:
        return None
    first, scale, top = results[0], _ErrorScale(results[0].dtype), TOP + 40
    low, high = math.log10(timed[0][1]) - 0.15, math.log10(timed[-1][1]) + 0.15

    def across(nanoseconds: float) -> float:
        return _between((math.log10(nanoseconds) - low) / (high - low), LEFT, RIGHT)

    quantity = wording.QUANTITIES.get(first.quantity, first.quantity)
    title = f"{wording.function_text(first)}, {first.dtype} {quantity}"
    plot = Plot(title, "ns per element", _ERROR_AXIS, note="Lower left is best.")
    plot.x_ticks = [(across(tick), numbers.brief(tick)) for tick in _round_numbers(low, high)]
    plot.y_ticks = scale.ticks(BOTTOM, top)
    for number, (result, nanoseconds) in enumerate(timed, 1):
        answers = result.verdict != "broken" and result.max_ulp is not None
        y = _between(scale.share(result.max_ulp or 0), BOTTOM, top) if answers else TOP + 10
        plot.dots.append(Dot(result.verdict, across(nanoseconds), y))
        error = f", {wording.error_text(result.max_ulp, result.dtype)}" * answers
        name = " ".join(filter(None, [result.candidate, result.options]))
        figures = f"{tables.verdict_cell(result)}{error}, {tables.nanoseconds(nanoseconds)} ns"
        plot.legend.append(("", f"{number} {name}: {figures}"))
    if any(dot.y < top for dot in plot.dots):
        plot.boxes.append(Box("band", LEFT, TOP, RIGHT - LEFT, 20))
        plot.y_ticks.append((TOP + 10, "no answer"))
    _number_dots(plot)
    return plot


def _round_numbers(low: float, high: float) -> list[float]:
    """Ticks for a logarithmic axis between two powers of ten."""
    steps = (1,) if high - low > 3 else (1, 2, 5) if high - low > 0.8 else (1, 1.5, 2, 3, 5, 7)
    powers = range(math.floor(low), math.ceil(high) + 1)
    ticks = (step * 10.0**power for power in powers for step in steps)
    return [tick for tick in ticks if low <= math.log10(tick) <= high]


def _number_dots(plot: Plot) -> None:
    """Only a number moves to be read, and a line then leads to its dot."""

    def places(dot: Dot) -> Iterator[tuple[float, float]]:
        for distance in range(13, 80, 12):
            for across, up in (
                (0, 1),
                (0, -1),
                (1, 1),
                (-1, 1),
                (1, -1),
                (-1, -1),
                (1, 0),
                (-1, 0),
            ):
                yield dot.x + across * distance, dot.y - up * distance

    taken = [(dot.x, dot.y) for dot in plot.dots]
    for number, dot in enumerate(plot.dots, 1):
        free = (
            (x, y)
            for x, y in places(dot)
            if LEFT + 6 < x < WIDTH - 6
            and 6 < y < BOTTOM - 6
            and all(abs(x - left) >= 13 or abs(y - high) >= 11 for left, high in taken)
        )
        x, y = next(free, (dot.x, dot.y - 13))
        taken.append((x, y))
        plot.labels.append(Label("number", round(x, 1), round(y + 4, 1), str(number)))
        plot.lines.append(("leader", _points([(dot.x, dot.y), (round(x, 1), round(y, 1))])))


def points_over_time(progress: list[tuple[float, float, int]]) -> Plot | None:
    if not progress or not all(progress[-1][1:]):
        return None
    _, seconds, points = progress[-1]
    units = ((7200, 3600, "hours"), (120, 60, "minutes"), (0, 1, "seconds"))
    unit, name = next((unit, name) for least, unit, name in units if seconds >= least)
    plot = Plot("Points tested, on every version of the code", f"{name} of work", "points")
    plot.x_ticks = _even_ticks(seconds / unit, LEFT, RIGHT)
    plot.y_ticks = _even_ticks(points, BOTTOM, TOP)
    path = [
        (round(_between(when / seconds, LEFT, RIGHT)), _between(count / points, BOTTOM, TOP))
        for _, when, count in progress
    ]
    plot.lines.append(("first", _points([(LEFT, BOTTOM), *dict(path).items()])))
    return plot


def _even_ticks(most: float, start: float, end: float) -> list[tuple[float, str]]:
    power = 10.0 ** math.floor(math.log10(most / 5))
    step = next(power * size for size in (1, 2, 5, 10) if most / (power * size) < 6)
    values = (step * at for at in range(int(most / step) + 1))
    return [(_between(value / most, start, end), numbers.brief(value)) for value in values]
