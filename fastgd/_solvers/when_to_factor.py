"""When the self-tuning descent pays for a factor of all columns: at once, later or never."""

import math

from fastgd import _cost_model
from fastgd._objective.hessian import Hessian

# Columns of tall, dense data that is not easy; more if it is twice as tall. Their factor takes
# about half a second, and conjugate gradients could take far longer.
_ALWAYS_FACTORED = 4000
# A probe may cost half of the factor that it could spare. Easy data passes well within the second.
_LEAST_PROBE_PASSES, _MOST_PROBE_PASSES = 6, 60
_EASY_STEPS = 100  # easy data needs fewer
# Even easy wide data takes about so many under a ridge: scaled steps leave the span of the rows,
# and only the ridge brings them back.
_WIDE_RIDGE_STEPS = 150
_STEPS_TO_COME = 8  # a descent that is not easy is likely to go on for so many times its steps
_MOST_UNFACTORED_STEPS = 2000  # leaves most of the default max_iter for steps with a factor


def first_factored_step(hessian: Hessian) -> float:
    """Data is easy if a few passes show that its scaled columns are far from dependent."""
    data = hessian.data
    if hessian.is_factored or data.compression or _cost_model.factors_at_once(data):
        return 0
    if data.has_codes and not hessian.l2 and data.d <= _ALWAYS_FACTORED:
        return 0  # categories often depend on each other, and only a factor finds the minimum norm
    if not _cost_model.can_factor(data):
        return math.inf
    passes = _cost_model.factor_passes(data)
    if not data.is_sparse and data.n <= data.d and hessian.l2 and passes <= _WIDE_RIDGE_STEPS:
        return 0
    if not data.is_sparse and data.n > data.d:
        probe_passes = int(min(_LEAST_PROBE_PASSES + passes / 2, _MOST_PROBE_PASSES))
        if hessian.smallest_curvature or hessian.bound_smallest_curvature(probe_passes):
            return max(passes, _EASY_STEPS)
        if data.d <= _ALWAYS_FACTORED or data.n > 2 * data.d:
            return 0
    return _when_it_has_proved_hard(passes)


def first_step_by_levels(hessian: Hessian) -> float:
    """From which to try `Hessian.by_levels`."""
    data = hessian.data
    if not _cost_model.eliminates_levels(data):
        return math.inf
    if _cost_model.eliminates_at_once(data, needs_rank=not hessian.l2):
        return 0
    return _when_it_has_proved_hard(_cost_model.elimination_passes(data))


def _when_it_has_proved_hard(passes: float) -> float:
    """For a factor that takes as long as so many passes."""
    return min(passes, max(passes / _STEPS_TO_COME, _EASY_STEPS), _MOST_UNFACTORED_STEPS)
