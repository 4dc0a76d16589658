"""Whatever a candidate does to its process, the run goes on and tells the truth."""

import os
import platform
import signal
import subprocess

import numpy as np
import pytest

import lossprobe
from helpers import cli, command, finding, floats, is_running, kinds, loss, only, wait_for


def run(name, **options):
    return only(lossprobe.compare(loss(f"unruly.py:{name}"), **{"dtype": "float32", **options}))


def test_overwriting_and_printing_change_nothing():
    done = cli(
        "check",
        loss("unruly.py:overwrites_and_prints"),
        "--dtype=float32",
        "--labels=1",
        "--logits=1:4",
        "--exhaustive",
    )
    assert done.returncode == 0
    assert "noise" not in done.stdout + done.stderr
    assert run("overwrites_and_prints").verdict == "accurate"


@pytest.mark.parametrize(
    ("name", "kind", "detail"),
    [
        ("raises", "exception", "OverflowError"),
        ("exits", "exception", "SystemExit"),
        ("eats_memory", "exception", "MemoryError"),
        ("vanishes", "crash", "exit status 0"),
        ("segfaults", "crash", "Segmentation fault"),
        ("hangs", "hang", "no answer"),
    ],
)
@pytest.mark.slow
def test_a_fatal_region_gets_a_witness_and_the_rest_is_measured(name, kind, detail):
    result = run(name, timeout=1, points=200_000)
    found = finding(result, kind)
    assert result.verdict == "broken"
    assert kinds(result) <= {kind, "infinite-input"}
    assert 50 < abs(floats(found.witness.inputs)[0]) <= 64
    assert detail in found.witness.detail
    assert result.points > 100_000
    assert [each.label_class for each in result.by_label] == ["0", "1", "soft"]
    assert all(45 < floats(each.safe_range)[1] <= 50 for each in result.by_label)
    edge = min(abs(end) for end in floats(found.range))
    assert edge == np.nextafter(np.float32(50), np.float32(51))
    assert any("points among inputs" in each for each in result.skipped)


def test_both_edges_of_a_crash_are_exact_in_float64():
    result = run("crashes_in_a_band", dtype="float64", labels=1, points=50_000)
    assert floats(finding(result, "crash").range) == (20.123456789, 29.87654321)
    assert floats(result.by_label[0].safe_range)[1] == np.nextafter(20.123456789, 0)


def test_a_sweep_with_a_crash_is_not_called_exhaustive():
    result = run("vanishes", dtype="float16", labels=1)
    assert (result.verdict, result.coverage) == ("broken", "search")
    assert floats(finding(result, "crash").range)[0] == 50.03125


@pytest.mark.skipif(platform.system() != "Linux", reason="only Linux limits mapped memory")
def test_rows_too_wide_for_memory_are_skipped_and_other_failures_on_them_are_not():
    options = {"points": 400_000, "label_type": "index"}
    result = run("one_hot_from_an_identity", **options)
    assert result.verdict == "accurate"
    assert "rows of 50,000 classes: one takes it over 2 GB" in result.skipped
    assert "exception" in kinds(run("counts_classes_in_16_bits", **options))


@pytest.mark.slow
def test_other_candidates_are_measured_after_one_that_never_works():
    names = [loss(f"unruly.py:{each}") for each in ("always_raises", "always_crashes", "missing")]
    report = lossprobe.compare(
        *names, "stable", dtype="float32", points=5000, function="bce-logits"
    )
    assert [each.verdict for each in report.results] == ["broken", "broken", "accurate"]
    assert [each.findings[0].kind for each in report.results[:2]] == ["exception", "crash"]
    assert [each.candidate for each in report.run.errors] == names[2:]
    assert not report.passed


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("raises_on_large_batches", "broken"),
        ("raises_on_the_largest_batches", "broken"),
        ("works_only_near_one", "broken"),
        ("random", "wrong"),
        ("wears_out", "wrong"),
        ("view_of_input", "wrong"),
        ("constant", "wrong"),
        ("sets_numpy_to_raise", "accurate"),
    ],
)
@pytest.mark.slow
def test_verdicts(name, verdict):
    assert run(name, function="bce-logits").verdict == verdict


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it sets an x86-64 register")
def test_flush_to_zero_stays_with_the_candidate_that_set_it():
    report = lossprobe.compare(loss("unruly.py:flushes_to_zero"), "stable", dtype="float32,float64")
    assert [each.verdict for each in report.results] == ["accurate"] * 4
    assert [kinds(each) - {"infinite-input"} for each in report.results] == [
        {"flush-to-zero"}
    ] * 2 + [set()] * 2


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_worker_outlives_the_command(how, tmp_path):
    arguments = command(
        "check", loss("unruly.py:hangs"), "--dtype=float32", "--timeout=500", "--workers=2"
    )
    with subprocess.Popen(
        arguments,
        env={**os.environ, "PID_FOLDER": str(tmp_path)},
        stderr=subprocess.PIPE,
        # A shell ignores SIGINT for a background job, and its children would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as parent:
        try:
            wait_for(lambda: len(list(tmp_path.iterdir())) == 2)
        finally:
            parent.send_signal(how)
        assert b"Traceback" not in parent.communicate(timeout=30)[1]
    assert parent.returncode in (130, -signal.SIGKILL)
    wait_for(lambda: not any(is_running(each.name) for each in tmp_path.iterdir()))
