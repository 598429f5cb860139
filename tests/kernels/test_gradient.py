"""The fused pass on each layout, against NumPy."""

import numpy as np
import pytest
import scipy.sparse

from fastgd._data import as_data
from fastgd._data.column_pass import ColumnPass
from fastgd._kernels import layouts
from fastgd._kernels.losses import HALF_SQUARED, Huber
from tests.reference import assert_close, loss_and_derivative, regression

# Only data too large to be copied keeps its order. No length fills its last vector.
CASES = {
    layouts.NarrowRowMajor: (np.ascontiguousarray, 90_001, 3),
    layouts.NarrowColumnMajor: (np.asfortranarray, 90_001, 3),
    layouts.RowMajor: (np.ascontiguousarray, 9001, 37),
    layouts.ColumnMajor: (np.asfortranarray, 9001, 37),
    layouts.CSR: (scipy.sparse.csr_array, 9001, 37),
}


def assert_sums_match(gradient_pass, X, y, row_weight, loss):
    weights = np.linspace(-1, 2, X.shape[1] + 1)
    design = np.column_stack([X, np.ones(len(X))])
    values, derivatives = loss_and_derivative(design @ weights - y, *loss)
    sums = gradient_pass(weights)
    assert_close(sums.gradient, (row_weight * derivatives) @ design, 1e-12)
    assert sums.twice_loss == pytest.approx(2 * (row_weight * values).sum(), rel=1e-12)


@pytest.mark.parametrize("layout", CASES, ids=lambda layout: layout.__name__)
def test_squared_loss(layout):
    container, n, d = CASES[layout]
    X, y = regression(n, d)
    gradient_pass = as_data(container(X), y).gradient_pass(HALF_SQUARED)
    assert isinstance(gradient_pass.source.X, layout)
    assert_sums_match(gradient_pass, X, y, 1.0, ("half_mse", None))


@pytest.mark.parametrize("layout", CASES, ids=lambda layout: layout.__name__)
def test_huber_loss_on_weighted_and_centred_rows(layout):
    container, n, d = CASES[layout]
    X, y = regression(n, d)
    row_weight, centre = np.arange(n) % 3 / 2, np.append(X.mean(axis=0), 0)
    gradient_pass = as_data(container(X), y, row_weight).gradient_pass(Huber(1.5), centre)
    assert isinstance(gradient_pass.source.X, layout)
    assert_sums_match(gradient_pass, X - centre[:-1], y, row_weight, ("huber", 1.5))


@pytest.mark.parametrize("shape", [(21, 16_001), (17, 20_000)])
def test_very_wide_columns(shape):
    X, y = regression(*shape)
    row_weight, centre = np.arange(len(y)) % 3 / 2, np.append(X.mean(axis=0), 0)
    gradient_pass = as_data(np.asfortranarray(X), y, row_weight).gradient_pass(Huber(50.0), centre)
    assert isinstance(gradient_pass, ColumnPass)
    assert_sums_match(gradient_pass, X - centre[:-1], y, row_weight, ("huber", 50.0))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("d", [3, 37, 501])
def test_data_too_large_for_the_cache_in_either_direction(order, d):
    X, y = regression(4_200_001 // d, d)
    gradient_pass = as_data(np.asarray(X, order=order), y).gradient_pass(HALF_SQUARED)
    assert getattr(gradient_pass.source.X, "prefetching", layouts.ON) is layouts.ON
    assert_sums_match(gradient_pass, X, y, 1.0, ("half_mse", None))
    forwards = gradient_pass.sums.copy()
    gradient_pass.run()
    np.testing.assert_array_equal(gradient_pass.sums, forwards)


@pytest.mark.parametrize("d", [1, 2, 3, 4])
def test_every_short_length_of_a_few_columns(d):
    for n in range(1, 72):
        X, y = regression(n, d)
        gradient_pass = as_data(X, y).gradient_pass(HALF_SQUARED, is_repeated=True)
        assert_sums_match(gradient_pass, X, y, 1.0, ("half_mse", None))


@pytest.mark.parametrize("d", [1, 3, 4, 5, 7, 8, 9, 17])
def test_every_short_length(d):
    for n in range(1, 72):
        X, y = regression(n, d)
        assert_sums_match(as_data(X, y).gradient_pass(HALF_SQUARED), X, y, 1.0, ("half_mse", None))
