"""Least-squares solvers. Each returns its weights with the intercept first."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, Ridge

from benchmarks.problems import weights_of


def _lstsq(X, y):
    return np.linalg.lstsq(np.column_stack([np.ones(len(X)), X]), y)[0]


def _glum(X, y):
    glum = pytest.importorskip("glum", reason="needs the extra `rivals`")
    return weights_of(glum.GeneralizedLinearRegressor(alpha=0, gradient_tol=1e-8).fit(X, y))


def ridge(solver, alpha=0.0, **options):
    return lambda X, y: weights_of(Ridge(alpha, solver=solver, **options).fit(X, y))


SOLVERS = {
    "Ridge cholesky": ridge("cholesky"),
    # More iterations would take longer than Cholesky, so they could not make it the fastest.
    "Ridge lsqr": ridge("lsqr", tol=1e-9, max_iter=60),
    "LinearRegression": lambda X, y: weights_of(LinearRegression().fit(X, y)),
    "lstsq": _lstsq,
    "glum": _glum,
}
