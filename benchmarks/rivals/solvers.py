"""Least-squares solvers. Each returns its weights with the intercept first, a row a target."""

import pytest
from sklearn.linear_model import LinearRegression, Ridge

from benchmarks.problems import weights_of
from benchmarks.rivals import normal_equations
from benchmarks.sections import LSQR_ITERATIONS


def _intelex(X, y):
    # Not imported sooner, because it loads TBB: see `conftest`.
    models = pytest.importorskip("sklearnex.linear_model", reason="needs the extra `rivals`")
    return weights_of(models.LinearRegression().fit(X, y))


def ridge(solver, alpha=0.0, **options):
    return lambda X, y: weights_of(Ridge(alpha, solver=solver, **options).fit(X, y))


SOLVERS = {
    "NumPy": normal_equations.whole,
    "NumPy blocks": normal_equations.in_blocks,
    "intelex": _intelex,
    "Ridge cholesky": ridge("cholesky"),
    "Ridge lsqr": ridge("lsqr", tol=1e-9, max_iter=LSQR_ITERATIONS),
    "LinearRegression": lambda X, y: weights_of(LinearRegression().fit(X, y)),
}
