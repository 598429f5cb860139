"""A column of any library as its distinct values, and each row's index among them."""

from typing import Any, NamedTuple

import numpy as np

from fastgd._data.convert import instance_of, is_arrow_column

GAP = -1  # as an index, it finds an entry that follows those of the values


class Factorized(NamedTuple):
    """A column as `values[indexes]`. Some values may be in no row."""

    indexes: np.ndarray  # `GAP` for a missing value
    values: Any  # a NumPy array, or a pandas index
    is_ordered: bool = False  # whether its type has put the values in order
    may_repeat: bool = False  # an Arrow dictionary is not checked for that


def is_categorical_type(dtype: Any) -> bool:
    dtype = getattr(dtype, "pyarrow_dtype", dtype)
    return (
        instance_of(dtype, "pandas", "CategoricalDtype")
        or instance_of(dtype, "pyarrow", "DictionaryType")
        or instance_of(dtype, "polars", "Categorical", "Enum")
    )


def may_be_text(dtype: Any) -> bool:
    """Columns of Python objects may also hold numbers, or things that are neither."""
    if isinstance(dtype, np.dtype):
        return dtype.kind == "O"
    dtype = getattr(dtype, "pyarrow_dtype", dtype)
    if instance_of(dtype, "pyarrow", "DataType"):
        return str(dtype) in ("string", "large_string", "string_view")
    return instance_of(dtype, "pandas", "StringDtype") or instance_of(dtype, "polars", "String")


def holds_text(column: Any) -> bool:
    """For a column that `may_be_text`."""
    if not isinstance(getattr(column, "dtype", None), np.dtype):
        return True
    return any(isinstance(cell, str) for cell in column.to_numpy())


def factorized(column: Any, place: str) -> Factorized:
    try:
        if is_arrow_column(column):
            return _from_arrow(column)
        if instance_of(column, "polars", "Series"):
            return _from_polars(column)
        return _from_pandas(column)
    except (TypeError, NotImplementedError) as error:
        raise TypeError(f"{place} holds values that cannot be levels ({error})") from None


def _from_pandas(column: Any) -> Factorized:
    """NumPy's arrays too."""
    import pandas as pd

    cells = getattr(column, "array", column)
    if isinstance(cells, pd.Categorical):
        return Factorized(cells.codes, cells.categories, is_ordered=True)
    if is_categorical_type(cells.dtype):
        return _from_arrow(cells.__arrow_array__())
    return Factorized(*pd.factorize(column))


def _as_objects(values: list[Any]) -> np.ndarray:
    return np.fromiter(values, object, len(values))


def _from_arrow(column: Any) -> Factorized:
    import pyarrow as pa

    is_ordered = is_categorical_type(column.type)
    column = pa.chunked_array([column]) if isinstance(column, pa.Array) else column
    if is_ordered and any(chunk.dictionary.null_count for chunk in column.chunks):
        column, is_ordered = column.cast(column.type.value_type), False  # Arrow cannot join those
    column = column.dictionary_encode()
    # Joining gives all chunks one dictionary, whose indexes may need more room than theirs.
    column = column.cast(pa.dictionary(pa.int32(), column.type.value_type)).combine_chunks()
    indexes = column.indices.fill_null(GAP).to_numpy()
    return Factorized(
        indexes, _as_objects(column.dictionary.to_pylist()), is_ordered, may_repeat=True
    )


def _from_polars(series: Any) -> Factorized:
    import polars as pl

    is_ordered = isinstance(series.dtype, pl.Enum)  # a `Categorical` has no order of its own
    distinct = series.unique().drop_nulls()
    if may_be_text(series.dtype):
        series, distinct = (each.cast(pl.Enum(distinct)) for each in (series, distinct))
    if is_categorical_type(series.dtype):
        places = distinct.to_physical().to_numpy()
        indexes = series.to_physical().cast(pl.Int32).fill_null(GAP)
    else:
        places = np.arange(len(distinct))
        indexes = series.replace_strict(distinct, places, default=GAP, return_dtype=pl.Int32)
    values = np.empty(int(places.max(initial=0)) + 1, object)
    values[places] = _as_objects(distinct.to_list())
    return Factorized(indexes.to_numpy(), values, is_ordered)
