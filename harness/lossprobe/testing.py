"""Helpers for users' own test suites."""

import atexit
import os
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from lossprobe import api
from lossprobe.calling.caller import Raised
from lossprobe.catalog.functions import FUNCTIONS
from lossprobe.config import options
from lossprobe.errors import LossprobeError
from lossprobe.gate.baselines import Baseline
from lossprobe.loading.sources import HasNoUserCode
from lossprobe.measure.evaluator import BLOCK, evaluator_for
from lossprobe.measure.speed import caller_types, timing_inputs
from lossprobe.run.job import Job
from lossprobe.run.pools import open_pool
from lossprobe.run.prepare import check_params, prepare_first
from lossprobe.scoring.example import Example
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.floats import snap
from lossprobe.scoring.judge import judge
from lossprobe.scoring.kinds import NO_ANSWER, NO_LIMIT, Kind
from lossprobe.workers.pool import Pool
from lossprobe_references.precision import Real
from lossprobe_reports import terminal, wording

Inputs = float | Sequence[float]

_lock = threading.Lock()
_pools: dict[object, Pool] = {}


@atexit.register
def _close_pools() -> None:
    while _pools:
        _pools.popitem()[1].close()


def _shared_pool(job: Job) -> Pool:
    """Workers last from test to test, as the suite's imports do, until what they see changes."""
    environment = {
        name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"
    }
    key = repr((job.settings.workers, job.settings.scheduler, Path.cwd(), sys.path, environment))
    if key not in _pools:
        _close_pools()
        _pools[key] = open_pool([job])
    pool = _pools[key]
    pool.renew(unless=HasNoUserCode())  # a test may have rewritten what they imported
    return pool


def assert_stable(
    candidate: api.CandidateLike,
    *,
    baseline: str | os.PathLike[str] | None = None,
    **given: Unpack[api.Options],
) -> api.Report:
    """`lossprobe check` as an assertion. It takes any callable, closures and lambdas included."""
    __tracebackhide__ = True
    job = api.job_for(candidate, options.parse(given, prefix="") | {"illustrated": False})
    with _lock:
        accepted = Baseline(Path(baseline)) if baseline else None
        report = api.without_errors(api.measure([job], accepted, pool=_shared_pool(job)))
    if report.passed:
        return report
    lines, shown = [*report.run.lapses], set[object]()
    for result, finding in sorted(report.failures, key=lambda pair: pair[0].dtype != "float32"):
        if (result.dtype, result.quantity) not in shown:
            shown.add((result.dtype, result.quantity))
            lines += [
                f"{wording.title(result)}: {result.verdict}",
                *result.failures[: bool(accepted)],
                *terminal.finding_lines(finding, result),
            ]
    raise AssertionError("\n".join(lines))


def _score(
    got: float,
    x: Inputs,
    z: Inputs,
    dtype: str,
    function: str,
    quantity: str,
    params: dict[str, float],
) -> Any:
    settings = options.settings_from(
        options.parse({"function": function, "quantity": quantity, "param": params}, prefix="")
    )
    known, rows = FUNCTIONS.get(function), np.ndim(x) == 1
    if known is None or known.rows != rows or (rows and quantity != "value"):
        raise LossprobeError(
            "it takes a function from `lossprobe list`, at one input; for rows, the value of one "
            "row"
        )
    check_params(known, settings)
    expected = Expected(
        known, known.params(dict(settings.param)), quantity, options.format_named(dtype)
    )
    xs, zs = (np.atleast_1d(np.asarray(given, float)) for given in (x, z))
    if (
        ((xs < known.domain[0]) | (xs > known.domain[1])).any()
        or not ((zs >= 0) & (zs <= 1)).all()
        or len(xs) != len(zs)
    ):
        raise LossprobeError(f"the input or the label is outside the domain of {function}")
    xs, zs = snap(xs, expected.format), snap(zs, expected.format)
    inputs = (xs, zs) if rows else (xs[0], zs[0])
    return judge(expected, Example.of(*inputs[: len(known.signature)]), float(got))


def exact(
    x: Inputs,
    z: Inputs = 0.0,
    *,
    function: str = "bce-logits",
    quantity: str = "value",
    **params: float,
) -> Real:
    """The true value as an mpmath number, good to 128 bits, for inputs taken exactly as given."""
    return _score(0.0, x, z, "float64", function, quantity, params).exact


def ulp_error(
    got: float,
    x: Inputs,
    z: Inputs = 0.0,
    *,
    dtype: str,
    function: str = "bce-logits",
    quantity: str = "value",
    **params: float,
) -> float:
    """The error of `got` in ULPs of `dtype`, with inputs rounded to `dtype`.

    It is infinite for a NaN or an infinity that should not be there, so `<= budget` fails.
    """
    score = _score(got, x, z, dtype, function, quantity, params)
    unusable = score.kind in (*NO_ANSWER, *NO_LIMIT, Kind.SWALLOWED_NAN)
    missed_limit = score.kind != Kind.OK and np.ndim(x) == 0 and np.isinf(x)
    return float("inf") if unusable or missed_limit else float(score.error)


def benchmark(
    fixture: Any,
    candidate: api.CandidateLike,
    *,
    size: int = BLOCK,
    extreme: bool = False,
    **given: Unpack[api.Options],
) -> None:
    """Times the candidate, in this process, with pytest-benchmark's `benchmark` fixture."""
    job = api.job_for(candidate, {"dtype": ("float32",)} | options.parse(given, prefix=""))
    with _lock:
        prepared = prepare_first(_shared_pool(job), job)
    evaluator = evaluator_for(prepared.case)
    typed = caller_types(evaluator, timing_inputs(prepared.case, size, extreme, 1.0))
    fixture.extra_info.update(elements=typed[0].size, called=prepared.traits.called)
    fresh: Callable[[], object] = lambda: (([array.copy() for array in typed],), {})  # noqa: E731
    try:
        fixture.pedantic(evaluator.caller, setup=fresh, rounds=50, warmup_rounds=2)
    except Raised as error:
        raise LossprobeError(f"{job.candidate.name} raised {error}") from None
