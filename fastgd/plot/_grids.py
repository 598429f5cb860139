"""How the runs of a sweep ended, against the options that they differ in."""

import math
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.patches import Patch

from fastgd._status import Status
from fastgd._sweep import Sweep
from fastgd._sweeps.grid import OBJECTIVE_OPTIONS
from fastgd.plot._canvas import Axes, axes, legend, names, short_numbers
from fastgd.plot._curves import MOST_LABELS, gap_above, largest_columns

_LOG_AXIS_ABOVE = 10  # the ratio of the largest value to the smallest
_EVEN = 0.01  # gaps that differ by a smaller share look equal
_LEGEND_COLUMNS = 4  # above the paths, which leave no corner free
_MOST_TICKS = 8  # their labels fit side by side
_DIVERGED: dict[str, Any] = {"facecolor": "C3", "edgecolor": "white", "hatch": "xx", "linewidth": 0}
_ONE_RED = ListedColormap([_DIVERGED["facecolor"]])


def is_numeric(values: list[Any]) -> bool:
    return all(isinstance(value, float | int) for value in values)


def varying_axes(runs: Sweep) -> dict[str, list[Any]]:
    """Those with several values, but for `seed`."""
    return {
        name: values
        for name, values in runs.axes.items()
        if name != "seed" and len(set(values)) > 1
    }


def _on_varying_axes(runs: Sweep, table: np.ndarray) -> np.ndarray:
    """The mean over the other axes, with these in rising order and without repeats."""
    varying = varying_axes(runs)
    table = table.mean(axis=tuple(k for k, name in enumerate(runs.axes) if name not in varying))
    for k, values in enumerate(varying.values()):
        table = table.take(np.unique(values, return_index=True)[1], axis=k)
    return table


def _numeric_axes(runs: Sweep, count: int, kind: str) -> dict[str, np.ndarray]:
    varying = varying_axes(runs)
    if len(varying) != count or not all(map(is_numeric, varying.values())):
        raise ValueError(
            f"kind={kind!r} needs {count} numeric axes besides seed, but this is {runs!r}"
        )
    return {name: np.unique(values).astype(float) for name, values in varying.items()}


def _is_logarithmic(values: np.ndarray) -> bool:
    """Whether these rising values are spread more evenly on such an axis."""
    if not 0 < values[0] < values[-1] / _LOG_AXIS_ABOVE:
        return False
    gaps, log_gaps = np.diff(values), np.diff(np.log(values))
    return bool(log_gaps.max() / log_gaps.sum() <= gaps.max() / gaps.sum())


def _cell_edges(values: np.ndarray, axis: Any, set_scale: Any) -> np.ndarray:
    """Cells are equal. Many evenly spaced values keep their scale, so that one can draw over it."""
    if len(values) > MOST_LABELS:
        is_logarithmic = _is_logarithmic(values)
        places = np.log(values) if is_logarithmic else values
        if np.allclose(np.diff(places), places[1] - places[0], rtol=_EVEN, atol=0):
            half = (places[1] - places[0]) / 2
            edges = np.append(places - half, places[-1] + half)
            set_scale("log" if is_logarithmic else "linear")
            return np.exp(edges) if is_logarithmic else edges
    ticks = np.arange(0, len(values), math.ceil(len(values) / _MOST_TICKS))
    axis.set_ticks(ticks, short_numbers(values[ticks].tolist()))
    return np.arange(len(values) + 1) - 0.5


def _mapped(runs: Sweep, best_cost: float | None) -> tuple[np.ndarray, str]:
    """What tells the runs apart, and its name. Runs that converge all end at the same cost."""
    is_stable = runs.status != Status.DIVERGED
    has_one_objective = set(OBJECTIVE_OPTIONS).isdisjoint(varying_axes(runs))
    if best_cost is None and runs.validation_cost is not None:
        return runs.validation_cost[..., -1], "final validation cost"
    costs = runs.cost[..., -1]
    if best_cost is not None:
        return gap_above(costs, best_cost, fill=0.0), "final gap to the best cost"
    if not has_one_objective:
        return costs, "final cost"
    if 2 * np.count_nonzero(runs.status == Status.CONVERGED) > np.count_nonzero(is_stable):
        return runs.n_iter, "steps taken"
    lowest = costs[np.isfinite(costs)].min(initial=np.finfo(float).max)
    return gap_above(costs, lowest, fill=0.0), "final cost above the lowest"


def draw_map(runs: Sweep, best_cost: float | None, ax: Axes | None) -> Axes:
    (x_name, across), (y_name, up) = _numeric_axes(runs, 2, "map").items()
    ax = axes(ax)
    values, label = _mapped(runs, best_cost)
    has_diverged = _on_varying_axes(runs, runs.status == Status.DIVERGED).T > 0
    table = np.ma.masked_invalid(np.where(has_diverged, np.nan, _on_varying_axes(runs, values).T))
    edges = _cell_edges(across, ax.xaxis, ax.set_xscale), _cell_edges(up, ax.yaxis, ax.set_yscale)

    positive = table[table > 0].compressed()
    norm, has_zeros = None, False
    if len(positive) and positive.max() > _LOG_AXIS_ABOVE * positive.min():
        has_zeros = len(positive) < table.count()
        floor = positive.min() / 2 if has_zeros else positive.min()  # zero has no logarithm
        norm, table = LogNorm(floor, positive.max()), np.ma.maximum(table, floor)
    mesh = ax.pcolormesh(*edges, table, norm=norm, cmap="viridis")
    ax.figure.colorbar(mesh, ax=ax, label=label, extend="min" if has_zeros else "neither")
    if has_diverged.any():
        ax.pcolor(
            *edges,
            np.ma.masked_equal(has_diverged, False),
            cmap=_ONE_RED,
            hatch=_DIVERGED["hatch"],
            edgecolor="white",
            linewidth=0,
        )
        legend(ax, [Patch(label="diverged", **_DIVERGED)], loc="lower right", framealpha=1)
    ax.set(xlabel=x_name.replace("_", " "), ylabel=y_name.replace("_", " "))
    return ax


def draw_paths(runs: Sweep, ax: Axes | None) -> Axes:
    ((name, values),) = _numeric_axes(runs, 1, "paths").items()
    ax = axes(ax)
    is_stable = (runs.status != Status.DIVERGED)[..., None]
    coef = _on_varying_axes(runs, np.where(is_stable, runs.coef, np.nan))
    features, _ = names(runs[0])
    lines = []
    for j in largest_columns(np.nan_to_num(np.abs(coef)).max(axis=0)):
        lines += ax.plot(
            values,
            coef[:, j],
            label=features[j],
            marker="." if len(values) <= MOST_LABELS else None,
        )
    if _is_logarithmic(values):
        ax.set_xscale("log")
    elif len(values) > 2 and not values[0] and _is_logarithmic(values[1:]):
        ax.set_xscale("symlog", linthresh=values[1], linscale=0.4)
        ax.set_xlim(0, values[-1])
    ax.set(xlabel=name.replace("_", " "), ylabel="coefficient")
    ax.grid(alpha=0.25)
    lines, top = lines if len(lines) <= MOST_LABELS else [], ax
    if runs.validation_cost is not None:
        top = ax.twinx()
        costs = _on_varying_axes(runs, runs.validation_cost[..., -1])
        lines += top.plot(values, costs, "k--", linewidth=2, label="validation cost")
        top.set_ylabel("validation cost")
    if lines:
        legend(top, lines, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=_LEGEND_COLUMNS)
    return ax
