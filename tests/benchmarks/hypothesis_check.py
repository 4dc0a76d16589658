"""The alternative: Hypothesis draws arrays, and float64 is taken for the truth.

    python hypothesis_check.py CASE SECONDS

Prints the examples tried and how many failed. It goes on after a failure, so that it can be timed.
"""

import contextlib
import runpy
import sys
import time

import hypothesis
import numpy as np
import torch
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from reported import CASES

TOLERANCES = {"float16": 1e-2, "bfloat16": 8e-2, "float32": 1e-3}
case = next(case for case in CASES if case["candidate"] == sys.argv[1])
loss = runpy.run_path(str(case["folder"] / "losses.py"))[case["candidate"]]
dtype, outcomes, end = getattr(torch, case["dtype"]), [], time.monotonic() + float(sys.argv[2])


def strategy(example, low, high, whole):
    elements = st.integers(low, high) if whole else st.floats(low, high)
    kind = np.int64 if example["dtype"] == "int64" else np.float64
    return arrays(kind, np.shape(example["value"]), elements=elements)


def outputs(first, *others):
    first = first.clone().requires_grad_()
    value = loss(first, *others)
    return torch.cat([value.detach()[None], torch.autograd.grad(value, first)[0].ravel()]).double()


def converted(tensors, to):
    return [tensor.to(to) if tensor.is_floating_point() else tensor for tensor in tensors]


@hypothesis.seed(0)
@hypothesis.settings(
    max_examples=10**9,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
@hypothesis.given(
    st.tuples(
        *(strategy(one, *span) for one, span in zip(case["example"], case["ranges"], strict=True))
    )
)
def attempt(drawn):
    if time.monotonic() > end:
        raise KeyboardInterrupt  # the one exception that Hypothesis lets through
    narrow = converted(map(torch.tensor, drawn), dtype)
    got, wide = outputs(*narrow), outputs(*converted(narrow, torch.float64))
    overflows = ((wide.abs() > torch.finfo(dtype).max) & wide.isfinite()).any()
    close = (got - wide).abs() <= TOLERANCES[case["dtype"]] * wide.abs().clamp(min=1)
    outcomes.append(not (overflows or close.all()))


torch.set_num_threads(1)
with contextlib.suppress(KeyboardInterrupt):
    attempt()
print(len(outcomes), sum(outcomes))
