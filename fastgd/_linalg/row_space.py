"""Inverting the Hessian of wide data, where the products of rows are the smaller matrix."""

import numpy as np

from fastgd._linalg.factor import (
    TRUSTED_PIVOT,
    Factor,
    Resolution,
    cholesky,
    column_norms,
    pivoted_cholesky,
    pivoted_qr,
)
from fastgd._linalg.projection import sorted_qr
from fastgd._linalg.vectors import EPS, Operator, norm

_MAX_CONDITION = 1e9  # of the rows' products, which a solve goes through twice
_MOST_REMAINDERS = 1 / 4  # of the rows; more take nearly the memory of a whole QR
_ABOVE_NOISE = 1e3  # a row this much longer than its rounding errors has a direction of its own
_BLOCK_CELLS = 2**18  # temporary arrays stay small beside the rows
_LOST_DIGITS = 1e-13  # a projection that leaves less than this needs no second round


class RowSpace:
    """Inverts `H = X.T @ X + ridge` within the span of X's rows, which descent never leaves.

    `rows` is a basis of that span, and `gram` factors its products; None if it is orthonormal.
    The inverse is `rows.T @ solve(rows @ vector)`, where `solve` goes through the factor `core`.
    """

    def __init__(
        self, rows: np.ndarray, gram: Factor | None, core: Factor, solve: Operator
    ) -> None:
        self._rows, self._gram, self._solve = rows, gram, solve
        self.rank = core.rank
        self.condition = max(core.condition, gram.condition if gram else 1.0)

    def _through(self, solve: Operator, vector: np.ndarray) -> np.ndarray:
        return np.einsum("i,ij->j", solve(np.einsum("ij,j->i", self._rows, vector)), self._rows)

    def _project(self, vector: np.ndarray) -> np.ndarray:
        return self._through(self._gram.solve if self._gram else np.asarray, vector)

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        return self._through(self._solve, gradient)

    def minimum_norm(self, coef: np.ndarray) -> np.ndarray:
        """The shortest coefficients with the same fitted values."""
        outside = coef - self._project(coef)
        if norm(outside) <= _LOST_DIGITS * norm(coef):
            return coef
        return coef - (outside - self._project(outside))


def by_products(
    rows: np.ndarray, gram: np.ndarray, ridge: float, errors: np.ndarray, cell_errors: np.ndarray
) -> RowSpace | None:
    """From `gram = rows @ rows.T`. None if that loses too much; `rows` may then be spoilt.

    `errors` holds each column's rounding error in float64, and `cell_errors` that of its own type.
    """
    lengths = np.sqrt(gram.diagonal())
    if not lengths.any() or lengths[lengths > 0].min() < _ABOVE_NOISE * norm(errors):
        return None
    factor = cholesky(gram, _MAX_CONDITION)
    if factor is None:
        return _by_remainders(rows, gram, ridge, errors, cell_errors)
    core = cholesky(gram + ridge * np.eye(len(gram)), np.inf) if ridge else factor
    if core is None:
        return None
    return RowSpace(rows, factor, core, lambda vector: factor.solve(core.solve(vector)))


def _column_blocks(rows: np.ndarray) -> list[slice]:
    width = max(_BLOCK_CELLS // len(rows), 1)
    return [slice(left, left + width) for left in range(0, rows.shape[1], width)]


def _by_remainders(
    rows: np.ndarray, gram: np.ndarray, ridge: float, errors: np.ndarray, cell_errors: np.ndarray
) -> RowSpace | None:
    """For rows that repeat, or nearly so. Each gives way to what the other rows leave of it.

    This is block Gram-Schmidt, written over `rows`. A remainder within rounding is dropped.
    """
    trusted = pivoted_cholesky(gram).down_to(TRUSTED_PIVOT)
    if trusted.rank == len(trusted.order) or trusted.condition > _MAX_CONDITION:
        return None
    kept, doubtful = trusted.independent, trusted.order[trusted.rank :]
    null = trusted.null_vectors().T * trusted.scale[doubtful, None]
    # The products gave the dependences only roughly: the rows themselves correct them.
    blocks = _column_blocks(rows)
    overlap = np.zeros(null.shape)
    for block in blocks:
        overlap += (null @ rows[:, block]) @ rows[:, block].T
    null -= np.array([trusted.solve(each) for each in overlap])

    allowed = column_norms(null.T)[:, None]
    is_real = np.zeros(len(null), bool)
    for block in blocks:
        remainders = np.abs(null @ rows[:, block])
        is_real |= (remainders > allowed * (errors + cell_errors)[block]).any(axis=1)
    if is_real.sum() > _MOST_REMAINDERS * len(rows):
        return None
    remainders = null[is_real] @ rows
    if (column_norms(remainders.T) < _ABOVE_NOISE * norm(errors)).any():
        return None

    rows[doubtful] = 0
    rows[doubtful[is_real]] = remainders
    gram = gram.copy()
    gram[doubtful], gram[:, doubtful] = 0, 0
    gram[doubtful[is_real]] = products = remainders @ rows.T
    gram[:, doubtful[is_real]] = products.T
    if (basis := cholesky(gram, _MAX_CONDITION)) is None:
        return None
    # The old rows in the orthonormal basis `basis.half_solve(rows)`.
    coordinates = basis.rows().T
    coordinates[doubtful] -= null[:, kept] @ coordinates[kept]
    core = _factor_of(coordinates, ridge)
    return RowSpace(rows, basis, core, lambda v: basis.back_solve(core.solve(basis.half_solve(v))))


def by_orthogonal_basis(rows: np.ndarray, ridge: float) -> RowSpace:
    """The safe way, where a ridge makes the answer unique."""
    basis, triangle, _ = sorted_qr(rows.T)
    core = _factor_of(triangle.T, ridge)
    return RowSpace(basis.T, None, core, core.solve)


def _factor_of(coordinates: np.ndarray, ridge: float) -> Factor:
    """Of H in an orthonormal basis, in which X's rows have these coordinates."""
    if ridge:
        coordinates = np.vstack([coordinates, ridge**0.5 * np.eye(coordinates.shape[1])])
    errors = EPS * column_norms(coordinates)
    return pivoted_qr(coordinates, Resolution(errors, errors))
