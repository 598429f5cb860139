"""Inverting the Hessian of wide data, where the products of rows are the smaller matrix."""

import numpy as np

from fastgd._linalg.factor import (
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
_ABOVE_NOISE = 1e3  # a row this much longer than its rounding errors has a direction of its own
_BLOCK_CELLS = 2**18  # temporary arrays stay small beside the rows
_LOST_DIGITS = 1e-13  # a projection that leaves less than this needs no second round


class RowSpace:
    """Inverts `H = X.T @ X + ridge` within the span of X's rows, which descent never leaves.

    `rows` is a basis of that span, and `gram` factors its products; None if it is orthonormal.
    The inverse is `rows.T @ gram⁻¹ @ core⁻¹ @ rows`.
    """

    def __init__(self, rows: np.ndarray, gram: Factor | None, core: Factor) -> None:
        self._rows, self._gram, self._core = rows, gram, core
        self.rank, self.condition = core.rank, (gram or core).condition

    def _combine(self, by_row: np.ndarray) -> np.ndarray:
        shares = by_row if self._gram is None else self._gram.solve(by_row)
        return np.einsum("i,ij->j", shares, self._rows)

    def _project(self, vector: np.ndarray) -> np.ndarray:
        return self._combine(np.einsum("ij,j->i", self._rows, vector))

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        return self._combine(self._core.solve(np.einsum("ij,j->i", self._rows, gradient)))

    def minimum_norm(self, coef: np.ndarray) -> np.ndarray:
        """The shortest coefficients with the same fitted values."""
        outside = coef - self._project(coef)
        if norm(outside) <= _LOST_DIGITS * norm(coef):
            return coef
        return coef - (outside - self._project(outside))


def by_products(
    rows: np.ndarray, gram: np.ndarray, ridge: float, errors: np.ndarray
) -> RowSpace | None:
    """From `gram = rows @ rows.T`. None if that loses too much; `rows` may then be spoilt.

    `errors` holds the rounding error of each column.
    """
    lengths = np.sqrt(gram.diagonal())
    if not lengths.any() or lengths[lengths > 0].min() < _ABOVE_NOISE * norm(errors):
        return None
    factor = cholesky(gram, _MAX_CONDITION)
    if factor is None:
        merged = _without_dependent_rows(rows, gram, errors)
        if merged is None:
            return None
        rows, gram = merged
        factor = cholesky(gram, _MAX_CONDITION)
    core = cholesky(gram + ridge * np.eye(len(gram)), np.inf) if ridge else factor
    return RowSpace(rows, factor, core) if factor and core else None


def _column_blocks(rows: np.ndarray) -> list[slice]:
    width = max(_BLOCK_CELLS // len(rows), 1)
    return [slice(left, left + width) for left in range(0, rows.shape[1], width)]


def _without_dependent_rows(
    rows: np.ndarray, gram: np.ndarray, errors: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Independent rows with the same `rows.T @ rows`, written over `rows`, and their products."""
    factor = pivoted_cholesky(gram)
    if factor.rank == len(factor.order) or factor.condition > _MAX_CONDITION:
        return None
    kept, dropped = factor.independent, factor.order[factor.rank :]
    null = factor.null_vectors().T * factor.scale[dropped, None]
    # The products gave the dependences only roughly: the rows themselves correct them.
    blocks = _column_blocks(rows)
    overlap = np.zeros(null.shape)
    for block in blocks:
        overlap += (null @ rows[:, block]) @ rows[:, block].T
    null -= np.array([factor.solve(each) for each in overlap])
    allowed = np.linalg.norm(null) * errors
    if any((column_norms(null @ rows[:, block]) > allowed[block]).any() for block in blocks):
        return None
    stretch = _stretcher(-null[:, kept])
    for block in blocks:
        rows[: len(kept), block] = stretch(rows[kept, block])
    return rows[: len(kept)], stretch(stretch(gram[np.ix_(kept, kept)]).T)


def _stretcher(shares: np.ndarray) -> Operator:
    """Multiplies by the root of `I + shares.T @ shares`, which makes up for the dropped rows."""
    _, singular, directions = np.linalg.svd(shares, full_matrices=False)
    growth = np.hypot(1, singular) - 1
    return lambda matrix: matrix + (directions.T * growth) @ (directions @ matrix)


def by_orthogonal_basis(rows: np.ndarray, ridge: float) -> RowSpace:
    """The safe way, where a ridge makes the answer unique."""
    basis, triangle, _ = sorted_qr(rows.T)
    coordinates = np.vstack([triangle.T, ridge**0.5 * np.eye(len(triangle))])
    errors = EPS * column_norms(coordinates)
    return RowSpace(basis.T, None, pivoted_qr(coordinates, Resolution(errors, errors)))
