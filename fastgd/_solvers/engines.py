"""The engines, their solvers, and the choice between them."""

from typing import NamedTuple

from fastgd._cost_model import LEAST_FACTOR_SECONDS, can_factor, step_seconds
from fastgd._solvers.by_columns import ByColumns
from fastgd._solvers.closed_form import ClosedForm
from fastgd._solvers.full_batch import FullBatch
from fastgd._solvers.lbfgs import LBFGS
from fastgd._solvers.least_squares import LeastSquares
from fastgd._solvers.mini_batch import MiniBatch
from fastgd._solvers.prox_newton import ProxNewton
from fastgd._solvers.solver import Solver
from fastgd._solvers.task import Obstacle, Task

_LOYALTY_SECONDS = 1.0  # a resumed run keeps its engine, and so its bits, unless that costs more
_MOST_GATHERED_COLUMNS = 1000  # beyond this, each chunk's compression is slow to make and to send


class Engine(NamedTuple):
    solvers: tuple[type[Solver], ...]  # the first that can take a task gets it
    is_compressed: bool
    advice: str  # for a task that it cannot take

    def version_of(self, task: Task) -> Task:
        """The task, on the rows that this engine passes over."""
        return task._replace(is_compressed=True) if self.is_compressed else task

    def solver_for(self, task: Task) -> type[Solver] | Obstacle:
        """A solver, or what stands in the way of the first."""
        if self.is_compressed and (obstacle := _obstacle_to_compression(task)):
            return obstacle
        obstacles = []
        for solver in self.solvers:
            obstacle = solver.obstacle(task)
            if obstacle is None:
                return solver
            obstacles.append(obstacle)
        return obstacles[0]


ENGINES = {
    "fused": Engine((ByColumns, FullBatch, MiniBatch, LeastSquares, LBFGS, ProxNewton), False, ""),
    "gram": Engine((FullBatch, LeastSquares, ProxNewton), True, "use engine='auto' or 'fused'"),
    "spectral": Engine(
        (ClosedForm,),
        True,
        "it runs gd, momentum or nesterov at a fixed learning_rate; use engine='auto'",
    ),
}


def _obstacle_to_compression(task: Task) -> Obstacle | None:
    if not task.objective.loss.is_quadratic:
        return Obstacle.LOSS
    if task.textbook is not None and task.textbook.batch_size is not None:
        return Obstacle.BATCHES
    return None if can_factor(task.objective.data) else Obstacle.MANY_COLUMNS


def quickest_engine(task: Task, steps: int, runs: float, earlier: str | None) -> str:
    """For so many runs of so many steps. A resumed run had an `earlier` engine."""
    if task.textbook is None:
        return _self_tuning_engine(task)
    if earlier is None and runs * steps * step_seconds(task.objective.data) < LEAST_FACTOR_SECONDS:
        return "fused"  # it is done before any other could start
    seconds = {}
    for name, engine in ENGINES.items():
        solver = engine.solver_for(task)
        if not isinstance(solver, Obstacle):
            seconds[name] = solver.seconds(engine.version_of(task), steps, runs)
    quickest = min(seconds, key=seconds.__getitem__)
    if earlier in seconds and seconds[earlier] < seconds[quickest] + _LOYALTY_SECONDS:
        return earlier
    return quickest


def _self_tuning_engine(task: Task) -> str:
    """It takes only a few passes, which are cheap unless they cross a cluster."""
    data = task.objective.data
    pays = data.is_distributed and data.d <= _MOST_GATHERED_COLUMNS
    return "gram" if pays and not _obstacle_to_compression(task) else "fused"
