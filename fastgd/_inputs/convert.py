"""Arrays, lists and data frames to numbers, with errors that name the place."""

import decimal
import numbers
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

Names = tuple[str, ...]

_SHORT_COLUMN = 4096  # copying a shorter column is quicker than asking a frame for a view of it
_ADVICE = {
    "text": "convert it to numbers, encode it (pandas.get_dummies) or leave it out",
    "dates or times": "convert them to numbers, such as days since a start",
    "complex numbers": "use the real and imaginary parts as separate columns",
}


class ColumnList:
    """Separate contiguous columns of one type, sliced by rows like a 2-D array."""

    def __init__(self, columns: list[np.ndarray]) -> None:
        same = all(column.dtype == columns[0].dtype for column in columns)
        self.dtype = columns[0].dtype if same else np.dtype(float)
        self.columns = [np.ascontiguousarray(column, self.dtype) for column in columns]
        self.shape = (len(columns[0]), len(columns))

    def __getitem__(self, rows: slice) -> np.ndarray:
        return np.array([column[rows] for column in self.columns]).T


class Labels(NamedTuple):
    """What to call things in messages."""

    X: str = "X"
    y: str = "y"
    names: Names | None = None

    def column(self, j: int) -> str:
        return f"column {j if self.names is None else repr(self.names[j])}"


class CellError(ValueError):
    """A cell that cannot be used. A chunk's row can be moved to its place in the whole."""

    def __init__(self, before: str, row: int, after: str) -> None:
        super().__init__(before, row, after)

    def __str__(self) -> str:
        return "{} at row {}{}".format(*self.args)

    def shifted(self, rows: int) -> "CellError":
        before, row, after = self.args
        return CellError(before, row + rows, after)


def instance_of(value: Any, module: str, *classes: str) -> bool:
    """`isinstance` without the import: nobody can hold an object of a library not yet loaded."""
    library = sys.modules.get(module)
    return any(isinstance(value, getattr(library, name, ())) for name in classes)


def is_frame(value: Any) -> bool:
    return instance_of(value, "pandas", "DataFrame") or instance_of(value, "polars", "DataFrame")


def is_series(value: Any) -> bool:
    return instance_of(value, "pandas", "Series") or instance_of(value, "polars", "Series")


def names_of(X: Any) -> Names | None:
    """The column names of a frame, or the name of a series."""
    if isinstance(X, np.ndarray):
        return None
    if hasattr(X, "columns"):
        return tuple(map(str, X.columns))
    if is_series(X) or instance_of(X, "dask.dataframe", "Series"):
        return None if X.name in (None, "") else (str(X.name),)
    return None


def select_by_name(X: Any, wanted: Names | None, argument: str) -> Any:
    """The columns of a frame that were fitted, in their order. Arrays go by position."""
    found = names_of(X)
    if wanted is None or found is None or found == wanted:
        return X
    if missing := [name for name in wanted if name not in found]:
        raise ValueError(f"{argument} lacks the fitted column {', '.join(map(repr, missing))}")
    labels = dict(zip(found, getattr(X, "columns", found), strict=True))
    if sum(name in wanted for name in found) != len(wanted) or len(set(wanted)) < len(wanted):
        raise ValueError(f"{argument} has repeated column names, so they cannot be matched")
    return X[[labels[name] for name in wanted]]


def check_same_index(*arguments: tuple[str, Any]) -> None:
    """Rows are paired by position, which would be wrong if the indexes disagreed."""
    indexed = [
        (name, value.index)
        for name, value in arguments
        if value is not None
        and not isinstance(value, np.ndarray)
        and instance_of(value, "pandas", "DataFrame", "Series")
    ]
    for name, index in indexed[1:]:
        if not index.equals(indexed[0][1]):
            raise ValueError(
                f"{indexed[0][0]} and {name} have different indexes. Align them with .reindex(), "
                "or pass .to_numpy() to pair the rows by position"
            )


def as_table(X: Any, argument: str) -> np.ndarray | ColumnList:
    """Numbers in two dimensions, without a copy where that is possible."""
    if not isinstance(X, np.ndarray) and is_frame(X):
        return _from_frame(X, argument)
    cells = as_array(X, argument)
    if cells.ndim not in (1, 2):
        raise ValueError(f"{argument} must have 1 or 2 dimensions, but its shape is {cells.shape}")
    return cells[:, None] if cells.ndim == 1 else cells


def as_vector(values: Any, argument: str) -> np.ndarray:
    """Numbers of shape (n,) or (n, 1), as (n,)."""
    cells = as_table(values, argument)
    if cells.shape[1] != 1:
        raise ValueError(
            f"{argument} must be a single column, but its shape is {cells.shape}. "
            "For several targets, fit each one separately"
        )
    return cells.columns[0] if isinstance(cells, ColumnList) else cells[:, 0]


def as_array(values: Any, argument: str, place: str = "") -> np.ndarray:
    """A real, numeric array of any shape. Missing values become NaN."""
    if type(values) is not np.ndarray:
        values = _unwrap(values, argument, place)
    kind = values.dtype.kind
    if kind in "fiub":
        return values
    if kind in "OUST":
        return _from_objects(values, argument, place)
    what = {"c": "complex numbers", "M": "dates or times", "m": "dates or times"}.get(kind)
    if what is None:
        raise TypeError(f"{argument} must hold numbers, not {values.dtype}{place}")
    raise TypeError(f"{argument} holds {what}{place}: {_ADVICE[what]}")


def _unwrap(values: Any, argument: str, place: str) -> np.ndarray:
    if instance_of(values, "pandas", "Series"):
        if values.dtype.name == "category":
            raise TypeError(f"{argument} holds categories{place}: {_ADVICE['text']}")
        if not isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiub":
            return np.asarray(values.to_numpy(dtype=float, na_value=np.nan))
        return np.asarray(values.to_numpy())
    if instance_of(values, "polars", "Series"):
        return np.asarray(values.to_numpy())
    if isinstance(values, list | tuple) and values and _is_masked(values[0]):
        values = np.ma.array(values)
    if _is_masked(values) and values.mask.any():  # np.asarray would drop the mask
        row, *column = np.argwhere(np.atleast_1d(values.mask))[0]
        where = f", column {column[0]}" if column else ""
        raise CellError(f"{argument} has a masked value", int(row), f"{where}: drop or fill it")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{argument} must be a table with rows of equal length") from error
    # A list with one string in it would become all strings, and hide which one it was.
    return np.asarray(values, dtype=object) if array.dtype.kind in "US" else array


def _is_masked(values: Any) -> bool:
    return instance_of(values, "numpy.ma", "MaskedArray")


def _from_objects(values: np.ndarray, argument: str, place: str) -> np.ndarray:
    if values.ndim == 0:
        raise TypeError(
            f"{argument} must be an array of numbers, not {type(values.item()).__name__}"
        )
    kinds = set(map(type, values.flat))
    real = (numbers.Real, decimal.Decimal, np.bool_)
    if all(issubclass(kind, real) for kind in kinds):
        return values.astype(float)
    converted = np.empty(values.shape)
    for index, value in np.ndenumerate(values):
        if isinstance(value, real):
            converted[index] = value
        elif value is None or type(value).__name__ == "NAType":
            converted[index] = np.nan
        else:
            where = place or (f" in column {index[1]}" if len(index) > 1 else "")
            what = _describe(value)
            raise TypeError(
                f"{argument} holds {what}{where}, such as {value!r:.40} at row {index[0]}: "
                + _ADVICE.get(what, "use numbers")
            )
    return converted


def _describe(value: Any) -> str:
    if isinstance(value, str | bytes):
        return "text"
    if isinstance(value, numbers.Complex):
        return "complex numbers"
    is_time = hasattr(value, "isoformat") or hasattr(value, "total_seconds")
    return "dates or times" if is_time else f"{type(value).__name__} objects"


def _from_frame(frame: Any, argument: str) -> np.ndarray | ColumnList:
    if 0 in frame.shape:
        return np.empty(frame.shape)
    series: Sequence[Any]
    if instance_of(frame, "pandas", "DataFrame"):
        types = set(frame.dtypes.tolist())
        plain = all(isinstance(each, np.dtype) and each.kind in "fiub" for each in types)
        if plain and len(types) == 1 and (len(frame) < _SHORT_COLUMN or _is_one_block(frame)):
            return np.asarray(frame.to_numpy())
        if plain and len(frame) < _SHORT_COLUMN:
            return np.asarray(frame.to_numpy(dtype=float))
        series = [column for _, column in frame.items()]
    else:
        series = frame.get_columns()
    return ColumnList([as_array(each, argument, f" in column {each.name!r}") for each in series])


def _is_one_block(frame: Any) -> bool:
    first, last = frame.iloc[:, 0].to_numpy(), frame.iloc[:, -1].to_numpy()
    return first.base is not None and first.base is last.base
