"""`fastgd.sweep`."""

import dataclasses
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Unpack

from fastgd._checks import positive
from fastgd._driver import run
from fastgd._options import Options
from fastgd._plan import make_plan
from fastgd._progress import Progress
from fastgd._result import Result
from fastgd._status import DivergenceError, Status

if TYPE_CHECKING:
    import pandas as pd

_SAME_COST = 1e-12  # relative: the rounding of a long sum, with a margin
_FINE_TOL = 1e-8  # squared, it is rounding: runs that meet it have the same cost


def _final_cost(result: Result) -> float:
    validation = result.history.validation_cost
    return result.cost if validation is None else float(validation[-1])


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """The runs of `fastgd.sweep`: `results` has one for each rate, in the order given."""

    results: tuple[Result, ...]

    @property
    def best(self) -> Result:
        """The run with the lowest final validation cost, or without one, the lowest cost.

        Ties go to fewer steps. Runs that converged are tied, as are costs equal up to rounding.
        """
        stable = [result for result in self.results if result.status != Status.DIVERGED]
        if not stable:
            raise DivergenceError("every run diverged: try smaller rates (see fastgd.curvature)")
        lowest = min(stable, key=_final_cost)
        tied = [
            result
            for result in stable
            if math.isclose(_final_cost(result), _final_cost(lowest), rel_tol=_SAME_COST)
            or (result.converged and lowest.converged and lowest._settings.tol <= _FINE_TOL)
        ]
        return min(tied, key=lambda result: result.n_iter)

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame with a row for each rate."""
        import pandas as pd

        names = "learning_rate", "status", "n_iter", "cost", "rmse", "r2"
        frame = pd.DataFrame(
            {name: [getattr(each, name) for each in self.results] for name in names}
        )
        if self.results and self.results[0].history.validation_cost is not None:
            frame["validation_cost"] = [_final_cost(result) for result in self.results]
        return frame.astype({"status": str})

    def __repr__(self) -> str:
        diverged = sum(result.status == Status.DIVERGED for result in self.results)
        return f"Sweep({len(self.results)} rates, {diverged} diverged)"


def sweep(X: Any, y: Any, learning_rates: Iterable[float], **options: Unpack[Options]) -> Sweep:
    """Run `fit` at each rate, reading and compressing the data only once.

    Takes the options of `fit`, except `learning_rate` and `resume`. A run that diverges or
    does not converge says so in its status, with no error or warning. After Ctrl-C, the
    exception's `result` is the `Sweep` so far.

    Example:
        >>> runs = sweep([1, 2, 3, 4], [3, 5, 7, 9], [0.01, 0.1, 0.3], max_iter=100)
        >>> runs.best.learning_rate, str(runs.results[-1].status)
        (0.1, 'diverged')
    """
    for name in "learning_rate", "resume":
        if options.get(name) is not None:
            raise ValueError(
                f"sweep starts a run for each of learning_rates, so it takes no {name}"
            )
    if not isinstance(learning_rates, Iterable):
        raise TypeError(f"learning_rates must be a sequence of numbers, not {learning_rates!r}")
    rates = [positive("each of learning_rates", rate) for rate in learning_rates]
    if not rates:
        raise ValueError("learning_rates is empty")
    results: list[Result] = []
    try:
        plan = make_plan(X, y, {**options, "learning_rate": rates[0]}, runs=len(rates))
        steps = plan.task.stop.max_iter
        with Progress(plan.settings.progress, steps * len(rates)) as progress:
            for rate in rates:
                results.append(run(plan.at_rate(rate), progress))
                if results[-1].status == Status.INTERRUPTED:
                    raise KeyboardInterrupt
                progress.earlier_steps += steps
    except KeyboardInterrupt as interrupt:
        interrupt.result = Sweep(tuple(results))  # type: ignore[attr-defined]
        raise
    return Sweep(tuple(results))
