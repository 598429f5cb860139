"""What `fit` and `Result` accept, and how they refuse the rest."""

import dataclasses
import decimal
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fastgd
from tests.reference import assert_close, least_squares, regression, weights_of

CELLS = np.array([[1, 0], [2, 1], [3, 1], [4, 0], [6, 1]])
Y = 1 + CELLS @ [2.0, 3.0]
FRAME = pd.DataFrame(CELLS, columns=["a", "b"], dtype=float)

FORMS = {
    "lists": lambda X: X.tolist(),
    "uint8": lambda X: X.astype(np.uint8),
    "float16": lambda X: X.astype(np.float16),
    "long double": lambda X: X.astype(np.longdouble),
    "big-endian": lambda X: X.astype(">f8"),
    "every other column": lambda X: np.repeat(X, 2, axis=1).astype(float)[:, ::2],
    "backwards": lambda X: X[::-1].astype(float)[::-1],
    "nothing masked": lambda X: np.ma.array(X, dtype=float),
    "mixed frame": lambda X: pd.DataFrame({"a": X[:, 0] * 1.0, "b": X[:, 1] > 0}),
    "nullable frame": lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "boolean"}),
    "arrow frame": lambda X: pd.DataFrame(X).astype("double[pyarrow]"),
    "object frame": lambda X: pd.DataFrame(X).astype(object),
    "polars": lambda X: pl.DataFrame({"a": X[:, 0], "b": X[:, 1] > 0}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("repeats", [1, 30_000])
def test_ordinary_inputs(form, repeats):
    X, y = FORMS[form](np.tile(CELLS, (repeats, 1))), np.tile(Y, repeats)
    result = fastgd.fit(X, y)
    assert_allclose(weights_of(result), [1, 2, 3], rtol=1e-10)
    assert_allclose(result.predict(X), y)
    assert result.score(X, y) == pytest.approx(1)


def test_decimals_series_and_bools():
    assert fastgd.fit([decimal.Decimal(1), 2], pl.Series([3, 5])).coef == pytest.approx(2)
    assert fastgd.fit(pd.Series([True, False], name="on"), [3, 5]).feature_names == ("on",)


def test_inputs_are_never_changed():
    X, y = regression(100_000, 3)
    given = X, y, np.ones(len(y)), np.ones(4)
    copies = [array.copy() for array in given]
    first = fastgd.fit(X, y, sample_weight=given[2], init=given[3])
    for array, copy in zip(given, copies, strict=True):
        assert array.flags.writeable
        np.testing.assert_array_equal(array, copy)
        array.flags.writeable = False
    assert fastgd.fit(X, y, sample_weight=given[2], init=given[3]).cost == first.cost


def changed(array, place, value):
    array = np.array(array, dtype=float)
    array[place] = value
    return array


BAD_DATA = [
    (changed(CELLS, (3, 1), np.nan), Y, {}, r"X has a missing value \(NaN\) at row 3, column 1"),
    (FRAME.replace(4, -np.inf), Y, {}, r"infinite value \(-inf\) at row 3, column 'a'"),
    (FRAME.astype("Int64").mask(FRAME == 6), Y, {}, "missing value .* row 4, column 'a'"),
    (pl.DataFrame({"a": [1, None]}), [1, 2], {}, "missing value .* row 1, column 'a'"),
    ([[1, None], [2, 3]], [1, 2], {}, "missing value .* row 0, column 1"),
    (CELLS, changed(Y, 2, np.inf), {}, "y has an infinite value .* row 2"),
    (CELLS, np.ma.masked_equal(changed(Y, 1, -999), -999), {}, "y has a masked value at row 1"),
    (np.ma.masked_equal(CELLS, 6), Y, {}, "X has a masked value at row 4, column 0"),
    (CELLS, Y, {"sample_weight": [1, 1, np.nan, 1, 1]}, "sample_weight has a missing .* row 2"),
    (CELLS, Y, {"sample_weight": [1, -1, 1, 1, 1]}, "sample_weight is negative at row 1"),
    (CELLS, Y, {"sample_weight": [1, -1, 0, 0, 0]}, "sample_weight is negative at row 1"),
    (CELLS, Y, {"sample_weight": [0] * 5}, "zero for every row"),
    (CELLS, Y, {"sample_weight": [1, 1]}, "5 rows but sample_weight has 2"),
    (changed(CELLS, (0, 0), np.nan), Y, {"sample_weight": [0, 1, 1, 1, 1]}, "row 0, column 0"),
    (CELLS, Y, {"init": [0, np.nan, 0]}, "init has a missing .* row 1"),
    (CELLS, Y, {"init": [0, 0]}, "init must hold 3 weights"),
    (CELLS, Y[:3], {}, "X has 5 rows but y has 3"),
    (CELLS, CELLS[:, 0], {"sample_weight": CELLS}, "sample_weight must be a single column"),
    (CELLS, None, {}, "y must be an array"),
    (None, Y, {}, "X must be an array"),
    (np.empty((0, 2)), [], {}, "X is empty"),
    (np.empty((5, 0)), Y, {}, "X is empty"),
    (np.ones((5, 2, 2)), Y, {}, "1 or 2 dimensions"),
    ([[1, 2], [3]], [1, 2], {}, "rows of equal length"),
    ([[1, 2], [3, "4"]], [1, 2], {}, "text in column 1, such as '4' at row 1"),
    (FRAME.assign(city=list("vwxyz")), Y, {}, "column 'city', is text whose values"),
    (FRAME, FRAME.b.astype("category"), {}, "y holds categories: convert it to numbers$"),
    (FRAME.assign(day=pd.date_range("2020", periods=5)), Y, {}, "dates or times in column 'day'"),
    (FRAME.assign(at=pd.date_range("2020", periods=5, tz="UTC")), Y, {}, "dates .* column 'at'"),
    (CELLS * 1j, Y, {}, "complex numbers"),
    (FRAME, pd.Series(Y)[::-1], {}, "X and y have different indexes"),
    (FRAME, Y, {"sample_weight": pd.Series(Y)[::-1]}, "different indexes"),
    (CELLS, Y, {"validation": CELLS}, "validation must be a pair"),
    (CELLS, Y, {"validation": (CELLS[:, :1], Y)}, "validation X has 1 columns"),
    (CELLS, Y, {"validation": (CELLS, changed(Y, 0, np.nan))}, "validation y has a missing"),
]


@pytest.mark.parametrize(("X", "y", "options", "message"), BAD_DATA, ids=[c[3] for c in BAD_DATA])
def test_bad_data(X, y, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastgd.fit(X, y, **options)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("options", [{}, {"learning_rate": 0.1, "tol": 0, "engine": "fused"}])
def test_a_nan_in_the_last_cell_of_large_data(order, options):
    X, y = regression(100_003, 3)
    X[-1, -1] = np.nan
    with pytest.raises(ValueError, match="row 100002, column 2"):
        fastgd.fit(np.asarray(X, order=order), y, **options)


BAD_OPTIONS = [
    ({"learning_rat": 0.1}, "did you mean 'learning_rate'"),
    ({"learning_rate": 0}, "learning_rate must be more than 0"),
    ({"learning_rate": "0.1"}, "learning_rate must be a number"),
    ({"learning_rate": np.nan}, "learning_rate must be finite"),
    ({"learning_rate": lambda steps: 0.01 - 0.004 * steps}, "gave -0.002.* at step 3"),
    ({"learning_rate": lambda steps: [0.1, 0.1]}, r"gave shape \(2,\)"),
    ({"learning_rate": lambda step: 0.1 if step < 5 else 0.01}, "array of steps"),
    ({"max_iter": 2.5}, "max_iter must be a whole number"),
    ({"max_iter": -1}, "max_iter must be a whole number"),
    ({"max_iter": True}, "max_iter must be a number"),
    ({"tol": -1}, "tol must be 0 or more"),
    ({"l2": -1}, "l2 must be 0 or more"),
    ({"loss": "mae"}, "loss must be one of"),
    ({"fit_intercept": "no"}, "True or False"),
    ({"history": 0}, "history must be a whole number"),
    ({"history": [1.5]}, "whole steps"),
    ({"n_threads": 0}, "n_threads"),
    ({"resume": "model.npz"}, "fastgd.load"),
    ({"optimizer": "momentum", "momentum": 1}, "less than 1"),
    ({"learning_rate": 0.1, "momentum": 0.9}, "momentum needs optimizer"),
    ({"huber_delta": 1}, "huber_delta cannot be combined with this loss"),
    ({"seed": 1}, "seed cannot be combined with full-batch"),
    ({"batch_size": 2}, "give a learning_rate"),
    ({"engine": "spectral"}, "cannot be combined with the self-tuning"),
    ({"engine": "spectral", "optimizer": "adam"}, "with optimizer='adam'"),
    ({"engine": "spectral", "learning_rate": np.exp}, "a rate schedule"),
    ({"engine": "spectral", "learning_rate": 0.1, "l1": 1}, "with l1"),
    ({"engine": "gram", "loss": "huber"}, "with loss='huber'"),
    ({"engine": "gram", "optimizer": "gd", "batch_size": 2}, "with batch_size"),
]


@pytest.mark.parametrize(("options", "message"), BAD_OPTIONS, ids=[c[1] for c in BAD_OPTIONS])
def test_bad_options(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastgd.fit(CELLS, Y, **options)


def test_columns_are_matched_by_name():
    result = fastgd.fit(FRAME, Y, validation=(FRAME[["b", "a"]], Y))
    assert result.history.validation_cost[-1] < 1e-25
    assert_allclose(result.predict(FRAME[["b", "a"]].assign(note="text")), Y)
    assert_allclose(result.predict(pl.from_pandas(FRAME[["b", "a"]])), Y)
    assert_allclose(result.predict(CELLS), Y)
    with pytest.raises(ValueError, match="lacks the fitted column 'b'"):
        result.predict(FRAME[["a"]])
    with pytest.raises(ValueError, match="repeated column names"):
        result.predict(FRAME[["a", "b", "a"]])
    with pytest.raises(ValueError, match="1 columns but the model has 2"):
        result.predict([1, 2])
    with pytest.raises(ValueError, match="row 3, column 'a'"):
        result.predict(FRAME.replace(4, np.nan))


def test_scores():
    X, y = regression(50, 3)
    result, weight = fastgd.fit(X, y, l2=1), np.arange(50.0)
    squares = (result.predict(X) - y) ** 2
    assert_allclose([result.rmse**2, result.r2], [squares.mean(), 1 - squares.mean() / y.var()])
    variance = np.cov(y, aweights=weight, ddof=0)
    assert result.score(X, y, weight) == pytest.approx(
        1 - np.average(squares, weights=weight) / variance
    )
    assert fastgd.fit(X, 0 * y + 3).r2 == 1


def test_a_result_is_immutable():
    result = fastgd.fit(FRAME, Y)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.coef = 0
    for array in result.coef, result.history.cost:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_names_stay_text_in_reports():
    result = fastgd.fit(FRAME.set_axis(["<b>$x$</b>", "cost"], axis=1), Y)
    assert "&lt;b&gt;<span>$</span>x" in result._repr_html_()
    assert "<b>$x$</b>" in result.summary()
    assert list(result.history.to_frame()) == [
        "iteration",
        "cost",
        "intercept",
        "<b>$x$</b>",
        "coef[cost]",
    ]
    assert len(repr(fastgd.fit(*regression(9, 500)))) < 200


@pytest.mark.parametrize("layout", ["C", "F", "frame", "columns", "map"])
@pytest.mark.parametrize(("d", "dtype"), [(3, np.float32), (37, np.float64)])
@pytest.mark.parametrize("options", [{}, {"learning_rate": 0.01, "max_iter": 3, "tol": 0}])
def test_large_data_is_not_copied(layout, d, dtype, options, tmp_path):
    cells, y = regression(6_000_000 // d, d)
    X, y = np.asarray(cells, dtype, order="F" if layout == "F" else "C"), y.astype(dtype)
    size = X.nbytes
    if layout == "map":
        np.save(tmp_path / "X.npy", X)
        X = np.load(tmp_path / "X.npy", mmap_mode="r")
    elif layout in ("frame", "columns"):
        X = pd.DataFrame(X) if layout == "frame" else pd.concat([pd.Series(c) for c in X.T], axis=1)
    fastgd.fit(X, y, **options)  # compile first
    tracemalloc.start()
    result = fastgd.fit(X, y, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 10
    if not options:
        assert_close(weights_of(result), least_squares(X, y), 1e-10)
