"""A tie, a kink at the end of a range, or a tiny vector is no reason for an alarm."""

import pytest

import lossprobe
from helpers import loss


@pytest.mark.parametrize("name", ["hardest_loss", "cosine_loss", "hinge_loss"])
def test_it_passes(name):
    report = lossprobe.compare(loss(f"ties.py:{name}"), dtype="float32", points=1000)
    assert report.results and report.passed, str(report)


def test_indices_among_ties_are_never_called_wrong():
    report = lossprobe.compare(loss("ties.py:leading_loss"), dtype="float32", points=300)
    assert report.results and not report.run.failed, str(report)
