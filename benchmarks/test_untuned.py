"""`fit(X, y)` beside the solvers. One that is inaccurate is shown, but does not count."""

import math

import pandas as pd
import pytest

import fastgd
from benchmarks import problems
from benchmarks.problems import weights_of
from benchmarks.rivals.solvers import SOLVERS

CASES = [
    (2_000_000, 8, "easy", "array"),
    (1_000_000, 20, "badly scaled", "frame"),
    (300_000, 100, "correlated", "array"),
    (100_000, 50, "nearly dependent", "frame"),
    (50_000, 500, "easy", "array"),
    (50_000, 500, "correlated", "array"),
    (30_000, 1000, "badly scaled", "frame"),
    (15_000, 2000, "easy", "array"),
    (15_000, 2000, "correlated", "array"),
    (15_000, 2000, "nearly dependent", "array"),
]


def solver(name):
    return SOLVERS.get(name, lambda X, y: weights_of(fastgd.fit(X, y)))


def inputs(n, d, columns, container):
    X, y = problems.dense(n, d, columns)
    return (pd.DataFrame(X).add_prefix("x"), pd.Series(y)) if container == "frame" else (X, y)


@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize("name", ["fastgd", *SOLVERS])
@pytest.mark.parametrize(("n", "d", "columns", "container"), CASES)
def test_large(timed, check, n, d, columns, container, name):
    if d >= 500 and name in ("LinearRegression", "lstsq", "glum") and (d, columns) != (500, "easy"):
        pytest.skip("seconds a fit; one such shape shows it")
    expected = problems.least_squares(n, d, columns)
    X, y = inputs(n, d, columns, container)
    found = timed(
        lambda: solver(name)(X, y), "untuned", f"{n:,} × {d:,}, {columns}, {container}", name
    )
    check(found, expected, 1e-8 if name == "fastgd" else math.inf)


@pytest.mark.parametrize("name", ["fastgd", "LinearRegression"])
@pytest.mark.parametrize(
    ("n", "d", "container"), [(500, 2, "array"), (300, 12, "array"), (500, 5, "frame")]
)
def test_small(timed, check, n, d, container, name):
    X, y = inputs(n, d, "easy", container)
    found = timed(lambda: solver(name)(X, y), "untuned, small", f"{n} × {d}, {container}", name)
    check(found, problems.least_squares(n, d, "easy"), 1e-12)
