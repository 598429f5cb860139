"""An inverse of the Hessian: by a factor for some columns, or all, and by scale for the rest."""

import numpy as np

from fastgd._linalg.factor import Factor, Resolution, pivoted_qr
from fastgd._linalg.row_space import RowSpace
from fastgd._linalg.schur import SchurFactor
from fastgd._linalg.vectors import EPS

ALL_COLUMNS = slice(0, -1)  # of the weights, which end in the intercept


class Preconditioner:
    """For weights whose intercept is measured at the column means.

    `inverse` inverts the block of `columns` in the Hessian, once that is divided by `multiple`.
    If that `is_whole`, a solve gives Newton's step, to a relative `error` beyond float64's own.
    """

    def __init__(
        self,
        inverse_spread: np.ndarray,
        multiple: float = 1.0,
        inverse: Factor | RowSpace | SchurFactor | None = None,
        columns: np.ndarray | slice = ALL_COLUMNS,
        is_whole: bool = False,
        error: float = 0.0,
    ) -> None:
        self._inverse_spread, self._multiple = inverse_spread, multiple
        self.inverse, self.columns = inverse, columns
        self.is_whole, self.error = is_whole, error
        self.condition = 1.0 if inverse is None else inverse.condition

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        step = gradient * self._inverse_spread
        step *= self._inverse_spread
        if self.inverse is not None:
            step[self.columns] = self.inverse.solve(gradient[self.columns]) / self._multiple
        return step

    def minimum_norm(self, weights: np.ndarray) -> np.ndarray:
        """Weights with the same fit and shorter coefficients; the very same if none are known."""
        if self.inverse is None:
            return weights
        coef = weights[self.columns]
        minimal = self.inverse.minimum_norm(coef)
        if minimal is coef:
            return weights
        weights = weights.copy()
        weights[self.columns] = minimal
        return weights

    def independent_columns(self) -> np.ndarray | None:
        """Those that a solve moves; None if that is all."""
        if not isinstance(self.inverse, Factor) or self.inverse.rank == len(self.inverse.scale):
            return None
        is_moved = self._inverse_spread > 0
        in_block = np.zeros(len(self.inverse.scale), bool)
        in_block[self.inverse.independent] = True
        is_moved[self.columns] = in_block
        return np.flatnonzero(is_moved[:-1])

    def restricted(self, free: np.ndarray) -> "Preconditioner":
        """For vectors of the `free` weights alone, which are sorted; the others are held."""
        inverse_spread = self._inverse_spread[free]
        if not isinstance(self.inverse, Factor):
            return Preconditioner(inverse_spread)
        assert isinstance(self.columns, np.ndarray)
        _, in_block, in_free = np.intersect1d(self.columns, free, True, return_indices=True)
        errors = 2 * EPS * self.inverse.scale[in_block]
        factor = pivoted_qr(self.inverse.rows()[:, in_block], Resolution(errors, errors))
        return Preconditioner(inverse_spread, self._multiple, factor, in_free)
