"""Quantities by step."""

import numpy as np
from matplotlib import colormaps

from fastgd._result import Result
from fastgd._status import Status
from fastgd._sweep import Sweep
from fastgd.plot._canvas import Axes, axes, drawn_rows, legend, names, step_axis

_MOST_LABELS = 12
_MOST_WEIGHTS = 100


def _cost_axis(ax: Axes, costs: np.ndarray) -> None:
    positive = costs[(costs > 0) & np.isfinite(costs)]
    if len(positive) and positive.max() > 20 * positive.min():
        ax.set_yscale("log", nonpositive="mask")
    ax.set_ylabel("cost")


def cost(
    result: Result,
    *,
    step_size: bool = False,
    best_cost: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The training cost by step, and the validation cost if there is one.

    `step_size` adds how far a step moves the weight that moves most, averaged between recorded
    steps. `best_cost`, such as `fastgd.fit(X, y).cost`, adds the gap to it.
    """
    ax, history = axes(ax), result.history
    rows = drawn_rows(len(history))
    steps, curves = history.iteration[rows], {"training": history.cost[rows]}
    if history.validation_cost is not None:
        curves["validation"] = history.validation_cost[rows]
    if best_cost is not None:
        gap = curves["training"] - best_cost
        curves["gap to the best cost"] = np.where(gap > 1e-14 * best_cost, gap, np.nan)
    marker = "." if len(rows) < 30 else None
    lines = [
        ax.plot(steps, values, label=label, marker=marker)[0] for label, values in curves.items()
    ]
    step_axis(ax, result.n_iter)
    _cost_axis(ax, np.concatenate(list(curves.values())))
    top = ax
    if step_size and len(rows) > 1:
        path = np.column_stack([history.intercept[rows], history.coef[rows]])
        sizes = np.abs(np.diff(path, axis=0)).max(axis=1) / np.diff(steps)
        top = ax.twinx()
        lines += top.plot(steps[1:], sizes, "--", color="C3", label="size of a step")
        top.set_ylabel("size of a step", color="C3")
        if sizes.max() > 0:
            top.set_yscale("log", nonpositive="mask")
    if len(lines) > 1:
        legend(top, lines)
    return ax


def weights(result: Result, *, ax: Axes | None = None) -> Axes:
    """Each weight by step. Of very many, the hundred that end largest."""
    ax, history = axes(ax), result.history
    rows, (features, _) = drawn_rows(len(history)), names(result)
    steps, lines = history.iteration[rows], []
    if result._settings.fit_intercept:
        lines += ax.plot(steps, history.intercept[rows], "k--", label="intercept")
    for j in np.sort(np.argsort(-np.abs(result.coef))[:_MOST_WEIGHTS]):
        lines += ax.plot(steps, history.coef[rows, j], label=features[j])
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
            style = {"linestyle": "--", "marker": "x", "markevery": [len(steps) - 1]}
            lines += ax.plot(steps, costs, color="C3", label=f"{label}, diverged", **style)
        else:
            lines += ax.plot(steps, costs, color=colormaps["viridis"](shade), label=label)
        shown.append(costs)
    step_axis(ax, max(int(line.get_xdata()[-1]) for line in lines))
    _cost_axis(ax, np.concatenate(shown))
    labelled = np.unique(np.linspace(0, len(lines) - 1, _MOST_LABELS).round().astype(int))
    legend(ax, [lines[k] for k in labelled])
    return ax
