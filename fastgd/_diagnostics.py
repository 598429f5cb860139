"""Judging a run that did not converge, and saying what to change."""

import math
from typing import Any

import numpy as np

from fastgd import _trend
from fastgd._checks import MAX_STEPS
from fastgd._cost_model import step_seconds
from fastgd._history import History
from fastgd._kernels.monitor import OVERFLOW
from fastgd._kernels.scramble import REPLACE
from fastgd._linalg.vectors import EPS
from fastgd._objective import Objective
from fastgd._objective.stability import mean_square_limit, noise_share, stable_limit
from fastgd._plan import Plan
from fastgd._solvers.checkpoint import Checkpoint
from fastgd._solvers.rates import default_rate
from fastgd._solvers.task import Task
from fastgd._status import Status

_BLOW_UP = 100  # times both the starting cost and the cost of no model: more than a passing rise
_TINY_RATE = 1e-3  # of the stable limit: then the rate, and not the data, is what is slow
# Rounding in the root of a cost, with a wide margin: relative to itself, and to the size of y.
_ROUNDING_OF_COST, _ROUNDING_OF_TARGET = 1e-9, 1e3 * EPS
# A forecast may take so many seconds, and this share of the run's own time besides.
_FORECAST_SECONDS, _FORECAST_SHARE = 1e-3, 1 / 20
_LIMIT_SECONDS = 3  # at most, for the exact limit of mini-batches: as long as `curvature` takes
_FORECAST_DIGITS = 2
_GO_ON = "Raise max_iter"
_TOL_OFF = "(tol=0 turns this test off.)"


class _Ending:
    """A run of textbook steps where it ended, and what theory says of such steps."""

    def __init__(self, task: Task, end: Checkpoint) -> None:
        assert task.textbook is not None
        self.objective, self.textbook, self.end = task.objective, task.textbook, end
        self.optimizer = task.textbook.optimizer

    @property
    def has_fixed_steps(self) -> bool:
        """Whether each step is the same multiple of the whole gradient, so `limit` is safe."""
        textbook = self.textbook
        return not (textbook.is_scheduled or textbook.is_batched or self.optimizer.is_adaptive)

    @property
    def is_linear(self) -> bool:
        """Whether a step is a fixed linear map, so that any rate above `limit` blows up.

        Other losses and `l1` can settle or cycle above it, where only some rows or columns count.
        """
        return self.has_fixed_steps and self.objective.is_quadratic

    @property
    def limit(self) -> float:
        return stable_limit(self.objective, self.optimizer)

    @property
    def batch_limit(self) -> float:
        """That of stability in the mean square."""
        textbook, n = self.textbook, self.objective.data.n
        share = noise_share(n, textbook.batch_size or n, textbook.sampling == REPLACE)
        return mean_square_limit(self.objective, self.optimizer, share, _LIMIT_SECONDS)

    @property
    def rate(self) -> float:
        """That of the last step."""
        rate = self.textbook.rate
        if not callable(rate):
            return rate
        last_step = np.array([max(self.end.step - 1, 0)], np.int64)
        return float(np.ravel(rate(last_step))[0])


def _is_clearly_above(objective: Objective, cost: Any, other: Any) -> Any:
    """Whether `cost` exceeds `other` by more than rounding. They may be arrays."""
    statistics = objective.data.statistics()
    target_size = math.sqrt(statistics.variance[-1] + statistics.mean[-1] ** 2)
    rounded = other**0.5 * (1 + _ROUNDING_OF_COST) + _ROUNDING_OF_TARGET * target_size
    return cost**0.5 > rounded


def may_have_diverged(task: Task, costs: Any, lowest_costs: Any, first_costs: Any) -> np.ndarray:
    """Of many runs, those worth asking `has_diverged` about."""
    has_risen = _is_clearly_above(task.objective, costs, lowest_costs)
    assert task.textbook is not None
    has_risen &= not task.textbook.is_batched
    return (has_risen | (costs / _BLOW_UP > first_costs)) & (costs < OVERFLOW)


def has_diverged(task: Task, end: Checkpoint, first_cost: float) -> bool:
    """By theory where it gives a limit, and otherwise by the outcome."""
    if task.textbook is None:
        return False  # it only descends
    ending, objective = _Ending(task, end), task.objective
    if ending.is_linear:
        has_risen = _is_clearly_above(objective, end.cost, end.lowest_cost)
        return has_risen and ending.rate > ending.limit
    if end.cost <= _BLOW_UP * first_cost:
        return False
    no_model = objective.evaluator(is_repeated=True)(np.zeros_like(end.weights))
    return end.cost > _BLOW_UP * no_model.cost


def _untuned(plan: Plan) -> str:
    """The way to the self-tuning descent."""
    *names, last = plan.textbook_options()
    return f"leave out {', '.join(names)} and {last} to get the answer without tuning"


def divergence_message(plan: Plan, end: Checkpoint) -> str:
    if plan.task.textbook is None or end.step == 0:
        return "the cost overflows at init: start nearer to zero"
    ending = _Ending(plan.task, end)
    message = f"the descent diverged by step {end.step:,}"
    if ending.textbook.is_scheduled:
        advice = f"Lower the schedule's largest rates, or {_untuned(plan)}"
        return f"{message} under the learning_rate schedule. {advice}"
    message += f" at learning_rate {ending.rate:.6g}"
    if ending.optimizer.is_adaptive:
        name = type(ending.optimizer).__name__
        message += f". {name} moves each weight by about that much in a step"
    elif ending.textbook.is_batched:
        if ending.objective.loss.is_quadratic and (limit := ending.batch_limit) < ending.rate:
            message += f". The largest stable rate for this batch_size is about {limit:.3g}"
        safe = default_rate(ending.objective, ending.textbook)
        if safe < ending.rate:
            message += f". A rate of {safe:g} is safe for this batch_size"
    # In a blow-up the bounded pull of l1 is lost, and the steps are linear again.
    elif ending.objective.loss.is_quadratic and ending.limit < ending.rate:
        message += f". The largest stable rate is {ending.limit:.4g}"
    return f"{message}. Lower the rate, or {_untuned(plan)}"


def warning_message(plan: Plan, end: Checkpoint, status: Status, history: History) -> str:
    task = plan.task
    if status == Status.STALLED:
        fix = "drop nearly dependent columns, add l2"
        if task.textbook is not None:
            fix = _stall_remedy(plan, _Ending(task, end))
        return (
            f"progress stalled at step {end.step:,}, before tol={task.stop.tol:g} was met, because "
            f"the steps are lost in rounding: {fix} or raise tol"
        )
    message = f"not converged after max_iter={end.step:,} steps"
    if task.textbook is None:
        return f"{message}: raise max_iter, or add l2 if columns are nearly dependent"
    ending = _Ending(task, end)
    if not task.textbook.is_scheduled and _trend.is_at_rest(history):
        fix = _stall_remedy(plan, ending)
        return f"{message}, and further steps would be lost in rounding: {fix} or raise tol"
    if task.textbook.is_mean_at(end.step):
        return (
            f"{message}. The mean of the iterates nears the minimum only slowly. Raise max_iter, "
            f"start the average later, or {_untuned(plan)}. {_TOL_OFF}"
        )
    if ending.is_linear:
        return message + _forecast(plan, ending)
    advise = _batch_advice if task.textbook.is_batched else _full_batch_advice
    return f"{message}. {advise(ending, history)}, {_other_remedies(plan)}"


def _stall_remedy(plan: Plan, ending: _Ending) -> str:
    if ending.rate < _TINY_RATE * ending.limit:
        return "raise learning_rate"
    return f"{_untuned(plan)}," if ending.objective.is_standardized else "set standardize=True"


def _other_remedies(plan: Plan) -> str:
    scaling = "" if plan.task.objective.is_standardized else "set standardize=True, "
    return f"{scaling}or {_untuned(plan)}. {_TOL_OFF}"


def _forecast(plan: Plan, ending: _Ending) -> str:
    """The rest of the warning for linear steps, whose future the eigenvalues tell."""
    objective, end, rate = ending.objective, ending.end, ending.rate
    go_on = f". {_GO_ON}, {_other_remedies(plan)}"
    run_seconds = end.step * step_seconds(objective.data)
    if not objective.spectrum.has_modes_within(_FORECAST_SECONDS + _FORECAST_SHARE * run_seconds):
        return go_on
    limit = ending.limit
    if ending.optimizer.is_plain:
        more = _trend.steps_needed(objective, rate, end.weights, end.threshold)
    else:
        more = math.inf if rate >= limit else 0.0  # of the others, only the limit is known
    if not more:
        return go_on
    if more == math.inf:
        return f", and it never will: the largest stable rate is {limit:.4g}"
    total = end.step + more
    if total > MAX_STEPS:
        advice = "Raise learning_rate" if rate < _TINY_RATE * limit else "Add l2"
        return f", and no max_iter would be enough. {advice}, {_other_remedies(plan)}"
    unit = 10 ** max(int(math.log10(total)) + 1 - _FORECAST_DIGITS, 0)
    return f"; about {math.ceil(total / unit) * unit:,} would be needed{go_on}"


def _batch_advice(ending: _Ending, history: History) -> str:
    """What holds mini-batches back, and how to remove it."""
    textbook = ending.textbook
    is_falling = _trend.is_falling(history, is_noisy=True)
    lower = "a smaller learning_rate, a falling schedule"
    if textbook.is_scheduled:
        lower = "a schedule that falls further"
    remedy = f"Lower the floor with {lower} or a larger batch_size"
    if not is_falling and _trend.is_at_noise_floor(
        ending.objective, textbook, history, ending.rate
    ):
        return f"Mini-batches hover at a noise floor, which grows with the rate. {remedy}"
    if not textbook.is_scheduled:
        return (
            "More steps would lower the cost, but only to the noise floor of mini-batches, "
            f"unless the rows can be fitted exactly. {remedy}"
        )
    if is_falling is False:
        return "The schedule falls too fast: keep its rates up longer"
    return _GO_ON


def _full_batch_advice(ending: _Ending, history: History) -> str:
    """What holds a full-batch run back, and how to remove it."""
    is_falling = _trend.is_falling(history, is_noisy=False)
    if is_falling or (is_falling is None and not ending.has_fixed_steps):
        return _GO_ON
    # A level cost also goes with a run that has only the last digits of its weights to find.
    cost = ending.end.cost
    fall = _trend.sure_fall(ending.objective, ending.end.weights)
    if not _is_clearly_above(ending.objective, cost, max(cost - fall, 0.0)):
        return _GO_ON
    if ending.has_fixed_steps and ending.rate < ending.limit:
        return _GO_ON
    if not ending.textbook.is_scheduled:
        return "The steps overshoot the minimum. Lower learning_rate, use a falling schedule"
    return (
        "The cost has levelled off above its minimum. Change the schedule, whose late "
        "rates are too small to move the weights or too large to settle"
    )
