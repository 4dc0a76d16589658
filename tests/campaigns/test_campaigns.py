import contextlib
import math
import random
import resource
import shutil
import sqlite3
import subprocess
import time

import pytest

import lossprobe
from helpers import TESTS, accuracy, cli, command, loss, wait_for
from lossprobe.campaigns.dashboard import create_app
from lossprobe.campaigns.state import State
from lossprobe.campaigns.store import Reader
from lossprobe.campaigns.writer import Writer
from lossprobe.scoring.kinds import Kind
from stores import campaign, progress


@pytest.mark.slow
def test_killed_and_resumed_it_equals_an_uninterrupted_check(tmp_path):
    arguments = [
        "naive",
        "--dtype=float32",
        "--labels=0,1",
        "--logits=0.001:1000",
        "--exhaustive",
        "--store",
        tmp_path,
    ]
    rng = random.Random(0)
    for _ in range(4):
        before = progress(tmp_path)
        with campaign(*arguments) as process:
            wait_for(lambda: progress(tmp_path) > before or process.poll() is not None)  # noqa: B023
            time.sleep(rng.uniform(0, 0.2))
        assert progress(tmp_path) >= before
    assert cli("fuzz", *arguments).returncode == 1
    checked = lossprobe.check(
        "naive", dtype="float32", labels="0,1", logits="0.001:1000", exhaustive=True
    )
    assert accuracy(Reader(tmp_path).run().results) == accuracy(checked.results)
    assert checked.results[0].coverage == "exhaustive"


RARE = """
import numpy as np
from plain import good
def first(x, z): return np.where(x == np.float32(3.1234567), {first}, good(x, z))
def second(x, z): return np.where(x > {second}, np.inf, first(x, z))
"""


@pytest.mark.slow
def test_a_sweep_finds_what_search_missed_and_a_change_of_code_starts_over(tmp_path):
    shutil.copy(TESTS / "losses" / "plain.py", tmp_path)

    def fuzz(name, logits, duration="5m"):
        done = cli(
            "fuzz",
            f"mine.py:{name}",
            "--dtype=float32",
            "--labels=1",
            f"--logits={logits}",
            "--store=s",
            f"--for={duration}",
            cwd=tmp_path,
        )
        overview = Reader(tmp_path / "s").overview()
        return done.returncode, {
            each.finding.kind: each.status
            for each in overview.findings
            if name in each.result.candidate
        }

    (tmp_path / "mine.py").write_text(RARE.format(first="np.nan", second=6))
    assert fuzz("first", "1:8") == (1, {"nan": "present"})
    assert Reader(tmp_path / "s").run().results[0].coverage == "exhaustive"
    # With no time for a sweep, only the other candidate's witness can find this one float.
    assert fuzz("second", "1:1e30", "0.1s") == (1, {"nan": "present", "overflow": "present"})

    (tmp_path / "mine.py").write_text(RARE.format(first="np.nan", second="np.inf"))
    assert fuzz("second", "1:1e30", "0.1s") == (1, {"nan": "still present", "overflow": "fixed"})
    with (tmp_path / "plain.py").open("a") as helper:
        helper.write("\nEDITED = True\n")
    assert fuzz("first", "1:8", "0.1s") == (1, {"nan": "still present"})
    assert {each.coverage for each in Reader(tmp_path / "s").run().results} == {"search"}


@pytest.mark.slow
def test_all_16_bit_pairs_make_a_proof(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from lossprobe.catalog.builtin.bce_logits import stable as good\n"
        "def loss(x, z):\n"
        "    return good(x, z) * (1 + ((x == 3) & (z == 0.404296875))).astype(x.dtype)\n"
    )
    flags = ["mine.py:loss", "--dtype=bfloat16", "--logits=3:3"]
    assert cli("check", *flags, cwd=tmp_path).returncode == 0
    assert cli("fuzz", *flags, "--store=s", cwd=tmp_path).returncode == 1
    (result,) = Reader(tmp_path / "s").run().results
    assert (result.coverage, result.points, result.findings[0].count) == ("exhaustive", 16257, 1)


def test_a_result_with_no_point_judged_says_why(tmp_path):
    candidate, reference = (loss(f"references.py:hopeless{each}") for each in ("_candidate", ""))
    flags = ["--dtype=float16", "--logits=60000:65000", "--workers=1", "--store", tmp_path]
    done = cli("fuzz", candidate, "--function", reference, *flags)
    assert (done.returncode, "could not be decided" in done.stderr) == (2, True), done.stderr


@pytest.fixture
def store(tmp_path):
    """Written by the release that introduced schema 1."""
    shutil.copytree(TESTS / "formats" / "store-1", tmp_path / "store")
    return tmp_path / "store"


def test_a_store_of_schema_1_still_opens_whole(store):
    assert [each.verdict for each in Reader(store).run().results] == ["broken"]
    assert "nan" in {each.finding.kind for each in Reader(store).overview().findings}
    before = Reader(store).run(), [each.finding for each in Reader(store).overview().findings]
    Writer(store).close()
    assert (
        Reader(store).run(),
        [each.finding for each in Reader(store).overview().findings],
    ) == before
    with contextlib.closing(sqlite3.connect(store / "campaign.sqlite")) as database:
        blob, points = database.execute("SELECT state, points FROM streams").fetchone()
    entries = State.from_bytes(blob).searched.entries
    assert sum(entry.points for _, entry in entries) == points
    assert all(cell.worst.example.inputs[1] == cell.worst.label for _, cell in entries)
    stored = {Kind.OK, Kind.LOST_DIGITS, Kind.OVERFLOW, Kind.NAN, Kind.INFINITE_INPUT}
    assert {place.kind for place, _ in entries} == stored
    assert all(math.isnan(entry.worst.got) for place, entry in entries if place.kind == Kind.NAN)


def test_coverage_of_schema_1_carries_on_only_where_its_kinds_still_hold(store):
    """The sample is a proof from that release. Its fingerprint is made this machine's."""
    arguments = "fuzz", "stable", "--dtype=float16", "--labels=1", "--store"
    proof = shutil.copytree(TESTS / "formats" / "store-1-proof", store / "proof")
    assert cli(*arguments, store / "fresh").returncode == 0
    with contextlib.closing(sqlite3.connect(proof / "campaign.sqlite")) as database, database:
        database.execute("ATTACH ? AS fresh", (str(store / "fresh" / "campaign.sqlite"),))
        database.execute("UPDATE streams SET fingerprint = (SELECT fingerprint FROM fresh.streams)")
    before = Reader(proof).overview().progress
    assert cli(*arguments, proof).returncode == 0
    assert Reader(proof).overview().progress == before
    (result,) = Reader(proof).run().results
    assert (result.coverage, result.points, result.worst.arguments) == (
        "exhaustive",
        1 << 16,
        {"x": [], "z": []},
    )
    Writer(store).close()  # this one holds lost digits
    assert {each.status for each in Reader(store).overview().findings} == {"superseded"}


def test_a_second_writer_is_refused_while_a_report_is_not(tmp_path):
    with campaign("stable", "--dtype=float64", "--workers=1", "--store", tmp_path):
        wait_for(lambda: progress(tmp_path) and Reader(tmp_path).run().results)
        second = cli("fuzz", "naive", "--store", tmp_path)
        assert (second.returncode, "another campaign" in second.stderr) == (2, True)
        assert "accurate" in cli("report", tmp_path).stdout


def newer(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 3")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (newer, "has schema 3"),
        (lambda path: path.write_bytes(b"not a database" * 100), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "is damaged"),
    ],
)
def test_a_store_that_cannot_be_read_is_left_as_it_is(spoil, message, store):
    spoil(store / "campaign.sqlite")
    before = (store / "campaign.sqlite").read_bytes()
    for arguments in (("fuzz", "naive", "--store", store), ("report", store)):
        done = cli(*arguments)
        assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert (store / "campaign.sqlite").read_bytes() == before


def test_a_full_disk_stops_the_campaign_and_loses_nothing(store):
    before = Reader(store).run().results
    done = subprocess.run(
        command("fuzz", "tf-step1", "--dtype=float32", "--store", store),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (70_000, 70_000)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, "cannot use the store" in done.stderr) == (2, True), done.stderr
    assert Reader(store).run().results[:1] == before


def test_the_dashboard_is_read_only_and_answers_only_to_its_own_name(store):
    client = create_app(store, "127.0.0.1").test_client()
    assert client.get("/result.json").json["results"][0]["candidate"] == "naive"
    assert [
        client.get(each).status_code for each in ("/", "/report", "/findings/1", "/findings/999")
    ] == [200, 200, 200, 404]
    assert client.post("/").status_code == 405
    assert client.get("/", headers={"Host": "rebound.example"}).status_code == 400
