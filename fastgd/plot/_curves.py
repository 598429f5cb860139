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
    is_sparse,
    legend,
    names,
    step_axis,
)

_MOST_LABELS = 12
_MOST_WEIGHTS = 100


def _cost_axis(ax: Axes, costs: np.ndarray) -> None:
    positive = costs[(costs > 0) & np.isfinite(costs)]
    if len(positive) and positive.max() > 20 * positive.min():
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
    steps, sizes = history.iteration[after], np.maximum(by_coef, by_intercept)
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
    ax, history = axes(ax), result.history
    rows = drawn_rows(len(history))
    steps, curves = history.iteration[rows], {"training": history.cost[rows]}
    if history.validation_cost is not None:
        curves["validation"] = history.validation_cost[rows]
    if best_cost is not None:
        gap = curves["training"] - best_cost
        curves["gap to the best cost"] = np.where(gap > 1e-14 * best_cost, gap, np.nan)
    style = curve_style(steps, marker="." if len(rows) < 30 else None)
    lines = [ax.plot(steps, values, label=label, **style)[0] for label, values in curves.items()]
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
    ax, history = axes(ax), result.history
    rows, (features, _) = drawn_rows(len(history)), names(result)
    steps, lines = history.iteration[rows], []
    if result._settings.fit_intercept:
        style = curve_style(steps, linestyle="--", color="k")
        lines += ax.plot(steps, history.intercept[rows], label="intercept", **style)
    for j in np.sort(np.argsort(-np.abs(result.coef))[:_MOST_WEIGHTS]):
        lines += ax.plot(steps, history.coef[rows, j], label=features[j], **curve_style(steps))
    step_axis(ax, result.n_iter)
    sizes = np.abs(np.append(result.coef, result.intercept))
    if sizes.max() > 30 * (typical := np.median(sizes)) > 0:
        # One large weight would flatten the rest.
        ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(typical)), linscale=2)
        ax.autoscale_view()
    ax.set_ylabel("weight")
    if len(lines) <= _MOST_LABELS:
        legend(ax, lines)
    return ax


def sweep(runs: Sweep, *, ax: Axes | None = None) -> Axes:
    """The cost by step, with one curve for each rate. Diverged runs are dashed and crossed."""
    ax, lines, shown = axes(ax), [], []
    results = sorted(runs.results, key=lambda result: result.learning_rate or 0)
    ceiling = 100 * max(result.initial_cost for result in results)
    for result, shade in zip(results, np.linspace(0, 0.85, len(results)), strict=True):
        rows = drawn_rows(len(result.history))
        steps, costs = result.history.iteration[rows], result.history.cost[rows]
        label = f"rate {result.learning_rate:g}"
        if result.status == Status.DIVERGED:
            end = int(np.argmin(costs <= ceiling)) or len(costs)  # the rest would dwarf the others
            steps, costs = steps[: end + 1], np.fmin(costs[: end + 1], ceiling)
            style: dict[str, Any] = {"linestyle": "--", "markevery": [len(steps) - 1]}
            if is_sparse(steps):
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
