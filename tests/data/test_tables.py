"""Arrow, Polars, xarray and pandas' special columns, and the precision in which columns came."""

import decimal
import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xarray as xr
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import fastgd
from fastgd._data import as_data
from fastgd.sklearn import GDRegressor

FRAME = pd.DataFrame({"a": [1.0, 2, 3, 4, 6], "b": [0.0, 1, 1, 0, 1]})
CELLS = FRAME.to_numpy()
Y = 1 + CELLS @ [2, 3]


def labelled(frame):
    return xr.DataArray(frame.to_numpy(), dims=("row", "column"), coords={"column": list(frame)})


def in_two_chunks(frame):
    return pa.concat_tables([pa.table(dict(part.items())) for part in (frame[:2], frame[2:])])


TABLES = {
    "arrow table": pa.Table.from_pandas,
    "arrow chunks": in_two_chunks,
    "arrow batch": pa.RecordBatch.from_pandas,
    "polars": pl.from_pandas,
    "polars lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "xarray": labelled,
    "xarray on dask": lambda frame: labelled(frame).chunk(row=2, column=1),
    "pandas sparse": lambda frame: frame.astype(pd.SparseDtype(float, 0)),
    "dask": lambda frame: dd.from_pandas(frame, npartitions=2),
}
each_table = pytest.mark.parametrize("make", TABLES.values(), ids=TABLES)


@each_table
def test_every_call_takes_the_table_and_matches_its_names(make):
    X, other = make(FRAME), make(FRAME.assign(c=7.0)[["b", "c", "a"]])
    result = fastgd.fit(X, Y, validation=(other, Y))
    assert result.feature_names == ("a", "b")
    assert_allclose([result.intercept, *result.coef], [1, 2, 3])
    assert result.history.validation_cost[-1] < 1e-20
    assert_allclose(np.asarray(result.predict(other)), Y)
    assert result.score(other, Y) == pytest.approx(1)
    design = np.column_stack([CELLS, np.ones(5)])
    largest = np.linalg.eigvalsh(design.T @ design / 5)[-1]
    assert fastgd.curvature(X).largest == pytest.approx(largest)
    begun = fastgd.sweep(X, Y, [0.05], max_iter=1, tol=0).best
    assert_allclose(begun.coef, 0.05 * Y @ CELLS / 5)
    assert_allclose(fastgd.fit(other, Y, resume=begun, max_iter=10_000).coef, [2, 3])
    assert fastgd.plot.path(begun, other, Y, ax=Figure().add_subplot()).get_xlabel() == "a"
    with pytest.raises(ValueError, match="lacks the fitted column 'b'"):
        result.predict(make(FRAME[["a"]]))
    with pytest.raises(ValueError, match=r"missing value .* row 3, column 'a'"):
        fastgd.fit(make(FRAME.replace(4, np.nan)), Y)


@each_table
def test_the_estimator_keeps_the_names(make):
    swapped = make(FRAME[["b", "a"]])
    model = GDRegressor().fit(make(FRAME), Y, validation=(swapped, Y))
    assert model.result_.feature_names == tuple(model.feature_names_in_) == ("a", "b")
    assert model.result_.history.validation_cost[-1] < 1e-20
    assert_allclose(np.asarray(model.predict(make(FRAME))), Y)
    assert model.score(make(FRAME), Y) == pytest.approx(1)
    with pytest.raises(ValueError, match="same order"):
        model.predict(swapped)


def test_the_estimator_matches_numbered_columns():
    numbered = pd.DataFrame(CELLS)
    assert_allclose(GDRegressor().fit(numbered, Y).predict(numbered[[1, 0]]), Y)


def test_the_estimator_takes_one_weight_for_all_rows():
    noisy = Y + [0, 1, 0, -2, 0]
    model, twice = GDRegressor(l2=0.5), np.full(5, 2.0)
    assert_allclose(
        model.fit(CELLS, noisy, sample_weight=2.0).coef_,
        fastgd.fit(CELLS, noisy, l2=0.5, sample_weight=twice).coef,
    )
    assert model.score(CELLS, noisy, 2.0) == pytest.approx(model.score(CELLS, noisy, twice))
    with pytest.raises(ValueError, match="sample_weight must be more than 0"):
        model.fit(CELLS, noisy, sample_weight=-1)


COLUMNS = {
    "arrow array": pa.array,
    "arrow chunks": lambda values: pa.chunked_array([values[:2], values[2:]]),
    "arrow table": lambda values: pa.table({"v": values}),
    "arrow decimal": lambda values: pa.array(map(decimal.Decimal, values)),
    "polars lazy": lambda values: pl.LazyFrame({"v": values}),
    "polars decimal": lambda values: pl.Series(values).cast(pl.Decimal(20, 3)),
    "polars int128": lambda values: pl.Series(values).cast(pl.Int128),
    "xarray": xr.DataArray,
    "pandas sparse": lambda values: pd.Series(values, dtype=pd.SparseDtype(float, 0)),
}


@pytest.mark.parametrize("make", COLUMNS.values(), ids=COLUMNS)
def test_single_columns(make):
    x, y, weight = np.array([0.0, 1, 2, 3]), np.array([1.0, 3, 9, 7]), np.array([1.0, 2, 0, 1])
    result = fastgd.fit(make(x), make(y), sample_weight=make(weight))
    assert_allclose([result.intercept, *result.coef], [1, 2])
    assert_allclose(result.predict(make(x)), [1, 3, 5, 7])


def test_wide_polars_numbers():
    frame = pl.from_pandas(FRAME).cast({"a": pl.Int128, "b": pl.Decimal(20, 3)})
    frame = frame.with_columns(pl.col("a") * 2**40 * 2**40)
    assert_allclose(fastgd.fit(frame, Y).coef, [2.0**-79, 3])
    for y in pl.Series(Y).cast(pl.Int128), pl.DataFrame({"y": Y}).cast(pl.Int128):
        model = GDRegressor().fit(frame, y)
        assert_allclose(model.coef_, [2.0**-79, 3])
        assert model.score(frame, y) == pytest.approx(1)


def test_a_polars_series_of_arrays_is_a_table():
    result = fastgd.fit(pl.Series("pair", CELLS), Y)
    assert result.feature_names is None
    assert_allclose(result.coef, [2, 3])


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pa.array([[1, 2], [3, 4]]), "nested values"),
        (pa.array([[1, 2], [3, 4]], pa.list_(pa.int64(), 2)), "nested values"),
        (pa.array([{"p": 1}, {"p": 2}]), "nested values"),
        (pa.array([1, 2], pa.timestamp("ms")), "dates or times"),
        (pa.array([1, None]), "missing value"),
        (pa.array([True, None]), "missing value"),
        (pa.array([decimal.Decimal(1), None]), "missing value"),
    ],
    ids=str,
)
@pytest.mark.parametrize("convert", [pa.table, pl.from_arrow])
def test_a_column_that_is_not_numbers_is_named(column, message, convert):
    with pytest.raises((TypeError, ValueError), match=f"({message}).* column 'odd'"):
        fastgd.fit(convert(pa.table({"a": [1, 2], "odd": column})), [1, 2])


def test_lazy_queries_share_one_order():
    random = np.random.default_rng(0)
    rows = pl.LazyFrame({"key": random.permutation(50_000), "x": random.random(50_000)})
    groups = rows.group_by("key").agg(pl.col("x").sum()).with_columns(y=2 * pl.col("x"))
    assert_allclose(fastgd.fit(groups.select("x"), groups.select("y")).coef, [2])
    with pytest.raises(ValueError, match="no fixed order"):
        fastgd.fit(groups.select("x"), groups.collect()["y"])
    with pytest.raises(ValueError, match=r"different numbers of rows|missing value"):
        fastgd.fit(rows.select("x"), rows.select("key").head(9))


def test_lazy_queries_that_each_run_their_own_join_are_refused():
    def joined():
        left = pl.LazyFrame({"key": [1, 2, 3], "x": [1.0, 2, 4]})
        return left.join(pl.LazyFrame({"key": [3, 1, 2], "y": [8.0, 2, 4]}), on="key")

    shared = joined()
    assert_allclose(fastgd.fit(shared.select("x"), shared.select("y")).coef, [2])
    with pytest.raises(ValueError, match="no fixed order"):
        fastgd.fit(joined().select("x"), joined().select("y"))


def test_the_index_that_arrow_keeps_from_pandas_is_not_a_column():
    rows = [3, 0, 4, 1]
    table = pa.Table.from_pandas(FRAME.iloc[rows])
    assert table.num_columns == 3
    result = fastgd.fit(table, Y[rows])
    assert result.feature_names == ("a", "b")
    assert_allclose(result.coef, [2, 3])
    assert_allclose(result.predict(table.select([2, 1, 0])), Y[rows])


def test_an_arrow_run_that_was_saved_with_its_printed_columns_for_names():
    table = pa.Table.from_pandas(FRAME)
    printed = FRAME.set_axis(list(map(str, table.columns)), axis=1)
    begun = fastgd.fit(printed, Y, learning_rate=0.05, max_iter=1, tol=0)
    assert_allclose(fastgd.fit(table, Y, resume=begun, max_iter=10_000).coef, [2, 3])


def test_the_estimator_scores_only_rows_that_belong_together():
    y = pd.Series(Y)
    model = GDRegressor().fit(FRAME, y)
    with pytest.raises(ValueError, match="different indexes"):
        model.score(FRAME, y[::-1])
    with pytest.warns(UserWarning, match="less than two samples"):
        assert np.isnan(model.score(FRAME[:1], y[:1]))


def test_xarray_labels_of_rows_must_agree():
    X = labelled(FRAME).assign_coords(row=range(5))
    y = xr.DataArray(Y, coords={"row": range(5)}, name="price")
    assert fastgd.fit(X, y).target_name == "price"
    for table in X, X.chunk(row=2):
        with pytest.raises(ValueError, match="different indexes"):
            fastgd.fit(table, y[::-1])
    with pytest.raises(TypeError, match="an array or a frame, not Dataset"):
        fastgd.fit(X.to_dataset("column"), y)


def test_sparse_pandas_columns_stay_sparse():
    rows, levels = 40_000, 500
    level, x = np.arange(rows) % levels, np.random.default_rng(0).random(rows)
    frame, y = pd.get_dummies(level, sparse=True).assign(x=x), np.sin(level) + 2 * x
    fastgd.fit(frame, y, fit_intercept=False)  # compile first
    tracemalloc.start()
    result = fastgd.fit(frame, y, fit_intercept=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows * levels * 8 / 4
    assert_allclose(result.coef, [*np.sin(np.arange(levels)), 2], atol=1e-7)


@pytest.mark.parametrize("partitions", [None, 3])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_run_on_filled_columns_resumes_on_sparse_ones(is_weighted, partitions):
    random, rows = np.random.default_rng(0), 100_000  # several pieces
    filled = pd.DataFrame({"a": random.normal(size=rows), "b": (random.random(rows) < 0.5) * 1.0})
    y, weight = random.normal(size=rows), random.random(rows) if is_weighted else None

    def run(frame, **options):
        X = frame if partitions is None else dd.from_pandas(frame, npartitions=partitions)
        return fastgd.fit(X, y, sample_weight=weight, learning_rate=0.1, tol=0, **options)

    begun, sparse = run(filled, max_iter=2), filled.astype({"b": pd.SparseDtype(float, 0)})
    assert_allclose(run(sparse, resume=begun, max_iter=9).coef, run(filled, max_iter=9).coef)
    with pytest.raises(ValueError, match="same data"):
        run(sparse.assign(b=sparse.b * 2), resume=begun, max_iter=9)


@pytest.mark.parametrize("fill", [np.nan, 1.0])
def test_sparse_pandas_columns_with_another_fill(fill):
    frame = FRAME.astype({"a": pd.SparseDtype(float, fill), "b": pd.SparseDtype(float, 0)})
    for X in frame, FRAME.astype(pd.SparseDtype(float, fill)):
        assert_allclose(fastgd.fit(X, Y).coef, [2, 3])


def test_one_row_of_a_frame():
    result = fastgd.fit(FRAME, Y)
    assert_allclose(result.predict(FRAME.assign(note="text")[["b", "note", "a"]].iloc[1]), Y[1:2])
    with pytest.raises(ValueError, match="lacks the fitted column 'b'"):
        result.predict(FRAME[["a"]].iloc[0])
    numbered = pd.DataFrame(CELLS)
    assert_allclose(fastgd.fit(numbered, Y).predict(numbered[[1, 0]].iloc[4]), Y[4:])
    line = fastgd.fit(FRAME.a, 2 * FRAME.a)
    assert_allclose(line.predict(FRAME.iloc[4]), [12])
    assert_allclose(line.predict(FRAME.a), 2 * FRAME.a)


def test_a_row_can_be_scored_but_a_column_is_not_a_row():
    assert fastgd.fit(FRAME, Y).score(FRAME.iloc[1], Y[1:2]) == 1
    numbered = pd.DataFrame(CELLS)
    for frame, column in (FRAME, FRAME.a), (numbered, numbered[0]):
        with pytest.raises(ValueError, match="pass a table"):
            fastgd.fit(frame, Y).predict(column)


HALF, SINGLE, DOUBLE = 2.0**-10, 2.0**-23, 2.0**-52
SINGLES, MIXED = CELLS.astype(np.float32), FRAME.astype({"a": np.float32})
PRECISIONS = {
    "float64": (CELLS, DOUBLE),
    "int32": (CELLS.astype(np.int32), DOUBLE),
    "long double": (CELLS.astype(np.longdouble), DOUBLE),
    "float32": (SINGLES, SINGLE),
    "big-endian": (CELLS.astype(">f4"), SINGLE),
    "float16": (CELLS.astype(np.float16), HALF),
    "masked": (np.ma.array(SINGLES), SINGLE),
    "lists": (CELLS.tolist(), DOUBLE),
    "list of rows": (list(SINGLES), SINGLE),
    "list of tuples": (list(zip(SINGLES[:, 0], CELLS[:, 1], strict=True)), [SINGLE, DOUBLE]),
    "frame": (FRAME.astype(np.float32), SINGLE),
    "frame of one precision": (FRAME.astype({"b": bool}), DOUBLE),
    "mixed frame": (MIXED, [SINGLE, DOUBLE]),
    "two short floats": (MIXED.astype({"b": np.float16}), [SINGLE, HALF]),
    "nullable": (FRAME.astype({"a": "Float32", "b": "Int32"}), [SINGLE, DOUBLE]),
    "arrow-backed": (FRAME.astype({"b": "float32[pyarrow]"}), [DOUBLE, SINGLE]),
    "pandas sparse": (MIXED.astype({"a": pd.SparseDtype(np.float32, 0)}), [SINGLE, DOUBLE]),
    "polars": (pl.from_pandas(MIXED), [SINGLE, DOUBLE]),
    "polars lazy": (pl.from_pandas(MIXED).lazy(), [SINGLE, DOUBLE]),
    "arrow": (pa.Table.from_pandas(MIXED.astype({"b": np.float16})), [SINGLE, HALF]),
    "xarray": (xr.DataArray(SINGLES), SINGLE),
    "xarray on dask": (xr.DataArray(SINGLES).chunk(2), SINGLE),
    "dask array": (da.from_array(SINGLES, chunks=2), SINGLE),
    "dask frame": (dd.from_pandas(MIXED, npartitions=2), [SINGLE, DOUBLE]),
} | {
    name: (scipy.sparse.csr_array(SINGLES).asformat(name), SINGLE)
    for name in ("csr", "csc", "coo", "bsr", "lil", "dok", "dia")
}


@pytest.mark.parametrize(("X", "precision"), PRECISIONS.values(), ids=PRECISIONS)
def test_the_precision_in_which_columns_came(X, precision):
    for given in X, GDRegressor()._validate(X, reset=True):
        data = as_data(given, Y)
        assert np.asarray(data.precision).tolist() == precision
        data.statistics()
        assert np.asarray(data.precision).tolist() == precision


def test_the_precision_of_series_long_frames_and_misdeclared_chunks():
    assert as_data(FRAME.a.astype("Float32"), Y).precision == SINGLE
    long = pd.concat([MIXED] * 1000)
    assert as_data(long, None).precision.tolist() == [SINGLE, DOUBLE]
    data = as_data(da.from_array(CELLS, chunks=2).map_blocks(np.float32, dtype=float), Y)
    data.statistics()
    assert data.precision == SINGLE
