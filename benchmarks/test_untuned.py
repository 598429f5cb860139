"""`fit(X, y)` beside the solvers. One that is inaccurate is shown, but does not count."""

import pandas as pd
import pytest

import fastgd
from benchmarks import problems
from benchmarks.problems import weights_of
from benchmarks.rivals.solvers import SOLVERS
from benchmarks.sections import ACCURACY

CONTESTANTS = {"fastgd": lambda X, y: weights_of(fastgd.fit(X, y)), **SOLVERS}
DIRECT = ["fastgd", "NumPy", "NumPy blocks", "intelex", "Ridge cholesky"]
FASTEST = [*DIRECT, "Ridge lsqr"]

# LinearRegression is what people know, but is never near the fastest, so two cases show it.
FAMILIAR = [(2_000_000, 10, "easy"), (60_000, 430, "easy")]
LARGE = [
    (n, d, columns, name)
    for n, d in [(2_000_000, 10), (400_000, 80), (60_000, 430), (15_000, 1700)]
    for columns in ("easy", "correlated", "common factor")
    for name in (CONTESTANTS if (n, d, columns) in FAMILIAR else FASTEST)
]
HARD = [
    (*case, name)
    for *case, names in [
        (1_000_000, 20, "badly scaled", "frame", FASTEST),
        (100_000, 50, "nearly dependent", "frame", FASTEST),
        (15_000, 1700, "nearly dependent", "array", FASTEST),
        # Up to 500 rows fastgd promises the answer of least norm, so all can be held to that.
        (500, 20_000, "correlated", "array", ["fastgd", "NumPy", "Ridge cholesky", "Ridge lsqr"]),
    ]
    for name in names
]


def inputs(n, d, columns, container):
    X, y = problems.dense(n, d, columns)
    return (pd.DataFrame(X).add_prefix("x"), pd.Series(y)) if container == "frame" else (X, y)


@pytest.fixture
def solve(timed, check):
    """Time a contestant and check its weights. fastgd is held to ten times the rivals' accuracy."""

    def run(table, case, name, X, y, expected, may_miss=False):
        found = timed(lambda: CONTESTANTS[name](X, y), table, case, name)
        check(found, expected, ACCURACY / 10 if name == "fastgd" else ACCURACY, may_miss)

    return run


@pytest.mark.parametrize(("n", "d", "columns", "name"), LARGE)
def test_large(solve, n, d, columns, name):
    problem = *problems.dense(n, d, columns), problems.least_squares(n, d, columns)
    solve("untuned", f"{n:,} × {d:,}, {columns}", name, *problem, may_miss=name == "Ridge lsqr")


@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning", "ignore:Singular matrix")
@pytest.mark.parametrize(("n", "d", "columns", "container", "name"), HARD)
def test_hard(solve, n, d, columns, container, name):
    problem = *inputs(n, d, columns, container), problems.least_squares(n, d, columns)
    case = f"{n:,} × {d:,}, {columns}, {container}"
    solve("untuned, hard", case, name, *problem, may_miss=name != "fastgd")


@pytest.mark.parametrize("name", DIRECT)
@pytest.mark.parametrize(("n", "d", "k"), [(100_000, 100, 50), (5000, 500, 2000)])
def test_several_targets(solve, n, d, k, name):
    solve("targets", f"{n:,} × {d}, {k:,} targets", name, *problems.several_targets(n, d, k))


@pytest.mark.parametrize("name", ["fastgd", "LinearRegression"])
@pytest.mark.parametrize(
    ("n", "d", "container"), [(500, 2, "array"), (300, 12, "array"), (500, 5, "frame")]
)
def test_small(timed, check, n, d, container, name):
    X, y = inputs(n, d, "easy", container)
    found = timed(
        lambda: CONTESTANTS[name](X, y), "untuned, small", f"{n} × {d}, {container}", name
    )
    check(found, problems.least_squares(n, d, "easy"), 1e-12)
