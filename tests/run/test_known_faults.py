"""Faults from public bug reports. Those that need a framework are in tests/frameworks."""

import pytest

from helpers import assert_fault_is_found, faults


@pytest.mark.parametrize(
    "case", faults(needing_frameworks=False), ids=lambda case: case["candidate"]
)
@pytest.mark.slow
def test_the_fault_is_found_and_replays(case):
    assert_fault_is_found(case)
