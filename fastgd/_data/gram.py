"""The Hessian of the squared loss: its product with a vector, and factors checked on the data."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
from scipy.linalg import blas

from fastgd._data.data import BLOCK_CELLS, Block, Data, shift_columns
from fastgd._data.statistics import Statistics, triangle
from fastgd._linalg.factor import (
    TRUSTED_PIVOT,
    Factor,
    Resolution,
    cholesky,
    column_norms,
    pivoted_cholesky,
    pivoted_qr,
)
from fastgd._linalg.vectors import EPS, norm

# A column's errors: from the rounding of cells with an offset, and from factoring it.
_WORST_OF_OFFSET, _WORST_OF_LENGTH = 2 * EPS, 32 * EPS
_USUAL_OF_OFFSET, _USUAL_OF_LENGTH = EPS / 2, 8 * EPS
_LEAST_MARGIN = 4  # of a Cholesky factor's weakest direction over the columns' errors
_SURELY_DEPENDENT = 1e6  # the largest condition at which one pass can confirm a dependence
_ABOVE_ERRORS = 100  # a trusted pivot is also so many times the cells' rounding errors
_SWAMPING_BITS = 70  # fitted values this far above y leave no trace of it in a residual


def resolution(statistics: Statistics, scale: np.ndarray) -> Resolution:
    """Of float64 columns of these lengths, once centred. Offsets add the cells' own rounding."""
    offset = np.abs(statistics.mean[:-1])
    worst = _WORST_OF_OFFSET * offset + _WORST_OF_LENGTH * len(scale) ** 0.5 * scale
    return Resolution(worst, _USUAL_OF_OFFSET * offset + _USUAL_OF_LENGTH * scale)


def _remainder_resolution(
    statistics: Statistics, scale: np.ndarray, centre: np.ndarray
) -> Resolution:
    """For remainders worked out from the cells, which no factoring has touched.

    Without an intercept `scale` includes the offsets, whose errors are only those of rounding.
    """
    left_in = statistics.mean[:-1] - centre[: len(scale)]
    spread = np.sqrt((scale**2 - left_in**2).clip(0))
    usual = resolution(statistics, scale).usual
    return Resolution(np.maximum(resolution(statistics, spread).worst, usual), usual)


def cell_errors(data: Data) -> np.ndarray:
    """For each column, a last bit of a typical cell in the type that it came in."""
    statistics = data.statistics()
    return data.precision * np.sqrt(statistics.variance + statistics.mean**2)[:-1]


def hessian_product(data: Data, centre: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A function from d + 1 weights to the mean sums of a sweep as if y were zero."""
    statistics = data.statistics()
    sweeper, weights = data.gradient_pass(centre, None, repeated=False), data.zeros()
    spread = np.sqrt(statistics.variance + (statistics.mean - centre[: data.d + 1]) ** 2)
    spread[-1] = 1
    target = abs(statistics.mean[-1]) + statistics.variance[-1] ** 0.5

    def product(vector: np.ndarray) -> np.ndarray:
        # Weights so large that y is lost in rounding need no kernel of their own.
        scaled = np.multiply(vector, spread, weights[: data.d + 1])
        size = max(scaled.max(), -scaled.min())
        if not size:
            return np.zeros(data.d + 2)
        factor = 2.0 ** np.ceil(np.log2(target / size) + _SWAMPING_BITS) if target else 1.0
        np.multiply(vector, factor, weights[: data.d + 1])
        sums = sweeper(weights)[: data.d + 2] / (statistics.weight * factor)
        sums[-1] /= factor
        return sums

    return product


def factor_by_cholesky(
    data: Data, gram: np.ndarray, centre: np.ndarray, max_condition: float
) -> tuple[Factor, bool]:
    """Factor `gram`, the mean products of `X - centre` plus any ridge, and say if that is enough.

    If not, the factor holds only the columns that it can be trusted on, for `completed`.
    """
    scale = np.sqrt(gram.diagonal())
    errors = resolution(data.statistics(), scale).worst
    relative_error = (errors / np.where(scale > 0, scale, np.inf)).max() or EPS
    max_condition = min(max_condition, (_LEAST_MARGIN * relative_error) ** -2)
    if factor := cholesky(gram, max(max_condition, 1.0)):
        return factor, True
    factor = pivoted_cholesky(gram)
    is_short = factor.rank < len(factor.order)
    if is_short and factor.condition <= min(max_condition, _SURELY_DEPENDENT):
        factor.noise += relative_error
        if _is_truly_dependent(data, factor, centre):
            return factor, True
    least_pivot = max(TRUSTED_PIVOT, _ABOVE_ERRORS * relative_error)
    return factor.down_to(least_pivot), False


def _is_truly_dependent(data: Data, factor: Factor, centre: np.ndarray) -> bool:
    """Products cannot tell dependent columns from those 1e-7 apart, but one sweep can."""
    mixture = np.random.default_rng(0).uniform(1, 2, len(factor.order) - factor.rank)
    null = np.append(factor.null_vectors() @ mixture, 0.0)
    *_, offset, square = sums = hessian_product(data, centre)(null)
    explained = norm(factor.half_solve(sums)) ** 2 + (offset**2 if centre.any() else 0)
    errors = _remainder_resolution(data.statistics(), factor.scale, centre).worst
    return bool(square - explained <= norm(errors * null[:-1]) ** 2)


def completed(data: Data, factor: Factor, centre: np.ndarray, ridge: float) -> Factor:
    """Complete a factor of the trusted columns by QR of what they leave of the others.

    This is block Gram-Schmidt with a second round, in two passes. The remainders come from the
    cells themselves, so their errors do not grow with the number of rows, as those of QR do.
    """
    statistics, trusted, doubtful = (
        data.statistics(),
        factor.independent,
        factor.order[factor.rank :],
    )
    if not len(doubtful):
        return factor
    null, scale, centre = factor.null_vectors(), factor.scale[trusted, None], centre[: data.d]
    width = len(doubtful) if data.is_sparse else data.d
    block_rows = max(BLOCK_CELLS // width, 4 * width)
    if factor.rank:
        task = functools.partial(_overlaps, null, centre)
        overlaps = data.map_reduce(task, np.add, block_rows) / statistics.weight + ridge * null
        correction = scipy.linalg.cho_solve((factor.square, False), overlaps[trusted] / scale)
        null[trusted] -= correction / scale

    task = functools.partial(_triangle_of_remainders, null, centre)
    rows = data.map_reduce(task, lambda a, b: triangle(np.vstack([a, b])), block_rows)
    rows = scipy.linalg.qr(rows, mode="r")[0][int(centre.any()) :, 1:] / statistics.weight**0.5
    if ridge:
        rows = np.vstack([rows, ridge**0.5 * null])
    of_columns = _remainder_resolution(statistics, factor.scale, centre)
    errors = [column_norms(each[:, None] * null) for each in of_columns]
    corner = pivoted_qr(rows, Resolution(*errors))

    order = np.append(corner.order, np.flatnonzero(corner.scale == 0))
    rank = factor.rank
    upper = np.zeros((rank + corner.rank, len(factor.order)), order="F")
    upper[:rank, :rank] = factor.square
    upper[:rank, rank:] = blas.dtrmm(-1.0, factor.square, (null[trusted] * scale)[:, order])
    upper[rank:, rank:] = corner.rows()[:, order]
    whole = Factor(upper, np.append(trusted, doubtful[order]), factor.scale)
    relative = of_columns.usual[whole.order] / factor.scale[whole.order]
    whole.noise = relative.max() * whole.condition**0.5
    return whole


def _centred(block: Block, centre: np.ndarray) -> tuple[Any, np.ndarray]:
    """The cells, centred in the columns that are mostly stored, and the rest of the centre."""
    if isinstance(block.X, np.ndarray):
        return block.X - centre, np.zeros(len(centre))
    is_full = 2 * np.bincount(block.X.indices, minlength=len(centre)) > len(block.y)
    full = np.flatnonzero(is_full)
    return shift_columns(block.X, full, centre[full]), centre * ~is_full


def _overlaps(null: np.ndarray, centre: np.ndarray, block: Block) -> np.ndarray:
    """The products of the columns with the remainders."""
    cells, centre = _centred(block, centre)
    weighted = (cells @ null - centre @ null) * block.weight[:, None]
    return cells.T @ weighted - np.outer(centre, weighted.sum(axis=0))


def _triangle_of_remainders(null: np.ndarray, centre: np.ndarray, block: Block) -> np.ndarray:
    """A first column of ones takes up the rounding error of the centre."""
    cells, centre = _centred(block, centre)
    rows = np.column_stack([np.ones(len(block.y)), cells @ null - centre @ null])
    rows *= np.sqrt(block.weight)[:, None]
    return triangle(rows)
