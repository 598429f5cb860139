"""`fit(X, y)` with no rate: right on hard data, and never falsely converged."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastgd
from tests.reference import (
    assert_close,
    exact_least_squares,
    least_squares,
    path_of,
    regression,
    weights_of,
)

x = np.array([1.0, 2, 3, 4])
y = 1 + 2 * x
z = np.array([1.0, -1, -1, 1])
seeds = st.integers(0, 10**6)


def columns(*each):
    return np.column_stack(np.broadcast_arrays(*each))


FAULTS = {
    "broadcasting": (x, y[:, None], {}, [1, 2]),
    "large units": (1000 * x, y, {}, [1, 0.002]),
    "tiny units": (1e-20 * x, y, {}, [1, 2e20]),
    "tiny target": (x, 1e-6 * y, {}, [1e-6, 2e-6]),
    "mixed units": (columns(1e6 * x, z), y + 3 * z, {}, [1, 2e-6, 3]),
    "large offset": (1.7e12 + 1000 * x, y, {}, [-3399999999, 0.002]),
    "offset target": (x, y + 1e12, {}, [1e12 + 1, 2]),
    "false convergence": (columns(x, x + 1e-4 * z), 2 * x - 1e-4 * z, {}, [0, 3, -1]),
    "integer overflow": ((50000 * x).astype(np.int32), y, {}, [1, 4e-5]),
    "column of ones": (columns(1, x), y, {}, [1, 0, 2]),
    "constant column": (columns(0.1, x), y, {}, [1, 0, 2]),
    "constant but for rounding": (columns([0.3, 0.1 + 0.2, 0.3, 0.3], x), y + z, {}, [1, 0, 2]),
    "dependent columns": (columns(x, 2 * x), 5 * x, {}, [0, 1, 2]),
    "dependent, from a start": (columns(x, 2 * x), 5 * x, {"init": [0, 5, 0]}, [0, 1, 2]),
    "dependent, beside tiny units": (
        columns(1e6 * x, 2e6 * x, 1e-12 * z), 5 * x + z, {}, [0, 1e-6, 2e-6, 1e12]
    ),
    "weights": (x, [3, 5, 8, 1e9], {"sample_weight": [2, 1, 1, 0]}, [5 / 11, 27 / 11]),
    "penalty scale": (x, y, {"l2": 1.25}, [3.5, 1]),
    "penalty scale with mse": (x, y, {"l2": 2.5, "loss": "mse"}, [3.5, 1]),
    "no intercept": (columns(1, x), y, {"fit_intercept": False}, [0, 1, 2]),
    "one row": ([[1.0, 2.0]], [3.0], {}, [3, 0, 0]),
    "one row, no intercept": ([[1.0, 2.0]], [5.0], {"fit_intercept": False}, [0, 1, 2]),
    "constant target": (x, 0 * x + 0.1, {}, [0.1, 0]),
    "zero target": (x, 0 * x, {}, [0, 0]),
    "zero X": (0 * x, y, {}, [6, 0]),
}  # fmt: skip


@pytest.mark.parametrize("name", FAULTS)
def test_faults_of_other_tools(name):
    X, target, options, expected = FAULTS[name]
    result = fastgd.fit(X, target, **options)
    assert result.converged
    for found, wanted in zip(weights_of(result), expected, strict=True):
        assert found == pytest.approx(wanted, rel=1e-10, abs=0 if wanted else 1e-13)


def test_float32_is_summed_in_float64():
    X = np.tile(columns(1000 * x, z), (2**18, 1)).astype(np.float32)
    result = fastgd.fit(X, np.tile(y + 3 * z, 2**18).astype(np.float32))
    assert_allclose(weights_of(result), [1, 0.002, 3], rtol=1e-11)


@given(seeds, st.integers(1, 12), st.booleans(), st.sampled_from([0, 1e-3, 50]), st.booleans())
def test_agrees_with_lapack(seed, d, fit_intercept, l2, wide):
    X, target = regression(max(d // 2, 1) if wide else 40, d, seed)
    weight = np.random.default_rng(seed).uniform(0.1, 3, len(X))
    options = {"sample_weight": weight, "l2": l2, "fit_intercept": fit_intercept}
    assert_close(
        weights_of(fastgd.fit(X, target, **options)), least_squares(X, target, **options), 1e-10
    )


@given(seeds, st.integers(1, 10))
def test_units_and_order_of_rows_change_nothing(seed, d):
    X, target = regression(50, d, seed)
    random = np.random.default_rng(seed)
    X = np.round(X * 1024)  # so that the shifts below are exact
    scale, shift = 2.0 ** random.integers(-80, 80, d), np.round(10 ** random.uniform(0, 13, d))
    rows = random.permutation(50)
    plain, moved = fastgd.fit(X, target), fastgd.fit(((X + shift) * scale)[rows], target[rows])
    assert_close(moved.coef * scale, plain.coef, 1e-11)
    assert moved.intercept == pytest.approx(plain.intercept - shift @ plain.coef, rel=1e-9)


@given(seeds, st.sampled_from([{}, {"l2": 0.3}, {"l1": 0.1}, {"loss": "huber"}]))
def test_weights_equal_repeated_rows(seed, options):
    X, target = regression(40, 3, seed)
    counts = np.random.default_rng(seed).integers(0, 4, 40)
    X[counts == 0] = 1e15
    weighted = fastgd.fit(X, target, sample_weight=counts, **options)
    repeated = fastgd.fit(X.repeat(counts, axis=0), target.repeat(counts), **options)
    assert_close(weights_of(weighted), weights_of(repeated), 1e-8)
    assert_allclose([weighted.cost, weighted.r2], [repeated.cost, repeated.r2], rtol=1e-8)


@pytest.mark.parametrize("apart", [1e-3, 1e-6, 1e-8, 1e-11])
@pytest.mark.parametrize("noise", [0, 1])
def test_nearly_dependent_columns_against_exact_arithmetic(apart, noise):
    X, _ = regression(60, 4)
    X[:, 3] = X[:, 0] - X[:, 1] + apart * X[:, 3]
    target = X @ [1, 2, 3, 4] + 5 + noise * np.random.default_rng(1).standard_normal(60)
    assert_close(weights_of(fastgd.fit(X, target)), exact_least_squares(X, target), 1e-9)


@pytest.mark.parametrize(
    ("n", "d", "rank"), [(300, 20, 7), (20, 300, 7), (480, 3000, 480), (3000, 700, 690)]
)
def test_shortest_coefficients(n, d, rank):
    random = np.random.default_rng(0)
    X = random.standard_normal((n, rank)) @ random.standard_normal((rank, d))
    X *= 10 ** random.uniform(-1, 1, d)
    target = random.standard_normal(n)
    assert_close(weights_of(fastgd.fit(X, target)), least_squares(X, target), 1e-8)


def test_one_hot_columns_get_the_shortest_coefficients():
    random = np.random.default_rng(0)
    X = np.hstack([np.eye(k)[random.integers(k, size=40_000)] for k in (3, 5, 12)])
    target = X @ random.standard_normal(20) + random.standard_normal(40_000)
    assert_close(weights_of(fastgd.fit(X, target)), least_squares(X, target), 1e-10)


def test_a_sum_of_offset_columns_is_dependent_despite_its_rounding():
    X, target = regression(200, 2)
    shifted = X + 1e6
    result = fastgd.fit(np.column_stack([shifted, shifted.sum(axis=1)]), target)
    assert_close(result.coef, least_squares(np.column_stack([X, X.sum(axis=1)]), target)[1:], 1e-7)


@pytest.mark.parametrize("apart", [None, 1e-3, 1e-6])
@pytest.mark.parametrize("noise", [0, 1])
def test_many_columns_hide_no_slow_direction(apart, noise):
    X, _ = regression(12_000, 1200)
    if apart:
        X[:, 1] = X[:, 0] + apart * X[:, 1]
    truth = np.random.default_rng(1).standard_normal(1200)
    # Noise that no column explains leaves the true weights as the answer, and gives no hint.
    X[6000:], other = X[:6000], np.random.default_rng(2).standard_normal(6000)
    result = fastgd.fit(X, X @ truth + 2 + noise * np.append(other, -other))
    assert result.converged
    assert_close(weights_of(result), np.append(2, truth), 1e-8)


def test_beyond_the_stated_size_wide_data_gets_the_fitted_values():
    X, target = regression(700, 5000)
    assert_close(fastgd.fit(X, target).predict(X), target, 1e-9)


@pytest.mark.parametrize("shape", [(100, 5), (9000, 1100)])
def test_history_is_true(shape):
    X, target = regression(*shape)
    result = fastgd.fit(X, target, history=1)
    path = path_of(result)
    assert result.history.iteration.tolist() == list(range(result.n_iter + 1))
    assert not path[0].any()
    residuals = X @ path[:, 1:].T + path[:, 0] - target[:, None]
    assert_allclose(result.history.cost, np.mean(residuals**2, axis=0) / 2, rtol=1e-10)


def test_running_out_of_steps_warns():
    X, target = regression(9000, 1100)
    with pytest.warns(fastgd.ConvergenceWarning, match="raise max_iter"):
        result = fastgd.fit(X, target, max_iter=0)
    assert (result.status, result.converged) == ("max_iter", False)


@pytest.mark.parametrize("options", [{}, {"l1": 0.1}, {"loss": "huber"}])
def test_tol_zero_takes_every_step(options):
    X, target = regression(30, 3)
    result = fastgd.fit(X, target, tol=0, max_iter=60, **options)
    assert (result.status, result.n_iter) == ("max_iter", 60)
    assert_close(weights_of(result), weights_of(fastgd.fit(X, target, **options)), 1e-8)


@pytest.mark.parametrize("size", [1e-200, 1e-120, 1e120, 1e200])
def test_sizes_whose_squares_do_not_fit_are_refused(size):
    with pytest.raises(ValueError, match=r"column 1, is outside .* rescale"):
        fastgd.fit(columns(z, size * x), y)
    with pytest.raises(ValueError, match="y is outside"):
        fastgd.fit(x, size * y)


@pytest.mark.parametrize(
    ("x_size", "y_size"), [(1e-90, 1), (1e90, 1), (1e90, 1e90), (1e90, 1e-90), (1e-90, 1e90)]
)
def test_extreme_sizes_within_the_limit(x_size, y_size):
    result = fastgd.fit(x_size * columns(x, 2 * x, z), y_size * (5 * x + z + 1))
    assert_allclose(
        weights_of(result) / y_size * [1, x_size, x_size, x_size], [1, 1, 2, 1], rtol=1e-12
    )


def test_rows_without_weight_do_not_hide_a_dependence():
    random = np.random.default_rng(0)
    X = (np.argsort(random.random((16_384, 600)), axis=1) < 594) / 3  # each row has the same sum
    y = X @ random.standard_normal(600) + random.standard_normal(16_384)
    X[6144:] = 0
    result = fastgd.fit(X, y, sample_weight=np.arange(16_384) < 6144)
    assert abs(result.coef.sum()) < 1e-9  # nothing lies along the null vector
    assert_close(weights_of(result), weights_of(fastgd.fit(X[:6144], y[:6144])))
