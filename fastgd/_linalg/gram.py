"""Factoring the Gram matrix of some data, and telling whether the factor can be trusted.

`mean` holds the means of the columns of `[X y]`, and `centre` what was taken from them.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from fastgd._linalg.factor import (
    TRUSTED_PIVOT,
    Factor,
    Resolution,
    cholesky,
    column_norms,
    pivoted_cholesky,
)
from fastgd._linalg.vectors import EPS, Operator, norm

# For a centre, a function from v to `G @ v` and `v @ G @ v`, worked out from the cells themselves.
GramProduct = Callable[[np.ndarray], Callable[[np.ndarray], tuple[np.ndarray, float]]]

# A column's errors, at worst and as a rule: a last bit or so of its offset, from the rounding of
# its cells, and some more of its length, from factoring it.
_WORST_OF_OFFSET, _WORST_OF_LENGTH = 2 * EPS, 32 * EPS
_USUAL_OF_OFFSET, _USUAL_OF_LENGTH = EPS / 2, 8 * EPS
_LEAST_MARGIN = 4  # of a Cholesky factor's weakest direction over the columns' errors
_SURELY_DEPENDENT = 1e6  # the largest condition at which one pass can confirm a dependence
_ABOVE_ERRORS = 100  # a trusted pivot is also so many times the cells' rounding errors
MOST_ROUGH_ERROR = 1 / 2  # relative; up to this, each Newton step at least halves the distance
MOST_ROUGH_CONDITION = 1e5  # beyond it, steps would gain too few digits
# Also about the chance that a direction with over `MOST_ROUGH_ERROR` hides from a random probe.
_MOST_PROBE_ERROR = 1e-3
_QR_PANEL = 32  # columns; LAPACK's usual block size


def triangle(rows: np.ndarray) -> np.ndarray:
    """At most as many rows as columns, with the same Gram matrix. May overwrite `rows`."""
    count, width = rows.shape
    if count <= width:
        return rows
    # The recursive form (Elmroth and Gustavson, 2000) is several times quicker on tall matrices.
    factored, _, _ = lapack.dgeqrt(min(width, _QR_PANEL), rows, overwrite_a=True)
    return np.triu(factored[:width])


def fewest_rows(rows: np.ndarray, d: int) -> np.ndarray:
    """At most d + 1 rows with the same products of X's d columns and any one target after them.

    It may overwrite `rows`.
    """
    if rows.shape[1] == d + 1:
        return triangle(rows)
    if len(rows) <= d + 1:
        return rows
    factored, reflectors, _ = lapack.dgeqrt(min(d, _QR_PANEL), rows[:, :d], overwrite_a=True)
    rotated, _ = lapack.dgemqrt(factored, reflectors, rows[:, d:], trans="T")
    fewer = np.zeros((d + 1, rows.shape[1]))
    fewer[:d, :d] = np.triu(factored[:d])
    fewer[:d, d:] = rotated[:d]
    fewer[d, d:] = column_norms(rotated[d:])  # X has no part in these, so only their length counts
    return fewer


def worst_errors(mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Of float64 columns of these lengths, once centred. Offsets add the cells' own rounding."""
    return _WORST_OF_OFFSET * np.abs(mean[:-1]) + _WORST_OF_LENGTH * len(scale) ** 0.5 * scale


def usual_errors(mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """What they are as a rule."""
    return _USUAL_OF_OFFSET * np.abs(mean[:-1]) + _USUAL_OF_LENGTH * scale


def remainder_resolution(mean: np.ndarray, scale: np.ndarray, centre: np.ndarray) -> Resolution:
    """For remainders worked out from the cells, which no factoring has touched.

    Without an intercept `scale` includes the offsets, whose errors are only those of rounding.
    """
    left_in = (mean - centre)[:-1]
    spread = np.sqrt((scale**2 - left_in**2).clip(0))
    usual = usual_errors(mean, scale)
    return Resolution(np.maximum(worst_errors(mean, spread), usual), usual)


def _relative(errors: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return errors / np.where(scale > 0, scale, np.inf)


def _resolution(scale: np.ndarray, mean: np.ndarray) -> tuple[float, float]:
    """The columns' largest relative error, and the condition at which it begins to matter."""
    relative_error = _relative(worst_errors(mean, scale), scale).max() or EPS
    return relative_error, (_LEAST_MARGIN * relative_error) ** -2


def factor_roughly(
    gram: np.ndarray, errors: np.ndarray, mean: np.ndarray, times: Operator, n_threads: int | None
) -> Factor | None:
    """A factor whose curvature is right to `MOST_ROUGH_ERROR` in every direction, or None.

    Entry i, j of `gram` may be off by `errors[i] * errors[j]`. Where equal cells make all err the
    same way, that bound is nearly reached. Where it is not enough, the factor is tried against
    `times`, which multiplies by the true matrix (Freivalds, 1977).
    """
    _, resolved_condition = _resolution(np.sqrt(gram.diagonal()), mean)
    factor = cholesky(gram, min(MOST_ROUGH_CONDITION, resolved_condition), n_threads)
    if factor is None:
        return None
    if norm(_relative(errors, factor.scale)) ** 2 * factor.condition <= MOST_ROUGH_ERROR:
        return factor
    probe = np.random.default_rng(0).standard_normal(factor.rank)
    echo = factor.half_solve(times(factor.back_solve(probe)))
    return factor if norm(echo - probe) <= _MOST_PROBE_ERROR else None


def factor_gram(
    gram: np.ndarray,
    mean: np.ndarray,
    centre: np.ndarray,
    gram_product: GramProduct,
    max_condition: float,
    n_threads: int | None,
    scale: np.ndarray | None = None,
) -> tuple[Factor, bool]:
    """A Cholesky factor of `gram`, which may include a ridge, and whether it is enough.

    If not, the factor holds only the columns that it can be trusted on. If `gram` is what is left
    of longer columns, `scale` has their lengths, to which its errors are relative.
    """
    if scale is None:
        scale = np.sqrt(gram.diagonal())
    relative_error, resolved_condition = _resolution(scale, mean)
    max_condition = min(max_condition, resolved_condition)
    if factor := cholesky(gram, max(max_condition, 1.0), n_threads, scale):
        return factor, True
    factor = pivoted_cholesky(gram, scale)
    is_short = factor.rank < len(factor.order)
    if is_short and factor.condition <= min(max_condition, _SURELY_DEPENDENT):
        noise = _noise_of_dependences(factor, mean, centre, gram_product)
        if noise is not None:
            factor.noise += relative_error + noise
            return factor, True
    least_pivot = max(TRUSTED_PIVOT, _ABOVE_ERRORS * relative_error)
    return factor.down_to(least_pivot), False


def _noise_of_dependences(
    factor: Factor, mean: np.ndarray, centre: np.ndarray, gram_product: GramProduct
) -> float | None:
    """The error that the Gram matrix left in their scaled shares. None if they are not exact.

    That matrix cannot tell dependent columns from those 1e-7 apart, but one pass can. It tries a
    random mixture of the null vectors, as in Freivalds's check (1977).
    """
    mixture = np.random.default_rng(0).uniform(1, 2, len(factor.order) - factor.rank)
    null = factor.null_vectors() @ mixture
    product, mean_square = gram_product(centre)(np.append(null, 0.0))
    explained = norm(factor.half_solve(product)) ** 2
    if centre.any():
        explained += product[-1] ** 2  # by the intercept
    errors = remainder_resolution(mean, factor.scale, centre).worst
    if not mean_square - explained <= norm(errors * null) ** 2:
        return None
    return float(np.abs(factor.solve(product) * factor.scale).max())
