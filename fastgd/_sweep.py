"""`fastgd.sweep`, and what it returns."""

import functools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from fastgd._data import has_several_columns
from fastgd._inputs import checked_inputs
from fastgd._kernels.threads import usable_threads
from fastgd._progress import Progress
from fastgd._result import Result
from fastgd._status import DivergenceError, Status
from fastgd._sweeps.grid import OBJECTIVE_OPTIONS, Grid
from fastgd._sweeps.jobs import JobMaker, SharingPlanner, parts_of
from fastgd._sweeps.part import Gathered, Part, part_of, read_only
from fastgd._sweeps.pool import run_jobs

if TYPE_CHECKING:
    import pandas as pd

_SAME_COST = 1e-12  # relative: the rounding of a long sum, with a margin
_FINE_TOL = 1e-8  # squared, it is rounding: runs that meet it have the same cost


class Sweep:
    """The runs of `fastgd.sweep`, as read-only arrays whose first axes are those of the grid.

    It is also a sequence of `Result`s, with the last axis varying fastest, and `sweep[i, j]` is
    the run at that place in the grid. Each is built when it is first asked for.

    Attributes:
        coef, intercept, status, n_iter: The final values.
    """

    def __init__(self, axes: dict[str, list[Any]], parts: Sequence[Part]) -> None:
        self._axes, self._parts = axes, parts
        self._shape = tuple(map(len, axes.values()))
        self._runs = Gathered(parts)
        self._endings = self._runs.endings
        self.coef = self._on_grid(self._endings.coef)
        self.intercept = self._on_grid(self._endings.intercept)
        self.status = self._on_grid(self._endings.status)
        self.n_iter = self._on_grid(self._endings.n_iter)

    def _on_grid(self, by_run: np.ndarray) -> np.ndarray:
        return read_only(by_run.reshape(self._shape + by_run.shape[1:]))

    @property
    def axes(self) -> dict[str, list[Any]]:
        """The values of each option that varies, in the order of the grid."""
        return {name: list(values) for name, values in self._axes.items()}

    @functools.cached_property
    def iteration(self) -> np.ndarray:
        """The recorded steps, which are common to all runs, up to the end of the longest."""
        steps = max((part.steps for part in self._parts), key=len)
        return read_only(np.append(steps, self.n_iter.max()))

    @functools.cached_property
    def cost(self) -> np.ndarray:
        """By run and recorded step. From its last step on, a run keeps its final cost.

        That is infinite if it diverged.
        """
        return self._by_step([part.costs for part in self._parts], self._endings.cost)

    @functools.cached_property
    def validation_cost(self) -> np.ndarray | None:
        """As `cost`. None without a validation set."""
        if not self._has_validation:
            return None
        tables = [part.validation_costs for part in self._parts]
        return self._by_step(tables, self._endings.validation_cost)

    @property
    def _has_validation(self) -> bool:
        return self._parts[0].validation_costs is not None

    def _by_step(self, tables: list[Any], last: np.ndarray) -> np.ndarray:
        costs = np.empty((len(self), len(self.iteration)))
        for part, table in zip(self._parts, tables, strict=True):
            costs[part.places, : table.shape[1]] = table
        last = np.where(self._endings.status == Status.DIVERGED, np.inf, last)
        np.copyto(costs, last[:, None], where=self.iteration >= self._endings.n_iter[:, None])
        return self._on_grid(costs)

    def __len__(self) -> int:
        return len(self._endings.status)

    @overload
    def __getitem__(self, index: int | tuple[int, ...]) -> Result: ...

    @overload
    def __getitem__(self, index: slice) -> tuple[Result, ...]: ...

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return tuple(map(self.__getitem__, range(len(self))[index]))
        indexes, shape = index, self._shape
        if not isinstance(index, tuple):
            indexes, shape = (index,), (len(self),)
        if len(indexes) != len(shape) or any(isinstance(each, slice) for each in indexes):
            raise IndexError(
                f"give one index or slice, or an index for each of {', '.join(self._axes)}"
            )
        place = 0
        for each, length in zip(map(operator.index, indexes), shape, strict=True):
            if not -length <= each < length:
                raise IndexError(f"index {index} is outside a sweep of shape {self._shape}")
            place = place * length + each % length
        return self._runs.result(place)

    def __iter__(self) -> Iterator[Result]:
        return map(self.__getitem__, range(len(self)))

    @functools.cached_property
    def results(self) -> tuple[Result, ...]:
        """All the runs, with the last axis varying fastest."""
        return tuple(self)

    @property
    def best(self) -> Result:
        """The run with the lowest final validation cost, or without one, the lowest cost.

        Ties go to fewer steps. Runs that converged on one objective are tied, as are costs equal
        up to rounding. Across penalties it needs a validation set.
        """
        endings = self._endings
        has_one_objective = self._check_costs_compare()
        costs = endings.validation_cost if self._has_validation else endings.cost
        if (endings.status == Status.DIVERGED).all():
            raise DivergenceError("every run diverged: try smaller rates (see fastgd.curvature)")
        (stable,) = ((endings.status != Status.DIVERGED) & ~np.isnan(costs)).nonzero()
        if not len(stable):
            raise ValueError("the sweep was interrupted before any stable run had a cost")
        lowest = int(stable[costs[stable].argmin()])
        is_tied = costs[stable] <= costs[lowest] * (1 + _SAME_COST)
        if (
            has_one_objective
            and self[lowest].converged
            and self[lowest].options["tol"] <= _FINE_TOL
        ):
            is_tied |= endings.status[stable] == Status.CONVERGED
        tied = stable[is_tied]
        return self[int(tied[endings.n_iter[tied].argmin()])]

    def _check_costs_compare(self) -> bool:
        """Returns whether all runs have the same objective."""
        varies = [name for name in OBJECTIVE_OPTIONS if len(set(self._axes.get(name, ()))) > 1]
        if "huber_delta" in varies:
            raise ValueError(
                "no run is best: each huber_delta has a loss of its own, in validation too. "
                "Compare the runs by one measure, such as their score on held-out rows"
            )
        if varies and not self._has_validation:
            raise ValueError(
                f"no run is best: the costs under different {varies[0]} do not compare. "
                "Pass validation=(X_val, y_val) to choose a penalty"
            )
        return not varies

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame with a row for each run, and a column for each axis."""
        import pandas as pd

        indexes = np.unravel_index(np.arange(len(self)), self._shape)
        columns = {
            name: pd.Series(values, dtype=object if None in values else None).take(index).to_numpy()
            for (name, values), index in zip(self._axes.items(), indexes, strict=True)
        }
        names = ["status", "n_iter", "cost", "rmse", "r2"] + [
            "validation_cost"
        ] * self._has_validation
        return pd.DataFrame(columns | {name: getattr(self._endings, name) for name in names})

    def __repr__(self) -> str:
        grid = " × ".join(f"{len(values):,} {name}" for name, values in self._axes.items())
        return f"Sweep({grid}, {np.count_nonzero(self.status == Status.DIVERGED):,} diverged)"

    # A pickle holds the `Result`s, so that no private class becomes stored data.

    def __getstate__(self) -> dict[str, Any]:
        """As in a `Result`, a schedule is not kept."""
        axes = {
            name: [None if callable(each) else each for each in values]
            for name, values in self._axes.items()
        }
        return {"axes": axes, "results": self.results}

    def __setstate__(self, state: dict[str, Any]) -> None:
        results = state["results"]
        rates = [result.learning_rate for result in results]  # the only axis of version 0.1.0
        axes = state.get("axes", {"learning_rate": rates})
        Sweep.__init__(self, axes, [part_of(np.arange(len(results)), results)])


def sweep(X: Any, y: Any, learning_rates: Iterable[Any] | None = None, **options: Any) -> Sweep:
    """Run `fit` on a grid of options. Runs that read the same rows share each pass over them.

    Each of `learning_rate`, `optimizer`, `momentum`, `batch_size`, `seed`, `l1`, `l2` and
    `huber_delta` that is a list, a range or an array is an axis, in the order of the keywords.
    `learning_rates` is the axis `learning_rate`, and comes first. Rates may be schedules. The
    other options are those of `fit`, except `resume`. One that only some runs can use goes to
    those.

    A run that diverges or does not converge says so in its status, with no error or warning.
    After Ctrl-C, the exception's `result` is the `Sweep` so far, whose runs can be resumed.

    Example:
        >>> runs = sweep([1, 2, 3, 4], [3, 5, 7, 9], [0.01, 0.1, 0.3], max_iter=100)
        >>> runs.best.learning_rate, str(runs.status[-1])
        (0.1, 'diverged')
    """
    if has_several_columns(y):
        raise ValueError("sweep takes one target, and y has several columns: sweep each in turn")
    jobs = None
    try:
        grid = Grid(learning_rates, options)
        planner = SharingPlanner(checked_inputs(X, y, options, grid.common, grid.has_penalty))
        grid.check_fits(planner.data.d)
        axes, threads = grid.axes(), usable_threads(grid.common.n_threads)
        jobs = JobMaker(planner, grid.families(axes), threads).jobs()
        with Progress(grid.common.progress, sum(job.steps for job in jobs)) as progress:
            run_jobs(jobs, threads, progress)
        return Sweep(axes, parts_of(jobs))
    except KeyboardInterrupt as interrupt:
        interrupt.result = jobs and Sweep(axes, parts_of(jobs))  # type: ignore[attr-defined]
        raise
