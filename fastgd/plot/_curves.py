"""Quantities by step."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastgd._history import History
from fastgd._result import Result
from fastgd._status import Status
from fastgd.plot._canvas import (
    PLAIN,
    Axes,
    axes,
    curve_style,
    drawn_rows,
    labelled,
    legend,
    marked,
    names,
    step_axis,
)

MOST_LABELS = 12  # a longer legend would cover the curves
_MOST_WEIGHTS = 100  # more curves cannot be told apart, and are slow to draw
_MARKERS_BELOW = 30  # points on a curve; markers on more would run together
# Ratios at which a linear axis would press the smaller values into a few percent of its height.
_LOG_COSTS_ABOVE = 20  # of the largest cost to the smallest
_LOG_WEIGHTS_ABOVE = 30  # of the largest weight to the median
GAP_NOISE = 1e-14  # of the best cost: a gap of some tens of epsilons is only rounding
# Times the initial cost. Two decades show that a run diverged, and leave room for the other runs.
DIVERGED_CEILING = 100

Labelled = list[tuple[str, Result, Any]]


def cost_axis(ax: Axes, costs: np.ndarray, is_gap: bool = False) -> None:
    positive = costs[(costs > 0) & np.isfinite(costs)]
    if len(positive) and positive.max() > _LOG_COSTS_ABOVE * positive.min():
        ax.set_yscale("log", nonpositive="mask")
    ax.set_ylabel("gap to the best cost" if is_gap else "cost")


def gap_above(costs: np.ndarray, best_cost: float | None, fill: float = np.nan) -> np.ndarray:
    """With `fill` where only rounding is left. Without a best cost, the costs themselves."""
    if best_cost is None:
        return costs
    gap = costs - best_cost
    return np.where(gap <= GAP_NOISE * best_cost, fill, gap)


def largest_columns(sizes: np.ndarray) -> np.ndarray:
    """As many as can be told apart, in their order."""
    return np.sort(np.argsort(-sizes)[:_MOST_WEIGHTS])


def _draw_step_sizes(
    history: History, ax: Axes, colour: Any = "C3", last_row: int | None = None
) -> list[Any]:
    """Only rows one step apart show a step: over more, those of a zigzag cancel."""
    ax.set_ylabel("size of a step", color="C3")
    after = np.flatnonzero(np.diff(history.iteration[: last_row and last_row + 1]) == 1) + 1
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
    style = curve_style(steps, linestyle="--", color=colour)
    lines = ax.plot(steps, sizes, label="size of a step", **style)
    if sizes.max() > 0:
        ax.set_yscale("log", nonpositive="mask")
    return list(lines)


def cost(
    result: Result | Mapping[Any, Result],
    *,
    step_size: bool = False,
    best_cost: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The training cost by step, and the validation cost if there is one.

    `step_size` adds how far a step moves the weight that moves most, wherever the step before it
    was recorded too. `best_cost`, such as `fastgd.fit(X, y).cost`, adds the gap to it. A history
    with wide gaps is drawn as points.

    A mapping of labels to results draws them together. `best_cost` then shows the gaps alone.
    """
    if not isinstance(result, Result):
        return _compare_costs(labelled(result), step_size, best_cost, axes(ax))
    ax = axes(ax)
    history = result.history
    rows = drawn_rows(len(history))
    steps = history.iteration[rows]
    curves = {"training": history.cost[rows]}
    if history.validation_cost is not None:
        curves["validation"] = history.validation_cost[rows]
    if best_cost is not None:
        curves["gap to the best cost"] = gap_above(curves["training"], best_cost)
    style = curve_style(steps, marker="." if len(rows) < _MARKERS_BELOW else None)
    lines = []
    for label, values in curves.items():
        lines += ax.plot(steps, values, label=label, **style)
    step_axis(ax, result.n_iter)
    cost_axis(ax, np.concatenate(list(curves.values())))
    top = ax
    if step_size and len(rows) > 1:
        top = ax.twinx()
        lines += _draw_step_sizes(history, top)
    if len(lines) > 1:
        legend(top, lines)
    return ax


def _compare_costs(runs: Labelled, step_size: bool, best_cost: float | None, ax: Axes) -> Axes:
    top = ax.twinx() if step_size else ax
    lines, shown = [], []
    for label, result, colour in runs:
        history, rows = result.history, _calm_rows(result)
        steps, costs = history.iteration[rows], gap_above(history.cost[rows], best_cost)
        lines += ax.plot(
            steps, costs, label=marked(label, result), **curve_style(steps, color=colour)
        )
        shown.append(costs)
        if history.validation_cost is not None and best_cost is None:
            style = curve_style(steps, color=colour, linestyle=":", markerfacecolor="none")
            shown.append(history.validation_cost[rows])
            lines += ax.plot(steps, shown[-1], label=f"{label}, validation", **style)
        if step_size:
            _draw_step_sizes(history, top, colour, rows[-1])
            top.set_ylabel("size of a step (dashed)", color="k")
    step_axis(ax, max(int(line.get_xdata()[-1]) for line in lines))
    cost_axis(ax, np.concatenate(shown), is_gap=best_cost is not None)
    legend(top, lines)
    return ax


def _calm_rows(result: Result) -> np.ndarray:
    """Those to draw beside other runs, which the rest of a blow-up would flatten."""
    rows = drawn_rows(len(result.history))
    if result.status != Status.DIVERGED:
        return rows
    is_calm = result.history.cost[rows] <= DIVERGED_CEILING * result.initial_cost
    return rows if is_calm.all() else rows[: np.argmin(is_calm) + 1]


def _draw_weights(result: Result, rows: np.ndarray, ax: Axes, **line: Any) -> list[Any]:
    history, (features, _) = result.history, names(result)
    steps, lines = history.iteration[rows], []
    if result._settings.fit_intercept:
        style = curve_style(steps, **{"linestyle": "--", "color": "k"} | line)
        lines += ax.plot(steps, history.intercept[rows], label="intercept", **style)
    for j in largest_columns(np.abs(result.coef)):
        lines += ax.plot(
            steps, history.coef[rows, j], label=features[j], **curve_style(steps, **line)
        )
    return lines


def _weight_axis(ax: Axes, result: Result) -> None:
    sizes = np.abs(np.append(result.coef, result.intercept))
    typical = np.median(sizes)
    if typical > 0 and sizes.max() > _LOG_WEIGHTS_ABOVE * typical:
        # One large weight would flatten the rest.
        next_power_of_ten = 10 ** np.ceil(np.log10(typical))
        ax.set_yscale("symlog", linthresh=next_power_of_ten, linscale=2)
        ax.autoscale_view()
    ax.set_ylabel("weight")


def weights(result: Result | Mapping[Any, Result], *, ax: Axes | None = None) -> Axes:
    """Each weight by step. Of very many, the hundred that end largest.

    A mapping of labels to results draws them together, in a colour for each.
    """
    if not isinstance(result, Result):
        return _compare_weights(labelled(result), axes(ax))
    ax = axes(ax)
    lines = _draw_weights(result, drawn_rows(len(result.history)), ax)
    step_axis(ax, result.n_iter)
    _weight_axis(ax, result)
    if len(lines) <= MOST_LABELS:
        legend(ax, lines)
    return ax


def _compare_weights(runs: Labelled, ax: Axes) -> Axes:
    """The legend names the runs, so the weights are named where the best run leaves them."""
    best = min(
        (result for _, result, _ in runs), key=lambda result: np.nan_to_num(result.cost, nan=np.inf)
    )
    keys = []
    for label, result, colour in runs:
        lines = _draw_weights(result, _calm_rows(result), ax, color=colour)
        for line in lines if result is best and len(lines) <= MOST_LABELS else ():
            end = line.get_xydata()[-1]
            ax.annotate(
                line.get_label(),
                end,
                (4, 0),
                textcoords="offset points",
                va="center",
                fontsize="small",
                **PLAIN,
            )
        lines[-1].set_label(marked(label, result))
        keys.append(lines[-1])
    step_axis(ax, max(int(line.get_xdata()[-1]) for line in keys))
    _weight_axis(ax, best)
    legend(ax, keys)
    return ax
