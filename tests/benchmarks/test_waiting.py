"""What a user waits for, as whole processes."""

import json
import subprocess
import sys

import pytest
import search_candidates
from stopwatch import best, lossprobe, process

from helpers import loss

PLUGIN = (f"{search_candidates.__file__}:max_shift", "--dtype=float32")
HYPOTHESIS_TEST = """
import hypothesis, mpmath, numpy as np
from hypothesis import strategies as st
from search_candidates import max_shift
np.seterr(all="ignore")
mpmath.mp.prec = 113
errors = []
@hypothesis.settings(max_examples=5000, database=None, deadline=None)
@hypothesis.given(
    st.floats(width=32, allow_nan=False, allow_infinity=False), st.floats(0, 1, width=32)
)
def test(x, z):
    exact = mpmath.log1p(mpmath.exp(-abs(x))) + (1 - mpmath.mpf(z) if x > 0 else -z) * mpmath.mpf(x)
    got = float(max_shift(np.float32(x), np.float32(z)))
    errors.append(abs(got - exact) / float(np.spacing(np.float32(exact))))
test()
"""


def test_a_default_check_against_a_hypothesis_test(seconds, note, tmp_path):
    ours = seconds(lambda: lossprobe("check", *PLUGIN))
    folder = {"PYTHONPATH": search_candidates.__file__.rpartition("/")[0]}
    theirs = best(lambda: process([sys.executable, "-c", HYPOTHESIS_TEST], folder, tmp_path))
    note(f"{ours:.2f} s, {ours / theirs:.2f} of 5,000 Hypothesis examples (1)")
    assert ours <= theirs


def test_the_first_run(seconds, note, tmp_path):
    folders = (str(tmp_path / str(number)) for number in range(3))
    cold = seconds(
        lambda: lossprobe("check", *PLUGIN, env={"NUMBA_CACHE_DIR": next(folders)}), warm=False
    )
    warm = best(lambda: lossprobe("check", *PLUGIN))
    note(f"{cold:.2f} s, {cold / warm:.1f} times the warm one (3)")
    assert cold / warm <= 3


@pytest.mark.parametrize("word", ["--help", "list"])
def test_start_up(word, seconds, note):
    ours, numpy = (
        seconds(lambda: lossprobe(word), 10),
        best(lambda: process([sys.executable, "-c", "import numpy"]), 10),
    )
    note(f"{ours / numpy:.2f} of importing NumPy (2)")
    assert ours / numpy <= 2


def test_ten_times_the_points(seconds, note):
    memory = {}

    def check(points):
        memory[points] = lossprobe("check", *PLUGIN, f"--points={points}")

    larger, smaller = seconds(lambda: check(10**8), 2, warm=False), best(lambda: check(10**7), 2)
    note(
        f"{larger / smaller:.1f} times the time (11), {memory[10**8]:.0f} MB against "
        f"{memory[10**7]:.0f} MB"
    )
    assert larger / smaller <= 11
    assert memory[10**8] <= 1.05 * memory[10**7]


SUITE = """
import json, time, numpy as np, pytest
times = []
@pytest.mark.parametrize("number", range(20))
def test_stable(number):
    start = time.perf_counter()
    import lossprobe
    lossprobe.assert_stable(
        lambda x, z: np.where(x > 0, 1 - z, z) * np.abs(x) + np.log1p(np.exp(-np.abs(x))),
        seed=number,
        **{options},
    )
    times.append(time.perf_counter() - start)
    open("times.json", "w").write(json.dumps(times))
"""


@pytest.mark.parametrize("options", [{"dtype": "float32"}, {}], ids=["float32", "all dtypes"])
def test_the_twentieth_assert_stable(options, seconds, note, tmp_path):
    (tmp_path / "test_suite.py").write_text(SUITE.format(options=options))
    seconds(
        lambda: subprocess.run(
            [sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, check=True, capture_output=True
        ),
        1,
        warm=False,
    )
    first, *_, last = json.loads((tmp_path / "times.json").read_text())
    note(f"{last:.2f} s, {last / first:.2f} of the first (0.2)")
    assert last / first <= 0.2


@pytest.mark.parametrize(
    "arguments",
    [
        ["compare"],
        ["check", loss("plain.py:good")],
        ["check", loss("styles.py:careful_scalar")],
        ["check", loss("plain.py:careful_mean"), "--dtype=float32"],
        ["check", "stable", "--function=focal"],
        ["check", "stable", "--function=softmax-ce"],
        ["check", "torch", "--dtype=float32"],
        ["check", "optax", "--dtype=float32"],
        ["check", "tensorflow", "--dtype=float32"],
        ["explain", *PLUGIN],
    ],
    ids=lambda arguments: " ".join(each.rpartition("/")[2] for each in arguments),
)
def test_command(arguments, seconds, note):
    note(f"{seconds(lambda: lossprobe(*arguments), rounds=1):.1f} s")
