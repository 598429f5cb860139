"""Inverting the Hessian of data with a category of many levels, from its cross-tabs."""

import functools
from collections.abc import Callable

import numpy as np

from fastgd._data import Data
from fastgd._data.data import Sums
from fastgd._data.statistics import CrossTabs
from fastgd._linalg.factor import Factor, with_ridge
from fastgd._linalg.gram import factor_gram
from fastgd._linalg.schur import Elimination, SchurFactor
from fastgd._linalg.vectors import inner
from fastgd._objective.factoring import MAX_SPARSE_CONDITION, centre_of, is_resolved_by_cells
from fastgd._objective.remainders import completed


def invert_by_levels(data: Data, fit_intercept: bool, ridge: float) -> SchurFactor | None:
    """As `factoring.invert`. None if columns are dependent within the rounding of narrow cells."""
    statistics = data.statistics()
    tabs = data.cross_tabs(data.offsets() if fit_intercept else np.zeros(data.d + 1))
    columns, by_level = tabs.columns[:-1], tabs.by_level[:-1]
    gram = tabs.gram[:-1, :-1] / statistics.weight
    if fit_intercept:
        data.target_covariance = _target_covariance(data, tabs)
        is_constant = statistics.variance[columns] == 0
        gram[is_constant] = gram[:, is_constant] = by_level[is_constant] = 0
    gram = with_ridge(gram, ridge)
    elimination = Elimination(
        data.widest_span,
        columns,
        by_level,
        tabs.level_weights,
        ridge,
        fit_intercept,
        data.n_threads,
    )

    # The complement is a difference, and so its errors are relative to the columns' whole lengths.
    scale = np.sqrt(gram.diagonal())
    rest = Factor(np.empty((0, 0)), columns[:0], scale)
    if scale.any():
        centre = centre_of(data, fit_intercept)
        rest, is_enough = factor_gram(
            elimination.complement(gram),
            statistics.mean[tabs.columns],
            centre[tabs.columns],
            lambda _: functools.partial(_product_within, elimination, data.gram_product(centre)),
            MAX_SPARSE_CONDITION,
            data.n_threads,
            scale,
        )
        if not is_enough:
            rest = completed(data, rest, centre, ridge, elimination)
    return SchurFactor(elimination, rest) if is_resolved_by_cells(data, rest, columns) else None


def _target_covariance(data: Data, tabs: CrossTabs) -> np.ndarray:
    """From cross-tabs about the `offsets`."""
    statistics, span = data.statistics(), data.widest_span
    products = np.empty(data.d + 1)
    products[tabs.columns], products[span.start : span.stop] = tabs.gram[-1], tabs.by_level[-1, 1:]
    means = (statistics.mean - data.offsets()) + statistics.mean_error
    return ((products / statistics.weight - means * means[-1]) * (statistics.variance > 0))[:-1]


def _product_within(
    elimination: Elimination, gram_product: Callable[[np.ndarray], Sums], weights: np.ndarray
) -> Sums:
    """As `Data.gram_product`, for what the levels leave of the other columns."""
    product, mean_square = gram_product(np.append(elimination.back(0.0, weights[:-1]), 0.0))
    half, left = elimination.forward(product)
    return Sums(np.append(left, product[-1]), mean_square - inner(half, half))
