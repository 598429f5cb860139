import time
from pathlib import Path

import pytest

SECONDS_EACH = 0.3
HERE = Path(__file__).parent


def pytest_collection_modifyitems(config, items):
    if not config.getoption("benchmark_only"):
        for item in items:
            if HERE in item.path.parents:
                item.add_marker(pytest.mark.skip(reason="benchmarks run with --benchmark-only"))


@pytest.fixture
def timed(benchmark):
    """Time `function` as one cell of a table, and return its answer for checking.

    Contestants are compared by their fastest round over `units`, such as the steps they took.
    """

    def run(function, table, case, contestant, units=1, rounds=2):
        time.sleep(0.12)  # the last contestant's threads spin for a while
        began = time.perf_counter()
        function()
        if (seconds := time.perf_counter() - began) > 0.5 and "fastgd" in contestant:
            began = time.perf_counter()  # that may have been compilation
            function()
            seconds = time.perf_counter() - began
        benchmark.group = f"{table}: {case}"
        benchmark.name = contestant + (f" ({units:,} steps; compare per step)" if units > 1 else "")
        benchmark.extra_info.update(table=table, case=case, contestant=contestant, units=units)
        rounds = max(rounds if seconds < 1 else 1, min(int(SECONDS_EACH / seconds), 300))
        return benchmark.pedantic(function, rounds=rounds)

    return run


@pytest.fixture
def check(benchmark):
    """Record an answer's error beside its time, and fail if it is too large."""

    def run(found, expected, tolerance):
        error = float(abs(found - expected).max() / abs(expected).max())
        benchmark.extra_info["error"] = error
        assert error <= tolerance

    return run
