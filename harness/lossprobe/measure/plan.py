"""Shares a result's budget among tasks. The plan depends on the seed, never on the workers."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lossprobe.config.options import MOST_POINTS, Settings
from lossprobe.config.witnesses import Given
from lossprobe.errors import LossprobeError, NotMeasured
from lossprobe.inputs.files import InputFile
from lossprobe.inputs.scalars import swept_soft_labels
from lossprobe.measure import device_sweep, layouts, search, sweep
from lossprobe.measure.batches import LARGEST_BATCH, Batches
from lossprobe.measure.case import Case, Prepared
from lossprobe.measure.evaluator import LENGTHS
from lossprobe.measure.file_slice import FileSlice
from lossprobe.measure.ladder import Ladder
from lossprobe.measure.monotonic import Monotonic
from lossprobe.measure.own.search import searches
from lossprobe.measure.points import OnePoint, applies, given_point, witness_tasks
from lossprobe.measure.row_search import CLASS_COUNTS, RowSearch
from lossprobe.scoring.coverage import Labels
from lossprobe.scoring.floats import snap

DEFAULT_POINTS = 1 << 20
_MOST_MPMATH_POINTS = 1 << 26  # about a day on one core
_FILE_SPAN = 1 << 21
_ROW_SPAN = 1 << 18
_FEW_CALLS = 1 << 11
# Whole calls by default: about two seconds' worth.
_CALLS = defaultdict(lambda: 1 << 11, vmap=1 << 18, numpy=1 << 15, torch=1 << 13, slow=1 << 8)
_BRIEFER = 16  # times fewer points for a loss in a scan
_SLOW = "its calls are slow; --points sets the effort"
_EDGE_SHARE = 32  # one part in


@dataclass(frozen=True)
class Plan:
    """The tasks of one result."""

    tasks: Callable[[], Iterator[Any]]
    """Each has `case` and `points`, and gives a tally. Made on demand: there may be millions."""
    points: int
    labels: Labels
    exhaustive: bool = False
    edge_points: int = 0
    remarks: tuple[str, ...] = ()
    heat_map: bool = False
    searches_others: bool = False
    """Whether the other paths get inputs of our choosing."""
    sweeps_peaks: bool = False


def plan(
    prepared: Prepared,
    settings: Settings,
    file: InputFile | None = None,
    witnesses: Sequence[Given] = (),
) -> Plan:
    """Raises `NotMeasured` if there is nothing to test."""
    made = _plan(prepared, settings, file)
    if settings.at:
        return made
    others = [
        _other_path(path, settings, made.labels, file, prepared.affordable)
        for path in prepared.others
    ]
    if file:
        return replace(made, tasks=lambda: itertools.chain(made.tasks(), *others))
    case, format = prepared.case, prepared.case.expected.format
    function = case.expected.function
    quick = prepared.affordable == math.inf
    cheap = quick and function.compiled and function.scalar and not case.convention.looped
    first = [
        task
        for path in prepared.paths[made.exhaustive :]
        for task in witness_tasks(made.labels, path.case, witnesses)
    ]
    hardened = [
        label for label in settings.labels or () if 0 < label < 1 and snap(label, format) in (0, 1)
    ]
    return replace(
        made,
        tasks=lambda: itertools.chain(first, made.tasks(), *others),
        searches_others=True,
        sweeps_peaks=quick
        and sweep.is_interpolable(case)
        and not (made.exhaustive or settings.points or settings.brief),
        heat_map=cheap
        and settings.illustrated
        and (settings.points or DEFAULT_POINTS) >= DEFAULT_POINTS,
        remarks=(*made.remarks, *(f"label {label} rounds to a hard one" for label in hardened[:1])),
    )


def _plan(prepared: Prepared, settings: Settings, file: InputFile | None) -> Plan:
    case = prepared.case
    if settings.at is not None:
        return _one_point(prepared, Given(settings.at, settings.layout, settings.batch))
    if case.expected.function.whole:
        return _whole_calls(prepared, settings)
    labels = _given_labels(case, settings)
    if labels == ():
        raise NotMeasured("it takes no soft labels, and --labels has no others")
    if file is not None:
        if settings.labels and file.arrange(case.expected.function)[1]:
            raise LossprobeError(
                f"{file.name} has labels of its own, so --labels would not be tested"
            )
        return _from_file(
            case, file, labels or ((0.0, 1.0) if case.expected.function.labelled else (0.0,))
        )
    budget, why = (settings.points, "") if settings.points else _default_budget(prepared)
    if settings.brief and not settings.points:
        budget = max(budget // _BRIEFER, min(budget, 1 << 12))
    if budget > prepared.affordable:
        budget, why = int(prepared.affordable), _SLOW
    if case.expected.function.rows:
        if settings.exhaustive:
            raise LossprobeError("--exhaustive is for elementwise functions; rows are searched")
        made = _rows(case, settings, labels, budget if why in ("", _SLOW) else 16 * budget)
        return replace(made, remarks=(*made.remarks, *[_smaller(budget, why)] * (why == _SLOW)))

    format = case.expected.format
    soft = swept_soft_labels(format) if case.takes_soft else ()
    hard = () if case.only_soft else (0.0, 1.0)
    swept = labels or (*hard, *soft)
    total = len(swept) * sum(end - first for first, end in sweep.bit_ranges(case))
    most = MOST_POINTS if case.expected.function.compiled else _MOST_MPMATH_POINTS
    by_default = total <= budget or (format.bits == 16 and not settings.points and not why)
    if by_default or (settings.exhaustive and total <= most):
        return _sweep(case, settings, swept, total)
    if settings.exhaustive and (format.bits < 64 or settings.dtype == ("float64",)):
        raise LossprobeError(
            f"--exhaustive would take {total:.3g} points in {format.name}, over the limit of "
            f"{most:,}; narrow --logits or --labels"
        )
    remarks = [_smaller(budget, why)] if why else []
    if settings.exhaustive:
        remarks.append("float64 has too many values to sweep, so it was searched")
    searched: tuple[float | None, ...] = labels or (*hard, *[None, None] * case.takes_soft)
    return _search(case, settings, searched, budget, tuple(remarks))


def _smaller(budget: int, why: str) -> str:
    return f"searched on a smaller budget, {budget:,} points, because {why}"


def _other_path(
    prepared: Prepared,
    settings: Settings,
    labels: Labels,
    file: InputFile | None,
    affordable: float,
) -> list[Any]:
    """A search with less effort: most of its code has been tested on the first path.

    The user's own data are measured whole.
    """
    case, looped = prepared.case, prepared.case.convention.looped
    if file is not None:
        return list(_from_file(case, file, tuple(label or 0.0 for label in labels)).tasks())
    labels = tuple(label for label in labels if case.takes_soft or label in (0, 1))
    budget = _FEW_CALLS if looped or prepared.always_raises else DEFAULT_POINTS // 8
    budget = min(budget if case.expected.function.compiled else 0, settings.points or budget)
    budget = int(min(budget, affordable))
    if not labels:
        return []
    if case.expected.function.rows:
        kinds = tuple(0.5 if label is None else label for label in labels)
        return list(_rows(case, settings, kinds, budget).tasks())
    tasks = [Ladder(case, labels), *_batches(case, settings, labels)]
    if budget > _FEW_CALLS:
        searched = labels if settings.labels else (0.0, 1.0, None)[: len(labels)]
        tasks[1:] = _search(case, settings, searched[:8], budget, ()).tasks()
    return tasks


def _given_labels(case: Case, settings: Settings) -> tuple[float, ...] | None:
    if not case.expected.function.labelled:
        return (0.0,)
    if settings.labels is None:
        return None
    labels = dict.fromkeys(snap(settings.labels, case.expected.format).tolist())
    return tuple(
        label for label in labels if (not case.only_soft if label in (0, 1) else case.takes_soft)
    )


def _default_budget(prepared: Prepared) -> tuple[int, str]:
    """About a second's worth, and the reason if that is less than usual."""
    convention = prepared.case.convention
    if not prepared.case.expected.function.compiled:
        return 1 << 12, "the reference runs in mpmath"
    if prepared.always_raises:
        return _FEW_CALLS, "it raises on every probe"
    if convention.looped and (convention.library, convention.shape) != ("math", "scalar"):
        return 1 << (12 if prepared.traits.compiles else 16), "each point takes a call"
    return DEFAULT_POINTS, ""


def _side_checks(
    case: Case, settings: Settings, labels: Labels, budget: int, swept: bool
) -> list[Any]:
    """The tasks that compare calls with each other."""
    expected, convention, seed = case.expected, case.convention, (settings.seed, 1)
    if settings.points and swept:  # what the sweep leaves
        budget = min(
            budget, settings.points - len(labels) * sum(b - a for a, b in sweep.bit_ranges(case))
        )
    tasks: list[Any] = []
    if not convention.one_at_a_time and budget >= 1024 and not expected.function.own:
        tasks.append(
            layouts.Layouts(case, labels, min(budget // 80, layouts.MOST_POINTS), seed, not swept)
        )
    if expected.function.increasing and expected.quantity == "value" and budget >= 1024:
        every_float = swept and expected.format.bits == 16 and budget >= 1 << 17
        tasks.append(Monotonic(case, 1 << 16 if every_float else min(budget // 256, 1 << 15), seed))
    return [*tasks, *_batches(case, settings, labels)]


def _batches(case: Case, settings: Settings, labels: Labels) -> list[Batches]:
    largest = LENGTHS[2] if case.expected.function.own else LARGEST_BATCH  # each is captured
    largest = min(settings.points or largest, largest)
    return [Batches(case, labels, largest, (settings.seed, 1))] if case.reduces else []


def _sweep(case: Case, settings: Settings, labels: tuple[float, ...], total: int) -> Plan:
    slow = case.convention.looped or not case.expected.function.compiled
    span, make = 1 << 13 if slow else sweep.SPAN, sweep.Sweep
    if device_sweep.suits(case):
        span, make = span if settings.stored else device_sweep.SPAN, device_sweep.DeviceSweep

    def tasks() -> Iterator[Any]:
        for label in labels:
            for first, end in sweep.bit_ranges(case):
                yield from (
                    make(case, case.held(label), *piece) for piece in sweep.pieces(first, end, span)
                )
        yield from _side_checks(case, settings, labels, _usual(case), swept=True)

    return Plan(tasks, total, labels, exhaustive=True)


def _usual(case: Case) -> int:
    return DEFAULT_POINTS if case.expected.function.compiled else 1 << 12


def _search(
    case: Case, settings: Settings, labels: Labels, budget: int, remarks: tuple[str, ...]
) -> Plan:
    sides = _side_checks(case, settings, labels, budget, swept=False)
    edge_points = min(budget // (_EDGE_SHARE if budget >= 1 << 16 else 8), 1 << 15)
    share = (budget - edge_points - sum(side.points for side in sides)) // len(labels)
    if not share:
        raise LossprobeError(f"--points {budget} is too few for {len(labels)} labels")
    pieces = -(-share // search.SPAN)

    def tasks() -> Iterator[Any]:
        for piece in range(pieces):
            for at, label in enumerate(labels):
                yield search.Search(case, label, share // pieces, (settings.seed, 0, at, piece))
        yield from sides

    return Plan(
        tasks, budget, tuple(dict.fromkeys(labels)), edge_points=edge_points, remarks=remarks
    )


def _rows(case: Case, settings: Settings, labels: tuple[float, ...] | None, budget: int) -> Plan:
    kinds = sorted(
        {0 < label < 1 for label in labels} if labels else {case.only_soft, case.takes_soft}
    )
    placed = tuple(None if soft else 1.0 for soft in kinds)
    share = min(budget, settings.points or budget) // len(kinds)
    # Half goes to two and three classes, where faults are plainest.
    counts = CLASS_COUNTS if case.takes_widest_rows else CLASS_COUNTS[:-1]
    portions = [(count, share // (4 if count <= 3 else 8)) for count in counts]
    widest = CLASS_COUNTS[-1] if not settings.points else 0  # one row of it at the least
    portions = [(count, points) for count, points in portions if points >= count or count <= widest]
    if not portions:
        raise LossprobeError(f"--points {budget} is too few for rows")

    def tasks() -> Iterator[Any]:
        for soft in kinds:
            for count, points in portions:
                pieces = -(-points // _ROW_SPAN)
                for piece in range(pieces):
                    yield RowSearch(
                        case, soft, count, points // pieces, (settings.seed, soft, count, piece)
                    )
        yield from _batches(case, settings, placed)

    remark = f"rows of {portions[0][0]} to {portions[-1][0]:,} classes"
    return Plan(tasks, budget, placed, remarks=(remark,))


def _whole_calls(prepared: Prepared, settings: Settings) -> Plan:
    case, convention = prepared.case, prepared.case.convention
    unusable = ("exhaustive", "labels", "logits")
    if flag := next((name for name in unusable if getattr(settings, name)), None):
        raise LossprobeError(
            f"--{flag} is not for a loss of whole calls; --takes gives an argument a range"
        )
    budget = _CALLS["vmap" if convention.vmap else convention.library]
    budget = _CALLS["slow"] if prepared.always_raises or not case.expected.function.own else budget
    budget = settings.points or (
        max(budget // _BRIEFER, min(budget, 1024)) if settings.brief else budget
    )
    shapes = ("x".join(str(size) for _, size in sizes) for sizes in case.sizes)
    axes = "x".join(axis for axis, _ in case.sizes[0])
    remarks: tuple[str, ...]
    remarks = (f"sizes tried, as {axes}: {', '.join(shapes)}",) if axes else ()
    if budget > prepared.affordable:
        budget = int(prepared.affordable)
        remarks = (*remarks, _smaller(budget, _SLOW))
    return Plan(lambda: searches(case, budget, settings.seed), budget, (0.0,), remarks=remarks)


def _from_file(case: Case, file: InputFile, labels: tuple[float, ...]) -> Plan:
    inputs, stored_labels, count, width = file.arrange(case.expected.function)
    sources: list[Any] = [stored_labels] if stored_labels else list(labels)
    span = max(_FILE_SPAN // width, 1)

    def tasks() -> Iterator[Any]:
        for source in sources:
            for first in range(0, count, span):
                yield FileSlice(case, file.name, inputs, source, first, min(span, count - first))

    tested = (None,) if stored_labels else labels
    return Plan(
        tasks, count * len(sources), tested, remarks=(file.describe(case.expected.function),)
    )


def _one_point(prepared: Prepared, given: Given) -> Plan:
    point = given_point(prepared.case, given)
    tasks = [OnePoint(path.case, point) for path in prepared.paths if applies(path.case, point)]
    if not tasks:
        raise NotMeasured(
            "it takes no soft labels, or --batch was given for what is no mean or sum"
        )
    return Plan(lambda: iter(tasks), 1, (point.label,))
