"""Triangular factors of the covariance of X: Cholesky where that is safe, otherwise QR."""

import functools
from collections.abc import Callable

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from fastgd._inputs.data import Data
from fastgd._inputs.summary import EPS, Summary
from fastgd._kernels.algebra import factor_in_place

_THREADS_PAY_FROM = 1400
_SURELY_DEPENDENT = 1e6  # the largest condition at which Cholesky may leave columns out


class Factor:
    """`H = R.T @ R`, for a matrix H of d columns that need not have full rank.

    With each column divided by its `scale`, `R[:, order]` is the upper triangle of `upper`.
    The columns after the first `rank` depend on those before; those not in `order` are zero.
    """

    def __init__(self, upper: np.ndarray, order: np.ndarray, scale: np.ndarray) -> None:
        self.upper, self.order, self.scale, self.rank = upper, order, scale, len(upper)
        self._square = np.asfortranarray(upper[:, : self.rank])
        self._independent = order[: self.rank]
        self._independent_scale = scale[self._independent]
        reciprocal = lapack.dpocon(self._square, 1.0)[0] if self.rank else 1.0
        self.condition = 1 / max(reciprocal, 1e-300)  # of the scaled, independent part of H
        self.noise = EPS * self.condition  # of the dependences; QR sets a lower one

    def half_solve(self, gradient: np.ndarray) -> np.ndarray:
        """`R.T \\ gradient`: its length is how far the fitted values are from their best."""
        scaled = gradient[self._independent] / self._independent_scale
        return lapack.dtrtrs(self._square, scaled, trans=1)[0] if self.rank else scaled

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        """The shortest `step` with `H @ step = gradient`."""
        step = np.zeros(len(self.scale))
        if self.rank:
            scaled = lapack.dtrtrs(self._square, self.half_solve(gradient))[0]
            step[self._independent] = scaled / self._independent_scale
        return self.shortest(step) if self.rank < len(self.order) else step

    def rows(self) -> np.ndarray:
        """R itself."""
        rows = np.zeros((self.rank, len(self.scale)))
        rows[:, self.order] = np.triu(self.upper) * self.scale[self.order]
        return rows

    @functools.cached_property
    def dependence(self) -> np.ndarray:
        """Each dependent column in terms of the independent ones, all scaled."""
        return scipy.linalg.solve_triangular(self._square, self.upper[:, self.rank :])

    def shortest(self, coef: np.ndarray) -> np.ndarray:
        """The shortest coefficients with the same fitted values."""
        result = np.zeros(len(coef))
        result[self.order] = coef[self.order]
        if self.rank < len(self.order):
            columns, constraints, basis, triangle = self._row_space
            if len(constraints):
                levels = constraints @ coef[columns]
                result[columns] = basis @ lapack.dtrtrs(triangle, levels, trans=1)[0]
        return result

    @functools.cached_property
    def _row_space(self) -> tuple[np.ndarray, ...]:
        # Left in, rounding noise would tie a column in tiny units to every dependence.
        floor = min(16 * self.noise, 1e-6) * np.abs(self.dependence).max(axis=0)
        ties = np.where(np.abs(self.dependence) > floor, self.dependence, 0.0)
        tied = np.flatnonzero(ties.any(axis=1))
        columns = np.concatenate([self._independent[tied], self.order[self.rank :]])
        constraints = np.hstack([np.eye(len(tied)), ties[tied]]) * self.scale[columns]
        by_size = np.argsort(-self.scale[columns], kind="stable")  # so QR keeps the small ones
        columns, constraints = columns[by_size], constraints[:, by_size]
        basis, triangle, pivots = scipy.linalg.qr(constraints.T, mode="economic", pivoting=True)
        return columns, constraints[pivots], basis, triangle


def _resolution(summary: Summary, scale: np.ndarray) -> np.ndarray:
    """For each column, the size of the errors in its cells and in a factorisation of them."""
    return EPS * (2 * np.abs(summary.mean[:-1]) + 32 * len(scale) ** 0.5 * scale)


def hessian_product(data: Data, centre: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A function from d + 1 weights to the mean sums of a sweep as if y were zero."""
    summary = data.summary()
    sweeper, weights = data.sweeper(centre, None, repeated=False), data.zeros()
    spread = np.append(
        np.sqrt(summary.variance[:-1] + (summary.mean - centre[: data.d + 1])[:-1] ** 2), 1
    )
    target = abs(summary.mean[-1]) + summary.variance[-1] ** 0.5

    def product(vector: np.ndarray) -> np.ndarray:
        # Weights so large that y is lost in rounding need no kernel of their own.
        size = np.abs(vector * spread).max()
        factor = 2.0 ** np.ceil(np.log2(target / size) + 70) if target and size else 1.0
        weights[: data.d + 1] = vector * factor
        sums = sweeper(weights)[: data.d + 2] / (summary.weight * factor)
        sums[-1] /= factor
        return sums

    return product


def factor_lower(matrix: np.ndarray) -> bool:
    """Cholesky, in the lower triangle of a C-order matrix. False if it is not positive definite."""
    if len(matrix) <= _THREADS_PAY_FROM:
        return factor_in_place(matrix)
    return not lapack.dpotrf(matrix.T, overwrite_a=True, clean=False)[1]


def solve_lower(lower: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Solve with the result of `factor_lower`."""
    return lapack.dtrtrs(lower.T, lapack.dtrtrs(lower.T, vector, trans=1)[0])[0]


def cholesky(
    data: Data, hessian: np.ndarray, centre: np.ndarray, max_condition: float
) -> Factor | None:
    """Factor the products of `X - centre`, plus any ridge. None if that loses too much."""
    scale = np.sqrt(hessian.diagonal())
    if scale.all():
        used, used_scale = np.arange(len(scale)), scale
    else:
        used = np.flatnonzero(scale)
        if not len(used):
            return Factor(np.empty((0, 0)), used, scale)
        hessian, used_scale = hessian[np.ix_(used, used)], scale[used]

    def scaled() -> np.ndarray:
        matrix = np.divide(hessian, used_scale, order="C")
        return np.divide(matrix, used_scale[:, None], matrix)

    resolution = _resolution(data.summary(), scale)
    max_condition = min(max_condition, (4 * (resolution[used] / used_scale).max()) ** -2)
    if factor_lower(lower := scaled()):
        factor = Factor(lower.T, used, scale)
        if factor.condition <= max_condition:
            return factor
    upper, pivots, rank, _ = lapack.dpstrf(scaled().T, tol=1e-12)
    factor = Factor(upper[:rank], used[pivots - 1], scale)
    if rank == len(used) or factor.condition > min(max_condition, _SURELY_DEPENDENT):
        return None
    factor.noise += (resolution[used] / used_scale).max()
    return factor if _is_truly_dependent(data, factor, centre, resolution) else None


def _is_truly_dependent(
    data: Data, factor: Factor, centre: np.ndarray, resolution: np.ndarray
) -> bool:
    """Products cannot tell dependent columns from those 1e-7 apart, but one sweep can."""
    mixture = np.random.default_rng(0).uniform(1, 2, len(factor.order) - factor.rank)
    null = np.zeros(data.d + 1)
    null[factor.order] = (
        np.append(-factor.dependence @ mixture, mixture) / factor.scale[factor.order]
    )
    *_, offset, square = sums = hessian_product(data, centre)(null)
    explained = np.sum(factor.half_solve(sums) ** 2) + (offset**2 if centre.any() else 0)
    return bool(square - explained <= np.sum((resolution * null[:-1]) ** 2))


def pivoted_qr(rows: np.ndarray, summary: Summary) -> Factor:
    """Factor `rows.T @ rows`. A column within rounding of the others is dependent."""
    scale = np.sqrt(np.einsum("ij,ij->j", rows, rows))
    used = np.flatnonzero(scale)
    if not len(used):
        return Factor(np.empty((0, 0)), used, scale)
    resolution = _resolution(summary, scale)
    upper, pivots = scipy.linalg.qr(rows[:, used] / resolution[used], mode="r", pivoting=True)
    rank, order = max(int(np.sum(np.abs(upper.diagonal()) > 1)), 1), used[pivots]
    relative = resolution[order] / scale[order]
    factor = Factor(upper[:rank] * relative, order, scale)
    factor.noise = relative.max() * factor.condition**0.5 / 16
    return factor
