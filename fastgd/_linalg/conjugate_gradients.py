"""Preconditioned conjugate gradients (Hestenes and Stiefel, 1952), one step at a time."""

import numpy as np

from fastgd._linalg.vectors import EPS, Operator, inner

# Less curvature than this, beside the preconditioner's, is rounding. Curvature is a squared length
# of fitted values, and 16 epsilons leave room for the errors that add up in those.
_FLAT = (16 * EPS) ** 2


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
        self.size = inner(gradient, self.preconditioned)  # squared, in the preconditioner's norm

    def advance(self) -> tuple[np.ndarray, float] | None:
        """The move to the lowest point along `direction`, and the fall in cost. None if flat."""
        slope = inner(self.gradient, self.direction)
        if not slope < 0:
            return None
        change = self._hessian_times(self.direction)
        curvature = inner(self.direction, change)
        if not curvature > _FLAT * self.size:
            return None
        self.step_size = -slope / curvature
        move = self.step_size * self.direction
        fall = -self.step_size * slope / 2

        earlier_size = self.size
        change *= self.step_size  # in place, this becomes the new gradient
        change += self.gradient
        self.replace_gradient(change)

        beta = self.size / earlier_size
        self.direction = beta * self.direction
        self.direction -= self.preconditioned
        return move, fall
