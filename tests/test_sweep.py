"""`fastgd.sweep`."""

import math

import pytest

import fastgd
from tests.reference import assert_close, path_of, regression

X, y = regression(60, 2)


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
