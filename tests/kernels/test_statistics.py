"""The column statistics of each layout, against NumPy."""

import numpy as np
import pytest
import scipy.sparse

from fastgd._data import as_data
from fastgd._data.rough import rough_covariance

LAYOUTS = {"C": np.ascontiguousarray, "Fortran": np.asfortranarray, "CSR": scipy.sparse.csr_array}

# Small data is copied into the order that suits its shape: by columns, and then by rows. The last
# two are read where they lie, in blocks, and are wider than a panel. None fills its last vector.
SHAPES = [(101, 3), (13, 10), (91, 3001), (2701, 101)]

# Saved runs carry fingerprints, so these must never change.
FINGERPRINTS = {"C": 0x77CA75A43C316C00, "Fortran": 0x77CA75A43C316C00, "CSR": 0xDAB5BC12DBEA20D8}


def problem(n, d, density):
    random = np.random.default_rng(0)
    X = random.normal(2, 3, (n, d)) * (random.random((n, d)) < density)
    X[:, 0] = 1e6 + random.standard_normal(n)  # without a shift, its variance would lose 12 digits
    weight = random.uniform(0.5, 2, n)
    weight[::5] = 0
    return X, random.normal(-5, 1, n), weight


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("density", [0.05, 1])  # CSR has one way to its products for each
@pytest.mark.parametrize(("n", "d"), SHAPES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_statistics_match_numpy(layout, n, d, density, is_weighted):
    X, y, weight = problem(n, d, density)
    if not is_weighted:
        weight = None
    statistics = as_data(LAYOUTS[layout](X), y, weight).statistics(with_covariance=True)

    table = np.column_stack([X, y])
    mean = np.average(table, axis=0, weights=weight)
    covariance = np.cov(table.T, ddof=0, aweights=weight)
    assert statistics.weight == pytest.approx(weight.sum() if is_weighted else n, rel=1e-13)
    np.testing.assert_allclose(statistics.mean, mean, rtol=1e-13, atol=1e-13)
    np.testing.assert_allclose(statistics.variance, covariance.diagonal(), rtol=1e-11)
    np.testing.assert_allclose(statistics.covariance, covariance, rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("cells", ["normal", "two values", "one factor", "heavy tails"])
def test_the_rough_covariance_is_within_its_errors(order, cells):
    X, y, weight = problem(12_001, 201, density=1)
    if cells == "two values":  # whose rounding errors repeat, and so do not cancel
        X[:, 1:], weight = (X[:, 1:] > 5) * 0.3, None
    elif cells == "one factor":
        X[:, 1:] += 10 * X[:, 1:2]
    elif cells == "heavy tails":
        X[:, 1:] **= 7
    rough = rough_covariance(as_data(np.asarray(X, order=order), y, weight))
    error = np.abs(rough.matrix - np.cov(np.column_stack([X, y]).T, ddof=0, aweights=weight))
    assert (error <= np.outer(rough.errors, rough.errors)).all()
    assert (rough.errors**2 < 1e-4 * rough.matrix.diagonal()).all()


@pytest.mark.parametrize(("layout", "expected"), FINGERPRINTS.items())
def test_fingerprints_are_those_in_saved_files(layout, expected):
    n, d = SHAPES[-1]
    X = (np.arange(n * d).reshape(n, d) % 11 - 3) / 4  # exact on any processor
    y = np.arange(n) / 8
    weight = np.arange(n) % 3 / 2
    assert as_data(LAYOUTS[layout](X), y, weight).statistics().fingerprint == expected
