"""The rank of the columns, and which of them are dependent."""

import pickle

import numpy as np
import pytest
import scipy.sparse

import fastgd
from fastgd import _archive
from tests.categories.one_hot import one_hot, table
from tests.fixtures.format1 import read
from tests.inference.references import ames, noisy, not_unique

X, y = noisy()
A, B, C = X.T
SHORT = np.column_stack([A, B, A + B, C])


def fact(result, label):
    found = (line[16:] for line in result.summary().splitlines() if line.startswith(f"{label} "))
    return next(found, None)


def assert_is_short(result):
    assert result.rank == 3
    assert fact(result, "Rank") == "3 of 4, so the coefficients are not unique"
    assert fact(result, "Dependent") == "x0, x1, x2"


def test_full_rank_goes_unremarked():
    result = fastgd.fit(X, y)
    assert type(result.rank) is int
    assert result.rank == 3
    assert "unique" not in result.summary()


@pytest.mark.parametrize("units", [1, [1e9, 1e-9, 1e3, 1e-12]])
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"engine": "gram"}])
def test_dependent_columns_are_named(options, container, units):
    assert_is_short(fastgd.fit(container(SHORT * units), y, **options))


@pytest.mark.parametrize(
    ("columns", "names"), [(np.full(len(y), 7), "x1"), (np.eye(2)[np.arange(len(y)) % 2], "x1, x2")]
)
def test_columns_can_depend_on_the_intercept(columns, names):
    X = np.column_stack([A, columns])
    result = fastgd.fit(X, y)
    assert (result.rank, fact(result, "Dependent")) == (X.shape[1] - 1, names)
    assert fastgd.fit(X, y, fit_intercept=False).rank == X.shape[1]


def test_ames(reference_data):
    X, y = ames(reference_data)
    result, twin = fastgd.fit(X, y), one_hot(X)
    assert result.rank == np.linalg.matrix_rank((twin - twin.mean()) / twin.std())
    assert fact(result, "Dependent").split(", ") == list(twin.columns[not_unique(twin)[1:]])


def test_wide_data():
    X, y = noisy(20, 500)
    X[0, :-1] = X[1, :-1]  # only the last column tells these rows apart
    result = fastgd.fit(X, y)
    assert result.rank == 19
    assert fact(result, "Dependent").endswith("x28, x29 and 469 more")
    assert fastgd.fit(X, y, fit_intercept=False).rank == 20


def test_more_columns_than_rows_need_no_factor_to_tell():
    result = fastgd.fit(*noisy(20, 50), learning_rate=0.001, max_iter=2, tol=0, engine="fused")
    assert result.rank is None
    assert fact(result, "Rank") == "at most 19 of 50, so the coefficients are not unique"


@pytest.mark.parametrize("shape", [(40_000, 80), (9000, 2500)], ids=["rough", "probed"])
def test_large_data(shape):
    X, y = noisy(*shape)
    X[:, 5] = 2
    result = fastgd.fit(X, y)
    assert (result.rank, fact(result, "Dependent")) == (shape[1] - 1, "x5")


def test_empty_columns_that_the_run_left_out():
    empty = scipy.sparse.csr_array((len(y), 3))
    result = fastgd.fit(scipy.sparse.hstack([empty, SHORT, empty]).tocsr(), y)
    assert result.rank == 3
    assert fact(result, "Dependent") == "x0, x1, x2, x3, x4, x5, x7, x8, x9"


def test_many_levels_are_counted():
    X, y = table(levels=(40,))
    result = fastgd.fit(X.assign(again=X["c0"]), y)
    assert fact(result, "Dependent") == "c0 (39 levels), again (39 levels)"


def test_penalties():
    assert fastgd.fit(SHORT, y, l2=1e-3).rank is None
    assert "unique" not in fastgd.fit(*noisy(20, 50), l2=1e-3).summary()
    lasso = fastgd.fit(SHORT, y, l1=1e-3, optimizer="gd", max_iter=3, tol=0)
    assert fact(lasso, "Rank").endswith("not unique without the penalty")


def test_steps_at_a_rate_find_it_with_their_proof():
    begun = fastgd.fit(SHORT, y, learning_rate=0.1, max_iter=3, tol=0, engine="fused")
    assert begun.rank is None
    assert_is_short(fastgd.fit(SHORT, y, resume=begun, max_iter=10_000, tol=1e-10))


@pytest.mark.parametrize("options", [{}, {"optimizer": "gd"}])
def test_a_finished_run_that_is_resumed(options):
    assert_is_short(fastgd.fit(SHORT, y, resume=fastgd.fit(SHORT, y, **options)))


@pytest.mark.parametrize("engine", ["fused", "gram", "spectral"])
@pytest.mark.parametrize("rates", [[0.1], [0.04, 0.06, 0.08, 0.1]], ids=["alone", "cohort"])
def test_sweeps(rates, engine):
    runs = fastgd.sweep(SHORT, y, rates, l2=[0, 0.1], engine=engine)
    assert [run.rank for run in runs] == [3, None] * len(rates)
    assert_is_short(runs[0])


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"learning_rate": 0.1}])
def test_several_targets(options):
    fits = fastgd.fit(SHORT, np.column_stack([y, y * A, y * B, y * C]), **options)
    for result in fits:
        assert_is_short(result)
    assert fact(fits, "Dependent") == "x0, x1, x2"


def test_it_is_saved(tmp_path):
    path = tmp_path / "model.npz"
    fastgd.fit(SHORT, np.column_stack([y, -y])).save(path)
    assert_is_short(fastgd.load(path)[1])
    fastgd.fit(X, y).save(path)
    assert fastgd.load(path).rank == 3
    fastgd.fit(SHORT, y).save(path)
    assert_is_short(pickle.loads(pickle.dumps(fastgd.load(path))))
    assert read("untuned_factor.npz").rank is None

    document = _archive.read(path)
    del document.arrays["model/undetermined"]
    _archive.write(path, document)
    with pytest.raises(ValueError, match="its rank does not fit"):
        fastgd.load(path)
