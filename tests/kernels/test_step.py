"""Each optimizer's compiled step, and the facts that it declares, against the reference."""

import numpy as np
import pytest

import fastgd
from fastgd._kernels.optimizers import GradientDescent, Momentum, Nesterov
from fastgd._options import OPTIMIZERS
from tests import reference
from tests.reference import assert_close, path_of, regression

LINEAR = {"gd": GradientDescent(), "momentum": Momentum(0.9), "nesterov": Nesterov(0.9)}


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("d", [6, 7, 8, 9])  # the intercept and the loss's sum cross a vector's end
def test_steps_with_penalties_on_standardized_columns(optimizer, d):
    X, y = regression(50, d)
    options = {"optimizer": optimizer, "l1": 0.4, "l2": 0.1, "standardize": True}
    path, costs = reference.descend(X, y, 0.03, 40, **options)
    result = fastgd.fit(
        X, y, learning_rate=0.03, max_iter=40, tol=0, history=1, engine="fused", **options
    )
    assert_close(path_of(result), path)
    assert_close(result.history.cost, costs)


@pytest.mark.parametrize("name", LINEAR)
def test_the_stability_limit_is_where_steps_blow_up(name):
    X, y = np.array([[1.0], [-1.0]]), np.array([3.0, 1.0])  # both eigenvalues are 1
    limit = LINEAR[name].stability_limit
    _, below = reference.descend(X, y, 0.99 * limit, 2000, optimizer=name)
    _, above = reference.descend(X, y, 1.01 * limit, 500, optimizer=name)
    assert below[-1] < 1e-6 * below[0]
    assert above[-1] > 1e6 * above[0]


@pytest.mark.parametrize("name", LINEAR)
def test_the_gain_is_the_speed_on_a_steady_slope(name):
    options = {"optimizer": name, "loss": "huber", "huber_delta": 1.0}
    path, _ = reference.descend([[0.0]], [1e9], 1.0, 500, **options)
    assert path[-1, 0] - path[-2, 0] == pytest.approx(LINEAR[name].gain)
