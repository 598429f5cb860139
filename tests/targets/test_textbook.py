"""Several targets at a rate, in the lanes of a cohort."""

import numpy as np
import pytest
import scipy.sparse

import fastgd
from tests import reference
from tests.reference import assert_close, path_of
from tests.targets.several import assert_like_single_fits, options_of, several

COUNT = 11  # more than one vector of them, and spare lanes
X, Y = several(70, 6, COUNT)
HELD_OUT = several(30, 6, COUNT, seed=4)
STARTS = np.random.default_rng(0).standard_normal((COUNT, 7))
WEIGHT = np.random.default_rng(1).uniform(0, 2, 70)


def assert_follows_the_reference(given, X, Y, engine="auto", **options):
    fits = fastgd.fit(given, Y, learning_rate=0.01, max_iter=12, tol=0, engine=engine, **options)
    size = options.pop("batch_size", len(X))
    options.pop("sampling", None)
    rows = np.arange(len(X))
    for number, run in enumerate(fits):
        path, costs = reference.descend(
            X, Y[:, number], 0.01, 12, batches=lambda k: rows[k * size % len(X) :][:size],
            **options_of(number, options),
        )  # fmt: skip
        assert_close(path_of(run), path, 1e-11)
        assert_close(run.history.cost, costs, 1e-11)


@pytest.mark.parametrize("engine", ["fused", "gram", "spectral"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"l2": 0.5, "loss": "mse", "init": STARTS[0]},
        {"init": STARTS, "fit_intercept": True},
        {"fit_intercept": False},
    ],
)
@pytest.mark.parametrize("n", [70, 7, 2])
def test_engines(engine, options, n):
    assert_follows_the_reference(X[:n], X[:n], Y[:n], engine, **options)


@pytest.mark.parametrize("engine", ["fused", "spectral"])
def test_momentum_on_weighted_and_standardized_rows(engine):
    options = {"optimizer": "momentum", "standardize": True, "sample_weight": WEIGHT}
    assert_follows_the_reference(X, X, Y, engine, **options)


@pytest.mark.parametrize("engine", ["gram", "spectral"])
def test_compressing_dependent_columns_and_exact_targets(engine):
    exact = np.column_stack([Y[:, :4], X[:, :2] + 1])
    nearly = np.column_stack([X, X[:, 0] + 1e-6 * Y[:, 0]])
    for cells in X, nearly:
        assert_follows_the_reference(cells, cells, exact, engine)


def test_sparse_rows():
    assert_follows_the_reference(scipy.sparse.csr_array(X), X, Y, "fused")


def test_rows_that_threads_share():
    X, Y = several(9000, 32, 9)
    assert_follows_the_reference(X, X, Y, "fused")


@pytest.mark.parametrize("size", [1, 10])
def test_mini_batches(size):
    assert_follows_the_reference(X, X, Y, batch_size=size, sampling="cyclic")


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "gd", "engine": "fused", "validation": HELD_OUT},
        {"optimizer": "gd", "engine": "gram", "l1": 0.1},
        {"optimizer": "gd", "engine": "spectral", "validation": HELD_OUT},
        {"learning_rate": 0.05, "step_tol": 1e-3, "engine": "spectral"},
        {"optimizer": "adam", "max_iter": 30, "tol": 0, "engine": "fused"},
        {"optimizer": "gd", "loss": "huber", "max_iter": 30, "tol": 0},
        {"optimizer": "gd", "batch_size": 10, "seed": 3, "max_iter": 30, "tol": 0},
        {"learning_rate": lambda k: 0.1 / (1 + k), "max_iter": 30, "tol": 0, "engine": "fused"},
    ],
)
@pytest.mark.parametrize("count", [2, COUNT])
def test_each_stops_and_chooses_as_it_would_alone(options, count):
    if "validation" in options:
        options = options | {"validation": (HELD_OUT[0], HELD_OUT[1][:, :count])}
    assert_like_single_fits(X, Y[:, :count], **options)
