"""Times float32 sweeps on a GPU, and fails if torch's own loss takes over 0.25 s a label.

Run it alone: python tests/benchmarks/gpu_sweep.py
"""

import statistics
import sys
import time

import torch
from torch.nn.functional import binary_cross_entropy_with_logits as candidate

from lossprobe import api
from lossprobe.config import options
from lossprobe.measure.sweep import SPAN
from lossprobe.run.pools import open_pool

TARGET = 0.25


def median_seconds(call):
    def once():
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    return once(), statistics.median(once() for _ in range(5))


def script(visit):
    offsets = torch.arange(SPAN, dtype=torch.int32, device="cuda")
    labels = torch.ones(SPAN, device="cuda")
    for first in range(-(1 << 31), 1 << 31, SPAN):
        visit((offsets + first).view(torch.float32), labels)


def alone(x, z):
    return candidate(x, z, reduction="none")


def largest_error(x, z):
    exact = -torch.nn.functional.logsigmoid(x.double())
    ulp = torch.exp2(torch.frexp(exact).exponent.clamp(min=-125).double() - 24)
    return ((alone(x, z) - exact).abs() / ulp).nan_to_num(0, 0, 0).max()


def whole_check(name, label, quantity):
    """All that `check` does, probes and mpmath included: in a new worker, then in a warm one."""
    given = {"dtype": "float32", "labels": label, "quantity": quantity, "exhaustive": True}
    job = api.job_for(name, options.parse(given | {"device": "cuda"}))
    reports = []
    with open_pool([job]) as pool:
        first, warm = median_seconds(lambda: reports.append(api.measure([job], pool=pool)))
    (result,) = api.without_errors(reports[-1]).results
    assert (result.coverage, result.points) == ("exhaustive", len(result.labels) << 32)
    print(
        f"{name} {quantity} at {label or 'six labels'}: {warm / len(result.labels):.3f} s a label, "
        f"{first:.1f} s at first; {result.verdict}, {result.mpmath_points} appeals"
    )
    return warm / len(result.labels)


if __name__ == "__main__":
    print(torch.cuda.get_device_name(), "torch", torch.__version__)
    for visit in (alone, largest_error):
        print(f"script, {visit.__name__}: {median_seconds(lambda v=visit: script(v))[1]:.3f} s")
    seconds = whole_check("torch", None, "value")
    for label in "01":
        whole_check("torch", label, "value")
    whole_check("torch", "1", "grad")
    whole_check("optax", "1", "value")
    sys.exit(seconds > TARGET)
