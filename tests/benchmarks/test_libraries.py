"""A sweep of each library's own loss, against calling it alone on the same blocks."""

import numpy as np
import pytest
from stopwatch import best

from lossprobe import api
from lossprobe.catalog.candidates import LIBRARY_PACKAGES
from lossprobe.config import options
from lossprobe.measure.evaluator import BLOCK, Evaluator
from lossprobe.measure.sweep import Sweep
from lossprobe.run.prepare import prepare_first
from lossprobe.workers.pool import Pool

# Half a binade in every 16, of both signs, one of them where the tail is.
POINTS = 1 << 22
FIRSTS = range(2 << 23, 1 << 32, 16 << 23)


@pytest.mark.parametrize("library", LIBRARY_PACKAGES)
def test_sweep(library, seconds, note):
    with Pool(1) as pool:
        case = prepare_first(pool, api.job_for(library, options.parse({"dtype": "float32"}))).case
    caller, labels = Evaluator(case).caller, np.ones(BLOCK, np.float32)

    def each_block(visit):
        for first in FIRSTS:
            x = np.arange(first, first + BLOCK, dtype=np.uint32).view(np.float32)
            for _ in range(POINTS // BLOCK):
                visit(x)

    def call(x):
        return caller.to_array(caller.loss(*caller.natives((x, labels))))

    def script(x):
        wide = x.astype(float)
        exact = np.log1p(np.exp(-np.abs(wide))) + np.maximum(-wide, 0)
        (np.abs(call(x) - exact) / np.spacing(exact.astype(np.float32))).argmax()

    ours = seconds(lambda: [Sweep(case, (1.0,), first, POINTS).run() for first in FIRSTS], rounds=1)
    alone, scripted = best(lambda: each_block(call), 1), best(lambda: each_block(script), 1)
    note(
        f"{ours / alone:.2f} of the candidate alone (1.5), or {ours / scripted:.2f} of a script "
        "(0.5)"
    )
    assert ours / alone <= 1.5 or ours / scripted <= 0.5
