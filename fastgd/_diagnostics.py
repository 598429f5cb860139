"""Judging a run that did not converge, and saying what to change."""

import math

import numpy as np

from fastgd._engines.choice import step_seconds
from fastgd._engines.landscape import Landscape
from fastgd._engines.plan import steps_per_epoch
from fastgd._engines.run import Checkpoint
from fastgd._engines.spectrum import automatic_rate, has_cheap_modes, stable_limit, steps_needed
from fastgd._kernels.step import COST, LOWEST_COST, THRESHOLD
from fastgd._linalg.vectors import EPS
from fastgd._options import Settings
from fastgd._status import Status

_UNTUNED = "leave out learning_rate and optimizer to get the answer without tuning"


def _last_rate(settings: Settings, step: int) -> float:
    rate = settings.learning_rate
    return float(np.ravel(rate(np.array([max(step - 1, 0)])))[0] if callable(rate) else rate or 0)


def is_blowing_up(
    landscape: Landscape, settings: Settings, end: Checkpoint, first_cost: float
) -> bool:
    """A rise of the cost counts only where the rate is too large for it ever to pass."""
    if settings.self_tuning or settings.optimizer == "adam":
        return False  # their steps are bounded
    cost, lowest = end.levels[COST], end.levels[LOWEST_COST]
    summary = landscape.summary
    no_model = float(summary.variance[-1] + summary.mean[-1] ** 2)
    rounding = 1e3 * EPS * no_model**0.5
    if cost**0.5 <= lowest**0.5 * (1 + 1e-9) + rounding:
        return False
    rate = _last_rate(settings, end.step)
    has_exploded = cost > 100 * max(first_cost, no_model)
    is_batched = steps_per_epoch(settings, landscape.data) > 1
    if settings.loss == "huber" and not has_exploded:
        return False  # its slope is bounded, so a large rate only bounces about
    if is_batched and has_exploded:
        return rate > 2 * automatic_rate(landscape, settings)
    if (is_batched or settings.scheduled) and cost <= first_cost:
        return False
    return rate > stable_limit(landscape, settings)


def divergence_message(landscape: Landscape, settings: Settings, end: Checkpoint) -> str:
    if settings.self_tuning or end.step == 0:
        return "the cost overflows at init: start nearer to zero"
    message = (
        f"the descent diverged by step {end.step:,} at learning_rate "
        f"{_last_rate(settings, end.step):.6g}. "
        f"The largest stable rate is {stable_limit(landscape, settings):.4g}"
    )
    if steps_per_epoch(settings, landscape.data) > 1:
        safe = automatic_rate(landscape, settings)
        message += f" for the full batch, and {safe:g} is safe for this batch_size"
    return f"{message}. Lower the rate, or {_UNTUNED}"


def warning_message(
    landscape: Landscape, settings: Settings, end: Checkpoint, status: Status
) -> str:
    if status == Status.STALLED:
        fix = (
            "drop nearly dependent columns, add l2"
            if settings.self_tuning
            else "set standardize=True"
        )
        return (
            f"progress stalled at step {end.step:,}, before tol={settings.tol:g} was met, because "
            f"the steps are lost in rounding: {fix} or raise tol"
        )
    message = f"not converged after max_iter={end.step:,} steps"
    if settings.self_tuning:
        return f"{message}: raise max_iter, or add l2 if columns are nearly dependent"
    if (more := _more_steps(landscape, settings, end)) == math.inf:
        limit = stable_limit(landscape, settings)
        return f"{message}, and it never will: the largest stable rate is {limit:.4g}"
    if more:
        digits = 10 ** max(int(math.log10(end.step + more)) - 1, 0)
        message += f"; about {math.ceil((end.step + more) / digits) * digits:,} would be needed"
    scaling = "" if settings.standardize else "set standardize=True, "
    return f"{message}. Raise max_iter, {scaling}or {_UNTUNED}. (tol=0 turns this test off.)"


def _more_steps(landscape: Landscape, settings: Settings, end: Checkpoint) -> float | None:
    rate, data = settings.learning_rate, landscape.data
    is_linear = settings.optimizer == "gd" and settings.loss != "huber" and not settings.l1
    if not (is_linear and isinstance(rate, float) and steps_per_epoch(settings, data) == 1):
        return None
    if not has_cheap_modes(landscape, 1e-3 + end.step * step_seconds(data) / 20):
        return None
    return steps_needed(landscape, rate, end.weights, end.levels[THRESHOLD])
