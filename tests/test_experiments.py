"""History, validation, sweeps and curvature."""

import math

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import fastgd
from tests.reference import assert_close, loss_and_slope, path_of, regression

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
    losses, _ = loss_and_slope(residuals, options.get("loss"), result.huber_delta)
    assert_allclose(history.validation_cost, losses.mean(axis=0), rtol=1e-10)
    best = losses.mean(axis=0).argmin()
    assert history.best.iteration == best
    assert history.best.coef.tolist() == history.coef[best].tolist()


def test_no_best_step_without_validation():
    history = fastgd.fit(X, y).history
    assert history.validation_cost is None
    with pytest.raises(ValueError, match="validation="):
        _ = history.best


@pytest.mark.parametrize(
    "options",
    [{}, {"optimizer": "momentum"}, {"loss": "huber"}, {"l1": 0.1}, {"batch_size": 7, "seed": 3}],
)
def test_sweep_equals_single_fits(options):
    runs = fastgd.sweep(X, y, [0.001, 0.02], max_iter=300, tol=0, **options)
    for rate, run in zip([0.001, 0.02], runs.results, strict=True):
        single = fastgd.fit(X, y, learning_rate=rate, max_iter=300, tol=0, **options)
        assert run.learning_rate == rate
        assert_close(path_of(run), path_of(single))


def test_sweep_across_the_limit():
    found = fastgd.curvature(X)
    rates = [
        1e-4,
        found.best_learning_rate / 5,
        found.best_learning_rate,
        1.01 * found.max_learning_rate,
    ]
    runs = fastgd.sweep(X, y, rates)
    assert runs.to_frame()["status"].tolist() == ["max_iter", "converged", "converged", "diverged"]
    assert runs.best is runs.results[2]
    with pytest.raises(fastgd.DivergenceError, match="every run"):
        _ = fastgd.sweep(X, y, [100]).best


def test_sweep_prefers_the_lowest_validation_cost():
    runs = fastgd.sweep(X, y, [1e-4, 0.1], max_iter=50, validation=(X, 0 * y))
    assert runs.best is runs.results[0]
    assert runs.to_frame()["validation_cost"].idxmin() == 0


@pytest.mark.parametrize("rates", [[], [0.1, -1], [math.nan], 0.1])
def test_sweep_refuses_bad_rates(rates):
    with pytest.raises((TypeError, ValueError), match="learning_rates"):
        fastgd.sweep(X, y, rates)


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


def test_progress_goes_to_standard_error_and_changes_nothing(capsys):
    quiet = fastgd.fit(X, y, max_iter=1000, **RUN)
    assert capsys.readouterr() == ("", "")
    shown = fastgd.fit(X, y, max_iter=1000, progress=True, **RUN)
    output = capsys.readouterr()
    assert output.out == ""
    assert f"cost={quiet.cost:.6g}" in output.err
    assert shown.cost == quiet.cost
