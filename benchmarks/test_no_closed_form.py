"""Mini-batches, Adam, Huber loss and L1."""

import numpy as np
import pytest
import scipy.optimize
from sklearn.linear_model import Lasso, SGDRegressor

import fastgd
from benchmarks import problems
from benchmarks.problems import weights_of
from benchmarks.rivals import torch_loop

SHAPES = pytest.mark.parametrize(("n", "d"), [(500_000, 30), (500, 8)])


def cost(X, y, weights):
    return np.mean((X @ weights[1:] + weights[0] - y) ** 2) / 2


@pytest.mark.parametrize("name", ["fastgd", "SGDRegressor"])
@SHAPES
def test_single_rows(timed, check, n, d, name):
    X, y = problems.dense(n, d)
    epochs = 1 if n > 1000 else 50

    def run():
        if name == "fastgd":
            return fastgd.fit(X, y, learning_rate=1e-3, batch_size=1, max_iter=epochs * n, tol=0)
        options = {"penalty": None, "learning_rate": "constant", "tol": None, "random_state": 0}
        return SGDRegressor(eta0=1e-3, max_iter=epochs, **options).fit(X, y)

    found = timed(run, "batches", f"{n:,} × {d}, batch 1, gd", name, epochs * n)
    # The two shuffle differently, so they are held to the cost that they reach.
    check(cost(X, y, weights_of(found)), cost(X, y, problems.least_squares(n, d)), 0.05)


@pytest.mark.parametrize("name", ["fastgd", "torch.optim"])
@pytest.mark.parametrize(("optimizer", "batch_size"), [("gd", 32), ("adam", 32), ("adam", None)])
@SHAPES
def test_against_torch(timed, check, n, d, optimizer, batch_size, name):
    X, y = problems.dense(n, d)
    steps, rate = (15_625 if n > 1000 else 5000, 0.003) if batch_size else (300, 0.1)
    options = {"optimizer": optimizer, "batch_size": batch_size}

    def run():
        return weights_of(fastgd.fit(X, y, learning_rate=rate, max_iter=steps, tol=0, **options))

    contestant = run if name == "fastgd" else torch_loop.optim(X, y, rate, steps, **options)
    batch = f"batch {batch_size}" if batch_size else "full batch (auto engine)"
    case = f"{n:,} × {d}, {batch}, {optimizer}"
    found = timed(contestant, "batches", case, name, steps)
    check(cost(X, y, found), cost(X, y, problems.least_squares(n, d)), 0.05)


def l_bfgs_b(X, y, delta, tolerance):
    def cost_and_gradient(weights):
        residual = X @ weights[1:]
        residual += weights[0] - y
        derivative = residual.clip(-delta, delta)
        value = derivative @ residual - derivative @ derivative / 2
        return value / len(y), np.append(derivative.sum(), derivative @ X) / len(y)

    options = {"gtol": tolerance, "ftol": 0}
    start = np.zeros(X.shape[1] + 1)
    return scipy.optimize.minimize(
        cost_and_gradient, start, jac=True, method="L-BFGS-B", options=options
    ).x


@pytest.mark.parametrize("name", ["fastgd", "L-BFGS-B"])
@pytest.mark.parametrize("columns", ["easy", "correlated, centred"])
@SHAPES
def test_huber(timed, check, n, d, columns, name):
    X, y = problems.dense(n, d, columns)
    y = y + 50 * (np.arange(n) % 10 == 0)

    def run():
        if name == "fastgd":
            return weights_of(fastgd.fit(X, y, loss="huber", huber_delta=1.5))
        return l_bfgs_b(X, y, 1.5, 1e-9)

    check(timed(run, "huber", f"{n:,} × {d}, {columns}", name), l_bfgs_b(X, y, 1.5, 1e-12), 1e-6)


@pytest.mark.parametrize("name", ["fastgd", "Lasso", "Lasso, precomputed"])
@pytest.mark.parametrize(
    ("n", "d", "columns"),
    [
        (500_000, 30, "easy"),
        (100_000, 30, "correlated, centred"),
        (500, 8, "easy"),
        (200, 2000, "easy"),
    ],
)
def test_l1(timed, check, n, d, columns, name):
    X, y = problems.dense(n, d, columns)
    alpha = 0.1 if n > d else 2.0

    def lasso(tol, precompute):
        return Lasso(alpha, tol=tol, precompute=precompute, max_iter=10**5).fit(X, y)

    def run():
        return fastgd.fit(X, y, l1=alpha) if name == "fastgd" else lasso(1e-8, name != "Lasso")

    found = timed(run, "l1", f"{n:,} × {d:,}, {columns}", name)
    check(weights_of(found), weights_of(lasso(1e-13, n > d)), 1e-6)
