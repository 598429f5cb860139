"""`fastgd.curvature`, whether it factors the data or only passes over it."""

import math

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import fastgd
from tests.reference import assert_same_bits, regression

random = np.random.default_rng(0)


def gaussian_entries(n, d, per_row):
    draws = np.random.default_rng(0)
    places = np.repeat(np.arange(n), per_row), draws.integers(d, size=n * per_row)
    return scipy.sparse.csr_array((draws.standard_normal(n * per_row), places), shape=(n, d))


def one_hot(levels):
    return scipy.sparse.csr_array(np.eye(levels)[random.integers(levels, size=1000)])


WIDE, TALL = gaussian_entries(100, 600, 10), gaussian_entries(1000, 100, 5)
DENSE = random.standard_normal((40, 300))
TABLES = {
    "wide": WIDE,
    "repeated and empty rows": scipy.sparse.vstack([WIDE, WIDE[:20], 0 * WIDE[:5]]),
    "repeated and empty columns": scipy.sparse.hstack([TALL, TALL[:, :20], 0 * TALL[:, :5]]),
    "one-hot blocks": scipy.sparse.hstack([one_hot(60), one_hot(30), one_hot(3)]),
    "one-hot and an offset": scipy.sparse.hstack([one_hot(60), random.normal(30, 1, (1000, 1))]),
    "wide and dense": np.vstack([DENSE, DENSE[:3]]) + 100,
    "low rank": random.standard_normal((200, 10)) @ random.standard_normal((10, 100)),
}


def nonzero_eigenvalues(X, fit_intercept=True, standardize=False, sample_weight=None):
    X = X.toarray() if scipy.sparse.issparse(X) else X
    share = np.ones(len(X)) if sample_weight is None else sample_weight
    share = share / share.sum()
    if standardize:
        spread = np.sqrt(share @ (X - share @ X) ** 2)
        X = (X - share @ X) / np.where(spread > 0, spread, 1)
    design = np.column_stack([X, np.full(len(X), float(fit_intercept))])
    values = np.linalg.eigvalsh(design.T * share @ design)
    return values[values > 1e-13 * values[-1]]


@pytest.fixture(params=["factored", "by passes"])
def either_path(request, monkeypatch):
    if request.param == "by passes":
        monkeypatch.setattr("fastgd._curvature.modes_seconds", lambda *_: math.inf)


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("option", [None, "fit_intercept", "standardize", "sample_weight"])
def test_the_ends_of_the_spectrum_without_its_zeros(table, option):
    X = TABLES[table]
    values = {"fit_intercept": False, "standardize": True}
    values["sample_weight"] = np.arange(X.shape[0]) % 4.0
    options = {option: values[option]} if option else {}
    expected, found = nonzero_eigenvalues(X, **options), fastgd.curvature(X, **options)
    assert found.smallest == pytest.approx(expected[0], rel=1e-2)
    assert found.largest == pytest.approx(expected[-1], rel=1e-6)


def test_sparse_data_too_wide_to_factor():
    X = gaussian_entries(3000, 20_000, 10)
    expected = np.linalg.eigvalsh((X @ X.T).toarray() / 3000)[0]
    assert fastgd.curvature(X, fit_intercept=False).smallest == pytest.approx(expected, rel=1e-3)


@pytest.mark.usefixtures("either_path")
def test_a_ridge_makes_every_direction_count():
    assert fastgd.curvature(WIDE, l2=1e-6, fit_intercept=False).smallest == pytest.approx(1e-6)


@pytest.mark.usefixtures("either_path")
def test_all_zeros_are_refused():
    with pytest.raises(ValueError, match="all zeros"):
        fastgd.curvature(0 * WIDE, fit_intercept=False)


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("d", [3, 50])
def test_a_direction_within_the_datas_own_rounding_is_left_out(d, standardize):
    shares = np.random.default_rng(0).dirichlet(np.arange(2, d + 2), 2000)
    expected = nonzero_eigenvalues(shares, standardize=standardize)[0]
    found = fastgd.curvature(shares.astype(np.float32), standardize=standardize)
    assert found.smallest == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("engine", ["fused", "gram", "spectral"])
def test_in_float64_that_direction_counts_and_descent_never_asks(engine):
    shares = np.random.default_rng(0).dirichlet([2, 3, 4], 2000)
    X, y = shares.astype(np.float32).astype(float), np.arange(2000.0) % 7
    singular = np.linalg.svd(np.column_stack([X, np.ones(2000)]), compute_uv=False)
    assert fastgd.curvature(X).smallest == pytest.approx(singular[-1] ** 2 / 2000, rel=1e-4, abs=0)
    options = {"optimizer": "gd", "max_iter": 100, "tol": 0, "engine": engine}
    assert_same_bits(fastgd.fit(X.astype(np.float32), y, **options), fastgd.fit(X, y, **options))


@pytest.mark.parametrize("shape", [(60, 5), (4, 30)])
def test_curvature_has_the_hessians_eigenvalues(shape):
    cells, _ = regression(*shape)
    design = np.column_stack([np.ones(len(cells)), cells])
    hessian = 2 * design.T @ design / len(cells) + np.diag([0] + [0.1] * shape[1])
    low, *_, high = np.linalg.eigvalsh(hessian)
    found = fastgd.curvature(cells, loss="mse", l2=0.1)
    expected = [2 / high, 2 / (low + high), high / low]
    assert_allclose(
        [found.max_learning_rate, found.best_learning_rate, found.condition_number], expected
    )
    steps = found.iterations_to_converge(1 / high)
    assert (1 - low / high) ** steps <= 1e-10 < (1 - low / high) ** (steps - 1)
    assert found.iterations_to_converge(2.01 / high) == math.inf


def test_curvature_of_very_many_columns():
    diagonal = np.append(np.linspace(1, 2, 49_999), 3)
    found = fastgd.curvature(scipy.sparse.diags(np.sqrt(50_000 * diagonal)), fit_intercept=False)
    assert found.largest == pytest.approx(3, rel=1e-5)
    assert found.smallest == pytest.approx(1, rel=1e-2)
