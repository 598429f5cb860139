"""What plain `pytest --benchmark-only` runs: the fused kernel beside the naive loop and NumPy."""

import pytest

from benchmarks import problems
from benchmarks.descents import CONTESTANTS, closed_form, expected_of, job_prospects_steps

EACH_CONTESTANT = pytest.mark.parametrize(
    "name", ["fastgd fused", "Python loops", "Numba loops", "NumPy"]
)
# Rows, columns, order, and fastgd's steps. A rival takes a tenth as many.
SHAPES = [
    (100, 10, "C", 200_000),
    (5000, 100, "C", 2000),
    (50_000, 50, "F", 400),
    (312_500, 100, "C", 40),
    (312_500, 100, "F", 40),
]
PYTHON_CELLS = 1_000_000  # plain Python takes a tenth of a second to visit so many


@EACH_CONTESTANT
def test_job_prospects(timed, check, name):
    X, y = problems.job_prospects()
    steps = job_prospects_steps(name)
    run = CONTESTANTS[name](X, y, 1e-4, steps)
    found = timed(run, "overview", "job prospects, 500 × 2", name, steps, 3)
    check(found, closed_form(X, y, 1e-4, steps), 1e-8)


@EACH_CONTESTANT
@pytest.mark.parametrize(("n", "d", "order", "steps"), SHAPES)
def test_shapes(timed, check, n, d, order, steps, name):
    X, y = problems.dense(n, d, "easy", order)
    case, rate = problems.label(X), problems.gentle_rate(X)
    if name == "Python loops":
        # As lists, 250 MB would take a gigabyte, and seconds a step. Each row costs the same.
        X, y = X[: PYTHON_CELLS // d], y[: PYTHON_CELLS // d]
        steps = max(PYTHON_CELLS // X.size, 2)
    elif name != "fastgd fused":
        steps //= 10
    whole_steps = steps * len(X) / n
    found = timed(CONTESTANTS[name](X, y, rate, steps), "overview", case, name, whole_steps, 3)
    check(found, expected_of(name, X, y, rate, steps), 1e-10)
