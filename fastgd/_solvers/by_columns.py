"""Full-batch descent whose pass goes by columns, and steps each weight on its way."""

import numpy as np

from fastgd._checks import Schedule
from fastgd._data.column_pass import ColumnPass
from fastgd._data.dense import Dense
from fastgd._kernels.full_batch import descend_by_columns
from fastgd._kernels.step import Burst
from fastgd._objective.evaluator import Evaluator
from fastgd._solvers.checkpoint import Checkpoint
from fastgd._solvers.full_batch import FullBatch
from fastgd._solvers.rates import scheduled_rates
from fastgd._solvers.task import Obstacle, Task


class ByColumns(FullBatch):
    """`_kernels.by_columns` explains the scout."""

    gradient_pass: ColumnPass

    @classmethod
    def obstacle(cls, task: Task) -> Obstacle | None:
        data = task.objective.data
        if not (isinstance(data, Dense) and data.steps_by_columns):
            return Obstacle.LAYOUT
        return super().obstacle(task)

    def __init__(self, task: Task, start: Checkpoint) -> None:
        super().__init__(task, start)
        weights, *state = map(np.copy, (self.descent.weights, *self.descent.state))
        self._scout = self.descent._replace(weights=weights, state=tuple(state), average=None)
        self.gradient_pass.find_fitted_values()
        self._known_rates = Burst(start.step, start.step, np.empty(0))

    def new_evaluator(self) -> Evaluator:
        objective = self.objective
        assert isinstance(objective.data, Dense)
        column_pass = objective.data.column_pass(objective.loss, objective.pass_centre)
        return Evaluator(column_pass, objective.terms)

    def scheduled_rates(self, schedule: Schedule, first: int, until: int) -> np.ndarray:
        """With one more for the scout. It is kept, since a schedule may not give it twice."""
        known = self._known_rates
        until = min(until + 1, self.task.stop.max_iter)
        rates = known.rates[first - known.first :]
        if until > known.until:
            new_rates = scheduled_rates(schedule, known.until, until)
            rates = np.append(rates, np.broadcast_to(new_rates, until - known.until))
            self._known_rates = Burst(first, until, rates)
        return rates if len(rates) else np.zeros(1)

    def descend(self, burst: Burst) -> int:
        column_pass = self.gradient_pass
        arguments = column_pass.blocks, self._scout
        return self.launch_steps(descend_by_columns, column_pass, burst, *arguments)
