"""Quantities by step."""

from typing import Any

import numpy as np
from matplotlib import colormaps

from fastgd._history import History
from fastgd._result import Result
from fastgd._status import Status
from fastgd._sweep import Sweep
from fastgd.plot._canvas import (
    Axes,
    axes,
    curve_style,
    drawn_rows,
    has_wide_gaps,
    legend,
    names,
    step_axis,
)

_MOST_LABELS = 12  # a longer legend would cover the curves
_MOST_WEIGHTS = 100  # more curves cannot be told apart, and are slow to draw
_MARKERS_BELOW = 30  # points on a curve; markers on more would run together
# Ratios at which a linear axis would press the smaller values into a few percent of its height.
_LOG_COSTS_ABOVE = 20  # of the largest cost to the smallest
_LOG_WEIGHTS_ABOVE = 30  # of the largest weight to the median
_GAP_NOISE = 1e-14  # of the best cost: a gap of some tens of epsilons is only rounding
# Times the initial cost. Two decades show that a run diverged, and leave room for the other runs.
_DIVERGED_CEILING = 100


def _cost_axis(ax: Axes, costs: np.ndarray) -> None:
    positive = costs[(costs > 0) & np.isfinite(costs)]
    if len(positive) and positive.max() > _LOG_COSTS_ABOVE * positive.min():
        ax.set_yscale("log", nonpositive="mask")
    ax.set_ylabel("cost")


def _draw_step_sizes(history: History, ax: Axes) -> list[Any]:
    """Only rows one step apart show a step: over more, those of a zigzag cancel."""
    ax.set_ylabel("size of a step", color="C3")
    after = np.flatnonzero(np.diff(history.iteration) == 1) + 1
    if not len(after):
        note = "no step sizes: no two recorded steps are neighbours"
        ax.text(1, 1.02, note, transform=ax.transAxes, ha="right", color="C3", fontsize="small")
        ax.set_yticks([])
        return []
    after = after[drawn_rows(len(after))]
    by_coef = np.abs(history.coef[after] - history.coef[after - 1]).max(axis=1)
    by_intercept = np.abs(history.intercept[after] - history.intercept[after - 1])
    sizes = np.maximum(by_coef, by_intercept)
    steps = history.iteration[after]
    style = curve_style(steps, linestyle="--", color="C3")
    lines = ax.plot(steps, sizes, label="size of a step", **style)
    if sizes.max() > 0:
        ax.set_yscale("log", nonpositive="mask")
    return list(lines)


def cost(
    result: Result,
    *,
    step_size: bool = False,
    best_cost: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The training cost by step, and the validation cost if there is one.

    `step_size` adds how far a step moves the weight that moves most, wherever the step before it
    was recorded too. `best_cost`, such as `fastgd.fit(X, y).cost`, adds the gap to it. A history
    with wide gaps is drawn as points.
    """
    ax = axes(ax)
    history = result.history
    rows = drawn_rows(len(history))
    steps = history.iteration[rows]
    curves = {"training": history.cost[rows]}
    if history.validation_cost is not None:
        curves["validation"] = history.validation_cost[rows]
    if best_cost is not None:
        gap = curves["training"] - best_cost
        curves["gap to the best cost"] = np.where(gap > _GAP_NOISE * best_cost, gap, np.nan)
    style = curve_style(steps, marker="." if len(rows) < _MARKERS_BELOW else None)
    lines = []
    for label, values in curves.items():
        lines += ax.plot(steps, values, label=label, **style)
    step_axis(ax, result.n_iter)
    _cost_axis(ax, np.concatenate(list(curves.values())))
    top = ax
    if step_size and len(rows) > 1:
        top = ax.twinx()
        lines += _draw_step_sizes(history, top)
    if len(lines) > 1:
        legend(top, lines)
    return ax


def weights(result: Result, *, ax: Axes | None = None) -> Axes:
    """Each weight by step. Of very many, the hundred that end largest."""
    ax = axes(ax)
    history = result.history
    features, _ = names(result)
    rows = drawn_rows(len(history))
    steps = history.iteration[rows]
    lines = []
    if result._settings.fit_intercept:
        style = curve_style(steps, linestyle="--", color="k")
        lines += ax.plot(steps, history.intercept[rows], label="intercept", **style)
    largest = np.argsort(-np.abs(result.coef))[:_MOST_WEIGHTS]
    for j in np.sort(largest):
        lines += ax.plot(steps, history.coef[rows, j], label=features[j], **curve_style(steps))
    step_axis(ax, result.n_iter)
    sizes = np.abs(np.append(result.coef, result.intercept))
    typical = np.median(sizes)
    if typical > 0 and sizes.max() > _LOG_WEIGHTS_ABOVE * typical:
        # One large weight would flatten the rest.
        next_power_of_ten = 10 ** np.ceil(np.log10(typical))
        ax.set_yscale("symlog", linthresh=next_power_of_ten, linscale=2)
        ax.autoscale_view()
    ax.set_ylabel("weight")
    if len(lines) <= _MOST_LABELS:
        legend(ax, lines)
    return ax


def _up_to_ceiling(costs: np.ndarray, ceiling: float) -> np.ndarray:
    """Up to the first cost after the start that is too high or NaN, which is cut to `ceiling`."""
    first_above = int(np.argmin(costs <= ceiling))  # 0 if there is none
    if first_above:
        costs = costs[: first_above + 1]
    return np.fmin(costs, ceiling)


def sweep(runs: Sweep, *, ax: Axes | None = None) -> Axes:
    """The cost by step, with one curve for each rate. Diverged runs are dashed and crossed."""
    ax = axes(ax)
    results = sorted(runs.results, key=lambda result: result.learning_rate or 0)
    ceiling = _DIVERGED_CEILING * max(result.initial_cost for result in results)
    shades = np.linspace(0, 0.85, len(results))  # short of the palest yellow
    lines = []
    shown = []
    for result, shade in zip(results, shades, strict=True):
        rows = drawn_rows(len(result.history))
        steps = result.history.iteration[rows]
        costs = result.history.cost[rows]
        label = f"rate {result.learning_rate:g}"
        if result.status == Status.DIVERGED:
            costs = _up_to_ceiling(costs, ceiling)
            steps = steps[: len(costs)]
            style: dict[str, Any] = {"linestyle": "--", "markevery": [len(steps) - 1]}
            if has_wide_gaps(steps):
                style = {"linestyle": "none"}
            lines += ax.plot(
                steps, costs, color="C3", marker="x", label=f"{label}, diverged", **style
            )
        else:
            style = curve_style(steps, color=colormaps["viridis"](shade))
            lines += ax.plot(steps, costs, label=label, **style)
        shown.append(costs)
    step_axis(ax, max(int(line.get_xdata()[-1]) for line in lines))
    _cost_axis(ax, np.concatenate(shown))
    labelled = np.unique(np.linspace(0, len(lines) - 1, _MOST_LABELS).round().astype(int))
    legend(ax, [lines[k] for k in labelled])
    return ax
