"""Untuned fits of several targets, against single fits and independent solvers."""

import numpy as np
import pytest
import scipy.sparse

import fastgd
from tests.reference import assert_close, exact_least_squares, least_squares, weights_of
from tests.targets.several import assert_like_single_fits, several

WEIGHT = np.random.default_rng(3).integers(0, 4, 200) * 0.7
CONTAINERS = [np.asarray, scipy.sparse.csr_array]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"l2": 0.3},
        {"fit_intercept": False},
        {"sample_weight": WEIGHT},
        {"sample_weight": WEIGHT, "l2": 2.0, "fit_intercept": False},
    ],
)
@pytest.mark.parametrize("d", [1, 7, 300])
def test_least_squares(container, options, d):
    X, Y = several(200, d, 3)
    fits = assert_like_single_fits(container(X), Y, **options)
    for ours, y in zip(fits, Y.T, strict=True):
        assert ours.converged
        assert_close(weights_of(ours), least_squares(X, y, **options))


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "mse", "l2": 0.1},
        {"engine": "gram"},
        {"init": [1, 2, 3, 4, 5], "l2": 0.1},
        {"init": np.arange(15.0).reshape(3, 5)},
        {"validation": several(50, 4, 3, seed=5), "l2": 0.1},
        {"validation": several(50, 4, 3, seed=5), "init": [1, 2, 3, 4, 5], "loss": "mse"},
        {"tol": 1e-3},
        {"tol": 1e-15},
        {"tol": 0, "max_iter": 3},
        {"tol": 0, "max_iter": 0},
        {"step_tol": 1e-3},
        {"l1": 0.2},
        {"l1": 0.2, "l2": 0.1, "engine": "gram"},
        {"loss": "huber"},
        {"loss": "huber", "huber_delta": 0.3, "l1": 0.1, "sample_weight": WEIGHT},
    ],
)
def test_options(options):
    assert_like_single_fits(*several(200, 4, 3), **options)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_dependent_columns_give_the_minimum_norm(container, fit_intercept):
    X, Y = several(120, 5, 3)
    X = np.column_stack([X, X[:, 0] - 3 * X[:, 1], np.zeros(120), X[:, 2]])
    fits = assert_like_single_fits(container(X), Y, fit_intercept=fit_intercept)
    for ours, y in zip(fits, Y.T, strict=True):
        assert_close(weights_of(ours), least_squares(X, y, fit_intercept=fit_intercept))


def test_exact_constant_and_zero_targets_beside_a_noisy_one():
    X, Y = several(200, 4, 2)
    Y = np.column_stack([Y[:, 0], X @ [1, 2, 0, 4] + 1, np.full(200, 0.1), np.zeros(200)])
    fits = assert_like_single_fits(X, Y)
    assert fits.rmse[1] < 1e-14
    assert fits.r2[1:].tolist() == [1, 1, 1]
    assert fits.coef[2:].tolist() == [[0] * 4] * 2


def test_a_small_residual_keeps_its_digits():
    X, Y = several(300, 4, 3, noise=1e-7)
    fits = fastgd.fit(X, Y)
    rmse = np.sqrt(((fits.predict(X) - Y) ** 2).mean(axis=0))
    np.testing.assert_allclose(fits.rmse, rmse, rtol=1e-7)


@pytest.mark.parametrize("degree", [2, 4, 6, 9])
@pytest.mark.parametrize("offset", [0, 3])
def test_polynomials_keep_the_digits_of_a_single_fit(degree, offset):
    x = np.linspace(0, 1, 60) + offset
    X = np.column_stack([x**power for power in range(1, degree + 1)])
    Y = np.column_stack([np.sin(5 * x), np.exp(x), X.sum(axis=1)])
    for ours, y in zip(fastgd.fit(X, Y), Y.T, strict=True):
        exact, alone = exact_least_squares(X, y), fastgd.fit(X, y)
        error, single_error = (np.abs(weights_of(each) - exact).max() for each in (ours, alone))
        assert error <= max(10 * single_error, 1e-12 * np.abs(exact).max())


@pytest.mark.parametrize("condition", [1e2, 1e4, 1e6, 1e8])
def test_converged_is_honest(condition):
    """Large enough that no pass in twice the precision hides an error."""
    random = np.random.default_rng(0)
    basis = np.linalg.qr(random.standard_normal((30_000, 10)))[0] * 30_000**0.5
    X = basis * np.geomspace(1, 1 / condition, 10) @ np.linalg.qr(random.random((10, 10)))[0]
    Y = X @ random.standard_normal((10, 3)) + random.standard_normal((30_000, 3))
    fits = fastgd.fit(X, Y, fit_intercept=False)
    assert fits.converged
    for ours, y in zip(fits, Y.T, strict=True):
        best = fastgd.fit(X, y, fit_intercept=False)
        gap = np.sqrt(np.mean((X @ (ours.coef - best.coef)) ** 2))
        assert gap <= max(1e-10, 10 * condition * np.finfo(float).eps) * y.std()


def test_large_offsets():
    X, Y = several(200, 3, 3)
    assert_like_single_fits(X + [1.7e9, 0, 1e4], Y + [0, 1e12, 5])


def test_the_rank_of_narrow_cells_depends_on_the_target():
    """Exact whole numbers in float32, whose small difference explains only the first target."""
    random = np.random.default_rng(0)
    large, small = random.integers(0, 2**23, 300), random.integers(0, 2, 300)
    X = np.column_stack([large, large + small]).astype(np.float32)
    Y = np.column_stack([small, large / 2**23]) + 0.01 * random.standard_normal((300, 2))
    fits = assert_like_single_fits(X, Y, 1e-6)
    assert fits.r2[0] > 0.99
    assert np.abs(fits.coef[1]).max() < 1e-6


@pytest.mark.parametrize("options", [{}, {"l2": 0.01}, {"l1": 0.01}])
def test_sparse_data_too_wide_to_factor_with_empty_columns(options):
    random = np.random.default_rng(0)
    cells = scipy.sparse.csr_array(random.random((400, 40)) * (random.random((400, 40)) < 0.2))
    X = scipy.sparse.csr_array((cells.data, cells.indices * 5000, cells.indptr), (400, 200_000))
    assert_like_single_fits(X, several(400, 1, 2)[1], 1e-7, **options)


@pytest.mark.parametrize("name", ["Norris", "Pontius", "Longley", "Wampler1", "Wampler4", "Filip"])
def test_nist(reference_data, name):
    lines = (reference_data / "nist" / f"{name}.dat").read_text().splitlines()
    table = np.loadtxt(lines[60:])
    degree = {"Pontius": 2, "Wampler1": 5, "Wampler4": 5, "Filip": 10}.get(name)
    y, X = table[:, 0], table[:, 1:] ** (np.arange(1, degree + 1) if degree else 1)
    fits, alone = fastgd.fit(X, np.column_stack([y, -2 * y])), weights_of(fastgd.fit(X, y))
    assert fits.converged
    np.testing.assert_allclose(weights_of(fits[0]), alone, rtol=1e-13)
    np.testing.assert_allclose(weights_of(fits[1]), -2 * alone, rtol=1e-13)
