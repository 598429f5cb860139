"""Preconditioned conjugate gradients (Hestenes and Stiefel, 1952), one step at a time."""

import numpy as np

from fastgd._linalg.vectors import EPS, Operator, inner

# Less curvature than this, beside the preconditioner's, is rounding. Curvature is a squared length
# of fitted values, and 16 epsilons leave room for the errors that add up in those.
_FLAT = (16 * EPS) ** 2
# A hidden direction would keep about 1 of a random error's squared length. The chance that it
# has less than this to begin with is 1 in 10,000.
_ERROR_LEFT = 1e-8


class ConjugateGradients:
    """Minimises a quadratic. `gradient` follows from a recurrence, so its errors add up."""

    def __init__(
        self,
        hessian_times: Operator,
        precondition: Operator,
        gradient: np.ndarray,
        direction: np.ndarray | None = None,
    ) -> None:
        self._hessian_times = hessian_times
        self._precondition = precondition
        self.replace_gradient(gradient)
        self.direction = -self.preconditioned if direction is None else direction
        self.step_size = 0.0  # of the last step

    def replace_gradient(self, gradient: np.ndarray) -> None:
        self.gradient = gradient
        self.preconditioned = self._precondition(gradient)
        self.squared_norm = inner(gradient, self.preconditioned)  # in the preconditioner's norm

    def advance(self) -> tuple[np.ndarray, float] | None:
        """The move to the lowest point along `direction`, and the fall in cost. None if flat."""
        slope = inner(self.gradient, self.direction)
        if not slope < 0:
            return None
        change = self._hessian_times(self.direction)
        curvature = inner(self.direction, change)
        if not curvature > _FLAT * self.squared_norm:
            return None
        self.step_size = -slope / curvature
        move = self.step_size * self.direction
        fall = -self.step_size * slope / 2

        earlier_squared_norm = self.squared_norm
        change *= self.step_size  # in place, this becomes the new gradient
        change += self.gradient
        self.replace_gradient(change)

        beta = self.squared_norm / earlier_squared_norm
        self.direction = beta * self.direction
        self.direction -= self.preconditioned
        return move, fall


def curvature_bound(hessian_times: Operator, start: np.ndarray, passes: int) -> float:
    """A lower bound on the smallest eigenvalue, or 0 if so many products show none.

    Conjugate gradients get a problem whose answer is known: from a standard normal `start`, find
    zero. They multiply the error along an eigenvalue t by a polynomial p(t) >= 1 - slope * t. If
    no error is left, no eigenvalue lies below 1 / (2 * slope).
    """
    error, first_error = start.copy(), inner(start, start)
    slope, direction_slope = 0.0, 1.0
    search = ConjugateGradients(hessian_times, lambda gradient: gradient, hessian_times(start))
    for done in range(1, passes):
        earlier_squared_norm = search.squared_norm
        advance = search.advance()
        if advance is None:
            break
        move, _ = advance
        error += move
        slope += search.step_size * direction_slope
        direction_slope = 1 + search.squared_norm / earlier_squared_norm * direction_slope
        error_left = inner(error, error)
        if error_left < _ERROR_LEFT:
            return 1 / (2 * slope)
        on_schedule = first_error * (_ERROR_LEFT / first_error) ** (done / passes)
        if done > 1 and error_left > on_schedule:
            break
    return 0.0
