"""What the self-tuning descent has learned on its way. It is saved by name, for resuming."""

import dataclasses
import math

_VISIBLE_FALL = 1e-13  # of the cost


@dataclasses.dataclass
class Notes:
    idle_steps: int = 0  # since the squared gradient last halved or the cost last fell
    least_size: float = math.inf  # of the squared gradient
    least_cost: float = math.inf
    false_alarms: int = 0  # proofs that failed, though the solver's gauge was near
    is_shortest: bool = False  # whether the coefficients have been shortened
    is_careful: bool = False  # whether quick, coarse steps have proved not to be enough
    stage: float = math.inf  # under L1: the penalty as far as it has been lowered
    needs_newton: bool = False  # under L1: whether cheap steps are of no more use
    damping: float = 0.0  # under L1: the least for the next model of Huber's loss

    def count_step(self, size: float, cost: float) -> None:
        self.idle_steps += 1
        if size < self.least_size / 2 or cost < self.least_cost * (1 - _VISIBLE_FALL):
            self.idle_steps = 0
            self.least_size = min(size, self.least_size)
            self.least_cost = min(cost, self.least_cost)

    @property
    def is_idling(self) -> bool:
        """After 2, 4, 8, ... idle steps: the point may be as good as rounding allows."""
        return self.idle_steps > 1 and self.idle_steps.bit_count() == 1
