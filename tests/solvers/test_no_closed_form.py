"""Mini-batches, Huber loss and the L1 penalty."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNet

import fastgd
from tests import reference
from tests.reference import assert_close, assert_same_bits, path_of, regression, weights_of


def batches_drawn(n, batch_size, steps, seed):
    """With one column for each row, the weights that a step moves show which rows it took."""
    options = {"learning_rate": 0.01, "fit_intercept": False, "history": 1, "tol": 0}
    run = fastgd.fit(
        np.eye(n), np.ones(n), batch_size=batch_size, max_iter=steps, seed=seed, **options
    )
    return [np.flatnonzero(change) for change in np.diff(run.history.coef, axis=0)]


def test_each_epoch_takes_every_row_once_in_a_new_order():
    batches = batches_drawn(23, 5, 15, seed=1)
    assert [len(batch) for batch in batches] == [5, 5, 5, 5, 3] * 3
    epochs = np.concatenate(batches).reshape(3, 23)
    assert (np.sort(epochs) == np.arange(23)).all()
    assert len({tuple(epoch) for epoch in epochs}) == 3
    assert np.concatenate(batches_drawn(23, 5, 15, seed=2)).tolist() != epochs.ravel().tolist()


def test_every_order_is_about_equally_likely():
    epochs = np.concatenate(batches_drawn(3, 1, 1800, seed=0)).reshape(-1, 3)
    _, counts = np.unique(epochs, axis=0, return_counts=True)
    assert len(counts) == 6
    assert 65 < counts.min() <= counts.max() < 135


@pytest.mark.parametrize("batch_size", [1, 2, 5, 22])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "optimizer": "adam",
            "standardize": True,
            "l1": 0.1,
            "sample_weight": np.linspace(0, 3, 23),
        },
        {"optimizer": "nesterov", "loss": "huber", "huber_delta": 1.0, "l2": 0.1},
    ],
)
def test_batch_steps_follow_the_reference(batch_size, options):
    X, y = regression(23, 11)
    batches = batches_drawn(23, batch_size, 61, seed=4)
    path, costs = reference.descend(X, y, 0.01, 60, batches=batches.__getitem__, **options)
    run = {"learning_rate": 0.01, "max_iter": 60, "tol": 0, "history": 1, "seed": 4}
    result = fastgd.fit(X, y, batch_size=batch_size, **run, **options)
    assert_close(path_of(result), path)
    assert_allclose(result.history.cost, costs, rtol=1e-9)


def test_a_batch_of_all_rows_is_full_batch_descent():
    X, y = regression(50, 2)
    options = {"learning_rate": 0.1, "engine": "fused"}
    assert_same_bits(fastgd.fit(X, y, batch_size=50, **options), fastgd.fit(X, y, **options))


def test_large_batched_data_in_either_order_records_each_step():
    X, y = regression(9001, 37)
    options = {"optimizer": "gd", "batch_size": 1000, "max_iter": 35, "tol": 0}
    by_rows, by_columns = (
        fastgd.fit(X, y, **options),
        fastgd.fit(np.asfortranarray(X), y, **options),
    )
    assert by_rows.history.iteration.tolist() == list(range(36))
    assert_close(path_of(by_columns), path_of(by_rows), 1e-12)
    assert by_rows.cost == pytest.approx(np.mean((by_rows.predict(X) - y) ** 2) / 2)


def test_batches_converge_on_exact_data_whatever_is_recorded():
    X, y = regression(100, 3, noise=0)
    runs = [fastgd.fit(X, y, optimizer="gd", batch_size=4, history=each) for each in (1, None)]
    assert runs[0].converged
    assert runs[0].n_iter == runs[1].n_iter
    assert_close(weights_of(runs[0]), reference.least_squares(X, y), 1e-8)


@pytest.mark.parametrize("optimizer", ["gd", "momentum", "nesterov"])
@pytest.mark.parametrize("batch_size", [1, 9])
def test_automatic_batch_rates_withstand_a_huge_row(optimizer, batch_size):
    X, y = regression(100, 3, noise=0)
    X[7], y[7] = 30 * X[7], 30 * (y[7] - 1.5) + 1.5
    result = fastgd.fit(X, y, optimizer=optimizer, batch_size=batch_size, max_iter=1e7)
    assert result.converged


@pytest.mark.parametrize("steps", [150, 10_000])
def test_batches_can_diverge_below_the_full_batch_limit(steps):
    X, y = regression(100, 30)
    with pytest.raises(fastgd.DivergenceError, match="safe for this batch_size") as caught:
        fastgd.fit(X, y, learning_rate=0.14, batch_size=1, max_iter=steps, standardize=True)
    assert np.isfinite(caught.value.result.coef).all()


def with_outliers(n, size, noise=0.1):
    random = np.random.default_rng(0)
    scale = np.array([1e-6, 1, 1e6])
    X = (random.standard_normal((n, 3)) + [0, 100, 0]) * scale
    y = X @ ([1, 2, 3] / scale) + 4 + noise * random.standard_normal(n)
    y[::10] += size * random.uniform(1, 2, len(y[::10]))
    return X, y, scale


@pytest.mark.parametrize("size", [50, 1e4, 1e9])
@pytest.mark.parametrize("delta", [None, 0.2])
def test_huber_recovers_the_line_from_gross_outliers(size, delta):
    X, y, scale = with_outliers(5000, size)
    result = fastgd.fit(X, y, loss="huber", huber_delta=delta)
    assert result.converged
    assert_allclose(result.coef * scale, [1, 2, 3], atol=0.01)
    assert np.abs(np.median(result.predict(X) - y)) < 0.03
    assert 0.13 < result.huber_delta <= 0.2
    assert result.rmse == pytest.approx(np.sqrt(np.mean((result.predict(X) - y) ** 2)))


@pytest.mark.parametrize("size", [0, 1000])
def test_huber_on_exact_rows(size):
    X, y, scale = with_outliers(200, size, noise=0)
    assert_allclose(fastgd.fit(X, y, loss="huber").coef * scale, [1, 2, 3], rtol=1e-6)


@pytest.mark.parametrize("delta", [1e-3, 0.5, 100])
@pytest.mark.parametrize("offset", [0, 1e5])
def test_huber_solves_its_own_equations(delta, offset):
    """Given which rows lie beyond delta, the minimum is the solution of a linear system."""
    X, y = regression(300, 4)
    design = np.column_stack([np.ones(300), X])
    found = weights_of(fastgd.fit(X, y + offset, loss="huber", huber_delta=delta)) - [
        offset,
        0,
        0,
        0,
        0,
    ]
    residual = design @ found - y
    inside = np.abs(residual) <= delta
    pull = y[inside] @ design[inside] - delta * np.sign(residual[~inside]) @ design[~inside]
    assert_close(found, np.linalg.solve(design[inside].T @ design[inside], pull), 1e-8)


@pytest.mark.parametrize(("offset", "fill"), [(1.7e12, 1e3), (0, 1e20), (0, 9.97e36)])
@pytest.mark.parametrize("spoilt", [1, 100])
def test_default_delta_ignores_offsets_and_fill_values(offset, fill, spoilt):
    X, y = regression(1000, 3, noise=0.1)
    clean = reference.least_squares(X, y)
    y[:spoilt] = fill
    result = fastgd.fit(X, y + offset, loss="huber")
    assert 0.1 < result.huber_delta < 0.2
    assert_allclose(weights_of(result) - [offset, 0, 0, 0], clean, atol=0.04)


@pytest.mark.parametrize("usual", [0, 7])
def test_huber_where_most_targets_are_the_same(usual):
    X, y = regression(200, 3)
    y[40:] = usual
    assert_allclose(weights_of(fastgd.fit(X, y, loss="huber")), [usual, 0, 0, 0], atol=1e-9)


@pytest.mark.parametrize(("n", "d"), [(200, 8), (40, 300), (1500, 400)])
@pytest.mark.parametrize(("l1", "l2"), [(0.3, 0), (0.02, 0), (0.1, 0.2), (1000, 0)])
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_l1_agrees_with_scikit_learn(n, d, l1, l2, container):
    X, y = regression(n, d)
    X[:, 1:] += 0.9 * X[:, :-1]
    rival = ElasticNet(alpha=l1 + l2, l1_ratio=l1 / (l1 + l2), tol=1e-14, max_iter=10**6).fit(X, y)
    result = fastgd.fit(container(X), y, l1=l1, l2=l2)
    assert result.converged
    assert_allclose(weights_of(result), np.append(rival.intercept_, rival.coef_), rtol=0, atol=1e-7)
    assert ((result.coef == 0) == (rival.coef_ == 0)).all()


@pytest.mark.parametrize(
    "options", [{}, {"loss": "huber", "huber_delta": 0.1}, {"loss": "mse", "fit_intercept": False}]
)
def test_l1_meets_the_optimality_conditions_on_hard_columns(options):
    X, y = regression(200, 8)
    X[:, 1] = X[:, 0] + 1e-3 * X[:, 1]
    X[:, 2] = X[:, 3]
    X *= [1, 1, 5, 5, 1e4, 1e-4, 1, 1]
    result = fastgd.fit(X, y, l1=0.01, **options)
    _, derivative = reference.loss_and_derivative(result.predict(X) - y, options.get("loss"), 0.1)
    gradient, used = derivative @ X / 200, result.coef != 0
    assert 0 < used.sum() < 8
    assert_allclose(gradient[used], -0.01 * np.sign(result.coef[used]), rtol=1e-4)
    assert np.abs(gradient[~used]).max() <= 0.01 * (1 + 1e-6)


@pytest.mark.parametrize("optimizer", ["gd", "momentum", "nesterov", "adam"])
def test_proximal_steps_of_each_optimizer_end_at_the_lasso(optimizer):
    X, y = regression(200, 8)
    result, expected = fastgd.fit(X, y, l1=0.5, optimizer=optimizer), fastgd.fit(X, y, l1=0.5)
    assert (expected.coef == 0).any()
    assert ((result.coef == 0) == (expected.coef == 0)).all()
    assert_close(weights_of(result), weights_of(expected), 1e-8)
