"""How a benchmark is timed and checked. `plugin` chooses which ones run, and prints the tables."""

import sys
import time

import numba
import pytest

from benchmarks.problems import relative_error
from benchmarks.results import LIMIT
from benchmarks.timing import best_seconds

SECONDS_EACH = 0.3
COMPILERS = "fastgd", "JAX", "Numba", LIMIT  # their first call says little about the next


@pytest.fixture(scope="session", autouse=True)
def numba_threads_as_users_have_them():
    """Start Numba's pool first: once scikit-learn-intelex has loaded TBB, Numba would prefer it.

    So the optional rivals are imported inside tests, never at the top of a module.
    """
    numba.get_num_threads()


@pytest.hookimpl(optionalhook=True)
def pytest_benchmark_update_machine_info(machine_info):
    numba.get_num_threads()  # `--benchmark-compare` asks before any test has started the pool
    machine_info["threading_layer"] = numba.threading_layer()


@pytest.fixture
def timed(benchmark):
    """Time `function` as one cell of a table, and return its answer for checking.

    Contestants are compared by their fastest round over `units`, such as the steps they took.
    """

    def run(function, table, case, contestant, units=1, rounds=2):
        time.sleep(0.12)  # the last contestant's threads spin for a while
        seconds = best_seconds(function)
        if seconds > SECONDS_EACH and contestant.startswith(COMPILERS):
            seconds = best_seconds(function)
        benchmark.group = f"{table}: {case}"
        benchmark.name = contestant + (f" ({units:,.8g} steps)" if units != 1 else "")
        benchmark.extra_info.update(table=table, case=case, contestant=contestant, units=units)
        rounds = max(rounds if seconds < 1 else 1, min(int(SECONDS_EACH / seconds), 300))
        return benchmark.pedantic(function, rounds=rounds)

    return run


@pytest.fixture
def check(benchmark):
    """Record an answer's error beside its time, and fail if it is too large.

    A rival that `may_miss` passes with any finite answer, but its time then does not count.
    """

    def run(found, expected, tolerance, may_miss=False):
        error = relative_error(found, expected)
        benchmark.extra_info.update(error=error, accurate=error <= tolerance)
        assert error <= (sys.float_info.max if may_miss else tolerance)

    return run
