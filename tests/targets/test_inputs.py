"""Every kind of X and y, and the errors for bad ones."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xarray as xr

import fastgd
from tests.reference import assert_close, least_squares, weights_of
from tests.targets.several import assert_like_single_fits, several

X, Y = several(60, 3, 4)
FEATURES, TARGETS = ["a", "b", "c"], ["p", "q", "r", "s"]
FRAME = pd.DataFrame(np.hstack([X, Y]), columns=FEATURES + TARGETS)
EXPECTED = np.array([least_squares(X, y) for y in Y.T])
LAZY = dd.from_pandas(FRAME, npartitions=3)
CHUNKED = da.from_array(X, chunks=(25, 3))

KINDS = {
    "lists": (X.tolist(), Y.tolist()),
    "list of arrays": (X, list(Y)),
    "Fortran": (np.asfortranarray(X), np.asfortranarray(Y)),
    "strided": (X, np.repeat(Y, 2, axis=1)[:, ::2]),
    "pandas": (FRAME[FEATURES], FRAME[TARGETS]),
    "sparse frame": (FRAME[FEATURES].astype(pd.SparseDtype(float, 0)), FRAME[TARGETS]),
    "Polars": (pl.from_pandas(FRAME[FEATURES]), pl.from_pandas(FRAME[TARGETS])),
    "Polars query": (X, pl.from_pandas(FRAME).lazy().select(TARGETS)),
    "Polars arrays": (X, pl.Series(Y)),
    "Arrow": (pa.table(FRAME[FEATURES]), pa.table(FRAME[TARGETS])),
    "xarray": (X, xr.DataArray(Y, dims=("row", "target"), coords={"target": TARGETS})),
    "CSC": (scipy.sparse.csc_matrix(X), Y),
    "Dask arrays": (CHUNKED, da.from_array(Y, chunks=(25, 2))),
    "Dask arrays cut otherwise": (CHUNKED, da.from_array(Y, chunks=(11, 4))),
    "Dask beside an array": (CHUNKED, Y),
    "Dask frames": (LAZY[FEATURES], LAZY[TARGETS]),
    "Dask frames cut otherwise": (LAZY[FEATURES], dd.from_pandas(FRAME[TARGETS], npartitions=2)),
    "Dask beside a frame": (LAZY[FEATURES], FRAME[TARGETS]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_kinds(kind):
    given_X, given_Y = KINDS[kind]
    fits = fastgd.fit(given_X, given_Y)
    assert_close(np.array(list(map(weights_of, fits))), EXPECTED)
    is_named = any(word in kind for word in ("pandas", "frame", "query", "Arrow", "xarray"))
    assert fits.target_names == (tuple(TARGETS) if is_named or kind == "Polars" else None)
    fitted = fits.predict(given_X)
    assert isinstance(fitted, da.Array) == ("Dask" in kind)
    assert fitted.shape[1] == 4
    assert_close(np.asarray(fitted), EXPECTED[:, 0] + X @ EXPECTED[:, 1:].T)
    assert fits.score(given_X, given_Y) == pytest.approx(fits.r2.mean(), rel=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.int16, bool])
def test_types_of_y(dtype):
    assert_like_single_fits(X, (Y - Y.mean(axis=0)).clip(0).astype(dtype))


def test_a_sparse_frame_has_the_fingerprints_of_single_fits():
    assert_like_single_fits(KINDS["sparse frame"][0], Y)


@pytest.mark.parametrize(
    "options",
    [
        {"sample_weight": np.arange(60) // 30},  # a chunk has no weight
        {"loss": "huber", "huber_delta": 0.5},
        {"learning_rate": 0.05, "max_iter": 4, "tol": 0, "engine": "fused"},
        {"learning_rate": 0.05, "max_iter": 40, "tol": 0, "engine": "gram"},
        {"validation": (CHUNKED, Y[::-1])},
        {"optimizer": "adam", "loss": "huber", "l1": 0.1, "l2": 0.2, "max_iter": 4, "tol": 0},
        {"optimizer": "gd", "standardize": True, "tol": 1e-5, "engine": "fused"},
        {"learning_rate": 0.05, "max_iter": 3, "tol": 0, "engine": "fused", "average": True},
    ],
)
def test_dask_options(options):
    assert_like_single_fits(CHUNKED, Y, **options)


def test_dask_chunks_that_are_short_or_dependent():
    cells = np.column_stack([X, X[:, 0] + X[:, 1]])
    assert_like_single_fits(da.from_array(cells, chunks=((3, 30, 1, 26), 4)), Y)


@pytest.mark.parametrize("container", [np.asarray, lambda x: da.from_array(x, chunks=25)])
def test_one_feature(container):
    fits = fastgd.fit(X[:, 0], Y)
    assert_close(
        np.asarray(fits.predict(container(X[:, 0]))), fits.intercept + X[:, :1] * fits.coef.T
    )


@pytest.mark.parametrize("y", [Y[:, :1], Y[:, :1].tolist(), FRAME[["p"]]])
def test_one_column_stays_a_result(y):
    assert isinstance(fastgd.fit(X, y), fastgd.Result)


def with_cell(value):
    cells = Y.copy()
    cells[41, 2] = value
    return cells


@pytest.mark.parametrize(
    ("given_X", "y", "options", "message"),
    [
        (X, with_cell(np.nan), {}, r"y has a missing value \(NaN\) at row 41, column 2"),
        (X, pd.DataFrame(with_cell(np.inf), columns=TARGETS), {}, "y has .* row 41, column 'r'"),
        (CHUNKED, with_cell(np.nan), {}, "y has a missing .* at row 41, column 2"),
        (X, with_cell(1e200), {}, "y, column 2, is outside the supported sizes"),
        (FRAME[FEATURES], with_cell(np.nan), {}, "y has a missing .* at row 41, column 2"),
        (FRAME[FEATURES], with_cell(1e200), {}, "y, column 2, is outside the supported sizes"),
        (FRAME[FEATURES], Y * [1e-150, 1, 1, 1], {}, "y, column 0, is outside the supported"),
        (FRAME[FEATURES] * 1e200, Y, {}, f"X, column {FEATURES[0]!r}, is outside the supported"),
        (X, Y[:, :0], {}, r"y must be a single column, but its shape is \(60, 0\)$"),
        (with_cell(np.nan), Y, {}, "X has a missing .* at row 41, column 2"),
        (X, FRAME[TARGETS].assign(q="text"), {}, "y holds text in column 'q'"),
        (X, Y[1:], {}, "X has 60 rows but y has 59"),
        (X, np.stack([Y, Y], axis=2), {}, "y must have 1 or 2 dimensions"),
        (FRAME[FEATURES], FRAME[TARGETS][::-1], {}, "different indexes"),
        (X, da.from_array(Y), {}, "X must be a Dask collection"),
        (X, Y, {"sample_weight": Y}, "sample_weight must be a single column"),
        (X, Y, {"sample_weight": np.zeros(60)}, "zero for every row"),
        (CHUNKED, Y, {"sample_weight": np.zeros(60)}, "zero for every row"),
        (X, Y, {"init": np.zeros((3, 4))}, "a row for each of the 4 targets"),
        (X, Y, {"init": np.zeros((4, 3))}, "init must hold 4 weights"),
        (X, Y, {"init": with_cell(np.nan)[40:44]}, "init has a missing .* row 1, column 2"),
        (X, Y, {"validation": (X, Y[:, 0])}, "validation y must have a column for each of the 4"),
        (X, Y, {"validation": (X, Y[:, :3])}, "validation y has 3 columns but the model has 4"),
        (X, Y, {"validation": (X, with_cell(np.nan))}, "validation y has a missing .* row 41"),
        (X, Y, {"momentum": 0.5}, "momentum needs"),
        (X, Y, {"engine": "spectral"}, "cannot be combined with the self-tuning"),
    ],
)
def test_errors(given_X, y, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastgd.fit(given_X, y, **options)


def test_validation_targets_are_matched_by_name():
    held_out = FRAME[FEATURES], FRAME[TARGETS[::-1]]
    for each in fastgd.fit(FRAME[FEATURES], FRAME[TARGETS], validation=held_out):
        assert each.history.validation_cost[-1] == pytest.approx(each.cost, rel=1e-12)


def test_what_takes_one_target_says_so():
    with pytest.raises(ValueError, match="sweep takes one target"):
        fastgd.sweep(X, Y, [0.1, 0.2])
    with pytest.raises(ValueError, match="Of several targets, pass one at a time"):
        fastgd.fit(X, Y)[0].score(X, Y)
