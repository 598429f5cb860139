"""Standard errors, tests and intervals."""

import gc
import itertools
import pickle
import tracemalloc
import weakref

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import fastgd
from fastgd._inference import TooWideError, obstacle
from tests.categories.one_hot import one_hot, table
from tests.fixtures.format1 import CASES, read
from tests.inference.references import (
    ames,
    by_statsmodels,
    exact_errors,
    noisy,
    on_independent_columns,
)

X, y = noisy()
WEIGHT = np.random.default_rng(1).uniform(0.1, 30, len(y))
WEIGHTS = {"none": None, "uneven": WEIGHT, "zeros": WEIGHT * (np.arange(len(y)) % 4 > 0)}
either_kind = pytest.mark.parametrize("robust", [False, True], ids=["classic", "robust"])
either_intercept = pytest.mark.parametrize("fit_intercept", [True, False])


def inferred(X, y, weight=None, robust=False, **options):
    return fastgd.fit(X, y, sample_weight=weight, **options).inference(X, y, weight, robust)


@either_kind
@either_intercept
@pytest.mark.parametrize("weight", WEIGHTS.values(), ids=WEIGHTS)
def test_it_equals_statsmodels(weight, fit_intercept, robust):
    result = fastgd.fit(X, y, sample_weight=weight, fit_intercept=fit_intercept)
    found = result.inference(X, y, weight, robust, level=0.9)
    assert list(found) == ["coef", "stderr", "t", "p", "low", "high"]
    assert list(found.index) == ["intercept"] * fit_intercept + ["x0", "x1", "x2"]
    assert_allclose(found, by_statsmodels(X, y, weight, robust, 0.9, fit_intercept), rtol=1e-9)
    assert_array_equal(found["coef"], result.to_series())


@either_kind
@pytest.mark.parametrize("size", [1e-80, 1e80])
def test_units_do_not_matter(size, robust):
    found = inferred(X * [size, 1, 1 / size], y * size, WEIGHT * size**0.1, robust)
    assert_allclose(found["t"], by_statsmodels(X, y, WEIGHT, robust)[:, 2], rtol=1e-10)


# Filip's powers of x lose the other digits as they are rounded to float64.
NIST = {"Filip": 7, "Longley": 14, "NoInt1": 14, "Norris": 13, "Pontius": 13}
NIST |= {"Wampler1": 15, "Wampler4": 13}


@pytest.mark.parametrize(("name", "digits"), NIST.items())
def test_certified_standard_errors_in_any_order_of_rows(reference_data, name, digits):
    lines = (reference_data / f"nist/{name}.dat").read_text().splitlines()
    certified = [float(line.split()[2]) for line in lines[30:60] if line.strip()[:1] == "B"]
    cells, has_intercept = np.loadtxt(lines[60:]), name != "NoInt1"
    X = cells[:, 1:]
    if X.shape[1] == 1:
        X = np.vander(X[:, 0], len(certified) + 1 - has_intercept, increasing=True)[:, 1:]
    for seed in range(5):
        rows = np.random.default_rng(seed).permutation(len(X))
        found = inferred(X[rows], cells[rows, 0], fit_intercept=has_intercept)
        assert_allclose(found["stderr"], certified, rtol=10.0**-digits)


@either_kind
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_it_keeps_the_digits_that_a_gram_matrix_loses(container, robust):
    X = np.vander(np.linspace(1, 3, len(y)), 7)[:, :-1]  # a condition of 1e11, once scaled
    found = inferred(container(X), y, robust=robust)
    assert_allclose(found["stderr"], exact_errors(X, y, robust), rtol=1e-9)


def test_a_quiet_group_keeps_its_robust_error_beside_a_loud_one():
    group = np.arange(len(y)) % 3
    X, target = np.eye(3)[group, 1:], y * np.where(group == 2, 1, 1e-8)
    found = inferred(X, target, robust=True)
    assert_allclose(found["stderr"], exact_errors(X, target, robust=True), rtol=1e-7)


FRAME = pd.DataFrame(X, columns=list("abc"))
KINDS = {
    "list": lambda: (X.tolist(), y.tolist(), WEIGHT.tolist()),
    "fortran": lambda: (np.asfortranarray(X), y, WEIGHT),
    "pandas": lambda: (FRAME, pd.Series(y), pd.Series(WEIGHT)),
    "sparse frame": lambda: (FRAME.astype(pd.SparseDtype(float, 0)), y, WEIGHT),
    "polars": lambda: (pl.DataFrame(X).lazy(), y, WEIGHT),
    "arrow": lambda: (pa.table(FRAME), y, WEIGHT),
    "csc": lambda: (scipy.sparse.csc_array(X), y, WEIGHT),
    "dask": lambda: tuple(da.from_array(each, chunks=25) for each in (X, y, WEIGHT)),
    "dask frame": lambda: tuple(
        dd.from_pandas(each, 3) for each in (FRAME, pd.Series(y), pd.Series(WEIGHT))
    ),
}


@either_kind
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_input(kind, robust):
    assert_allclose(inferred(*KINDS[kind](), robust), by_statsmodels(X, y, WEIGHT, robust), 1e-9)


@either_kind
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_large_data_needs_no_copy(dtype, robust):
    X, y = noisy(40_000, 80)
    X = X.astype(dtype)
    result = fastgd.fit(X, y)
    found = result.inference(X, y, robust=robust)
    assert_allclose(found, by_statsmodels(X, y, robust=robust), rtol=1e-7, atol=1e-250)
    tracemalloc.start()
    result.inference(X, y, robust=robust)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < X.nbytes / 3


@either_kind
@either_intercept
def test_categories(fit_intercept, robust):
    X, y = table()
    found = inferred(X, y, None, robust, fit_intercept=fit_intercept)
    twin = one_hot(X, fit_intercept=fit_intercept)
    assert list(found.index[fit_intercept:]) == list(twin)
    assert_allclose(found, by_statsmodels(twin, y, None, robust, 0.95, fit_intercept), rtol=1e-8)


def test_categories_in_dask():
    X, y = table()
    found = inferred(dd.from_pandas(X, 3), dd.from_pandas(pd.Series(y), 3), robust=True)
    assert_allclose(found, by_statsmodels(one_hot(X), y, robust=True), rtol=1e-8)


def test_fish(reference_data):
    X = pd.read_csv(reference_data / "tables/Fish.csv")
    y = X.pop("Weight(g)")
    smelt = [inferred(X, y, robust=robust).loc["Species[Smelt]"] for robust in (False, True)]
    assert_allclose([each["stderr"] for each in smelt], [119.430307, 114.748320], atol=1e-6)


@either_kind
def test_ames(reference_data, robust):
    X, y = ames(reference_data)
    expected = on_independent_columns(one_hot(X), y, robust=robust)
    assert_allclose(inferred(X, y, robust=robust), expected, rtol=1e-6)


A, B, C = X.T
GROUPS = np.eye(3)[np.arange(len(y)) % 3]
DEPENDENT = {
    "twice": [A, B, 2 * A],
    "sum": [A, B, A - B, C],
    "sum of centred": [A - A.mean(), B - B.mean(), A - A.mean() + B - B.mean(), C],
    "shifted": [A, A + 1, B],
    "constant": [A, 0 * A + 7, B],
    "zero": [A, 0 * A, B],
    "only constant": [0 * A + 7],
    "only zero": [0 * A],
    "one-hot": [A, *GROUPS.T],
    "units": [A * 1e9, B * 1e-9, A * 1e-9, C * 1e9],
    "wide": [A, *np.outer(np.arange(1, 90), B), C],
    "wide with a constant": [A, 0 * A + 1e-9, *np.outer(np.arange(1, 90), B * 1e3), C],
    "wide in units": [A * 1e3, A * 1e-12, *np.outer(np.arange(1, 90), B), C],
    "very wide": [A, *np.outer(np.arange(1, 1200), B), C * 1e-9],
}


@either_kind
@either_intercept
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("name", DEPENDENT)
def test_only_what_is_not_unique_is_nan(name, container, fit_intercept, robust):
    X = np.column_stack(DEPENDENT[name])
    if name == "only zero" and not fit_intercept:
        expected = np.full((1, 6), np.nan)
    else:
        expected = on_independent_columns(X, y, WEIGHT, robust, fit_intercept)
    found = inferred(container(X), y, WEIGHT, robust, fit_intercept=fit_intercept)
    assert_allclose(found, expected, rtol=1e-7)


def test_float32_shares_depend_on_the_intercept():
    shares = np.random.default_rng(0).dirichlet([2, 3, 4], len(y))
    X = np.column_stack([shares, A])
    assert_allclose(inferred(X.astype(np.float32), y), on_independent_columns(X, y), rtol=1e-5)


def test_a_column_that_only_weightless_rows_tell_apart_is_not_unique():
    weight = WEIGHTS["zeros"]
    found = inferred(np.column_stack([A, B, B + (weight == 0)]), y, weight)
    assert found["coef"].isna().tolist() == [False, False, True, True]


def test_mostly_empty_columns_do_not_make_it_too_wide():
    cells = scipy.sparse.hstack([scipy.sparse.csr_array((len(y), 200_000)), X]).tocsr()
    found = inferred(cells, y)
    assert_allclose(found.dropna(), by_statsmodels(X, y), rtol=1e-9)
    assert list(found.dropna().index) == ["intercept", "x200000", "x200001", "x200002"]


def test_too_many_columns_are_refused():
    X = scipy.sparse.vstack([scipy.sparse.eye(9000)] * 2).tocsr()
    y = np.arange(18_000.0) % 7
    with pytest.raises(TooWideError, match="all 9,000 columns on 18,000 rows"):
        inferred(X, y, fit_intercept=False)


@either_kind
def test_without_spare_rows_there_are_only_coefficients(robust):
    four_count = WEIGHT * (np.arange(len(y)) < 4)
    for found in inferred(X[:4], y[:4], None, robust), inferred(X, y, four_count, robust):
        assert_allclose(found["coef"], np.linalg.solve(np.insert(X[:4], 0, 1, 1), y[:4]))
        assert found.drop(columns="coef").isna().all(axis=None)
    assert inferred(X[:2], y[:2], None, robust).isna().all(axis=None)
    assert inferred(X[:1], y[:1], None, robust).isna().all(axis=None)


@either_kind
def test_an_exact_fit_has_no_errors(robust):
    found = inferred([1, 2, 3, 4], [3, 5, 7, 9], None, robust)
    assert found.to_numpy().tolist() == [[1, 0, np.inf, 0, 1, 1], [2, 0, np.inf, 0, 2, 2]]
    assert inferred(X, X @ [1, 2, 3], None, robust)["stderr"].between(0, 1e-15).all()


def test_a_column_cannot_take_the_name_of_the_intercept():
    frame = FRAME.rename(columns={"b": "intercept"})
    assert list(inferred(frame, y).index) == ["intercept", "a", "coef[intercept]", "c"]
    assert list(inferred(frame, y, fit_intercept=False).index) == ["a", "intercept", "c"]


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "gd"},
        {"optimizer": "nesterov", "standardize": True, "engine": "fused"},
        {"optimizer": "gd", "tol": 1e-4},  # the table is that of the best fit
        {"loss": "mse", "validation": (X, y)},
    ],
)
def test_any_converged_run(options):
    assert_allclose(inferred(X, y, **options), by_statsmodels(X, y), rtol=2e-5)


def test_the_runs_of_a_sweep_and_of_several_targets():
    runs = fastgd.sweep(X, y, [0.05, 0.1, 0.15, 0.2])
    Y = np.column_stack([y, A * y])
    for result, target in [
        *zip(runs, itertools.repeat(y)),
        *zip(fastgd.fit(X, Y), Y.T, strict=True),
    ]:
        assert_allclose(result.inference(X, target), by_statsmodels(X, target), rtol=2e-5)


def test_a_saved_run(tmp_path):
    result = fastgd.fit(FRAME, y)
    result.save(tmp_path / "model.npz")
    for copy in fastgd.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(result)):
        assert copy.inference(FRAME[["c", "a", "b"]], y).equals(result.inference(FRAME, y))


@pytest.mark.parametrize("name", ["converged.npz", "untuned_factor.npz", "dask_untuned.npz"])
def test_a_run_that_the_first_release_saved(name):
    X, y = CASES[name].data()
    assert_allclose(read(name).inference(X, y), by_statsmodels(X, y), rtol=2e-5)


def test_it_keeps_no_data():
    cells = X.copy()
    result = fastgd.fit(cells, y)
    found, alive = result.inference(cells, y, robust=True), weakref.ref(cells)
    del cells
    gc.collect()
    assert alive() is None
    assert len(found) == len(result.to_series())


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"l1": 0.1}, "has a penalty"),
        ({"l2": 0.1}, "has a penalty"),
        ({"loss": "huber"}, "not least squares"),
        ({"optimizer": "gd", "max_iter": 3, "tol": 0}, "not converged.*max_iter"),
    ],
)
def test_other_fits_are_refused(options, reason):
    result = fastgd.fit(X, y, **options)
    with pytest.raises(ValueError, match=reason) as error:
        result.inference(X, y)
    assert obstacle(result) in str(error.value)


def test_other_data_is_refused():
    result = fastgd.fit(X, y)
    nudged = y.copy()
    nudged[7] = np.nextafter(y[7], 0)
    for data in (X, nudged), (X[1:], y[1:]), (X[:, ::-1], y), (X, y, WEIGHT):
        with pytest.raises(ValueError, match="needs the training data"):
            result.inference(*data)
    with pytest.raises(ValueError, match="that had sample_weight"):
        fastgd.fit(X, y, sample_weight=WEIGHT).inference(X, y)


@pytest.mark.parametrize("level", [0, 1, 95, -0.5, np.nan, "0.9"])
def test_a_bad_level_is_refused(level):
    with pytest.raises((ValueError, TypeError), match="level must"):
        fastgd.fit(X, y).inference(X, y, level=level)
