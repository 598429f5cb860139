"""Which factor inverts a data set's Hessian, and which of its columns count as dependent."""

import numpy as np

from fastgd._cost_model import factors_by_columns
from fastgd._data import Data
from fastgd._data.compression import by_qr
from fastgd._data.data import Block
from fastgd._data.dense import Dense
from fastgd._data.rough import rough_covariance
from fastgd._interrupts import holding_interrupts
from fastgd._kernels.losses import HALF_SQUARED
from fastgd._linalg import row_space
from fastgd._linalg.factor import Factor, Resolution, column_norms, pivoted_qr, with_ridge
from fastgd._linalg.gram import factor_gram, factor_roughly, worst_errors
from fastgd._linalg.row_space import RowSpace
from fastgd._linalg.vectors import EPS, norm
from fastgd._objective.remainders import completed

# Beyond these, Cholesky keeps under four digits, and is too poor even as a preconditioner.
# Sparse sums are the less accurate.
MAX_CONDITION, MAX_SPARSE_CONDITION = 1e12, 1e10
_MOST_WIDE_COLUMNS = 1000  # whose Gram matrix is quick to factor, where that of the rows fails
# The errors of narrow cells, in machine epsilons: if they were computed, and if only rounded.
_COMPUTED_CELL_ERROR, _ROUNDED_CELL_ERROR = 4.0, 0.5
_NEGLIGIBLE = 1e-6  # of the variance of y: a larger gain counts, even if rounding could explain it
_CHANCE = 1e-6  # of taking rounding noise for a direction that explains y


def centre_of(data: Data, fit_intercept: bool) -> np.ndarray:
    """The column means; zeros if no intercept can take them up."""
    return data.column_means() if fit_intercept else np.zeros(data.d + 1)


def gram_of(data: Data, fit_intercept: bool) -> np.ndarray:
    """The Gram matrix of the columns about `centre_of`, as a weighted mean over the rows."""
    statistics = data.statistics(with_covariance=True)
    assert statistics.covariance is not None
    return _about_centre(statistics.covariance, statistics.mean, fit_intercept)


def _about_centre(covariance: np.ndarray, mean: np.ndarray, fit_intercept: bool) -> np.ndarray:
    of_columns, mean = covariance[:-1, :-1], mean[:-1]
    return of_columns if fit_intercept else of_columns + np.outer(mean, mean)


def invert_roughly(
    data: Data, centre: np.ndarray, fit_intercept: bool, ridge: float
) -> Factor | None:
    """As `invert`, by `rough_covariance`. None without that, or if its errors could matter."""
    covariance = rough_covariance(data)
    if covariance is None:
        return None
    mean = data.statistics().mean
    gram = with_ridge(_about_centre(covariance.matrix, mean, fit_intercept), ridge)

    def times(coef: np.ndarray) -> np.ndarray:
        return data.gram_product(centre)(np.append(coef, 0.0)).gradient[:-1] + ridge * coef

    factor = factor_roughly(gram, covariance.errors[:-1], mean, times, data.n_threads)
    return factor if factor and is_resolved_by_cells(data, factor) else None


def rows_of(data: Data, fit_intercept: bool) -> np.ndarray:
    """New rows whose Gram matrix is `gram_of`, and which keep the digits that it loses."""
    rows = by_qr(data).rows[:, :-1]
    if not fit_intercept:
        return np.vstack([data.statistics().mean[:-1], rows])
    return rows if data.compression is None else rows.copy()


def invert(data: Data, centre: np.ndarray, fit_intercept: bool, ridge: float) -> Factor | RowSpace:
    """Inverts `gram_of` plus the ridge."""
    if factors_by_columns(data):
        return factor_columns(data, centre, fit_intercept, ridge)
    if space := _by_rows(data, fit_intercept, ridge):
        return space
    if data.d <= _MOST_WIDE_COLUMNS:
        return factor_columns(data, centre, fit_intercept, ridge)
    rows = rows_of(data, fit_intercept)
    if ridge and len(rows):
        return row_space.by_orthogonal_basis(rows, ridge, data.n_threads)
    errors = worst_errors(data.statistics().mean, column_norms(rows))
    return _at_precision(data, centre, fit_intercept, pivoted_qr(rows, Resolution(errors, errors)))


def factor_columns(data: Data, centre: np.ndarray, fit_intercept: bool, ridge: float) -> Factor:
    gram = with_ridge(gram_of(data, fit_intercept), ridge)
    max_condition = MAX_SPARSE_CONDITION if data.is_sparse else MAX_CONDITION
    mean = data.statistics().mean
    factor, is_enough = factor_gram(
        gram, mean, centre, data.gram_product, max_condition, data.n_threads
    )
    if not is_enough:
        factor = completed(data, factor, centre, ridge)
    return _at_precision(data, centre, fit_intercept, factor)


def _by_rows(data: Data, fit_intercept: bool, ridge: float) -> RowSpace | None:
    rows = rows_of(data, fit_intercept)
    if not len(rows):
        return None
    transposed = Dense(rows.T, np.zeros(data.d), None, data.labels, data.n_threads)
    errors = worst_errors(data.statistics().mean, column_norms(rows))
    of_cells = _ROUNDED_CELL_ERROR * data.cell_errors() * (data.precision > EPS)
    return row_space.by_gram(
        rows, transposed.gram_matrix(), ridge, errors, of_cells, data.n_threads
    )


def is_resolved_by_cells(
    data: Data, factor: Factor, columns: np.ndarray | slice = slice(None)
) -> bool:
    """Whether all its directions stand above the rounding of cells narrower than float64.

    It is a factor of these `columns`.
    """
    if data.coarsest_precision <= EPS or not factor.rank:
        return True
    errors = _COMPUTED_CELL_ERROR * data.cell_errors()[columns]
    relative = errors[factor.order] / factor.scale[factor.order]
    return bool(relative.max() ** 2 * factor.condition < 1)


def _at_precision(data: Data, centre: np.ndarray, fit_intercept: bool, factor: Factor) -> Factor:
    """Without the directions that lie within the rounding of cells narrower than float64.

    Such cells may also be exact, as whole numbers are. So a direction that explains y stays.
    """
    if is_resolved_by_cells(data, factor):
        return factor
    statistics, cell_error = data.statistics(), data.cell_errors()
    for multiple in _COMPUTED_CELL_ERROR, _ROUNDED_CELL_ERROR:
        errors = worst_errors(statistics.mean, factor.scale) + multiple * cell_error
        coarse = pivoted_qr(factor.rows(), Resolution(errors, errors))
        if coarse.rank >= factor.rank:
            break
        if not _explains_more(data, centre, fit_intercept, factor, coarse, errors):
            return coarse
    return factor


def _explains_more(
    data: Data,
    centre: np.ndarray,
    fit_intercept: bool,
    fine: Factor,
    coarse: Factor,
    errors: np.ndarray,
) -> bool:
    """Whether `fine` fits y better than rounding accounts for, and than chance does (an F-test)."""
    with holding_interrupts():
        from scipy.special import fdtri

    statistics = data.statistics()
    gradient_pass = data.gradient_pass(HALF_SQUARED, centre)
    weights = np.zeros(len(centre))
    weights[-1] = statistics.mean[-1] * fit_intercept
    weights[:-1] = -coarse.solve(gradient_pass(weights).gradient) / statistics.weight
    means = gradient_pass(weights).divided_by(statistics.weight)

    gain = norm(fine.half_solve(means.gradient)) ** 2
    unexplained = means.twice_loss - gain
    extra = fine.rank - coarse.rank  # the two degrees of freedom
    spare = _effective_rows(data) - fine.rank - fit_intercept
    of_rounding = min(norm(errors * weights[:-1]) ** 2, _NEGLIGIBLE * statistics.variance[-1])
    if spare < 1 or gain <= of_rounding:
        return False
    return bool(gain / extra > fdtri(extra, spare, 1 - _CHANCE) * unexplained / spare)


def _effective_rows(data: Data) -> float:
    """The effective sample size (Kish, 1965)."""
    if not data.is_weighted:
        return data.n
    total = data.statistics().weight

    def squares(block: Block) -> float:
        return norm(block.weight / total) ** 2

    return 1 / data.map_reduce(squares, np.add)
