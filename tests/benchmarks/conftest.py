"""Each benchmark is a ratio of two timings taken in one run, held against its target."""

import numpy as np
import pytest

_lines = []


@pytest.fixture(autouse=True)
def _like_a_worker():
    np.empty(1 << 24, np.uint8)  # freeing it stops glibc from returning each temporary
    with np.errstate(all="ignore"):
        yield


@pytest.fixture
def note(request):
    return lambda text: _lines.append(f"{request.node.name}: {text}")


@pytest.fixture
def seconds(benchmark):
    """Times our side with pytest-benchmark, and gives the best of its rounds."""

    def measure(call, rounds=3, warm=True):
        benchmark.pedantic(call, rounds=rounds, warmup_rounds=int(warm))
        return benchmark.stats.stats.min

    return measure


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("ratios")
    for line in _lines:
        terminalreporter.write_line(line)
