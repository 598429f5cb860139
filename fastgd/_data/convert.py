"""Arrays, lists and single columns to numbers, with errors that name the place."""

import copy
import decimal
import numbers
import re
import sys
from typing import Any, NamedTuple

import numpy as np

from fastgd._data.encoding import Encoding

Names = tuple[str, ...]

NUMERIC_KINDS = "fiub"  # NumPy's codes for floats, signed and unsigned integers, and booleans
_OBJECT_KINDS = "OUST"  # for Python objects, and the three types of string
_REFUSED_KINDS = {"c": "complex numbers", "M": "dates or times", "m": "dates or times"}
QUOTED_CHARACTERS = 40  # of a bad cell: enough to find it by, in a message that stays short

_ADVICE = {
    "text": "convert it to numbers",
    "dates or times": "convert them to numbers, such as days since a start",
    "complex numbers": "use the real and imaginary parts as separate columns",
    "nested values": "give each number a column of its own",
}
_IF_IN_X = ". To make it a category, name it in `categories` when you fit"
_STORED_INDEX = re.compile(r"__index_level_\d+__")  # Arrow's name for pandas' labels of rows


class ColumnList:
    """Separate contiguous columns of one type, sliced by rows like a 2-D array."""

    def __init__(self, columns: list[np.ndarray]) -> None:
        same = all(column.dtype == columns[0].dtype for column in columns)
        self.dtype = columns[0].dtype if same else np.dtype(float)
        self.columns = [np.ascontiguousarray(column, self.dtype) for column in columns]
        self.shape = (len(columns[0]), len(columns))

    def with_columns(self, columns: list[np.ndarray]) -> "ColumnList":
        """As many contiguous ones, of one type."""
        other = copy.copy(self)
        other.columns, other.dtype = columns, columns[0].dtype
        return other

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        return np.array([column[rows] for column in self.columns]).T


class Labels(NamedTuple):
    """What to call things in messages, and how the columns came to have their names."""

    X: str = "X"
    y: str = "y"
    names: Names | None = None
    encoding: Encoding | None = None  # if X has categories

    def with_encoding(self, encoding: Encoding | None) -> "Labels":
        if encoding is None or not encoding.categories:
            return self
        return self._replace(names=encoding.feature_names, encoding=encoding)

    def of_columns(self, columns: list[int]) -> "Labels":
        names = tuple(self.names[j] for j in columns) if self.names and columns else None
        return Labels(self.X, self.y, names)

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
    if library is None:
        return False
    return any(isinstance(value, getattr(library, name, ())) for name in classes)


def is_arrow_column(value: Any) -> bool:
    return instance_of(value, "pyarrow", "Array", "ChunkedArray")


def is_arrow_table(value: Any) -> bool:
    return instance_of(value, "pyarrow", "Table", "RecordBatch")


def arrow_columns(table: Any) -> list[tuple[str, Any]]:
    """The name and cells of each column that is data, and not an index kept from pandas."""
    named = zip(table.column_names, table.columns, strict=True)
    return [(name, column) for name, column in named if not _STORED_INDEX.fullmatch(name)]


def is_frame(value: Any) -> bool:
    """Whether this is a table of named columns, in memory."""
    return (
        instance_of(value, "pandas", "DataFrame")
        or instance_of(value, "polars", "DataFrame")
        or is_arrow_table(value)
    )


def as_array(values: Any, argument: str, place: str = "") -> np.ndarray:
    """A real, numeric array of any shape. Missing values become NaN."""
    if type(values) is not np.ndarray:
        values = _unwrap(values, argument, place)
    kind = values.dtype.kind
    if kind in NUMERIC_KINDS:
        return values
    if kind in _OBJECT_KINDS:
        return _from_objects(values, argument, place)
    what = _REFUSED_KINDS.get(kind)
    if what is None:
        raise TypeError(f"{argument} must hold numbers, not {values.dtype}{place}")
    raise _not_numbers(what, argument, place)


def _not_numbers(what: str, argument: str, place: str) -> TypeError:
    return TypeError(f"{argument} holds {what}{place}: {_advice(what, argument)}")


def _advice(what: str, argument: str) -> str:
    if what in ("text", "categories"):
        return _ADVICE["text"] + _IF_IN_X * (argument == "X")
    return _ADVICE.get(what, "use numbers")


def _unwrap(values: Any, argument: str, place: str) -> np.ndarray:
    if instance_of(values, "pandas", "Series"):
        if values.dtype.name == "category":
            raise _not_numbers("categories", argument, place)
        is_extension_type = not isinstance(values.dtype, np.dtype)
        if is_extension_type and values.dtype.kind in NUMERIC_KINDS:
            return np.asarray(values.to_numpy(dtype=float, na_value=np.nan))
        return np.asarray(values.to_numpy())
    if instance_of(values, "polars", "Series"):
        return _from_polars(values, argument, place)
    if is_arrow_column(values):
        return _from_arrow(values, argument, place)
    if isinstance(values, list | tuple) and values and _is_masked(values[0]):
        values = np.ma.array(values)
    if _is_masked(values) and values.mask.any():  # np.asarray would drop the mask
        index = np.argwhere(np.atleast_1d(values.mask))[0]
        row = int(index[0])
        where = f", column {index[1]}" if len(index) > 1 else ""
        raise CellError(f"{argument} has a masked value", row, f"{where}: drop or fill it")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{argument} must be a table with rows of equal length") from error
    # A list with one string in it would become all strings, and hide which one it was.
    return np.asarray(values, dtype=object) if array.dtype.kind in "US" else array


def _from_polars(series: Any, argument: str, place: str) -> np.ndarray:
    dtype = series.dtype
    is_matrix = instance_of(dtype, "polars", "Array") and not place  # on its own, it is a table
    if dtype.is_nested() and not is_matrix:
        raise _not_numbers("nested values", argument, place)
    if dtype.is_decimal() or instance_of(dtype, "polars", "Int128", "UInt128"):
        # NumPy has no such types. Through text, every Polars finds the nearest float.
        series = series.cast(str).cast(float)
    return np.asarray(series.to_numpy())


def _from_arrow(column: Any, argument: str, place: str) -> np.ndarray:
    if column.type.num_fields:
        raise _not_numbers("nested values", argument, place)
    if instance_of(column.type, "pyarrow", "DictionaryType"):
        raise _not_numbers("categories", argument, place)
    return np.asarray(column)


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
            if not place and len(index) > 1:
                place = f" in column {index[1]}"
            what = _describe(value)
            example = repr(value)[:QUOTED_CHARACTERS]
            advice = _advice(what, argument)
            raise TypeError(
                f"{argument} holds {what}{place}, such as {example} at row {index[0]}: {advice}"
            )
    return converted


def _describe(value: Any) -> str:
    if isinstance(value, str | bytes):
        return "text"
    if isinstance(value, numbers.Complex):
        return "complex numbers"
    is_time = hasattr(value, "isoformat") or hasattr(value, "total_seconds")
    return "dates or times" if is_time else f"{type(value).__name__} objects"
