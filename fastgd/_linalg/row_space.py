"""Inverting the Hessian of wide data, where the Gram matrix of the rows is the smaller one.

This is the dual form of least squares and ridge regression (Saunders, Gammerman and Vovk, 1998).
"""

import functools

import numpy as np

from fastgd._cost_model import SERIAL_CELLS, reading_seconds
from fastgd._kernels import threads
from fastgd._kernels.buffers import padded
from fastgd._kernels.jit import Twins
from fastgd._kernels.matvec import times_vector, vector_times
from fastgd._linalg.factor import (
    TRUSTED_PIVOT,
    Factor,
    Resolution,
    cholesky,
    column_norms,
    pivoted_cholesky,
    pivoted_qr,
    with_ridge,
)
from fastgd._linalg.projection import sorted_qr
from fastgd._linalg.vectors import EPS, Operator, inner, norm

# Of the rows' Gram matrix. It is stricter than for columns, as a solve goes through it twice.
_MAX_CONDITION = 1e9
_MOST_REMAINDERS = 1 / 4  # of the rows; more take nearly the memory of a whole QR
_ABOVE_NOISE = 1e3  # a row this much longer than its rounding errors has a direction, to 3 digits
_BLOCK_CELLS = 2**18  # 2 MiB, so that temporary arrays stay small beside the rows
# Of the coefficients' norm. A part outside the span of some hundreds of epsilons may be only the
# rounding of the projection that found it.
_PROJECTION_NOISE = 1e-13
_NOISE_MARGIN = 16  # over the estimated error of a projection


class RowSpace:
    """Inverts `H = X.T @ X + ridge` within the span of X's rows, which descent never leaves.

    `rows` is a basis of that span, and `gram` factors its Gram matrix; None if it is orthonormal.
    The inverse is `rows.T @ solve(rows @ vector)`, where `solve` goes through the factor `core`.
    `errors` holds each column's rounding error, which serves as its unit.
    """

    def __init__(
        self,
        rows: np.ndarray,
        gram: Factor | None,
        core: Factor,
        solve: Operator,
        errors: np.ndarray,
        n_threads: int | None,
    ) -> None:
        self._rows = rows if rows.strides[1] == rows.itemsize else np.ascontiguousarray(rows)
        self._threads = 1 if rows.size <= SERIAL_CELLS else threads.usable_threads(n_threads)
        self._gram = gram
        self._solve = solve
        self._units = np.where(errors > 0, errors, 1.0)
        self.rank = core.rank
        self.condition = max(core.condition, gram.condition if gram else 1.0)

    def _product(self, kernel: Twins, vector: np.ndarray, length: int) -> np.ndarray:
        out, seconds = np.zeros(padded(length)), reading_seconds(self._rows.size)
        threads.launch(kernel, self._threads, seconds, self._rows, np.array(vector), out)
        return out[:length]

    def _through(self, solve: Operator, vector: np.ndarray) -> np.ndarray:
        """`rows.T @ solve(rows @ vector)`"""
        height, width = self._rows.shape
        by_row = self._product(times_vector, vector, height)
        return self._product(vector_times, solve(by_row), width)

    def _project(self, vector: np.ndarray) -> np.ndarray:
        if self._gram is None:
            return self._through(lambda by_row: by_row, vector)
        return self._through(self._gram.solve, vector)

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        return self._through(self._solve, gradient)

    def solve_all(self, gradients: np.ndarray) -> np.ndarray:
        """For each row."""
        return np.array(list(map(self._solve, gradients @ self._rows.T))) @ self._rows

    def minimum_norm(self, coef: np.ndarray) -> np.ndarray:
        """The coefficients of minimum norm with the same fitted values."""
        outside = coef - self._project(coef)
        if norm(outside) <= _PROJECTION_NOISE * norm(coef):
            return coef
        outside -= self._project(outside)  # the second round restores cancelled digits
        return coef - outside

    def undetermined(self) -> np.ndarray:
        """For each column, whether it is zero or takes part in a dependence."""
        null, noise = self._null_vector
        return np.abs(null) > noise

    def determines(self, combination: np.ndarray) -> bool:
        """Whether the fitted values fix `combination @ coef`, as they do in the span."""
        null, noise = self._null_vector
        per_unit = self.undetermined() / self._units
        error = inner(np.abs(combination) + column_norms(self._rows), noise * per_unit)
        return abs(inner(combination * per_unit, null)) <= error

    @functools.cached_property
    def _null_vector(self) -> tuple[np.ndarray, np.ndarray]:
        """Random coefficients whose fitted values are zero, and the size of their errors.

        Both are multiplied by the columns' units, so that a small column counts as a large one.
        """
        coef = np.random.default_rng(0).uniform(-1, 1, self._units.shape) / self._units
        coef -= self._project(coef)
        null = coef * self._units
        noise = _NOISE_MARGIN * EPS * max(norm(null), 1.0)
        if np.abs(null).min() <= noise * self.condition:
            coef -= self._project(coef)  # the second round restores cancelled digits
            null = coef * self._units
        # An offset leaves a column fewer digits than the others have.
        digits = column_norms(self._rows) / self._units
        coarseness = np.divide(digits.max(), digits, np.ones(len(digits)), where=digits > 0)
        return null, noise * self.condition**0.5 * coarseness


def by_gram(
    rows: np.ndarray,
    gram: np.ndarray,
    ridge: float,
    errors: np.ndarray,
    cell_errors: np.ndarray,
    n_threads: int | None,
) -> RowSpace | None:
    """From `gram = rows @ rows.T`. None if that loses too much; `rows` may then be spoilt.

    `errors` holds each column's rounding error in float64, and `cell_errors` that of its own type.
    """
    lengths = np.sqrt(gram.diagonal())
    if not lengths.any() or lengths[lengths > 0].min() < _ABOVE_NOISE * norm(errors):
        return None
    factor = cholesky(gram, _MAX_CONDITION, n_threads)
    if factor is None:
        return _by_remainders(rows, gram, ridge, errors, cell_errors, n_threads)
    core = factor
    if ridge:
        ridged = cholesky(with_ridge(gram, ridge), np.inf, n_threads)
        if ridged is None:
            return None
        core = ridged
    return RowSpace(
        rows, factor, core, lambda vector: factor.solve(core.solve(vector)), errors, n_threads
    )


def _column_blocks(rows: np.ndarray) -> list[slice]:
    width = max(_BLOCK_CELLS // len(rows), 1)
    return [slice(left, left + width) for left in range(0, rows.shape[1], width)]


def _by_remainders(
    rows: np.ndarray,
    gram: np.ndarray,
    ridge: float,
    errors: np.ndarray,
    cell_errors: np.ndarray,
    n_threads: int | None,
) -> RowSpace | None:
    """For rows that repeat, or nearly so. Each gives way to what the other rows leave of it.

    This is block Gram-Schmidt, written over `rows`. A remainder within rounding is dropped.
    """
    trusted = pivoted_cholesky(gram).down_to(TRUSTED_PIVOT)
    if trusted.rank == len(trusted.order) or trusted.condition > _MAX_CONDITION:
        return None
    kept = trusted.independent
    doubtful = trusted.order[trusted.rank :]
    null = _dependences(rows, trusted, doubtful)
    is_real = _exceeds_rounding(null, rows, errors + cell_errors)
    if is_real.sum() > _MOST_REMAINDERS * len(rows):
        return None
    remainders = null[is_real] @ rows
    if (column_norms(remainders.T) < _ABOVE_NOISE * norm(errors)).any():
        return None

    replaced = doubtful[is_real]
    rows[doubtful] = 0
    rows[replaced] = remainders
    new_entries = remainders @ rows.T
    gram = gram.copy()
    gram[doubtful] = 0
    gram[:, doubtful] = 0
    gram[replaced] = new_entries
    gram[:, replaced] = new_entries.T
    basis = cholesky(gram, _MAX_CONDITION, n_threads)
    if basis is None:
        return None
    # The old rows in the orthonormal basis `basis.half_solve(rows)`.
    coordinates = basis.rows().T
    coordinates[doubtful] -= null[:, kept] @ coordinates[kept]
    core = _factor_of(coordinates, ridge)

    def solve(by_row: np.ndarray) -> np.ndarray:
        in_basis = basis.half_solve(by_row)
        return basis.back_solve(core.solve(in_basis))

    return RowSpace(rows, basis, core, solve, errors, n_threads)


def _dependences(rows: np.ndarray, trusted: Factor, doubtful: np.ndarray) -> np.ndarray:
    """`null`, such that `null @ rows` is what the trusted rows leave of each doubtful one."""
    null = trusted.null_vectors().T * trusted.scale[doubtful, None]
    # The Gram matrix gave the dependences only roughly: the rows themselves correct them.
    overlap = np.zeros(null.shape)
    for block in _column_blocks(rows):
        overlap += (null @ rows[:, block]) @ rows[:, block].T
    null -= np.array([trusted.solve(each) for each in overlap])
    return null


def _exceeds_rounding(null: np.ndarray, rows: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """For each row of `null @ rows`, whether some entry exceeds what its column's error allows."""
    magnification = column_norms(null.T)[:, None]
    exceeds = np.zeros(len(null), bool)
    for block in _column_blocks(rows):
        remainders = np.abs(null @ rows[:, block])
        exceeds |= (remainders > magnification * errors[block]).any(axis=1)
    return exceeds


def by_orthogonal_basis(rows: np.ndarray, ridge: float, n_threads: int | None) -> RowSpace:
    """The safe way, where a ridge makes the answer unique."""
    errors = EPS * column_norms(rows)
    basis, triangle, _ = sorted_qr(rows.T)
    core = _factor_of(triangle.T, ridge)
    return RowSpace(basis.T, None, core, core.solve, errors, n_threads)


def _factor_of(coordinates: np.ndarray, ridge: float) -> Factor:
    """Of H in an orthonormal basis, in which X's rows have these coordinates."""
    if ridge:
        coordinates = np.vstack([coordinates, ridge**0.5 * np.eye(coordinates.shape[1])])
    errors = EPS * column_norms(coordinates)
    return pivoted_qr(coordinates, Resolution(errors, errors))
