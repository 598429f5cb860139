"""The names of columns and the labels of rows, and matching data by them."""

from collections import Counter
from typing import Any

import numpy as np

from fastgd._data.convert import Names, arrow_columns, instance_of, is_arrow_table
from fastgd._data.queries import is_query


def column_labels(X: Any) -> list[Any] | None:
    """What a table calls its columns, which need not be text."""
    if isinstance(X, np.ndarray):
        return None
    if is_arrow_table(X):
        return [name for name, _ in arrow_columns(X)]
    if is_query(X):
        return X.collect_schema().names()
    if instance_of(X, "xarray", "DataArray"):
        is_labelled = X.ndim == 2 and X.dims[1] in X.indexes
        return list(X.indexes[X.dims[1]]) if is_labelled else None
    # A series offers its labels as attributes, and one of them may be "columns".
    return list(X.columns) if not _is_series(X) and hasattr(X, "columns") else None


def _is_series(X: Any) -> bool:
    if instance_of(X, "polars", "Series"):
        return not X.dtype.is_nested()  # a series of arrays is several columns, without names
    if instance_of(X, "xarray", "DataArray"):
        return X.ndim == 1
    return instance_of(X, "pandas", "Series") or instance_of(X, "dask.dataframe", "Series")


def names_of(X: Any) -> Names | None:
    """The column names of a frame, or the name of a series."""
    if isinstance(X, np.ndarray):
        return None
    if _is_series(X):
        return None if X.name in (None, "") else (str(X.name),)
    labels = column_labels(X)
    return None if labels is None else tuple(map(str, labels))


def _positions(found: Names, wanted: Names, argument: str) -> list[int]:
    counts = Counter(found)
    missing = [name for name in wanted if name not in counts]
    if missing:
        raise ValueError(f"{argument} lacks the fitted column {', '.join(map(repr, missing))}")
    if any(counts[name] > 1 for name in wanted) or len(set(wanted)) < len(wanted):
        raise ValueError(f"{argument} has repeated column names, so they cannot be matched")
    position = {name: j for j, name in enumerate(found)}
    return [position[name] for name in wanted]


def select_by_name(X: Any, wanted: Names | None, argument: str) -> Any:
    """The columns of a frame that were fitted, in their order. Arrays go by position."""
    if wanted is not None and _must_be_a_row(X, wanted):
        return _row_as_frame(X, wanted, argument)
    found = names_of(X)
    if wanted is None or found is None or found == wanted or _is_printed_as(X, wanted):
        return X
    positions = _positions(found, wanted, argument)
    if is_arrow_table(X) or is_query(X):
        return X.select(list(wanted))
    if instance_of(X, "xarray", "DataArray"):
        return X[:, positions]
    labels = list(X.columns)
    return X[[labels[j] for j in positions]]


def _is_printed_as(X: Any, wanted: Names) -> bool:
    """Models saved by fastgd 0.1.0 have an Arrow table's printed columns in place of names."""
    return is_arrow_table(X) and "\n" in wanted[0] and tuple(map(str, X.columns)) == wanted


def _must_be_a_row(X: Any, fitted: Names) -> bool:
    """The rows and the columns of a pandas frame are both series. A column fits only a line."""
    if not instance_of(X, "pandas", "Series"):
        return False
    if len(fitted) > 1:
        return True
    return names_of(X) != fitted and X.index.inferred_type == "string" and fitted[0] in X.index


def _row_as_frame(row: Any, fitted: Names, argument: str) -> Any:
    """The fitted columns of one row, as a frame."""
    # Numbers label the rows of a column too, whose first cells must not be taken for a row.
    may_be_a_column = row.index.dtype.kind in "iu" and len(row) != len(fitted)
    found = () if may_be_a_column else tuple(map(str, row.index))
    if set(found).isdisjoint(fitted):
        raise ValueError(
            f"{argument} is a Series, but the model has {len(fitted)} columns: "
            "pass a table, such as frame.iloc[[0]] for one row"
        )
    if found != fitted:
        row = row.iloc[_positions(found, fitted, argument)]
    return row.to_frame().T


def row_index(value: Any) -> Any:
    """The pandas index that labels the rows, or None."""
    if value is None or isinstance(value, np.ndarray):
        return None
    if instance_of(value, "pandas", "DataFrame", "Series"):
        return value.index
    if instance_of(value, "xarray", "DataArray") and value.ndim:
        return value.indexes.get(value.dims[0])
    return None


def check_same_index(*arguments: tuple[str, Any]) -> None:
    """Rows are paired by position, which would be wrong if the indexes disagreed."""
    indexes = [(name, row_index(value)) for name, value in arguments]
    indexed = [(name, index) for name, index in indexes if index is not None]
    if not indexed:
        return
    first_name, first_index = indexed[0]
    for name, index in indexed[1:]:
        if not index.equals(first_index):
            raise ValueError(
                f"{first_name} and {name} have different indexes. Align them with .reindex(), "
                "or pass .to_numpy() to pair the rows by position"
            )
