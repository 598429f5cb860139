"""Judging a run that did not converge, and saying what to change."""

import math

import numpy as np

from fastgd import _trend
from fastgd._engines.choice import step_seconds
from fastgd._engines.landscape import Landscape
from fastgd._engines.plan import steps_per_epoch
from fastgd._engines.run import Checkpoint
from fastgd._engines.spectrum import automatic_rate, has_cheap_modes, stable_limit, steps_needed
from fastgd._history import History
from fastgd._kernels.step import COST, LOWEST_COST, THRESHOLD
from fastgd._linalg.vectors import EPS
from fastgd._options import MAX_STEPS, Settings
from fastgd._status import Status

_BLOW_UP = 100  # times both the starting cost and the cost of no model
_TINY_RATE = 1e-3  # of the stable limit
# Rounding in the root of a cost: relative to itself, and to the size of y.
_ROUNDING_OF_COST, _ROUNDING_OF_TARGET = 1e-9, 1e3 * EPS
# A forecast may take so many seconds, and this share of the run's own time besides.
_FORECAST_SECONDS, _FORECAST_SHARE = 1e-3, 1 / 20
_GO_ON = "Raise max_iter"
_TOL_OFF = "(tol=0 turns this test off.)"


def _is_batched(landscape: Landscape, settings: Settings) -> bool:
    return steps_per_epoch(settings, landscape.data) > 1


def _has_fixed_steps(landscape: Landscape, settings: Settings) -> bool:
    """Whether each step is the same multiple of the whole gradient, so `stable_limit` is safe."""
    varies = settings.scheduled or settings.optimizer == "adam"
    return not (varies or _is_batched(landscape, settings))


def _is_linear(landscape: Landscape, settings: Settings) -> bool:
    """Whether a step is a fixed linear map, so that any rate above `stable_limit` blows up.

    Huber's loss and `l1` can settle or cycle above it, where only some rows or columns count.
    """
    return _has_fixed_steps(landscape, settings) and settings.loss != "huber" and not settings.l1


def _last_rate(settings: Settings, step: int) -> float:
    rate = settings.learning_rate
    if not callable(rate):
        return rate or 0.0
    return float(np.ravel(rate(np.array([max(step - 1, 0)], np.int64)))[0])


def _is_clearly_above(landscape: Landscape, cost: float, other: float) -> bool:
    """Whether `cost` exceeds `other` by more than rounding."""
    statistics = landscape.statistics
    target_size = math.sqrt(statistics.variance[-1] + statistics.mean[-1] ** 2)
    rounded = math.sqrt(other) * (1 + _ROUNDING_OF_COST) + _ROUNDING_OF_TARGET * target_size
    return math.sqrt(cost) > rounded


def has_diverged(
    landscape: Landscape, settings: Settings, end: Checkpoint, first_cost: float
) -> bool:
    """By theory where it gives a limit, and otherwise by the outcome."""
    if settings.self_tuning:
        return False  # it only descends
    cost = end.levels[COST]
    if _is_linear(landscape, settings):
        has_risen = _is_clearly_above(landscape, cost, end.levels[LOWEST_COST])
        return has_risen and _last_rate(settings, end.step) > stable_limit(landscape, settings)
    if cost <= _BLOW_UP * first_cost:
        return False
    no_model, _ = _trend.cost_and_gradient(landscape, settings, np.zeros_like(end.weights))
    return bool(cost > _BLOW_UP * no_model)


def _untuned(settings: Settings) -> str:
    """The way to the self-tuning descent, which refuses all of these options."""
    in_use = {
        "momentum": settings.momentum != Settings().momentum,
        "batch_size": settings.batch_size is not None,
        "seed": settings.seed != 0,
        "engine": settings.engine == "spectral",
    }
    *names, last = "learning_rate", "optimizer", *(name for name in in_use if in_use[name])
    return f"leave out {', '.join(names)} and {last} to get the answer without tuning"


def divergence_message(landscape: Landscape, settings: Settings, end: Checkpoint) -> str:
    if settings.self_tuning or end.step == 0:
        return "the cost overflows at init: start nearer to zero"
    message = f"the descent diverged by step {end.step:,}"
    if settings.scheduled:
        advice = f"Lower the schedule's largest rates, or {_untuned(settings)}"
        return f"{message} under the learning_rate schedule. {advice}"
    rate = _last_rate(settings, end.step)
    message += f" at learning_rate {rate:.6g}"
    if settings.optimizer == "adam":
        message += ". Adam moves each weight by about that much in a step"
    elif _is_batched(landscape, settings):
        if (safe := automatic_rate(landscape, settings)) < rate:
            message += f". A rate of {safe:g} is safe for this batch_size"
    # In a blow-up the bounded pull of l1 is lost, and the steps are linear again.
    elif settings.loss != "huber" and (limit := stable_limit(landscape, settings)) < rate:
        message += f". The largest stable rate is {limit:.4g}"
    return f"{message}. Lower the rate, or {_untuned(settings)}"


def warning_message(
    landscape: Landscape, settings: Settings, end: Checkpoint, status: Status, history: History
) -> str:
    if status == Status.STALLED:
        fix = (
            "drop nearly dependent columns, add l2"
            if settings.self_tuning
            else _stall_remedy(landscape, settings, end)
        )
        return (
            f"progress stalled at step {end.step:,}, before tol={settings.tol:g} was met, because "
            f"the steps are lost in rounding: {fix} or raise tol"
        )
    message = f"not converged after max_iter={end.step:,} steps"
    if settings.self_tuning:
        return f"{message}: raise max_iter, or add l2 if columns are nearly dependent"
    if not settings.scheduled and _trend.is_at_rest(history):
        fix = _stall_remedy(landscape, settings, end)
        return f"{message}, and further steps would be lost in rounding: {fix} or raise tol"
    if _is_linear(landscape, settings):
        return message + _forecast(landscape, settings, end)
    advise = _batch_advice if _is_batched(landscape, settings) else _full_batch_advice
    return f"{message}. {advise(landscape, settings, end, history)}, {_other_remedies(settings)}"


def _stall_remedy(landscape: Landscape, settings: Settings, end: Checkpoint) -> str:
    if _last_rate(settings, end.step) < _TINY_RATE * stable_limit(landscape, settings):
        return "raise learning_rate"
    return _untuned(settings) + "," if settings.standardize else "set standardize=True"


def _other_remedies(settings: Settings) -> str:
    scaling = "" if settings.standardize else "set standardize=True, "
    return f"{scaling}or {_untuned(settings)}. {_TOL_OFF}"


def _forecast(landscape: Landscape, settings: Settings, end: Checkpoint) -> str:
    """The rest of the warning for linear steps, whose future the eigenvalues tell."""
    go_on = f". {_GO_ON}, {_other_remedies(settings)}"
    run_seconds = end.step * step_seconds(landscape.data)
    if not has_cheap_modes(landscape, _FORECAST_SECONDS + _FORECAST_SHARE * run_seconds):
        return go_on
    rate, limit = _last_rate(settings, end.step), stable_limit(landscape, settings)
    if settings.optimizer == "gd":
        more = steps_needed(landscape, rate, end.weights, end.levels[THRESHOLD])
    else:
        more = math.inf if rate >= limit else 0.0  # of momentum, only the limit is known
    if not more:
        return go_on
    if more == math.inf:
        return f", and it never will: the largest stable rate is {limit:.4g}"
    total = end.step + more
    if total > MAX_STEPS:
        advice = "Raise learning_rate" if rate < _TINY_RATE * limit else "Add l2"
        return f", and no max_iter would be enough. {advice}, {_other_remedies(settings)}"
    unit = 10 ** max(int(math.log10(total)) - 1, 0)  # rounds up to two digits
    return f"; about {math.ceil(total / unit) * unit:,} would be needed{go_on}"


def _batch_advice(
    landscape: Landscape, settings: Settings, end: Checkpoint, history: History
) -> str:
    """What holds mini-batches back, and how to remove it."""
    rate, is_falling = _last_rate(settings, end.step), _trend.is_falling(history, is_noisy=True)
    is_at_floor = not is_falling and _trend.is_at_noise_floor(landscape, settings, history, rate)
    lower = "a smaller learning_rate, a falling schedule"
    if settings.scheduled:
        lower = "a schedule that falls further"
    remedy = f"Lower the floor with {lower} or a larger batch_size"
    if is_at_floor:
        return f"Mini-batches hover at a noise floor, which grows with the rate. {remedy}"
    if not settings.scheduled:
        return (
            "More steps would lower the cost, but only to the noise floor of mini-batches, "
            f"unless the rows can be fitted exactly. {remedy}"
        )
    if is_falling is False:
        return "The schedule falls too fast: keep its rates up longer"
    return _GO_ON


def _full_batch_advice(
    landscape: Landscape, settings: Settings, end: Checkpoint, history: History
) -> str:
    """What holds a full-batch run back, and how to remove it."""
    is_falling = _trend.is_falling(history, is_noisy=False)
    is_fixed = _has_fixed_steps(landscape, settings)
    if is_falling or (is_falling is None and not is_fixed):
        return _GO_ON
    # A level cost also goes with a run that has only the last digits of its weights to find.
    cost = end.levels[COST]
    gain = _trend.sure_gain(landscape, settings, end.weights)
    if not _is_clearly_above(landscape, cost, max(cost - gain, 0.0)):
        return _GO_ON
    if is_fixed and _last_rate(settings, end.step) < stable_limit(landscape, settings):
        return _GO_ON
    if not settings.scheduled:
        return "The steps overshoot the minimum. Lower learning_rate, use a falling schedule"
    return (
        "The cost has levelled off above its minimum. Change the schedule, whose late "
        "rates are too small to move the weights or too large to settle"
    )
