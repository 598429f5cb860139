"""Triangular factors of a Gram matrix, which need not have full rank.

Cholesky is quick but squares the condition number; QR with column pivoting (Businger and Golub,
1965) keeps every direction that the data resolves.
"""

import functools
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from fastgd._kernels.algebra import equilibrate
from fastgd._linalg.cholesky import factor_lower
from fastgd._linalg.projection import off_span, onto_span
from fastgd._linalg.vectors import EPS, Operator

TRUSTED_PIVOT = 1e-3  # on the diagonal of a Cholesky factor; a smaller one has lost 6 digits
_SMALLEST_PIVOT = 1e-12  # of a unit diagonal; a smaller one may be the Gram matrix's rounding
_LEAST_RECIPROCAL = 1e-300  # keeps a singular matrix's condition number finite
# Where a direction stands this far above its rounding errors, and the next lies within them,
# the data has a definite rank. A narrower gap could open by chance among fading directions.
_CLEAR_GAP = 1e3
# A diagonal entry of R, in units of its likely error. So far below 1, it is surely rounding,
# and leaving it out keeps R's inverse finite.
_NEGLIGIBLE = 1e-6
# A share in a dependence is rounding up to this multiple of the estimated noise. A wider margin
# would cut true ties between columns, and a narrower one would keep false ties.
_NOISE_MARGIN = 16
# A larger share is never taken for rounding, however noisy the factor: cutting it would move the
# fitted values by about as much.
_LARGEST_NOISE = 1e-6


class Resolution(NamedTuple):
    """For each column, the size of the rounding errors in its cells and in a factor of them."""

    worst: np.ndarray  # exactly dependent columns end up nearer than this
    usual: np.ndarray  # along a weaker direction, rounding spoils what a fit could gain

    def of(self, columns: np.ndarray) -> "Resolution":
        return Resolution(self.worst[columns], self.usual[columns])


class Factor:
    """`H = R.T @ R`, for a matrix H of d columns.

    With each column divided by its `scale`, `R[:, order]` is the upper triangle of `upper`.
    The columns after the first `rank` depend on those before; those not in `order` are zero.
    """

    def __init__(self, upper: np.ndarray, order: np.ndarray, scale: np.ndarray) -> None:
        self.upper = upper
        self.order = order
        self.scale = scale
        self.rank = len(upper)
        self.square = np.asfortranarray(upper[:, : self.rank])
        self.independent = order[: self.rank]
        self._independent_scale = scale[self.independent]
        # The condition of the scaled, independent part of H, whose norm is taken to be 1.
        reciprocal = lapack.dpocon(self.square, 1.0)[0] if self.rank else 1.0
        self.condition = 1 / max(reciprocal, _LEAST_RECIPROCAL)
        self.noise = EPS * self.condition  # of the dependences; QR sets a lower one

    def half_solve(self, gradient: np.ndarray) -> np.ndarray:
        """`R.T \\ gradient`: its length is how far the fitted values are from their best."""
        scaled = gradient[self.independent] / self._independent_scale
        return lapack.dtrtrs(self.square, scaled, trans=1)[0] if self.rank else scaled

    def back_solve(self, half: np.ndarray) -> np.ndarray:
        """`R \\ half`, in the independent columns."""
        step = np.zeros(len(self.scale))
        if self.rank:
            step[self.independent] = lapack.dtrtrs(self.square, half)[0] / self._independent_scale
        return step

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        """The `step` with `H @ step = gradient` that moves only the independent columns."""
        return self.back_solve(self.half_solve(gradient))

    def rows(self) -> np.ndarray:
        """R itself."""
        rows = np.zeros((self.rank, len(self.scale)))
        if self.rank:
            rows[:, self.order] = np.triu(self.upper) * self.scale[self.order]
        return rows

    def down_to(self, least_pivot: float) -> "Factor":
        """With the columns from the first smaller pivot on taken as dependent."""
        rank = _leading(np.abs(self.upper.diagonal()) > least_pivot)
        return self if rank == self.rank else Factor(self.upper[:rank], self.order, self.scale)

    @functools.cached_property
    def dependence(self) -> np.ndarray:
        """Each dependent column in terms of the independent ones, all scaled."""
        rest = self.upper[:, self.rank :]
        return scipy.linalg.solve_triangular(self.square, rest) if rest.size else rest

    def within_rank(self, gradient: np.ndarray) -> np.ndarray:
        """With the entries of the dependent columns worked out from those of the others."""
        dependent = self.order[self.rank :]
        consistent = gradient.copy()
        scaled = gradient[self.independent] / self._independent_scale
        consistent[dependent] = scaled @ self.dependence * self.scale[dependent]
        return consistent

    def null_vectors(self) -> np.ndarray:
        """For each dependent column, a column of coefficients whose fitted values are zero."""
        count = len(self.order) - self.rank
        vectors = np.zeros((len(self.scale), count))
        vectors[self.order] = np.vstack([-self.dependence, np.eye(count)])
        vectors[self.order] /= self.scale[self.order, None]
        return vectors

    def minimum_norm(self, coef: np.ndarray) -> np.ndarray:
        """The coefficients of minimum norm with the same fitted values, if the rank is definite."""
        if self.rank == len(coef):
            return coef
        projected = np.zeros(len(coef))
        if not self.rank:
            return projected
        projected[self.order] = coef[self.order]
        if self.rank < len(self.order):
            columns, project = self._row_space_projection
            projected[columns] = project(coef[columns])
        return projected

    def undetermined(self) -> np.ndarray:
        """For each column, whether it is zero or takes part in a dependence."""
        mask = np.ones(len(self.scale), bool)
        mask[self.independent] = self._ties()[0].any(axis=1)
        return mask

    def determines(self, combination: np.ndarray) -> bool:
        """Whether the fitted values fix `combination @ coef`, as they do in R's row space."""
        if combination[self.scale == 0].any():
            return False
        if self.rank == len(self.order):
            return True
        ties, floor = self._ties()
        of_independent, of_dependent = np.split(
            combination[self.order] / self.scale[self.order], [self.rank]
        )
        # Each share may be off by the floor, and so may the cells, whose scale is 1 here.
        error = floor * (1 + np.abs(of_independent) @ (ties != 0))
        return bool((np.abs(of_dependent - of_independent @ ties) <= error).all())

    def inverse_root(self) -> np.ndarray:
        """B, with a column for each independent one, such that `solve` multiplies by `B @ B.T`."""
        root = np.zeros((len(self.scale), self.rank))
        if self.rank:
            inverse = np.triu(lapack.dtrtri(self.square)[0])
            inverse /= self._independent_scale[:, None]
            root[self.independent] = inverse
        return root

    def _ties(self) -> tuple[np.ndarray, np.ndarray]:
        """`dependence` without its rounding noise, and for each dependent column the size of that.

        Left in, the noise would tie a column in tiny units to every dependence.
        """
        shares = np.abs(self.dependence)
        floor = min(_NOISE_MARGIN * self.noise, _LARGEST_NOISE) * shares.max(axis=0, initial=0)
        return np.where(shares > floor, self.dependence, 0.0), floor

    @functools.cached_property
    def _row_space_projection(self) -> tuple[np.ndarray, Operator]:
        """The columns in a dependence, and the projection of their coefficients onto R's rows."""
        ties, _ = self._ties()
        tied = np.flatnonzero(ties.any(axis=1))
        columns = np.concatenate([self.independent[tied], self.order[self.rank :]])
        scale = self.scale[columns, None]
        nullity = ties.shape[1]
        if len(tied) > nullity:  # work in the smaller of the two spaces
            null_space = np.vstack([-ties[tied], np.eye(nullity)]) / scale
            return columns, off_span(null_space)
        row_space = np.vstack([np.eye(len(tied)), ties[tied].T]) * scale
        return columns, onto_span(row_space)


def column_norms(matrix: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->j", matrix, matrix))


def with_ridge(gram: np.ndarray, ridge: float) -> np.ndarray:
    if ridge:
        gram = gram.copy()
        gram.flat[:: len(gram) + 1] += ridge
    return gram


def _equilibrated(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A lower triangle with a unit diagonal and no zero columns; its columns; the scale of all."""
    scale = np.sqrt(gram.diagonal())
    (used,) = scale.nonzero()
    if len(used) < len(scale):
        gram = gram[np.ix_(used, used)]
    matrix = np.zeros(gram.shape)
    equilibrate(gram if gram.strides[1] == gram.itemsize else gram.T, scale[used], matrix)
    return matrix, used, scale


def cholesky(gram: np.ndarray, max_condition: float, n_threads: int | None) -> Factor | None:
    """None unless the columns that are not zero are independent, and conditioned so well."""
    lower, used, scale = _equilibrated(gram)
    if not factor_lower(lower, n_threads):
        return None
    factor = Factor(lower.T, used, scale)
    return factor if factor.condition <= max_condition else None


def pivoted_cholesky(gram: np.ndarray) -> Factor:
    """Cholesky with complete pivoting (Higham, 1990).

    Columns that seem dependent may only be nearly so: a Gram matrix cannot tell the difference.
    """
    matrix, used, scale = _equilibrated(gram)
    upper, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=_SMALLEST_PIVOT, overwrite_a=True)
    return Factor(upper[:rank], used[pivots - 1], scale)  # LAPACK counts from 1


def pivoted_qr(rows: np.ndarray, resolution: Resolution) -> Factor:
    """Factor `rows.T @ rows`. A column within rounding of the others is dependent."""
    scale = column_norms(rows)
    used = np.flatnonzero(scale)
    if not len(used):
        return Factor(np.empty((0, 0)), used, scale)
    upper, pivots = scipy.linalg.qr(rows[:, used] / resolution.worst[used], mode="r", pivoting=True)
    order = used[pivots]
    rank = _numerical_rank(upper, resolution.of(order))
    relative = resolution.worst[order] / scale[order]
    factor = Factor(upper[:rank] * relative, order, scale)
    # These errors are the worst already, so the margin that is applied later is divided out.
    factor.noise = relative.max() * factor.condition**0.5 / _NOISE_MARGIN
    return factor


def _leading(is_true: np.ndarray) -> int:
    """How many entries are true before the first that is not."""
    return int(np.argmin(np.append(is_true, False)))


def _numerical_rank(upper: np.ndarray, resolution: Resolution) -> int:
    """How many directions of a pivoted R, in units of `resolution.worst`, stand above rounding.

    A column of R's inverse holds the coefficients that move the fit by 1 in a new direction, so
    its length is the rounding error that comes with them.
    """
    count = _leading(np.abs(upper.diagonal()) > _NEGLIGIBLE)
    if not count:
        return 0
    inverse = np.triu(lapack.dtrtri(upper[:count, :count])[0])
    errors = column_norms(inverse)
    rank = _leading(errors < 1)
    if not rank or errors[rank - 1] < 1 / _CLEAR_GAP:
        return rank
    # Directions fade gradually, as those of a polynomial do: keep each one that can be of use.
    inverse *= (resolution.usual / resolution.worst)[:count, None]
    return _leading(column_norms(inverse) < 1)
