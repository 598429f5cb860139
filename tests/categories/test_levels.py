"""Which columns are categories, what their levels are, and how new rows are matched."""

import enum
import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from sklearn.model_selection import cross_val_score

import fastgd
from fastgd.sklearn import GDRegressor
from tests.categories.one_hot import assert_same_fit, one_hot, table

REGIONS = ["west", "north", None, "south"] * 6
SALES = np.array([1.0, 4.0, 9.0, 2.0] * 6) + np.arange(24) / 8
FRAME = pd.DataFrame({"region": pd.Series(REGIONS, dtype=object), "day": np.arange(24.0)})
NAMES = ("region[south]", "region[west]", "region[(missing)]", "day")


def in_two_chunks(frame):
    """Each has a dictionary of its own."""
    halves = frame.iloc[:1], frame.iloc[1:]
    region = pa.chunked_array([pa.array(half.region).dictionary_encode() for half in halves])
    return pa.table({"region": region, "day": frame.day})


FORMS = {
    "objects": lambda frame: frame,
    "str": lambda frame: frame.astype({"region": "string"}),
    "categorical": lambda frame: frame.astype({"region": "category"}),
    "pandas on arrow": lambda frame: frame.astype({"region": pd.ArrowDtype(pa.string())}),
    "pandas on a dictionary": lambda frame: pa.table(
        frame.astype({"region": "category"})
    ).to_pandas(types_mapper=pd.ArrowDtype),
    "arrow": pa.table,
    "arrow dictionary": lambda frame: pa.table(frame.astype({"region": "category"})),
    "polars": pl.from_pandas,
    "polars lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "polars categorical": lambda frame: pl.from_pandas(frame).cast({"region": pl.Categorical}),
    "polars enum": lambda frame: pl.from_pandas(frame).cast(
        {"region": pl.Enum(["north", "east", "south", "west"])}
    ),
    "dask": lambda frame: dd.from_pandas(frame.astype({"region": "category"}), npartitions=3),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_model(form):
    result = fastgd.fit(FORMS[form](FRAME), SALES)
    assert result.feature_names == NAMES
    assert result.categories == {"region": ("north", "south", "west", "(missing)")}
    np.testing.assert_allclose([result.intercept, *result.coef], [4, -2, -3, 5, 1 / 8])


@pytest.mark.parametrize("form", [*FORMS.values(), in_two_chunks])
def test_new_rows_are_matched_by_value(form):
    result, rows = fastgd.fit(FRAME, SALES), [7, 2, 4]
    new = form(FRAME.iloc[rows, ::-1].reset_index(drop=True))
    np.testing.assert_allclose(np.asarray(result.predict(new)), SALES[rows])
    assert result.score(new, SALES[rows]) == pytest.approx(1)


def test_arrow_chunks_whose_levels_outgrow_their_indexes():
    halves = [pd.DataFrame({"c": pd.Categorical([*range(at, at + 100)] * 2)}) for at in (0, 100)]
    result = fastgd.fit(
        pa.concat_tables(map(pa.table, halves)), pd.concat(halves).c.to_numpy(float)
    )
    np.testing.assert_allclose(result.coef, np.arange(1, 200))


def test_arrow_dictionaries_that_hold_a_gap():
    halves = REGIONS[:3], REGIONS[3:]
    chunks = [pa.array(half).dictionary_encode(null_encoding="encode") for half in halves]
    X = pa.table({"region": pa.chunked_array(chunks), "day": FRAME.day})
    assert_same_fit(fastgd.fit(X, SALES), fastgd.fit(FRAME, SALES))


@pytest.mark.parametrize(
    "form", [pd.Categorical, pd.CategoricalIndex, lambda v: pa.array(v).dictionary_encode()]
)
def test_a_categorical_on_its_own_is_not_taken_for_numbers(form):
    np.testing.assert_allclose(fastgd.fit(form([10, 20, 30] * 5), [1, 5, 2] * 5).coef, [4, 1])


def test_values_without_an_order_or_a_hash():
    shade = enum.Enum("Shade", "LIGHT DARK")
    result = fastgd.fit(pd.Series([*shade] * 12, name="c"), SALES, categories="c")
    assert result.categories == {"c": ("Shade.DARK", "Shade.LIGHT")}
    for form in pd.DataFrame, pa.table:
        with pytest.raises(TypeError, match="'c', holds values that cannot be levels"):
            fastgd.fit(form({"c": [[1], [2]] * 12}), SALES, categories="c")


def test_one_row_and_no_rows():
    result = fastgd.fit(FRAME, SALES)
    np.testing.assert_allclose(result.predict(FRAME.iloc[3]), SALES[3:4])
    np.testing.assert_allclose(result.predict([["(missing)", 2.0]]), SALES[2:3])
    assert result.predict(FRAME.iloc[:0]).shape == (0,)


@pytest.mark.parametrize("form", [pd.DataFrame, pa.table, lambda X: dd.from_pandas(X, 4)])
def test_levels_follow_the_type_and_unused_ones_are_dropped(form):
    sizes = pd.Categorical(["L", "S", "M"] * 4, ["XS", "S", "M", "XL", "L"])
    result = fastgd.fit(form(pd.DataFrame({"size": sizes})), np.array([7.0, 1, 3] * 4))
    assert result.categories == {"size": ("S", "M", "L")}
    np.testing.assert_allclose(result.coef, [2, 6])


def test_a_level_that_only_the_last_rows_have():
    codes = np.append(np.arange(200_000) % 2, [2, -1])
    X = pd.Series(pd.Categorical.from_codes(codes, list("abcd")), name="c")
    np.testing.assert_allclose(fastgd.fit(X, 1.0 * codes).coef, [1, 2, -1], atol=1e-9)
    X = X[codes != 2].cat.remove_unused_categories()
    assert fastgd.fit(X, 1.0 * codes[codes != 2]).categories == {"c": ("a", "b", "(missing)")}


def test_which_levels_have_a_column():
    X = pd.DataFrame({"a": list("xyxyxy"), "b": list("ppqqpq")})
    y = np.arange(6.0)
    every = "a[x]", "a[y]", "b[p]", "b[q]"
    assert fastgd.fit(X, y).feature_names == ("a[y]", "b[q]")
    assert fastgd.fit(X, y, fit_intercept=False).feature_names == ("a[x]", "a[y]", "b[q]")
    assert fastgd.fit(X, y, l1=0.1).feature_names == every
    assert fastgd.fit(X, np.column_stack([y, y]), l2=0.1).feature_names == every
    assert fastgd.sweep(X, y, l2=[0, 0.1])[0].feature_names == every
    assert fastgd.sweep(X, y, l2=[0, 0.0])[0].feature_names == ("a[y]", "b[q]")


def test_a_penalised_fit_does_not_depend_on_the_spelling():
    renamed = FRAME.replace({"north": "zenith"})
    fits = [fastgd.fit(X, SALES, l2=0.5).predict(X) for X in (FRAME, renamed)]
    np.testing.assert_allclose(*fits)


def test_a_single_level_has_no_column():
    X = FRAME.assign(country="NO")
    result = fastgd.fit(X, SALES)
    assert result.feature_names == NAMES
    assert fastgd.fit(X[["country", "day"]], SALES).feature_names == ("day",)
    with pytest.raises(ValueError, match="'country', has the level 'SE'"):
        result.predict(X.assign(country="SE"))
    with pytest.raises(ValueError, match="nothing to fit"):
        fastgd.fit(X[["country"]], SALES)


CODES = np.column_stack([np.arange(24.0), [10, 2, 33] * 8])
CODED_Y = CODES[:, 0] + [5, 1, 3] * 8


@pytest.mark.parametrize(
    ("X", "named", "name"),
    [
        (CODES, [1], "x1"),
        (np.asfortranarray(CODES), -1, "x1"),
        (CODES.astype(int).tolist(), np.array([1]), "x1"),
        (da.from_array(CODES, chunks=(5, 1)), [1], "x1"),
        (pd.DataFrame(CODES, columns=["t", "shop"]), "shop", "shop"),
        (pd.DataFrame(CODES, columns=[2020, 2021]), [2021], "2021"),
        (pl.DataFrame(CODES.astype(int), schema=["t", "shop"]), [1], "shop"),
        (pa.table({"t": CODES[:, 0], "shop": CODES[:, 1]}), ("shop",), "shop"),
        (dd.from_pandas(pd.DataFrame(CODES, columns=["t", "shop"]), 3), ["shop"], "shop"),
    ],
)
def test_the_option_names_further_categories(X, named, name):
    result = fastgd.fit(X, CODED_Y, categories=named)
    assert result.categories == {name: (2, 10, 33)}
    np.testing.assert_allclose(result.coef, [1, 4, 2])
    np.testing.assert_allclose(result.predict(CODES[:2].astype(int)), CODED_Y[:2])
    np.testing.assert_allclose(fastgd.fit(X, CODED_Y, **result.options).coef, [1, 4, 2])


@pytest.mark.parametrize(
    ("X", "named", "message"),
    [
        (CODES, [2], "has 2, but X has no such column"),
        (CODES, ["shop"], "X has no column names"),
        (FRAME, ["shop"], "has 'shop', but X has no such column"),
        (CODES, [False, True], "names or positions of columns, not False"),
        (pd.DataFrame(CODES, columns=[1, 0]), [1], "could be any of the columns at"),
        (scipy.sparse.csr_matrix(CODES), [1], "sparse matrix, which can have no categories"),
    ],
)
def test_a_wrong_option(X, named, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastgd.fit(X, CODED_Y, categories=named)


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "2", "?", "2"] * 6, r"looks like numbers, but for '\?': convert it"),
        ([str(k / 4) if k < 11 else "" for k in range(24)], "looks like numbers, but for ''"),
        (["$1,200", "-3%", "1e3"] * 8, "looks like numbers: convert it"),
        ([f"row {i // 1.05}" for i in range(24)], r"nearly all differ \(22 in 24 rows\)"),
        ([f"note {i}" if i % 2 else None for i in range(24)], "nearly all differ"),
    ],
)
def test_text_that_is_no_category(form, cells, message):
    X = form({"day": np.arange(24.0), "odd": cells})
    with pytest.raises(TypeError, match=rf"'odd', is text .*{message}.*categories=\['odd'\]"):
        fastgd.fit(X, SALES)
    assert len(fastgd.fit(X, SALES, categories=["odd"]).categories["odd"]) == len(set(cells))


@pytest.mark.parametrize(
    "cells",
    [["1st", "2nd", "18-24"] * 8, ["a", "b", "7"] * 8, ["a", 3, "b"] * 8, ["a", "b", *[None] * 22]],
)
def test_text_that_is_a_category(cells):
    result = fastgd.fit(pd.DataFrame({"c": cells}), SALES)
    assert len(result.coef) == 2


def test_unknown_levels_are_named():
    complete = FRAME.dropna()
    y = SALES[complete.index]
    result, new = fastgd.fit(complete, y), complete.replace({"west": "east"})
    message = "X, column 'region', has the level 'east', which the model was not fitted on"
    for call in (
        lambda: result.predict(new),
        lambda: result.score(new, y),
        lambda: result.predict(dd.from_pandas(new, 2)).compute(),
        lambda: fastgd.fit(complete, y, validation=(new, y)),
        lambda: fastgd.fit(new, y, resume=result),
    ):
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(ValueError, match=r"has the level '\(missing\)'"):
        result.predict(FRAME)


def test_gaps_beside_a_level_of_their_name():
    with pytest.raises(ValueError, match=r"both gaps and the level '\(missing\)'"):
        fastgd.fit(FRAME.replace({"west": "(missing)"}), SALES)


def test_a_bad_number_beside_categories_is_named():
    X = FRAME.assign(day=FRAME.day.where(FRAME.day != 5))
    with pytest.raises(ValueError, match=r"missing value \(NaN\) at row 5, column 'day'"):
        fastgd.fit(X, SALES)
    with pytest.raises(ValueError, match=r"missing value \(NaN\) at row 5, column 'day'"):
        fastgd.fit(FRAME, SALES).predict(X)
    with pytest.raises(ValueError, match="different indexes"):
        fastgd.fit(FRAME, pd.Series(SALES)[::-1])


def test_dask_needs_known_categories():
    text = dd.from_pandas(FRAME, 2)
    for X in text, text.astype({"region": "category"}):
        with pytest.raises(TypeError, match=r"'region', .* call \.categorize\(\)"):
            fastgd.fit(X, SALES)
        known = X.assign(unused="a", y=dd.from_pandas(pd.Series(SALES), 2)).categorize()
        assert fastgd.fit(known[["region", "day"]], known.y).r2 == pytest.approx(1)


@pytest.mark.parametrize(
    "cells",
    [
        pd.cut(np.arange(24), [-1, 4, 9, 30]),
        pd.Categorical(pd.to_datetime(["2020-01-01", "2019-06-30", None] * 8)),
        pd.Categorical([0.1, np.inf, -3] * 8),
        pd.Categorical([True, False, None] * 8),
        pd.Categorical(["1", 1, "ø\n"] * 8),
    ],
)
@pytest.mark.parametrize("targets", [1, 2])
def test_levels_of_any_type_are_saved(cells, targets, tmp_path):
    X = pd.DataFrame({"day": FRAME.day, "c": cells})
    result = fastgd.fit(X, np.column_stack([SALES] * targets))
    result.save(tmp_path / "model.npz")
    for copy in fastgd.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(result)):
        assert copy.categories == result.categories
        np.testing.assert_array_equal(copy.predict(X.iloc[::-1]), result.predict(X)[::-1])


def test_a_run_resumes_on_the_table_in_another_form(tmp_path):
    options = {"learning_rate": 1e-3, "tol": 0, "engine": "fused"}
    fastgd.fit(FRAME, SALES, max_iter=20, **options).save(tmp_path / "run.npz")
    run, X = fastgd.load(tmp_path / "run.npz"), pl.from_pandas(FRAME.iloc[:, ::-1])
    resumed = fastgd.fit(X, SALES, resume=run, max_iter=50)
    np.testing.assert_array_equal(
        resumed.coef, fastgd.fit(FRAME, SALES, max_iter=50, **options).coef
    )
    swapped = FRAME.replace({"west": "south", "south": "west"})
    with pytest.raises(ValueError, match="same data"):
        fastgd.fit(swapped, SALES, resume=run)
    with pytest.raises(ValueError, match="own categories"):
        fastgd.fit(FRAME, SALES, resume=run, categories=["day"])


def test_sparse_columns_stay_sparse_beside_categories():
    X, y = table()
    X["rare"] = pd.arrays.SparseArray(1.0 * (np.arange(len(X)) % 9 == 0), fill_value=0)
    X = X[["c0", "rare", "x0", "c1"]]
    assert_same_fit(fastgd.fit(X, y), fastgd.fit(one_hot(X.astype({"rare": float})), y))


def test_the_estimator():
    X, y = table()
    scores = cross_val_score(GDRegressor(), X, y)
    np.testing.assert_allclose(scores, cross_val_score(GDRegressor(), one_hot(X), y))
    model = GDRegressor().fit(X, y)
    assert (model.n_features_in_, len(model.coef_)) == (4, 10)
    cells = X.to_numpy()
    with pytest.warns(UserWarning, match="valid feature names"):
        np.testing.assert_allclose(model.predict(cells), model.predict(X))
    of_objects = GDRegressor(categories=[0, 2]).fit(cells, y)
    np.testing.assert_allclose(of_objects.predict(cells), model.predict(X))


def test_the_fingerprint_of_categories_stays_as_it_was_saved():
    codes = np.arange(40)
    X = pd.DataFrame({"few": codes % 3, "x": codes / 4, "many": codes % 9})
    assert (
        fastgd.fit(X, codes**2, categories=[0, 2])._provenance.fingerprint == 13765783190763807782
    )
