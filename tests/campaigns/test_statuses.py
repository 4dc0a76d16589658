"""What a store says of its campaign, its results and its findings is true."""

import time

import pytest

from helpers import cli
from lossprobe.campaigns.dashboard import create_app
from lossprobe.campaigns.state import State
from lossprobe.campaigns.store import Reader
from lossprobe.campaigns.writer import Writer
from lossprobe.errors import FatalError
from stores import ONE_REGION, TWO_REGIONS, fuzz, give_a_day_of_progress


def regions(overview):
    """The status of each finding, by where it begins."""
    return {
        round(float.fromhex(one.finding.range[0])): one.status
        for one in overview.findings
        if one.finding.kind == "nan"
    }


def test_each_region_has_its_own_status_and_can_come_back(tmp_path):
    for body, statuses in (
        (TWO_REGIONS, {5: "present", 500: "present"}),
        (ONE_REGION, {5: "still present", 500: "fixed"}),
        (TWO_REGIONS, {5: "still present", 500: "came back"}),
    ):
        _, overview = fuzz(tmp_path, body, "--labels=1")
        assert (regions(overview), overview.state) == (statuses, "finished")


def test_a_finding_is_fixed_only_where_its_witness_passes(tmp_path):
    formula = (
        "-(z * np.log(1 / (1 + np.exp(-x)){0}) + (1 - z) * np.log(1 - 1 / (1 + np.exp(-x)){0}))"
    )
    flags = "--labels=0", "--logits=17:100", "--function=bce-logits"
    _, guarded = fuzz(tmp_path, formula.format(" + 1e-7"), *flags)
    assert [(one.finding.kind, one.status) for one in guarded.findings] == [
        ("wrong-value", "present")
    ]
    _, bare = fuzz(tmp_path, formula.format(""), *flags)
    assert [(one.finding.kind, one.status, one.now) for one in bare.findings] == [
        ("wrong-value", "changed", "overflow"),
        ("overflow", "present", ""),
    ]


@pytest.mark.slow
def test_results_of_other_code_are_stale_and_an_error_is_kept(tmp_path):
    def stale():
        return {one.dtype: one.stale for one in Reader(tmp_path / "s").run().results if one.stale}

    (tmp_path / "part.py").write_text("SCALE = 1\n")
    body = "stable(x, z) * __import__('part').SCALE"
    fuzz(tmp_path, body, "--labels=1")
    fuzz(tmp_path, None, "--labels=1", dtype="float64")
    assert not stale()
    (tmp_path / "part.py").write_text("SCALE = 1  # edited\n")
    fuzz(tmp_path, None, "--labels=1", dtype="float64")
    assert stale() == {"float32": "its code has changed since"}

    with (tmp_path / "l.py").open("a") as source:
        source.write("def (\n")
    assert stale()["float64"] == "its file has been edited since"
    done, _ = fuzz(tmp_path, None, "--labels=1")
    served = create_app(tmp_path / "s", "127.0.0.1").test_client().get("/result.json").json
    assert (done.returncode, "SyntaxError" in served["errors"][0]["reason"]) == (2, True)
    assert all(one["stale"] and one["untested"] for one in served["results"])
    printed = cli("report", tmp_path / "s")
    assert (printed.stdout.count("stale, was accurate"), "SyntaxError" in printed.stderr) == (
        2,
        True,
    )

    _, overview = fuzz(tmp_path, body, "--labels=1")
    assert (stale(), overview.errors) == ({}, [])


def test_a_days_progress_does_not_blur_the_rate(tmp_path):
    Writer(tmp_path).close()
    give_a_day_of_progress(tmp_path)
    writer = Writer(tmp_path)
    with writer.session(3600):
        assert Reader(tmp_path).overview().points_a_second is None  # yesterday's is not today's
        for _ in range(20):
            writer.save("none", State(), 0, 1.5, 300)
        overview = Reader(tmp_path).overview()
        assert (overview.state, overview.points_a_second) == ("running", pytest.approx(200))
        assert overview.seconds_left == pytest.approx(
            overview.session.deadline - time.time(), abs=60
        )
        assert len(overview.progress) == 1024
    writer.close()
    overview = Reader(tmp_path).overview()
    assert (overview.state, overview.points_a_second, overview.seconds_left) == (
        "finished",
        None,
        None,
    )


def test_a_campaign_that_ends_on_an_error_says_so(tmp_path):
    writer = Writer(tmp_path)
    with pytest.raises(FatalError), writer.session(60):
        raise FatalError("the workers differ")
    writer.close()
    overview = Reader(tmp_path).overview()
    assert (overview.state, overview.session.failure) == ("stopped", "the workers differ")
