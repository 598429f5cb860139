"""How a run can end."""

import enum
from typing import Any


class Status(enum.StrEnum):
    """Why a run stopped. Only `CONVERGED` says that the weights are the best ones."""

    CONVERGED = "converged"
    MAX_ITER = "max_iter"
    STEP_TOL = "step_tol"
    STALLED = "stalled"
    DIVERGED = "diverged"
    INTERRUPTED = "interrupted"

    @property
    def meaning(self) -> str:
        """The status in a few words, for reports."""
        return _MEANINGS[self]


# A run that ends so may be blowing up: a schedule that falls to zero meets step_tol at any cost.
UNSETTLED = Status.MAX_ITER, Status.STEP_TOL

_MEANINGS = {
    Status.CONVERGED: "the cost is at its minimum, within tol",
    Status.MAX_ITER: "all steps were taken; not shown to have converged",
    Status.STEP_TOL: "the steps became small, which is no proof of convergence",
    Status.STALLED: "rounding stopped progress before tol was met",
    Status.DIVERGED: "the cost blew up",
    Status.INTERRUPTED: "stopped by Ctrl-C; it can be resumed",
}


class ConvergenceWarning(UserWarning):
    """`max_iter` ran out, or progress stalled, before `tol` was met."""


class DivergenceError(ArithmeticError):
    """The cost overflowed, or the run ended while blowing up. `result` holds the run so far."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result
