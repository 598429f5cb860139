"""The costs of recorded steps that the solver did not need: of mini-batches, and of validation.

They come from a pass over the data, or from its compressed rows in O(d²). The two differ in their
last bits. So that a resumed history equals an unbroken one, the choice follows from the step and
never from `max_iter`.
"""

import functools
import math

import numpy as np

from fastgd import _cost_model
from fastgd._data.compression import is_accurate, rough_compression
from fastgd._objective import Objective
from fastgd._objective.evaluator import Evaluator

Wanted = str | int | tuple[int, ...] | None  # a checked value of the option `history`

NEVER = np.iinfo(np.int64).max  # a step that no run reaches

_DENSE_STEPS = 256  # after these, a default history has too few rows left to repay compressing
_AFFORDABLE_PASSES = 64  # the most that a default history spends on compressing
_LEAST_SPEED_UP = 2  # or the compressed rows are not worth their memory


def break_even_costs(objective: Objective) -> float:
    """How many costs it takes to repay compressing the rows."""
    data = objective.data
    by_pass = _cost_model.step_seconds(data)
    compressed = _cost_model.compressed_cost_seconds(data)
    if not objective.loss.is_quadratic or by_pass < _LEAST_SPEED_UP * compressed:
        return math.inf
    return _cost_model.factor_seconds(data) / (by_pass - compressed)


def has_cheap_costs(objective: Objective) -> bool:
    """Whether a default history can afford a few hundred of its costs, either way."""
    is_small = _cost_model.has_short_passes(objective.data)
    return is_small or break_even_costs(objective) <= _AFFORDABLE_PASSES


def first_compressed_step(
    objective: Objective, wanted: Wanted, per_epoch: int, runs: int = 1
) -> int:
    """From this step on, the costs come from the compressed rows, which so many `runs` share.

    Where the number of costs depends on `max_iter`, passes are used until they have cost as much
    as compressing would. That takes at most twice as long as the better choice (the ski-rental
    rule: Karlin, Manasse, Rudolph and Sleator, "Competitive snoopy caching", 1988).
    """
    break_even = break_even_costs(objective) / runs
    if wanted is None or break_even == math.inf:
        return NEVER
    if isinstance(wanted, tuple):  # the number of costs is known
        return 0 if len(wanted) > break_even else NEVER
    if wanted == "auto" and break_even > _DENSE_STEPS:
        return NEVER
    if wanted == "auto" and per_epoch > 1 and break_even <= _AFFORDABLE_PASSES:
        return 0  # the opening steps alone repay it
    interval = wanted if isinstance(wanted, int) else per_epoch
    return min(interval * math.ceil(break_even), NEVER)


class CostMeter:
    """An objective's costs at recorded weights. It prepares only what it comes to need."""

    def __init__(self, objective: Objective, first_compressed_step: int, is_repeated: bool) -> None:
        self._objective, self._first_compressed_step = objective, first_compressed_step
        self._is_repeated = is_repeated

    @functools.cached_property
    def _by_pass(self) -> Evaluator:
        return self._objective.evaluator(self._is_repeated)

    @functools.cached_property
    def _compressed(self) -> Evaluator:
        return self._objective.compressed_evaluator(self._is_repeated)

    @functools.cached_property
    def _rough(self) -> Evaluator | None:
        compression = rough_compression(self._objective.data)
        if compression is None:
            return None
        return self._objective.compressed_evaluator(self._is_repeated, compression)

    def costs(self, steps: np.ndarray, table: np.ndarray) -> np.ndarray:
        """At each row of weights, which were recorded at these rising `steps`."""
        costs = np.empty(len(steps))
        split = steps.searchsorted(self._first_compressed_step)
        if split > 0:
            costs[:split] = self._by_pass.costs(table[:split])
        if split < len(steps):
            costs[split:] = self._compressed_costs(table[split:])
        return costs

    def _compressed_costs(self, table: np.ndarray) -> np.ndarray:
        if self._rough is None:
            return self._compressed.costs(table)
        costs = self._rough.costs(table)
        is_doubtful = ~is_accurate(self._objective.data, table[:, :-1], costs)
        if is_doubtful.any():
            costs[is_doubtful] = self._compressed.costs(table[is_doubtful])
        return costs
