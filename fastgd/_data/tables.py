"""Arrays, lists and data frames to tables of numbers."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastgd._data.convert import (
    NUMERIC_KINDS,
    ColumnList,
    arrow_columns,
    as_array,
    instance_of,
    is_arrow_table,
    is_frame,
)
from fastgd._data.precision import (
    Precision,
    coarser,
    precision_of_columns,
    precision_of_rows,
    precision_of_type,
)
from fastgd._linalg.vectors import EPS

_SHORT_COLUMN = 4096  # copying a shorter column is quicker than asking a frame for a view of it
_ONE_TARGET = ". Of several targets, pass one at a time: only fit and its MultiResult take them all"


class Numbers(NamedTuple):
    """A table, and the precision that its columns had before any conversion."""

    cells: Any  # a 2-D array, a `ColumnList`, a CSR matrix or a `CodedTable`
    precision: Precision


def is_sparse(value: Any) -> bool:
    return not isinstance(value, np.ndarray) and instance_of(
        value, "scipy.sparse", "sparray", "spmatrix"
    )


def check_width(width: int, fitted: int, argument: str) -> None:
    if width != fitted:
        hint = " (a 1-D array is one column; write one row as [[...]])" if width == 1 else ""
        raise ValueError(f"{argument} has {width} columns but the model has {fitted}{hint}")


def in_two_dimensions(cells: np.ndarray, argument: str) -> np.ndarray:
    """A vector is one column."""
    if cells.ndim not in (1, 2):
        raise ValueError(f"{argument} must have 1 or 2 dimensions, but its shape is {cells.shape}")
    return cells[:, None] if cells.ndim == 1 else cells


def as_table(X: Any, argument: str, keep_sparse: bool = False) -> Numbers:
    """Numbers in two dimensions, without a copy where that is possible.

    With `keep_sparse`, a pandas frame with sparse columns becomes a CSR matrix.
    """
    if not isinstance(X, np.ndarray) and is_frame(X):
        return _from_frame(X, argument, keep_sparse)
    cells = as_array(X, argument)
    return Numbers(in_two_dimensions(cells, argument), _precision(X, cells))


def as_vector(values: Any, argument: str) -> np.ndarray:
    """Numbers of shape (n,) or (n, 1), as (n,)."""
    cells = as_table(values, argument).cells
    if cells.shape[1] != 1:
        advice = _ONE_TARGET if cells.shape[1] and argument != "sample_weight" else ""
        raise ValueError(
            f"{argument} must be a single column, but its shape is {cells.shape}{advice}"
        )
    return cells.columns[0] if isinstance(cells, ColumnList) else cells[:, 0]


def _precision(X: Any, cells: np.ndarray) -> Precision:
    """The precision of an `X` that is not a frame, and has been converted to `cells`."""
    precision = precision_of_type(cells.dtype)
    if cells is X or not cells.size:
        return precision
    if instance_of(X, "pandas", "Series"):
        return precision_of_type(X.dtype)
    if isinstance(X, list | tuple | np.ndarray):
        return coarser(precision, precision_of_rows(X))
    return precision


def _from_frame(frame: Any, argument: str, keep_sparse: bool) -> Numbers:
    if instance_of(frame, "pandas", "DataFrame"):
        return _from_pandas(frame, argument, keep_sparse)
    if is_arrow_table(frame):
        named = arrow_columns(frame)
    else:
        named = [(series.name, series) for series in frame.get_columns()]
    return as_columns(named, len(frame), argument)


def as_columns(named: Sequence[tuple[Any, Any]], n: int, argument: str) -> Numbers:
    """A table of these columns of n rows, which come with their names. Sparse ones stay so."""
    if not (n and named):
        return Numbers(np.empty((n, len(named))), EPS)
    types = [getattr(column, "dtype", None) for _, column in named]
    if any(map(_omits_zeros, types)):
        return Numbers(_as_sparse(named, n, argument), precision_of_columns(types))
    arrays = _as_arrays(named, argument)
    of_pandas = instance_of(named[0][1], "pandas", "Series")  # its short floats with gaps get wider
    precision = precision_of_columns(types if of_pandas else (each.dtype for each in arrays))
    return Numbers(_side_by_side(arrays), precision)


def _side_by_side(columns: list[np.ndarray]) -> np.ndarray | ColumnList:
    """Neighbours in a row-major array become a view of it, where a list would copy each."""
    first = columns[0]
    if not first.flags.contiguous and len(columns) > 1:
        shape, strides = (len(first), len(columns)), (first.strides[0], first.itemsize)
        view = np.lib.stride_tricks.as_strided(first, shape, strides, writeable=False)
        is_the_view = (
            column.base is first.base and _footprint(column) == _footprint(view[:, j])
            for j, column in enumerate(columns)
        )
        if all(is_the_view):
            return view
    return ColumnList(columns)


def _footprint(column: np.ndarray) -> tuple[Any, ...]:
    return column.ctypes.data, column.strides, column.dtype


def _as_arrays(named: Iterable[tuple[Any, Any]], argument: str) -> list[np.ndarray]:
    return [as_array(column, argument, f" in column {name!r}") for name, column in named]


def _from_pandas(frame: Any, argument: str, keep_sparse: bool) -> Numbers:
    if frame.empty:
        return Numbers(np.empty(frame.shape), EPS)
    dtypes = frame.dtypes.tolist()
    types = set(dtypes)
    precision = precision_of_columns(types if len(types) == 1 else dtypes)
    is_plain = all(isinstance(each, np.dtype) and each.kind in NUMERIC_KINDS for each in types)
    is_short = len(frame) < _SHORT_COLUMN
    if is_plain and len(types) == 1 and (is_short or _is_one_block(frame)):
        cells: Any = np.asarray(frame.to_numpy())
    elif is_plain and is_short:
        cells = np.asarray(frame.to_numpy(dtype=float))
    elif keep_sparse and any(map(_omits_zeros, types)):
        cells = _as_sparse(frame.items(), len(frame), argument)
    else:
        cells = ColumnList(_as_arrays(frame.items(), argument))
    return Numbers(cells, precision)


def _is_one_block(frame: Any) -> bool:
    """Whether the columns seem to be views of one array, which `to_numpy` need not copy."""
    first = frame.iloc[:, 0].to_numpy()
    last = frame.iloc[:, -1].to_numpy()
    return first.base is not None and first.base is last.base


def _omits_zeros(dtype: Any) -> bool:
    if not (instance_of(dtype, "pandas", "SparseDtype") and dtype.kind in NUMERIC_KINDS):
        return False
    fill = dtype.fill_value
    return np.isscalar(fill) and bool(fill == 0)  # pandas' NA is neither zero nor not


def _as_sparse(named: Iterable[tuple[Any, Any]], n: int, argument: str) -> Any:
    """A CSR matrix of all the columns, of which at most one is dense at a time."""
    import scipy.sparse

    rows, values = [], []
    for name, series in named:
        if _omits_zeros(series.dtype):
            rows.append(series.array.sp_index.indices)
            values.append(series.array.sp_values)
        else:
            (column,) = _as_arrays([(name, series)], argument)
            nonzero = np.flatnonzero(column)
            rows.append(nonzero)
            values.append(column[nonzero])
    data = np.concatenate(values, dtype=float)
    indices = np.concatenate(rows, dtype=np.int64)
    indptr = np.cumsum([0, *map(len, rows)], dtype=np.int64)
    return scipy.sparse.csc_matrix((data, indices, indptr), shape=(n, len(rows))).tocsr()
