"""Ordinary data of awkward shapes, on which the untuned fit must converge, in few steps."""

import tracemalloc

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
from numpy.testing import assert_allclose

import fastgd
from tests.reference import (
    assert_close,
    assert_same_bits,
    least_squares,
    loss_and_derivative,
    regression,
    weights_of,
)


def peak_bytes(X, y, **options):
    tracemalloc.start()
    fastgd.fit(X, y, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def cut_off_at_zero():
    random = np.random.default_rng(0)
    X = random.standard_normal((2000, 5))
    return X, np.maximum(X.sum(axis=1) + random.standard_normal(2000) - 2, 0)


def test_huber_threshold_of_a_target_that_is_mostly_zero():
    result = fastgd.fit(*cut_off_at_zero(), loss="huber", l1=0.01)
    assert result.converged
    assert result.huber_delta == pytest.approx(0.256, abs=0.001)
    assert_allclose(result.coef, 0.045, atol=0.015)


@pytest.mark.parametrize("options", [{"l1": 0.01}, {"l1": 100}, {"l2": 100}, {"optimizer": "gd"}])
def test_huber_threshold_belongs_to_the_data(options):
    plain = fastgd.fit(*cut_off_at_zero(), loss="huber")
    assert fastgd.fit(*cut_off_at_zero(), loss="huber", **options).huber_delta == plain.huber_delta


@pytest.mark.parametrize("kind", ["cut off", "ones", "one below", "fill value"])
@pytest.mark.parametrize("sign", [1, -1])
def test_huber_threshold_where_a_constant_fits_most_rows(kind, sign):
    X, y = cut_off_at_zero()
    y = np.maximum(y - 1, 0)  # nine in ten are now zero
    if kind == "ones":
        y = 1.0 * (y > 0)
    y[0] = {"one below": -0.5, "fill value": 1e30}.get(kind, y[0])
    result = fastgd.fit(X, 100 + sign * y, loss="huber", l1=1e-3)
    assert 0.05 < result.huber_delta < 0.3
    assert (sign * result.coef > 0.005).all()


@pytest.mark.parametrize("shape", [(60, 300), (60, 30), (60, 8)])
def test_repeated_rows_tell_nothing_new_of_the_noise(shape):
    X, y = regression(*shape)
    counts = np.random.default_rng(0).integers(1, 6, len(y))
    plain = fastgd.fit(X, y, loss="huber", l1=0.1).huber_delta
    twice = fastgd.fit(X, y, loss="huber", l1=0.1, sample_weight=np.full(len(y), 2))
    weighted = fastgd.fit(X, y, loss="huber", l1=0.1, sample_weight=counts)
    repeated = fastgd.fit(X.repeat(counts, axis=0), y.repeat(counts), loss="huber", l1=0.1)
    assert twice.huber_delta == pytest.approx(plain)
    assert repeated.huber_delta == pytest.approx(weighted.huber_delta)
    assert plain / 2 < repeated.huber_delta < 2 * plain


def word_counts(n, d, per_row=15):
    random = np.random.default_rng(0)
    frequency = 1 / np.arange(1, d + 1)
    words = random.choice(d, n * per_row, p=frequency / frequency.sum())
    X = sp.csr_array((np.ones(len(words)), (np.arange(n).repeat(per_row), words)), shape=(n, d))
    return X, X @ random.standard_normal(d) + random.standard_normal(n)


@pytest.mark.parametrize("container", [sp.csr_array, sp.csr_array.toarray])
@pytest.mark.parametrize(("n", "d"), [(1000, 1000), (300, 200)])
def test_huber_threshold_where_most_rows_can_be_fitted_exactly(n, d, container):
    X, y = word_counts(n, d)
    result = fastgd.fit(container(X), y, loss="huber")
    assert result.converged
    assert 0.2 < result.huber_delta < 1.5  # the noise is 1
    assert result.n_iter < 200
    _, derivative = loss_and_derivative(result.predict(X) - y, "huber", result.huber_delta)
    assert np.abs(derivative @ X / n).max() < 1e-8


@pytest.mark.parametrize("l1", [1e-6, 1e-10, 1e-13])
def test_a_tiny_l1_penalty_recovers_the_true_columns(l1):
    random = np.random.default_rng(0)
    X, truth = random.standard_normal((256, 512)), np.zeros(512)
    truth[random.choice(512, 25, replace=False)] = random.standard_normal(25)
    result = fastgd.fit(X, X @ truth, l1=l1)
    assert result.converged
    assert result.n_iter < 100
    assert_allclose(result.coef, truth, atol=3 * l1 + 1e-10)


@pytest.mark.parametrize(("n", "d"), [(60, 300), (40, 6000)])
def test_a_tiny_l1_penalty_on_noisy_wide_data_is_basis_pursuit(n, d):
    X, y = regression(n, d)
    least = scipy.optimize.linprog(np.ones(2 * d), A_eq=np.hstack([X, -X]), b_eq=y).fun
    result = fastgd.fit(X, y, l1=1e-10, fit_intercept=False)
    assert result.converged
    assert result.n_iter < 100
    assert np.abs(result.coef).sum() == pytest.approx(least, rel=1e-7)
    assert_allclose(result.predict(X), y, atol=1e-7)


@pytest.mark.parametrize("l1", [0.02, 100])
@pytest.mark.parametrize("shape", [(300, 5), (100, 400)])
def test_huber_under_l1_crosses_a_large_offset(shape, l1):
    X, y = regression(*shape)
    near, far = (fastgd.fit(X, y + by, loss="huber", huber_delta=1, l1=l1) for by in (0, 1e6))
    assert far.converged
    assert far.cost == pytest.approx(near.cost, rel=1e-8)


@pytest.mark.parametrize(("size", "density"), [(3000, 0.001), (3000, 0.003), (600, 0.02)])
def test_square_sparse_data(size, density):
    random = np.random.default_rng(0)
    X = sp.random(size, size, density, "csr", random_state=random)
    y = random.standard_normal(size)
    result = fastgd.fit(X, y)
    assert result.converged
    residual = result.predict(X) - y
    assert np.abs(residual @ X).max() < 1e-6
    if size < 1000:
        assert_allclose(weights_of(result), least_squares(X.toarray(), y), atol=1e-6)


@pytest.mark.parametrize("first_seed", [0, 100, 200])
def test_huber_with_weights_over_ten_orders_of_magnitude(first_seed):
    for seed in range(first_seed, first_seed + 100):
        random = np.random.default_rng(seed)
        n, d = random.integers(10, 200), random.integers(1, 12)
        X, y = regression(n, d, seed)
        weight = 10 ** random.uniform(-5, 5, n)
        result = fastgd.fit(X, y, loss="huber", sample_weight=weight)
        assert result.converged, seed
        _, derivative = loss_and_derivative(result.predict(X) - y, "huber", result.huber_delta)
        assert np.abs(weight * derivative @ X).max() < 1e-8 * weight.sum(), seed


@pytest.mark.filterwarnings("ignore::fastgd.ConvergenceWarning")
@pytest.mark.parametrize(
    ("n", "options"), [(10**4, {}), (10**4, {"loss": "huber"}), (10**6, {"max_iter": 3})]
)
def test_ten_million_columns_leave_room_in_four_gigabytes(n, options):
    d, per_row = 10**7, 20
    random = np.random.default_rng(0)
    columns = np.sort(random.integers(d, size=(n, per_row)), axis=1).ravel()
    starts = np.arange(0, n * per_row + 1, per_row)
    X = sp.csr_array((random.standard_normal(n * per_row), columns, starts), shape=(n, d))
    X.sum_duplicates()
    assert peak_bytes(X, random.standard_normal(n), **options) < 3e9


@pytest.mark.parametrize("options", [{}, {"loss": "huber", "huber_delta": 0.1}, {"l1": 1e-4}])
def test_a_fit_on_mostly_empty_columns_resumes_to_the_bit(options, tmp_path):
    X, y = word_counts(20_000, 100_000, per_row=5)
    options = options | {"l2": 1e-4}
    with pytest.warns(fastgd.ConvergenceWarning):
        fastgd.fit(X, y, max_iter=4, **options).save(tmp_path / "run.npz")
    resumed = fastgd.fit(X, y, resume=fastgd.load(tmp_path / "run.npz"), max_iter=10_000)
    assert_same_bits(resumed, fastgd.fit(X, y, max_iter=10_000, **options))
    assert resumed.rmse == pytest.approx(np.mean((resumed.predict(X) - y) ** 2) ** 0.5)


@pytest.mark.parametrize("apart", [0, 1e-6, 1e-4])
@pytest.mark.parametrize("l2", [0, 1e-9])
def test_a_repeated_row_in_wide_data_takes_no_more_memory(apart, l2):
    X, y = regression(100, 20_000)
    fastgd.fit(X, y)  # compile first
    plain = peak_bytes(X, y)
    X[7] = X[3] + apart * np.random.default_rng(1).standard_normal(20_000)
    assert peak_bytes(X, y, l2=l2) < 1.5 * plain
    left, singular, right = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    gain = (singular > 1e-9) * singular / (singular**2 + len(y) * l2)
    assert_close(fastgd.fit(X, y, l2=l2).coef, (y - y.mean()) @ left * gain @ right, 1e-7)
