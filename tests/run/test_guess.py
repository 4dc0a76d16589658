"""Working out a call with no example."""

import shlex

import pytest

import lossprobe
from helpers import cli, loss, only

QUICK = {"dtype": "float32", "points": 500}


def compare(name, **options):
    return lossprobe.compare(loss(f"unexplained.py:{name}"), **QUICK | options)


@pytest.mark.parametrize(
    ("name", "takes"),
    [
        ("documented", "u=probs[N] v=real(-3:3)[N]"),
        ("annotated", "u=logits[N,C] v=index[N]"),
        ("five_classes", "logits=logits[N,5] labels=index[N]"),
        ("Overlap", "probs=probs[N] mask=binary[N]"),
        ("clamped", "probs=probs[N] mask=binary[N]"),
        ("Model.kl_loss", "mu=real[N] logvar=real[N]"),
    ],
)
@pytest.mark.slow
def test_the_signature(name, takes):
    report = compare(name)
    assert (" ".join(only(report).signature), report.passed) == (takes, True)


@pytest.mark.slow
def test_a_failure_on_a_guess_is_undecided_and_names_what_settles_it():
    done = cli("check", loss("unexplained.py:mixed"), "--dtype=float32", "--points=500")
    assert done.returncode == 2
    flags = shlex.split(" ".join(done.stderr.split()).partition("say ")[2].partition(", or")[0])
    assert flags == ["--takes", "u=real[N]", "--takes", "v=real[N]"]
    assert only(compare("mixed", takes=flags[1::2])).verdict == "broken"


@pytest.mark.parametrize(
    ("name", "cause", "advises"),
    [("misspelt", "NameError: name 'wieghts'", False), ("of_a_model", "is not callable", True)],
)
def test_when_no_call_works_it_shows_the_candidates_error(name, cause, advises):
    (error,) = compare(name).run.errors
    assert (cause in error.reason, "--example" in error.reason) == (True, advises)
