"""A row as a list of *entries*, each a column and a value, for the layouts that leave out zeros."""

from typing import Any

import numpy as np

from fastgd._kernels.jit import by_class, kernel, subroutine
from fastgd._kernels.layouts import CSR, Coded, CodedRows, ColumnMajor, RowMajor
from fastgd._kernels.simd import line, prefetch

_ENTRIES_PER_LINE = 8  # float64 values in a cache line


def _stored_range(X: CSR, row: int) -> tuple[int, int]:
    return X.starts[row], X.starts[row + 1]


def _coded_range(X: Coded, row: int) -> tuple[int, int]:
    return 0, len(X.places) + len(X.firsts)


def _stored_entry(X: CSR, row: int, entry: int) -> tuple[int, float]:
    return X.columns[entry], X.values[entry]


@subroutine
def level_entry(X: Coded, row: int, category: int) -> tuple[np.uint64, float]:
    """A level without a column gives a zero in that of another."""
    code: Any = np.int64(X.codes[np.uint64(category), np.uint64(row)])
    return np.uint64(X.firsts[np.uint64(category)] + max(code, 1) - 1), np.float64(min(code, 1))


def _coded_entry(X: Coded, row: int, entry: int) -> tuple[np.uint64, float]:
    """The numbers come first."""
    if entry >= len(X.places):
        return level_entry(X, row, entry - len(X.places))
    j = np.uint64(entry)  # which needs no test of its sign
    return np.uint64(X.places[j]), _cell(X.numbers, row, entry) - X.centre[j]


def _in_row(X: RowMajor, row: int, j: int) -> float:
    return line(X.cells, row)[j]


def _in_column(X: ColumnMajor, row: int, j: int) -> float:
    return line(X, j)[row]


def _prefetch_stored(X: CSR, soon: int, later: int) -> None:
    """A row's entries can be asked for only once its start has arrived."""
    prefetch(X.starts, later)
    for entry in range(X.starts[soon], X.starts[soon + 1], _ENTRIES_PER_LINE):
        prefetch(X.values, entry)
        prefetch(X.columns, entry)


def _prefetch_coded(X: CodedRows, soon: int, later: int) -> None:
    prefetch(X.codes.T, later)
    for j in range(0, len(X.places) + _ENTRIES_PER_LINE - 1, _ENTRIES_PER_LINE):
        prefetch(line(X.numbers.cells, later), j)


_cell = by_class({RowMajor: _in_row, ColumnMajor: _in_column})

# (X, row): its first entry, and the one after its last.
entry_range = by_class({CSR: _stored_range, Coded: _coded_range, CodedRows: _coded_range})
# (X, row, entry): the column and the value.
entry_at = by_class({CSR: _stored_entry, Coded: _coded_entry, CodedRows: _coded_entry})
# (X, soon, later): ask for these rows.
prefetch_rows = by_class({CSR: _prefetch_stored, CodedRows: _prefetch_coded})


@kernel
def write_rows(X: Coded, top: int, order: np.ndarray, out: CSR) -> None:
    """From row `top` on, without zeros. In this `order`, the entries have rising columns."""
    count = 0
    for i in range(len(out.starts) - 1):
        for k in range(len(order)):
            column, value = entry_at(X, top + i, order[k])
            out.columns[np.uint64(count)], out.values[np.uint64(count)] = column, value
            count += value != 0
        out.starts[i + 1] = count
