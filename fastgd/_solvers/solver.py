"""What each method of the self-tuning descent offers to the loop that runs it."""

import abc
from typing import ClassVar, NamedTuple

import numpy as np

from fastgd._options import Settings
from fastgd._solvers.notes import Notes
from fastgd._solvers.point import Evaluate, Point
from fastgd._solvers.preconditioner import Preconditioner
from fastgd._solvers.proof import Proof

State = tuple[np.ndarray, ...]  # each as long as the weights

FACTORED = "+factor"  # ends the name of a solver that a factor preconditions
_CAUTION = 1 / 16  # each false alarm lowers the aim by this factor
_LEAST_PATIENCE, _PATIENCE_SHARE = 50, 1 / 4  # the longer a descent, the longer its plateaus


class Gauge(NamedTuple):
    """A method's own, cheap view of its progress. It proves nothing."""

    size: float  # of the gradient, squared
    is_near: bool  # whether the proof is worth trying


class Solver(abc.ABC):
    method: ClassVar[str]

    def __init__(
        self,
        settings: Settings,
        evaluate: Evaluate,
        proof: Proof,
        preconditioner: Preconditioner,
        notes: Notes,
    ) -> None:
        self.settings, self.evaluate, self.proof = settings, evaluate, proof
        self.preconditioner, self.notes = preconditioner, notes
        self._solved: tuple[Point, np.ndarray] | None = None

    @property
    def aim(self) -> float:
        """The squared gradient at which the proof is worth trying."""
        return self.proof.threshold * _CAUTION**self.notes.false_alarms

    @property
    def name(self) -> str:
        """Saved with its state, which means nothing under another preconditioner."""
        return self.method + (FACTORED if self.preconditioner.is_exact else "")

    def _solve(self, gradient: np.ndarray) -> np.ndarray:
        return self.preconditioner.solve(gradient)

    def _preconditioned(self, point: Point) -> np.ndarray:
        """The point's gradient, solved once for both `gauge` and `advance`."""
        if self._solved is None or self._solved[0] is not point:
            self._solved = point, self._solve(point.gradient)
        return self._solved[1]

    @abc.abstractmethod
    def gauge(self, point: Point) -> Gauge: ...

    @abc.abstractmethod
    def advance(self, point: Point, step: int) -> Point:
        """The next point, or the same one if no lower can be found."""

    def patience(self, step: int) -> int:
        """How many steps without progress mean that rounding has put an end to it."""
        return _LEAST_PATIENCE + int(_PATIENCE_SHARE * step)

    def state(self) -> State:
        """What `restore` needs to take the very same steps."""
        return ()

    def restore(self, state: State, point: Point, cost: float) -> Point:
        """Take up a `state`. Returns the point as it was known then, when it had this `cost`."""
        return point
