"""When recorded costs come from the compressed rows, in O(d²), and when from a pass over the data.

The two differ in their last bits. So that a resumed history equals an unbroken one, the choice
follows from the step and never from `max_iter`.
"""

import math

from fastgd._data import Data
from fastgd._engines.choice import factor_seconds, step_seconds
from fastgd._options import MAX_STEPS, Settings

_NO_STEP = MAX_STEPS + 1
_DENSE_STEPS = 256  # after these, a default history has too few rows left to repay compressing
_AFFORDABLE_PASSES = 64  # the most that a default history spends on compressing
_SHORT_PASS_SECONDS = 8e-5  # a default history's few hundred of these go unnoticed
_SECONDS_PER_CELL = 1e-10  # of a pass over the compressed rows
_LEAST_SPEED_UP = 2  # or the compressed rows are not worth their memory


def _break_even(settings: Settings, data: Data) -> float:
    """How many costs it takes to repay compressing the rows."""
    by_pass = step_seconds(data)
    compressed = _SECONDS_PER_CELL * (data.d + 2) ** 2
    if settings.loss == "huber" or by_pass < _LEAST_SPEED_UP * compressed:
        return math.inf
    return factor_seconds(data) / (by_pass - compressed)


def has_cheap_costs(settings: Settings, data: Data) -> bool:
    """Whether a default history can afford a few hundred costs on this data, either way."""
    is_small = step_seconds(data) <= _SHORT_PASS_SECONDS
    return is_small or _break_even(settings, data) <= _AFFORDABLE_PASSES


def first_compressed_step(settings: Settings, data: Data, epoch: int, runs: int = 1) -> int:
    """From this step on, the costs on `data` come from its compressed rows.

    Where the number of costs depends on `max_iter`, passes are used until they have cost as much
    as compressing would. That takes at most twice as long as the better choice (the ski-rental
    rule: Karlin, Manasse, Rudolph and Sleator, "Competitive snoopy caching", 1988).
    """
    history = settings.history
    break_even = _break_even(settings, data) / runs  # the runs of a sweep share the compressed rows
    if history is None or break_even == math.inf:
        return _NO_STEP
    if isinstance(history, tuple):  # the number of costs is known
        return 0 if len(history) > break_even else _NO_STEP
    if history == "auto" and break_even > _DENSE_STEPS:
        return _NO_STEP
    if history == "auto" and epoch > 1 and break_even <= _AFFORDABLE_PASSES:
        return 0  # the opening steps alone repay it
    interval = history if isinstance(history, int) else epoch
    return min(interval * math.ceil(break_even), _NO_STEP)
