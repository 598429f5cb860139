"""The history and the validation costs that users get."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastgd
from tests.reference import loss_and_derivative, path_of, regression

X, y = regression(60, 2)
RUN = {"learning_rate": 0.01, "tol": 0}


@pytest.mark.parametrize("engine", ["fused", "spectral"])
@pytest.mark.parametrize(
    ("history", "steps"),
    [(None, [0, 10]), (4, [0, 4, 8, 10]), ([7, 3, 3, 99], [0, 3, 7, 10]), ("auto", range(11))],
)
def test_recorded_steps(engine, history, steps):
    every = fastgd.fit(X, y, max_iter=10, history=1, engine=engine, **RUN)
    result = fastgd.fit(X, y, max_iter=10, history=history, engine=engine, **RUN)
    assert result.history.iteration.tolist() == list(steps)
    np.testing.assert_array_equal(path_of(result), path_of(every)[list(steps)])


@pytest.mark.parametrize("steps", [1000, 1001, 10**5, 10**12, 10**18])
def test_default_history_is_bounded_and_dense_at_first(steps):
    iteration = fastgd.fit(X, y, max_iter=steps, **RUN).history.iteration
    assert 400 < len(iteration) <= 1001
    assert iteration[:20].tolist() == list(range(20))
    assert iteration[-1] == steps
    assert (np.diff(iteration) > 0).all()


def test_a_history_too_large_is_refused_with_its_size():
    with pytest.raises(ValueError, match=r"would take 56,000\.0 GB"):
        fastgd.fit(X, y, max_iter=1e12, history=1, **RUN)


@pytest.mark.parametrize("rows", [30, 200_000])
@pytest.mark.parametrize(
    "options", [{"l2": 0.5}, {"loss": "mse", "standardize": True}, {"loss": "huber"}]
)
def test_validation_cost_is_the_mean_loss(rows, options):
    X_val, y_val = regression(rows, 2, seed=1)
    result = fastgd.fit(X, y, max_iter=40, validation=(X_val, y_val), **RUN, **options)
    history = result.history
    residuals = X_val @ history.coef.T + history.intercept - y_val[:, None]
    losses, _ = loss_and_derivative(residuals, options.get("loss"), result.huber_delta)
    assert_allclose(history.validation_cost, losses.mean(axis=0), rtol=1e-10)
    best = losses.mean(axis=0).argmin()
    assert history.best.iteration == best
    assert history.best.coef.tolist() == history.coef[best].tolist()


def test_no_best_step_without_validation():
    history = fastgd.fit(X, y).history
    assert history.validation_cost is None
    with pytest.raises(ValueError, match="validation="):
        _ = history.best
