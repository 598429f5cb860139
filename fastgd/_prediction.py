"""Fitted values and scores, for any kind of input."""

import functools
from typing import Any

import numpy as np

from fastgd._data import Data, Targets, as_data, as_targets, has_several_columns
from fastgd._data.checks import refuse_missing
from fastgd._data.coded_table import CodedTable
from fastgd._data.convert import ColumnList, Labels, Names
from fastgd._data.encoding import Encoding
from fastgd._data.in_memory import as_matrix, is_dask
from fastgd._data.names import select_by_name
from fastgd._data.queries import collected
from fastgd._data.statistics import Statistics
from fastgd._data.tables import check_width
from fastgd._kernels.losses import HALF_SQUARED

_BLOCK_CELLS = 2**16  # converted to float64 at a time, which stay in cache
# Separate columns are sliced one by one in Python, and need more rows to repay that.
_LEAST_ROWS, _LEAST_COLUMN_LIST_ROWS = 16, 4096
_EXACT_FIT = 1e-9  # relative to a constant target: ten times the default `tol`


def predict(X: Any, coef: np.ndarray, intercept: float | np.ndarray, encoding: Encoding) -> Any:
    """`X @ coef.T + intercept`: an array, or for Dask a lazy one."""
    (X,) = collected(select_by_name(X, encoding.names, "X"))
    if is_dask(X):
        from fastgd._data.distributed.partitions import map_rows, width_of

        check_width(width_of(X), encoding.table_width, "X")
        of_chunk = functools.partial(predict, coef=coef, intercept=intercept, encoding=encoding)
        return map_rows(X, of_chunk, len(coef) if coef.ndim == 2 else None)
    table = as_matrix(X, "X", encoding).cells
    check_width(table.shape[1], coef.shape[-1], "X")
    with np.errstate(invalid="ignore", over="ignore"):
        fitted = _product(table, coef.T)
        fitted += intercept
        if not np.isfinite(fitted.sum()):  # a bad cell spoils its row, so look only there
            row = int(np.isfinite(fitted).reshape(len(fitted), -1).all(axis=1).argmin())
            labels = Labels(names=encoding.feature_names)
            if isinstance(table, CodedTable):
                table, labels = table.numbers, labels.of_columns(table.places.tolist())
            refuse_missing(table[row : row + 1], "X", labels, row)
    return fitted


def _product(table: Any, coef: np.ndarray) -> np.ndarray:
    """`coef` is a vector, or has a column for each target."""
    if isinstance(table, CodedTable):
        fitted = _product(table.numbers, coef[table.places])
        table.add_level_terms(coef, fitted)
        return fitted
    if not isinstance(table, np.ndarray | ColumnList):
        return np.asarray(table @ coef)
    if len(coef) == 1:
        column = table[:] if coef.ndim == 2 else table[:][:, 0]
        return np.multiply(column, coef[0], dtype=float)
    if isinstance(table, np.ndarray) and table.dtype == coef.dtype and table.flags.forc:
        return table @ coef
    fitted = np.empty((table.shape[0], *coef.shape[1:]))
    least_rows = _LEAST_COLUMN_LIST_ROWS if isinstance(table, ColumnList) else _LEAST_ROWS
    rows = max(_BLOCK_CELLS // max(len(coef), 1), least_rows)
    for top in range(0, len(fitted), rows):
        fitted[top : top + rows] = table[top : top + rows].astype(float, copy=False) @ coef
    return fitted


def matching_data(
    X: Any,
    y: Any,
    sample_weight: Any,
    encoding: Encoding,
    n_threads: int | None = None,
    arguments: tuple[str, str] = ("X", "y"),
) -> Data:
    """Further data for a model with this `encoding`."""
    argument = arguments[0]
    if y is None:
        raise TypeError(f"{argument} needs its target, but that is None")
    X = select_by_name(X, encoding.names, argument)
    data = as_data(X, y, sample_weight, n_threads, arguments, encoding)
    check_width(data.d, encoding.d, argument)
    return data


def matching_targets(
    X: Any,
    y: Any,
    sample_weight: Any,
    encoding: Encoding,
    names: Names | None,
    count: int,
    n_threads: int | None = None,
    arguments: tuple[str, str] = ("X", "y"),
) -> Targets:
    """Further data for a model of so many targets, which have these `names` if any."""
    if not has_several_columns(y):
        raise ValueError(
            f"{arguments[1]} must have a column for each of the {count} targets. "
            "For one target alone, use its Result, such as result[0]"
        )
    X, y = map(select_by_name, (X, y), (encoding.names, names), arguments)
    targets = as_targets(X, y, sample_weight, n_threads, arguments, encoding)
    check_width(targets.features.d, encoding.d, arguments[0])
    check_width(targets.count, count, arguments[1])
    return targets


def r_squared(mean_squared_error: float, statistics: Statistics) -> float:
    """A constant target is explained wholly or not at all."""
    variance, mean = float(statistics.variance[-1]), float(statistics.mean[-1])
    if variance:
        return 1 - mean_squared_error / variance
    return (mean_squared_error <= (_EXACT_FIT * mean) ** 2) * 1.0


def r_squared_of_each(errors: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """`r_squared`, where each mean squared error has a target of its own."""
    varies = variance > 0
    with np.errstate(over="ignore"):  # a run may have diverged
        explained = 1 - errors / np.where(varies, variance, 1.0)
    return np.where(varies, explained, errors <= (_EXACT_FIT * mean) ** 2)


def mean_score(
    X: Any,
    y: Any,
    sample_weight: Any,
    coef: np.ndarray,
    intercept: np.ndarray,
    encoding: Encoding,
    names: Names | None,
) -> float:
    """The mean R² of several targets on this data."""
    targets = matching_targets(X, y, sample_weight, encoding, names, len(coef))
    errors, statistics = targets.mean_squared_errors(coef, intercept), targets.statistics()
    return float(r_squared_of_each(errors, statistics.mean, statistics.variance).mean())


def score(
    X: Any, y: Any, sample_weight: Any, coef: np.ndarray, intercept: float, encoding: Encoding
) -> float:
    """R² on this data."""
    data = matching_data(X, y, sample_weight, encoding)
    statistics = data.statistics()
    sums = data.gradient_pass(HALF_SQUARED)(np.append(coef, intercept))
    return r_squared(sums.twice_loss / statistics.weight, statistics)
