"""Fitted values for any kind of input."""

import functools
from typing import Any

import numpy as np

from fastgd._data import Data, as_data
from fastgd._data.convert import ColumnList, Labels, Names
from fastgd._data.in_memory import as_matrix, is_dask
from fastgd._data.local import refuse_missing
from fastgd._data.names import select_by_name
from fastgd._data.queries import collected

_BLOCK_CELLS = 2**16  # cells converted to float64 at a time


def check_width(width: int, fitted: int, argument: str) -> None:
    if width != fitted:
        hint = " (a 1-D array is one column; write one row as [[...]])" if width == 1 else ""
        raise ValueError(f"{argument} has {width} columns but the model has {fitted}{hint}")


def predict(X: Any, coef: np.ndarray, intercept: float, names: Names | None) -> Any:
    """`X @ coef + intercept`: an array, or for Dask a lazy one."""
    (X,) = collected(select_by_name(X, names, "X"))
    if is_dask(X):
        from fastgd._data.distributed.partitions import map_rows, width_of

        check_width(width_of(X), len(coef), "X")
        return map_rows(X, functools.partial(predict, coef=coef, intercept=intercept, names=names))
    table = as_matrix(X, "X").cells
    check_width(table.shape[1], len(coef), "X")
    with np.errstate(invalid="ignore", over="ignore"):
        fitted = _product(table, coef)
        fitted += intercept
        if not np.isfinite(fitted.sum()):  # a bad cell spoils its row, so look only there
            row = int(np.isfinite(fitted).argmin())
            refuse_missing(table[row : row + 1], "X", Labels(names=names), row)
    return fitted


def _product(table: Any, coef: np.ndarray) -> np.ndarray:
    if not isinstance(table, np.ndarray | ColumnList):
        return np.asarray(table @ coef)
    if len(coef) == 1:
        return np.multiply(table[:][:, 0], coef[0], dtype=float)
    if isinstance(table, np.ndarray) and table.dtype == coef.dtype and table.flags.forc:
        return table @ coef
    fitted = np.empty(table.shape[0])
    rows = max(_BLOCK_CELLS // len(coef), 4096 if isinstance(table, ColumnList) else 16)
    for top in range(0, len(fitted), rows):
        fitted[top : top + rows] = table[top : top + rows].astype(float, copy=False) @ coef
    return fitted


def matching_data(
    X: Any, y: Any, sample_weight: Any, names: Names | None, d: int, **options: Any
) -> Data:
    """Further data for a model of `d` columns, which have these `names` if any."""
    argument = options.get("arguments", "X")[0]
    if y is None:
        raise TypeError(f"{argument} needs its target, but that is None")
    data = as_data(select_by_name(X, names, argument), y, sample_weight, **options)
    check_width(data.d, d, argument)
    return data


def mean_squared_error(
    X: Any, y: Any, sample_weight: Any, coef: np.ndarray, intercept: float, names: Names | None
) -> tuple[float, float, float]:
    """The weighted mean squared residual, and the variance and mean of y."""
    data = matching_data(X, y, sample_weight, names, len(coef))
    statistics, weights = data.statistics(), data.zeros()
    weights[: data.d], weights[data.d] = coef, intercept
    error = data.gradient_pass(None, None, repeated=False)(weights)[data.d + 1] / statistics.weight
    return float(error), float(statistics.variance[-1]), float(statistics.mean[-1])
