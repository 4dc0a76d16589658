"""Measures rows of classes, and makes the rows that break softmax and cross-entropy."""

from dataclasses import dataclass

import numpy as np

from lossprobe.catalog.functions import Function
from lossprobe.inputs import rows
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import BLOCK, Evaluator
from lossprobe.scoring.floats import Floats, snap
from lossprobe.scoring.kinds import SCORED, Kind
from lossprobe.scoring.tally import Cell, Group, Layout, Point, Tally

CLASS_COUNTS = (2, 3, 10, 100, 1000, 50_000)
_EXPLORING = 0.75
_ELITE = 16


def place_rows(x: Floats, labels: Floats, of_probabilities: bool) -> tuple[Floats, Floats]:
    """A row's place in the tally: its largest |x| or its label's probability, and 0.5 if soft."""
    position = x[np.arange(len(x)), labels.argmax(axis=1)] if of_probabilities else np.abs(x).max(1)
    position[np.isnan(x).any(axis=1)] = np.nan
    return position, np.where(((labels > 0) & (labels < 1)).any(axis=1), 0.5, 1.0)


def row_point(row: Group, function: Function) -> Point:
    position, softness = place_rows(
        np.array([row.xs]), np.array([row.zs]), function.of_probabilities
    )
    return Point(float(position[0]), float(softness[0]), np.nan, 0.0, group=row)


def measure_rows(evaluator: Evaluator, x: Floats, labels: Floats, fair: bool = True) -> Floats:
    """Tallies the rows, and returns each one's largest error."""
    position, softness = place_rows(x, labels, evaluator.expected.function.of_probabilities)
    barred = evaluator.case.off_limits(position, softness)
    got, states = evaluator.outputs(x, labels, barred)
    width = got.size // len(x)
    answered = states == Kind.OK
    states[(states == Kind.EXCEPTION) & np.isinf(x).any(axis=1)] = Kind.INFINITE_INPUT
    errors, kinds = np.zeros(got.size), np.repeat(states, width)
    if answered.any():
        scores = evaluator.screen.score_rows(
            x[answered], labels[answered], softness[answered], got[answered]
        )
        errors[np.repeat(answered, width)], kinds[np.repeat(answered, width)] = scores
    scored = np.repeat(position, width), np.repeat(softness, width), got.ravel(), errors, kinds
    evaluator.recorder.add(scored, (1, np.arange(got.size), 1), fair=fair)

    rows: dict[int, tuple[tuple[float, ...], tuple[float, ...]]] = {}

    def with_row(point: Point) -> Point:
        row, element = divmod(point.layout.position, width)
        if row not in rows:
            rows[row] = tuple(x[row].tolist()), tuple(labels[row].tolist())
        group = Group(*rows[row], element if got.ndim == 2 else None)
        return point._replace(layout=Layout(), group=group)

    block, beyond = evaluator.recorder.drain(), evaluator.case.is_beyond_format(x.shape[1], 0)
    block.entries = {
        place._replace(beyond_format=beyond): Cell(entry.points, *map(with_row, entry[1:]))
        for place, entry in block.entries.items()
    }
    evaluator.tally.absorb(block)
    worst: Floats = np.where(kinds <= max(SCORED), errors, 0).reshape(len(x), width).max(axis=1)
    return worst


@dataclass(frozen=True)
class RowSearch:
    case: Case
    soft: bool
    classes: int
    points: int
    """Entries, not rows."""
    seed: tuple[int, ...]

    def run(self) -> Tally:
        evaluator, rng = Evaluator(self.case), np.random.default_rng(self.seed)
        format, domain = evaluator.expected.format, self.case.domain
        of_probabilities = evaluator.expected.function.of_probabilities
        total = max(self.points // self.classes, 1)
        # Equal blocks: one shape for each number of classes.
        blocks = max(min(total, 4), -(-total * self.classes // BLOCK))
        count = max(total // blocks, 1)
        evaluator.row_count = count
        best = np.empty((0, self.classes)), np.empty((0, self.classes)), np.empty(0)
        for block in range(min(blocks, total)):
            exploring = block < blocks * _EXPLORING
            if exploring:
                x, labels = rows.build(
                    rng, count, self.classes, format, self.soft, of_probabilities
                )
                if block == 0 and self.classes == 3:
                    rows.add_examples(x, labels, self.seed, of_probabilities)
                x = np.clip(snap(x, format), *domain)
                if block == 0 and count > 1 and self.case.tests_nan:
                    x[-1, labels[-1].argmax()] = np.nan
            else:
                parents = rng.integers(0, len(best[0]), count)
                x, labels = (
                    rows.nudge(rng, best[0][parents], format, domain),
                    best[1][parents],
                )
            merged = [
                np.concatenate(pair)
                for pair in zip(
                    best, (x, labels, measure_rows(evaluator, x, labels, exploring)), strict=True
                )
            ]
            elite = np.argsort(-merged[2], kind="stable")[:_ELITE]
            best = merged[0][elite], merged[1][elite], merged[2][elite]
        return evaluator.finish()
