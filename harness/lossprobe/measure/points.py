"""Single inputs from outside a plan: the one of `--at`, and stored witnesses."""

import math
from dataclasses import replace
from typing import Any

from lossprobe.config.options import Settings
from lossprobe.errors import LossprobeError
from lossprobe.measure.batches import batch_point
from lossprobe.measure.case import Case, Labels
from lossprobe.measure.given import OnePoint
from lossprobe.measure.row_search import row_point
from lossprobe.run.job import Witnesses
from lossprobe.scoring.floats import snap
from lossprobe.scoring.tally import Group, Layout, Point


def given_point(case: Case, settings: Settings) -> Point:
    assert settings.at is not None
    function, format = case.expected.function, case.expected.format
    if len(settings.at) != 1 + function.labelled:
        raise LossprobeError(
            f"--at must be {'X,Z' if function.labelled else 'X'} for {function.name}"
        )
    xs, *labels = (tuple(snap(each, format).tolist()) for each in settings.at)
    zs = labels[0] if labels else (0.0,) * len(xs)
    if any(x < function.domain[0] or x > function.domain[1] for x in xs):
        raise LossprobeError(f"--at lies outside the domain of {function.name}")
    if settings.batch:
        if len(xs) % function.batch_width:
            raise LossprobeError(
                f"with --batch, --at takes rows of two classes for {function.name}"
            )
        items = Group(xs, zs).items(function.batch_width)
        return batch_point(items[: settings.batch], settings.batch)
    if function.rows != (len(xs) > 1):
        wanted = "a row of two or more" if function.rows else "one input"
        raise LossprobeError(f"--at takes {wanted} for {function.name}")
    if function.rows:
        return row_point(Group(xs, zs), function)
    return Point(xs[0], zs[0], math.nan, 0.0, Layout(*settings.layout or ()))


def applies(case: Case, point: Point) -> bool:
    batched = point.group is not None and point.group.batch is not None
    return (case.takes_soft or point.z in (0, 1)) and (case.reduces or not batched)


def witness_tasks(
    labels: Labels, case: Case, settings: Settings, witnesses: Witnesses
) -> list[Any]:
    """For inputs at which this result, or its like, failed before, if they are in scope."""
    tasks = []
    for at, layout, batch in witnesses:
        try:
            point = given_point(case, replace(settings, at=at, layout=layout, batch=batch))
        except LossprobeError:
            continue  # it belongs to another function
        low, high = case.domain
        inside = all(low <= x <= high or (x != x and case.tests_nan) for x in at[0])
        labelled = point.z in labels or (None in labels and 0 < point.z < 1)
        if inside and labelled and applies(case, point):
            tasks.append(OnePoint(case, point))
    return tasks
