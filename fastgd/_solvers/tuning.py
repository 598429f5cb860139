"""What the self-tuning descent has learned on its way. It is saved by name, for resuming."""

import dataclasses
import math

from fastgd._solvers.checkpoint import State

_VISIBLE_FALL = 1e-13  # of the cost: some hundreds of epsilons, which rounding seldom reaches


@dataclasses.dataclass
class Tuning:
    idle_steps: int = 0  # since the squared gradient last halved or the cost last fell
    least_squared_norm: float = math.inf  # of the gradient
    least_cost: float = math.inf
    false_alarms: int = 0  # proofs that failed, though the solver's estimate was near
    is_minimum_norm: bool = False  # whether the coefficients have been made so
    is_careful: bool = False  # whether quick, coarse steps have proved not to be enough
    stage: float = math.inf  # under L1: the penalty as far as it has been lowered
    needs_newton: bool = False  # under L1: whether cheap steps are of no more use
    damping: float = 0.0  # under L1: the least for the next model of a loss that is not quadratic

    @classmethod
    def from_state(cls, state: State) -> "Tuning":
        return cls(**{name: state[name] for name in state if name in cls.__dataclass_fields__})

    def count_step(self, squared_norm: float, cost: float) -> None:
        self.idle_steps += 1
        has_fallen = cost < self.least_cost * (1 - _VISIBLE_FALL)
        if has_fallen or squared_norm < self.least_squared_norm / 2:
            self.idle_steps = 0
            self.least_squared_norm = min(squared_norm, self.least_squared_norm)
            self.least_cost = min(cost, self.least_cost)

    @property
    def is_idling(self) -> bool:
        """After 2, 4, 8, ... idle steps: the point may be as good as rounding allows."""
        return self.idle_steps > 1 and self.idle_steps.bit_count() == 1
