import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import fastgd
from tests.reference import (
    assert_close,
    assert_same_bits,
    exact_least_squares,
    least_squares,
    path_of,
    weights_of,
)


def sparse_regression(n, d, per_row, seed=0):
    random = np.random.default_rng(seed)
    places = np.repeat(np.arange(n), per_row), random.integers(d, size=n * per_row)
    X = sp.csr_array((random.uniform(0.5, 2, n * per_row), places), shape=(n, d))
    return X, X @ random.standard_normal(d) + 1 + 0.1 * random.standard_normal(n)


X, y = sparse_regression(300, 20, 3)
DENSE = X.toarray()


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr"])
@pytest.mark.parametrize("kind", [sp.csr_array, sp.csr_matrix])
def test_formats(form, kind):
    given = kind(X).asformat(form)
    result = fastgd.fit(given, y)
    assert_close(weights_of(result), least_squares(DENSE, y))
    assert_close(result.predict(given), DENSE @ result.coef + result.intercept, 1e-14)
    assert result.score(given, y) == pytest.approx(result.r2)


@pytest.mark.parametrize(
    "options",
    [
        {"l2": 0.1, "fit_intercept": False},
        {"l1": 0.01, "sample_weight": np.arange(300.0)},
        {"loss": "huber"},
        {"optimizer": "gd", "engine": "spectral", "standardize": True},
        {"optimizer": "momentum", "engine": "gram"},
        {"optimizer": "adam", "batch_size": 8, "standardize": True, "max_iter": 99, "tol": 0},
    ],
)
def test_same_answers_as_dense(options):
    sparse, dense = (fastgd.fit(cells, y, validation=(cells, y), **options) for cells in (X, DENSE))
    assert_close(weights_of(sparse), weights_of(dense), 1e-7)
    assert sparse.history.validation_cost[-1] == pytest.approx(dense.history.validation_cost[-1])


@pytest.mark.parametrize("batch_size", [1, 3])
@pytest.mark.parametrize("l2", [0, 0.1, 15, 20])
def test_batches_that_touch_few_columns(batch_size, l2):
    cells, target = sparse_regression(100, 400, 3)
    options = {"learning_rate": 0.05, "batch_size": batch_size, "max_iter": 250, "tol": 0, "l2": l2}
    sparse, dense = (fastgd.fit(each, target, **options) for each in (cells, cells.toarray()))
    assert_close(path_of(sparse), path_of(dense), 1e-12)
    begun = fastgd.fit(cells, target, **options | {"max_iter": 77})
    assert_same_bits(fastgd.fit(cells, target, resume=begun, max_iter=250), sparse)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_unsorted_duplicate_and_empty_entries(index_type):
    values = np.array([100, 100, 3, 4, 5, 1, 7], np.int8)
    cells = sp.csr_array((values, [2, 2, 0, 0, 2, 0, 2], [0, 3, 3, 4, 6, 7]), shape=(5, 4))
    cells.data = values  # as a caller might have left them
    cells.indices, cells.indptr = cells.indices.astype(index_type), cells.indptr.astype(index_type)
    dense = np.array([[3, 0, 200, 0], [0, 0, 0, 0], [4, 0, 0, 0], [1, 0, 5, 0], [0, 0, 7, 0]])
    assert_close(weights_of(fastgd.fit(cells, y[:5])), least_squares(dense, y[:5]))
    assert cells.indices.tolist() == [2, 2, 0, 0, 2, 0, 2]


def test_no_entries_at_all():
    assert weights_of(fastgd.fit(sp.csr_array((3, 2)), [1, 2, 6])).tolist() == [3, 0, 0]


@pytest.mark.parametrize("form", ["csr", "csc"])
@pytest.mark.parametrize(
    ("part", "place", "value"),
    [
        ("indices", 5, 10**6),
        ("indices", 5, -1),
        ("indptr", 3, 10**6),
        ("indptr", 3, -2),
        ("indptr", 0, 1),
        ("indptr", -1, 10**6),
    ],
)
def test_malformed_indexes_are_refused(form, part, place, value):
    broken = X.asformat(form).copy()
    getattr(broken, part)[place] = value
    with pytest.raises(ValueError, match="malformed"):
        fastgd.fit(broken, y)
    with pytest.raises(ValueError, match="malformed"):
        fastgd.fit(X, y).predict(broken)


def test_nan_is_located():
    cells = DENSE.copy()
    cells[17, 4] = np.nan
    with pytest.raises(ValueError, match="row 17, column 4"):
        fastgd.fit(sp.csr_array(cells), y)


def test_a_column_of_timestamps_keeps_its_digits():
    cells = np.column_stack([DENSE[:, :3], 1.7e12 + np.arange(300)])
    expected = exact_least_squares(cells, y)
    np.testing.assert_allclose(weights_of(fastgd.fit(sp.csr_array(cells), y)), expected, rtol=1e-8)


def test_very_many_columns_stay_sparse():
    cells, target = sparse_regression(60_000, 200_000, 10)
    fastgd.fit(cells, target, l2=1e-4)  # compile first
    tracemalloc.start()
    result = fastgd.fit(cells, target, l2=1e-4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.converged
    assert peak < 100 * 8 * 200_000  # a fixed number of vectors, where X alone would be 60,000
    residual = result.predict(cells) - target
    assert np.abs(cells.T @ residual / 60_000 + 1e-4 * result.coef).max() < 1e-11
    with pytest.raises(ValueError, match="this many columns"):
        fastgd.fit(cells, target, learning_rate=0.1, engine="gram")
