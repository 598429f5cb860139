"""Untuned fits whose Gram matrix is in float32. They must be as good as any other."""

import numpy as np
import pandas as pd
import pytest

import fastgd
from fastgd._data import as_data
from fastgd._data.dense import Dense
from fastgd._kernels.losses import HALF_SQUARED
from fastgd._objective import Objective, Scaling
from fastgd._solvers.proof import Proof
from tests.reference import assert_close, assert_same_bits, least_squares, regression, weights_of

N, D = 12_000, 200


@pytest.fixture
def products(monkeypatch):
    """The type of each Gram matrix of all rows."""
    types, original = [], Dense.shifted_sums

    def spy(self, shift, with_gram, product_type=np.float64):
        if with_gram and self.n == N:
            types.append(product_type.__name__)
        return original(self, shift, with_gram, product_type)

    monkeypatch.setattr(Dense, "shifted_sums", spy)
    return types


def table(kind):
    X, _ = regression(N, D)
    random = np.random.default_rng(1)
    if kind == "correlated":
        for j in range(1, D):
            X[:, j] += 0.9 * X[:, j - 1]
    elif kind == "common factor":
        X += X[:, :1] / 2
    elif kind == "badly scaled":
        X = (X + 100) * np.geomspace(1e-6, 1e6, D)
    elif kind == "sorted":
        X[:, :20] = np.arange(N)[:, None] // 500 == np.arange(20)
        X[:, 20] = np.arange(N)
    elif kind == "constant column":
        X[:, 5] = 0.1
    elif kind == "dominant rows":
        X[1:4] *= 1e5
    elif kind == "hidden copy":
        X[:, 100] = X[:, 99] - X[:, 0]
    elif kind == "hidden near-copy":
        X[:, 100] = X[:, 99] + 1e-4 * X[:, 100]
    elif kind == "sampled near-copy":
        X[:, -1] = X[:, 0] + 1e-4 * X[:, -1]
    elif kind == "beyond float32":
        X[:, -1] *= 1e25
    elif kind == "below float32":
        X[:, -1] *= 1e-25
    scale = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1.0)
    return X, X / scale @ random.uniform(-2, 2, D) + random.standard_normal(N), scale


ROUGH = ["easy", "correlated", "common factor", "badly scaled", "sorted", "constant column"]
REFUSED = ["dominant rows", "hidden near-copy", "beyond float32", "below float32"]


@pytest.mark.parametrize("kind", [*ROUGH, *REFUSED, "sampled near-copy"])
def test_the_answer_has_its_digits(kind, products):
    X, y, scale = table(kind)
    result = fastgd.fit(X, y)
    assert result.converged
    is_rough = kind in ROUGH
    # A sample shows near-copies among the outer columns, so that no pass is wasted on them.
    assert products == ["float32"] * (kind != "sampled near-copy") + ["float64"] * (not is_rough)
    expected = least_squares(X / scale, y)
    assert_close(result.coef * scale, expected[1:], 1e-12 if is_rough else 1e-8)
    assert result.rmse == pytest.approx(np.std(result.predict(X) - y), rel=1e-10)
    assert result.initial_cost == pytest.approx(np.mean(y**2) / 2, rel=1e-13)


def equal_cells(apart):
    """Their products all round the same way, so that the errors add up across the columns."""
    random = np.random.default_rng(0)
    hot = [np.argsort(random.random((16_384, 100)), axis=1) < 90 for _ in range(2)]
    X = np.column_stack([hot[0] / 3, hot[1] * 0.7])
    X[6144:] = 0
    hidden, noise = random.standard_normal((2, len(X)))
    y = X @ random.standard_normal(200) + hidden + noise / 10
    X[:, 100] += apart * hidden
    return X, y


@pytest.mark.parametrize("apart", [1e-9, 1e-5])
def test_errors_that_hide_a_weak_direction(apart):
    result = fastgd.fit(*equal_cells(apart))
    assert result.n_iter < 10
    assert result.rmse == pytest.approx(0.1, rel=0.02)


def test_errors_that_hide_a_dependence():
    X, y = equal_cells(0.0)
    assert_close(weights_of(fastgd.fit(X, y)), least_squares(X, y), 1e-11)


def test_a_factor_that_its_bound_cannot_vouch_for_is_kept_if_a_pass_can(products):
    X, y, _ = table("easy")
    X[:, 100] = X[:, 99] + 0.02 * X[:, 100]
    assert_close(weights_of(fastgd.fit(X, y, l2=1e-5)), least_squares(X, y, l2=1e-5), 1e-11)
    assert products == ["float32"]


def test_dependent_columns_get_the_minimum_norm():
    X, y, _ = table("hidden copy")
    assert_close(weights_of(fastgd.fit(X, y)), least_squares(X, y), 1e-11)


@pytest.mark.parametrize(
    "options",
    [{"l2": 0.1}, {"fit_intercept": False}, {"sample_weight": np.arange(N) % 7.0}],
    ids=lambda options: next(iter(options)),
)
@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
def test_options(container, options, products):
    X, y, _ = table("correlated")
    result = fastgd.fit(container(X), y, **options)
    assert products == ["float32"]
    assert_close(weights_of(result), least_squares(X, y, **options), 1e-12)


def test_a_few_rows_with_nearly_all_the_weight():
    X, y, _ = table("easy")
    weight = np.where(np.arange(N) % 4000 == 1, 1e10, 1.0)
    result = fastgd.fit(X, y, sample_weight=weight)
    assert result.converged
    assert_close(weights_of(result), least_squares(X, y, weight))


def test_an_exact_fit():
    X, _, _ = table("correlated")
    coef = np.arange(D) % 5 - 2.0
    result = fastgd.fit(X, X @ coef + 3)
    assert result.converged
    assert_close(weights_of(result), np.append(3, coef), 1e-13)
    assert result.rmse < 1e-12


def test_huber_loss(products):
    X, y, _ = table("correlated")
    y[::10] += 100
    result = fastgd.fit(X, y, loss="huber", huber_delta=1.0)
    assert (result.converged, products[0]) == (True, "float32")
    derivatives = np.clip(result.predict(X) - y, -1, 1)
    assert np.abs(derivatives @ X / N).max() < 1e-9


def test_the_proof_bounds_the_true_gap():
    X, y, _ = table("common factor")
    objective = Objective(as_data(X, y), HALF_SQUARED, scaling=Scaling.CENTRED)
    assert objective.hessian.factored.error > 0
    best, centred = least_squares(X, y)[1:], X - X.mean(axis=0)
    _, directions = np.linalg.eigh(centred.T @ centred)
    for direction in 1e-6 * directions.T[[0, -1]]:
        point = objective.evaluator(is_repeated=False)(np.append(best + direction, y.mean()))
        gap = np.mean((centred @ direction) ** 2)
        assert gap <= Proof(objective, tol=1e-10).gap(point, seconds=0) <= 3 * gap


@pytest.mark.filterwarnings("ignore::fastgd.ConvergenceWarning")
@pytest.mark.parametrize("first", [0, 1])
def test_neither_resuming_nor_threads_change_a_bit(first):
    X, y, _ = table("correlated")
    resumed = fastgd.fit(X, y, resume=fastgd.fit(X, y, max_iter=first), max_iter=10_000)
    assert_same_bits(resumed, fastgd.fit(X, y, n_threads=1))


def test_a_bad_cell_is_named():
    X, y, _ = table("easy")
    for row, column in (0, 3), (11_001, 199):
        spoilt = X.copy()
        spoilt[row, column] = np.inf
        with pytest.raises(ValueError, match=f"infinite value .* at row {row}, column {column}"):
            fastgd.fit(spoilt, y)
