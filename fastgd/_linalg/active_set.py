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
# The rounding of an inner product, relative to the lengths of a column and of the residuals.
# A larger allowance would stop short of the minimum; a smaller one would chase noise.
_GRADIENT_ERROR = 2 * EPS
# In units of a column's rounding error: a size that rounding surely does not explain. The margin
# of three digits is for the errors that other columns bring to a combination.
_ABOVE_ROUNDING = 1e3


class Minimum(NamedTuple):
    coef: np.ndarray
    decrement: float  # how far the fitted values moved, squared
    sign_gain: float  # the cost fell by `decrement / 2` and by this, from changes of sign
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
    has_new_sign = np.sign(search.coef) != np.sign(start)
    gains = search.l1 * np.abs(start) + search.gradient() * start
    is_unmoved = search.coef == start  # these keep their bits, which scaling back might change
    return Minimum(
        coef=np.where(is_unmoved, coef, search.coef / scale),
        decrement=norm(search.fitted) ** 2,
        sign_gain=float(gains[has_new_sign].sum()),
        is_exact=is_exact,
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
        self.columns = columns
        self.l1 = l1
        self.errors = errors
        self._first_gradient = gradient
        self.coef = coef.copy()
        self.fitted = np.zeros(len(columns))  # how far they have moved
        self.signs = np.zeros(len(coef))
        self.active: list[int] = []
        self.Q = np.empty((len(columns), 0))
        self.R = np.empty((0, 0))

    def gradient(self) -> np.ndarray:
        return self._first_gradient + self.fitted @ self.columns

    def run(self, residual: float) -> bool:
        """Let in the column that most violates optimality, until none does. False if it gave up."""
        self._activate_support()
        is_barred = np.zeros(len(self.coef), bool)  # the columns that only rounding calls in
        for _ in range(_CHANGES_PER_COLUMN * len(self.coef)):
            self._solve_on_active()
            gradient = self.gradient()
            violation = np.abs(gradient) - self.l1
            violation[self.active] = 0
            violation[is_barred] = 0
            worst = int(violation.argmax())
            if violation[worst] <= _GRADIENT_ERROR * (residual + norm(self.fitted)):
                return True
            self.signs[worst] = -np.sign(gradient[worst])
            has_entered = self._enter(worst)
            if not has_entered:
                is_barred[worst] = True
        return False

    def _activate_support(self) -> None:
        """The columns in use become active. Those that depend on the others are set to zero."""
        support = np.flatnonzero(self.coef)
        if len(support) and len(self.columns):
            Q, R, order = scipy.linalg.qr(self.columns[:, support], mode="economic", pivoting=True)
            support = support[order][: len(R)]
            is_clear = np.abs(R.diagonal()) > _ABOVE_ROUNDING * self.errors[support].max()
            count = int(is_clear.sum())
            self.active = support[:count].tolist()
            self.Q = Q[:, :count]
            self.R = R[:count, :count]
            for column in support[count:].tolist():  # the doubtful ones, each by its own errors
                shares, rest = self._split(column)
                if self._is_independent(column, shares, rest):
                    self._append(column, shares, rest)
        coef = np.zeros(len(self.coef))
        coef[self.active] = self.coef[self.active]
        self.fitted = self.columns @ (coef - self.coef)
        self.coef = coef
        self.signs = np.sign(coef)

    def _newton_direction(self) -> tuple[np.ndarray, np.ndarray]:
        """With the signs held: the step of the active coefficients, and of the fit in Q's basis."""
        gradient = (self.gradient() + self.l1 * self.signs)[self.active]
        in_basis = lapack.dtrtrs(self.R, -gradient, trans=1)[0]
        step = lapack.dtrtrs(self.R, in_basis)[0]
        return step, in_basis

    def _first_zero(self, step: np.ndarray) -> tuple[int, float]:
        """Which active coefficient reaches zero first, and at what multiple of `step`."""
        closing = -step * self.signs[self.active]
        reach = np.full(len(step), np.inf)
        np.divide(np.abs(self.coef[self.active]), closing, out=reach, where=closing > 0)
        return int(reach.argmin()), float(reach.min())

    def _solve_on_active(self) -> None:
        """Take Newton's steps until a whole one fits. A coefficient that reaches zero leaves."""
        while self.active:
            step, in_basis = self._newton_direction()
            place, reach = self._first_zero(step)
            step_size = min(reach, 1)
            self.coef[self.active] += step_size * step
            self.fitted += step_size * (self.Q @ in_basis)
            if reach > 1:
                return
            self._remove(place)

    def _enter(self, column: int) -> bool:
        """Make a column active, or say that it cannot lower the cost."""
        shares, rest = self._split(column)
        if self._is_independent(column, shares, rest):
            self._append(column, shares, rest)
            step, _ = self._newton_direction()
            if step[-1] * self.signs[column] > 0:
                return True
            self._remove(len(self.active) - 1)
            return False
        if not self.active:
            return False
        # The same fit for a lower penalty: trade the others for this column until one is spent.
        step = -self.signs[column] * lapack.dtrtrs(self.R, shares)[0]
        step[np.abs(step) < _ABOVE_ROUNDING * self.errors[column]] = 0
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
        """A column in Q's basis, and the rest of it.

        Gram-Schmidt in two rounds (Daniel, Gragg, Kaufman and Stewart, 1976).
        """
        shares = self.columns[:, column] @ self.Q
        rest = self.columns[:, column] - self.Q @ shares
        correction = rest @ self.Q
        return shares + correction, rest - self.Q @ correction

    def _is_independent(self, column: int, shares: np.ndarray, rest: np.ndarray) -> bool:
        """Whether `rest` exceeds the errors of the column and of the combination taken from it."""
        error = self.errors[column]
        if self.active:
            combination = lapack.dtrtrs(self.R, shares)[0]
            error = np.hypot(error, norm(combination * self.errors[self.active]))
        return bool(norm(rest) > error)

    def _append(self, column: int, shares: np.ndarray, rest: np.ndarray) -> None:
        count = len(self.active)
        length = norm(rest)
        R = np.zeros((count + 1, count + 1), order="F")
        R[:count, :count] = self.R
        R[:, count] = np.append(shares, length)
        self.Q = np.column_stack([self.Q, rest / length])
        self.R = R
        self.active.append(column)

    def _remove(self, place: int) -> None:
        column = self.active.pop(place)
        self.coef[column] = 0
        count = len(self.active)
        if place < count:
            self.Q, self.R = scipy.linalg.qr_delete(
                self.Q, self.R, place, which="col", check_finite=False
            )
        self.Q = self.Q[:, :count]
        self.R = np.asfortranarray(self.R[:count, :count])
