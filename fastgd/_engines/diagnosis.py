"""Judging a run that did not converge, and saying what to change."""

import math

import numpy as np

from fastgd._engines.choice import step_seconds
from fastgd._engines.landscape import Landscape
from fastgd._engines.plan import steps_per_epoch
from fastgd._engines.run import Checkpoint
from fastgd._engines.spectrum import automatic_rate, has_cheap_modes, stable_limit, steps_needed
from fastgd._inputs.summary import EPS
from fastgd._kernels.step import COST, LOWEST_COST, THRESHOLD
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
    if (
        not cost
        > lowest * (1 + 1e-9) + 1e3 * EPS * (no_model * lowest) ** 0.5 + (1e3 * EPS) ** 2 * no_model
    ):
        return False
    rate = _last_rate(settings, end.step)
    if settings.loss == "huber":  # its slope is bounded, so only the ridge can explode
        largest = settings.l2 * landscape.objective.inverse_scale[: landscape.data.d].max() ** 2
        return bool(
            cost > first_cost
            and rate * largest > 2 + 2 * settings.momentum * (settings.optimizer == "momentum")
        )
    if steps_per_epoch(settings, landscape.data) > 1:
        if cost > 100 * max(first_cost, no_model):  # far more than the noise of batches
            return rate > 2 * automatic_rate(landscape, settings)
        return bool(cost > first_cost and rate > stable_limit(landscape, settings))
    if settings.scheduled and cost <= first_cost:
        return False
    return rate > stable_limit(landscape, settings)


def divergence_message(landscape: Landscape, settings: Settings, end: Checkpoint) -> str:
    message = f"the descent diverged by step {end.step:,}"
    if settings.self_tuning or (end.step == 0):
        return f"{message}: the cost overflows at init, so start nearer to zero"
    limit = stable_limit(landscape, settings)
    message += f" at learning_rate {_last_rate(settings, end.step):.6g}. The largest stable rate is {limit:.4g}"
    if steps_per_epoch(settings, landscape.data) > 1:
        message += f" for the full batch, and {automatic_rate(landscape, settings):g} is safe for this batch_size"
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
    return f"{message}. Raise max_iter, {scaling}or {_UNTUNED}. With tol=0 a run is never tested"


def _more_steps(landscape: Landscape, settings: Settings, end: Checkpoint) -> float | None:
    rate, data = settings.learning_rate, landscape.data
    is_linear = settings.optimizer == "gd" and settings.loss != "huber" and not settings.l1
    if not (is_linear and isinstance(rate, float) and steps_per_epoch(settings, data) == 1):
        return None
    if not has_cheap_modes(landscape, 1e-3 + end.step * step_seconds(data) / 20):
        return None
    return steps_needed(landscape, rate, end.weights, end.levels[THRESHOLD])
