"""Minimising a quadratic plus an L1 penalty from a root of its Hessian: exact, however nearly
dependent the columns are.

This is the active-set method of Osborne, Presnell and Turlach (2000), on a QR factorisation
of the columns in use that is updated as they come and go.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from fastgd._linalg.factor import column_norms
from fastgd._linalg.vectors import EPS, norm

_CHANGES_PER_COLUMN = 20  # far more than it takes; only rounding could make the method cycle
_GRADIENT_ERROR = 2 * EPS  # relative to the lengths of a column and of the residuals
_SURELY_INDEPENDENT = 1e3  # a diagonal entry of R, in units of its column's rounding error


class Minimum(NamedTuple):
    coef: np.ndarray
    distance: float  # how far the fitted values moved, squared
    sign_gain: float  # the cost fell by `distance / 2` and by this, from changes of sign
    is_exact: bool  # or else the method gave up


def minimise(
    rows: np.ndarray,
    gradient: np.ndarray,
    coef: np.ndarray,
    l1: float,
    errors: np.ndarray,
    residual: float,
) -> Minimum:
    """Minimise `gradient @ step + |rows @ step|² / 2 + l1 * sum(abs(coef + step))`.

    `errors` holds the rounding error of each column, and `residual` is the size of the
    residuals that the gradient came from.
    """
    scale = column_norms(rows)
    scale[scale == 0] = 1
    start = coef * scale
    search = _Search(rows / scale, gradient / scale, l1 / scale, errors / scale, start)
    is_exact = search.run(residual)
    changed = np.sign(search.coef) != np.sign(start)
    gains = search.l1 * np.abs(start) + search.gradient() * start
    return Minimum(
        np.where(search.coef == start, coef, search.coef / scale),
        norm(search.fitted) ** 2,
        float(gains[changed].sum()),
        is_exact,
    )


class _Search:
    """All in units in which each column has length 1. `columns[:, active]` is `Q @ R`."""

    def __init__(
        self,
        columns: np.ndarray,
        gradient: np.ndarray,
        l1: np.ndarray,
        errors: np.ndarray,
        coef: np.ndarray,
    ) -> None:
        self.columns, self.l1, self.errors = columns, l1, errors
        self._first_gradient = gradient
        self.coef = coef.copy()
        self.fitted = np.zeros(len(columns))  # how far they have moved
        self.signs = np.zeros(len(coef))
        self.active: list[int] = []
        self.Q, self.R = np.empty((len(columns), 0)), np.empty((0, 0))

    def gradient(self) -> np.ndarray:
        return self._first_gradient + self.fitted @ self.columns

    def run(self, residual: float) -> bool:
        self._activate_support()
        is_barred = np.zeros(len(self.coef), bool)  # the columns that only rounding calls in
        for _ in range(_CHANGES_PER_COLUMN * len(self.coef)):
            while not self._newton_step():
                pass
            gradient = self.gradient()
            violation = np.abs(gradient) - self.l1
            violation[self.active] = 0
            violation[is_barred] = 0
            worst = int(violation.argmax())
            if violation[worst] <= _GRADIENT_ERROR * (residual + norm(self.fitted)):
                return True
            self.signs[worst] = -np.sign(gradient[worst])
            if not self._enter(worst):
                is_barred[worst] = True
        return False

    def _activate_support(self) -> None:
        """The columns in use become active. Those that depend on the others are set to zero."""
        support = np.flatnonzero(self.coef)
        if len(support) and len(self.columns):
            Q, R, order = scipy.linalg.qr(self.columns[:, support], mode="economic", pivoting=True)
            support = support[order][: len(R)]
            is_clear = np.abs(R.diagonal()) > _SURELY_INDEPENDENT * self.errors[support].max()
            count = int(is_clear.sum())
            self.active, self.Q, self.R = support[:count].tolist(), Q[:, :count], R[:count, :count]
            for column in support[count:].tolist():
                shares, rest = self._split(column)
                if self._is_independent(column, shares, rest):
                    self._append(column, shares, rest)
        coef = np.zeros(len(self.coef))
        coef[self.active] = self.coef[self.active]
        self.fitted = self.columns @ (coef - self.coef)
        self.coef, self.signs = coef, np.sign(coef)

    def _newton_direction(self) -> tuple[np.ndarray, np.ndarray]:
        """With the signs held: the step of the active coefficients, and of the fit in Q's basis."""
        slope = (self.gradient() + self.l1 * self.signs)[self.active]
        in_basis = lapack.dtrtrs(self.R, -slope, trans=1)[0]
        return lapack.dtrtrs(self.R, in_basis)[0], in_basis

    def _first_zero(self, step: np.ndarray) -> tuple[int, float]:
        """Which active coefficient reaches zero first, and at what multiple of `step`."""
        closing = -step * self.signs[self.active]
        reach = np.full(len(step), np.inf)
        np.divide(np.abs(self.coef[self.active]), closing, reach, where=closing > 0)
        return int(reach.argmin()), float(reach.min())

    def _newton_step(self) -> bool:
        """Go as far as the first zero. Says whether it got there."""
        if not self.active:
            return True
        step, in_basis = self._newton_direction()
        place, reach = self._first_zero(step)
        self.coef[self.active] += min(reach, 1) * step
        self.fitted += min(reach, 1) * (self.Q @ in_basis)
        if reach <= 1:
            self._remove(place)
        return reach > 1

    def _enter(self, column: int) -> bool:
        """Make a column active, or say that it cannot lower the cost."""
        shares, rest = self._split(column)
        if self._is_independent(column, shares, rest):
            self._append(column, shares, rest)
            if self._newton_direction()[0][-1] * self.signs[column] > 0:
                return True
            self._remove(len(self.active) - 1)
            return False
        if not self.active:
            return False
        # The same fit for a lower penalty: trade the others for this column until one is spent.
        step = -self.signs[column] * lapack.dtrtrs(self.R, shares)[0]
        step[np.abs(step) < _SURELY_INDEPENDENT * self.errors[column]] = 0
        place, reach = self._first_zero(step)
        if reach == np.inf:
            return False
        self.coef[self.active] += reach * step
        self.coef[column] = reach * self.signs[column]
        self.fitted += self.coef[column] * rest
        self._remove(place)
        self._append(column, *self._split(column))
        return True

    def _split(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """A column in Q's basis, and the rest of it. Gram-Schmidt needs two rounds."""
        shares = self.columns[:, column] @ self.Q
        rest = self.columns[:, column] - self.Q @ shares
        correction = rest @ self.Q
        return shares + correction, rest - self.Q @ correction

    def _is_independent(self, column: int, shares: np.ndarray, rest: np.ndarray) -> bool:
        error = self.errors[column]
        if self.active:
            combination = lapack.dtrtrs(self.R, shares)[0]
            error = np.hypot(error, norm(combination * self.errors[self.active]))
        return bool(norm(rest) > error)

    def _append(self, column: int, shares: np.ndarray, rest: np.ndarray) -> None:
        count, length = len(self.active), norm(rest)
        R = np.zeros((count + 1, count + 1), order="F")
        R[:count, :count] = self.R
        R[:, count] = np.append(shares, length)
        self.Q, self.R = np.column_stack([self.Q, rest / length]), R
        self.active.append(column)

    def _remove(self, place: int) -> None:
        self.coef[self.active.pop(place)] = 0
        count = len(self.active)
        if place < count:
            self.Q, self.R = scipy.linalg.qr_delete(
                self.Q, self.R, place, which="col", check_finite=False
            )
        self.Q, self.R = self.Q[:, :count], np.asfortranarray(self.R[:count, :count])
