"""The kernels on categories, against the one-hot table in NumPy."""

import numpy as np
import pytest

from fastgd._data import as_data
from fastgd._kernels.losses import HALF_SQUARED
from tests.categories.one_hot import one_hot, table


@pytest.mark.parametrize("n", [13, 129, 20_003])
@pytest.mark.parametrize("numbers", [0, 7, 9])
def test_the_pass_and_the_covariance(n, numbers):
    X, y = table(n, (8, 3, 11), numbers)
    random, cells = np.random.default_rng(0), one_hot(X).to_numpy(float)
    weight, weights = random.random(n), random.normal(size=cells.shape[1] + 1)
    data = as_data(X, y, weight)
    expected = np.cov(np.column_stack([cells, y]).T, aweights=weight, ddof=0)
    np.testing.assert_allclose(data.statistics(True).covariance, expected, atol=1e-12)

    centre = data.column_means()
    design = np.column_stack([cells - centre[:-1], np.ones(n)])
    residuals = design @ weights - y
    gradient, twice_loss = data.gradient_pass(HALF_SQUARED, centre)(weights)
    np.testing.assert_allclose(gradient, (weight * residuals) @ design, rtol=1e-9)
    assert twice_loss == pytest.approx(weight @ residuals**2, rel=1e-12)
