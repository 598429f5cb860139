"""The forms in which kernels receive data. Each combination of types is compiled once."""

from typing import Any, NamedTuple

import numpy as np

from fastgd._kernels.losses import Loss


def constant(number: int) -> np.ndarray:
    """A compile-time constant: kernels read it as the length of `.shape`.

    A tuple would do, but `prange` cannot take one inside a NamedTuple.
    """
    return np.empty((0,) * number)


OFF, ON = constant(0), constant(1)  # kernels ask for `.ndim`


class RowMajor(NamedTuple):
    """A table whose rows are contiguous: C order."""

    cells: np.ndarray
    group: np.ndarray  # constant(rows handled at once)
    prefetching: np.ndarray = ON  # a table in the cache is read faster without


class ColumnMajor(NamedTuple):
    """A table whose columns are contiguous, wherever they lie: Fortran order and data frames."""

    addresses: np.ndarray
    sample: np.ndarray  # gives the cells' type
    strip: np.ndarray  # constant(vectors of rows handled at once)
    prefetching: np.ndarray = ON
    rows_ahead: int = 0  # that are prefetched


class NarrowRowMajor(NamedTuple):
    """C order with the width fixed at compile time, so that all sums stay in registers."""

    cells: np.ndarray  # flat
    width: np.ndarray  # constant(d)


class NarrowColumnMajor(NamedTuple):
    """`ColumnMajor` with the width fixed at compile time."""

    addresses: np.ndarray
    sample: np.ndarray
    width: np.ndarray  # constant(d)
    prefetching: np.ndarray
    rows_ahead: int


class CSR(NamedTuple):
    """A checked CSR matrix without duplicate entries."""

    values: np.ndarray
    columns: np.ndarray
    starts: np.ndarray


class WithLevels(NamedTuple):
    """A dense table, and after it some 0/1 columns that are worked out as they are read."""

    numbers: RowMajor | ColumnMajor
    width: int  # of those
    codes: np.ndarray  # as in `Coded`
    levels: np.ndarray  # a row for each 0/1 column: its category and its code


class Coded(NamedTuple):
    """A one-hot table, as its numeric columns and a code for each row of each category.

    Code 1 stands for a 1 in the category's first column, and so on. Code 0 has no column.
    """

    numbers: Any  # `RowMajor` or `ColumnMajor`; for a single run's pass, also `WithLevels`
    places: np.ndarray  # of the numeric columns in the one-hot table
    centre: np.ndarray  # of those. That of the levels is in `Samples`.
    codes: np.ndarray  # a row for each category
    firsts: np.ndarray  # the first column of each category


class CodedRows(Coded):
    """For mini-batches, with each row in one piece: `RowMajor` numbers, and codes in F order."""


class Staircase(NamedTuple):
    """Compressed rows for a cohort: mostly a triangle, whose zeros need not be multiplied."""

    cells: np.ndarray  # whole blocks of rows, with a last column for the intercept
    firsts: np.ndarray  # for each block, the first column that is not zero


Layout = Any  # one of the above


class Samples(NamedTuple):
    """What a pass reads of the data besides X."""

    y: np.ndarray
    sample_weight: np.ndarray | None
    centre: np.ndarray | None  # subtracted from each row before multiplying; padded
    order: Any  # None, or for mini-batches an array: which row stands at each position
    n: int
    d: int


class Source(NamedTuple):
    """All that a gradient pass needs besides the weights."""

    X: Layout
    samples: Samples
    loss: Loss
