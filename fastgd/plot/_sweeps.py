"""The runs of a sweep, side by side."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps

from fastgd._status import Status
from fastgd._sweep import Sweep
from fastgd.plot._canvas import (
    Axes,
    axes,
    curve_style,
    distinct_colours,
    drawn_rows,
    has_wide_gaps,
    legend,
    refuse_several_targets,
    short_numbers,
    step_axis,
)
from fastgd.plot._curves import DIVERGED_CEILING, MOST_LABELS, cost_axis, gap_above
from fastgd.plot._grids import draw_map, draw_paths, is_numeric, varying_axes

_DARK_ENOUGH = 0.85  # of the colour map: short of the palest yellow
_KINDS = "curves", "map", "paths"


def sweep(
    runs: Sweep | Mapping[Any, Sweep],
    *,
    kind: str | None = None,
    best_cost: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A picture of any sweep, of the `kind` that suits its axes, unless one is given.

    - "map", for two numeric axes: how each run ended. Diverged runs are red and hatched.
    - "paths", for a penalty alone: the coefficients, and any validation cost.
    - "curves" otherwise: the cost by step. Diverged runs are dashed and crossed.

    Across `seed` it shows the mean, and curves get a band from the lowest cost to the highest.
    A mapping of labels to sweeps gives their curves together. With `best_cost`, such as
    `fastgd.fit(X, y).cost`, costs are shown as the gap to it.
    """
    refuse_several_targets(runs)
    if kind is not None and kind not in _KINDS:
        raise ValueError(f"kind must be one of {', '.join(map(repr, _KINDS))}, not {kind!r}")
    if isinstance(runs, Mapping):
        if kind not in (None, "curves") or not runs:
            raise ValueError("a mapping must hold sweeps, and is drawn only as curves")
        return _draw_curves({str(label): each for label, each in runs.items()}, best_cost, ax)
    kind = kind or _kind_for(runs)
    if kind == "map":
        return draw_map(runs, best_cost, ax)
    if kind == "curves":
        return _draw_curves({"": runs}, best_cost, ax)
    if best_cost is not None:
        raise ValueError("best_cost cannot be combined with paths: each penalty has its own")
    return draw_paths(runs, ax)


def _kind_for(runs: Sweep) -> str:
    varying = varying_axes(runs)
    if not all(map(is_numeric, varying.values())):
        return "curves"
    if len(varying) == 2:
        return "map"
    return "paths" if list(varying) in (["l1"], ["l2"]) else "curves"


def _label(name: str, values: list[Any], index: int) -> str:
    value = values[index]
    if callable(value) or (value is None and name == "learning_rate"):
        own_name = getattr(value, "__name__", "<lambda>")
        return f"schedule {index + 1}" if own_name == "<lambda>" else own_name
    if isinstance(value, str):
        return value
    if value is None:
        return "full batch" if name == "batch_size" else f"default {name}"
    numbers = [each for each in values if isinstance(each, float)]
    shown = short_numbers(numbers)[numbers.index(value)] if value in numbers else f"{value:,}"
    return f"{name.removeprefix('learning_')} {shown}"


def _drawing_order(name: str, values: list[Any]) -> Any:
    if name == "seed":
        return [slice(None)]  # all at once
    return np.argsort(values) if is_numeric(values) else range(len(values))


def _bundles(runs: Sweep) -> list[tuple[list[str], np.ndarray]]:
    """For each curve, in rising order, the words of its label and its runs: one for each seed."""
    grid, places = runs.axes, np.arange(len(runs)).reshape(runs.status.shape)
    orders = [_drawing_order(name, values) for name, values in grid.items()]
    named = varying_axes(runs) or ({} if len(runs) > 1 else grid)
    bundles: dict[Any, tuple[list[str], np.ndarray]] = {}
    for where in itertools.product(*orders):
        own = places[(*where, ...)].ravel()
        options = runs[own[0]].options  # runs that had no use for an axis are alike along it
        indexes = dict(zip(grid, where, strict=True))
        used = {name: indexes[name] for name in grid if name in options and name != "seed"}
        words = [_label(name, grid[name], used[name]) for name in named if name in used]
        bundles.setdefault(tuple(used.items()), (words, own))
    return list(bundles.values())


def _costs_of(runs: Sweep, places: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Some steps, and a row of costs for each run."""
    if len(places) == 1:
        history = runs[places.item()].history  # it has the run's own last step
        steps, costs = history.iteration, getattr(history, name)[None]
    else:
        count = runs.iteration.searchsorted(runs.n_iter.flat[places].max()) + 1
        steps = runs.iteration[:count]
        costs = getattr(runs, name).reshape(len(runs), -1)[places, :count]
    rows = drawn_rows(len(steps))
    return steps[rows], costs[:, rows]


def _up_to_ceiling(costs: np.ndarray, ceiling: float) -> np.ndarray:
    """Up to the first cost after the start that is too high or NaN, which is cut to `ceiling`."""
    first_above = int(np.argmin(costs <= ceiling))  # 0 if there is none
    if first_above:
        costs = costs[: first_above + 1]
    return np.fmin(costs, ceiling)


def _draw_blow_up(steps: np.ndarray, costs: np.ndarray, label: str, ax: Axes) -> list[Any]:
    style: dict[str, Any] = {"linestyle": "--", "markevery": [len(steps) - 1]}
    if has_wide_gaps(steps):
        style = {"linestyle": "none"}
    return list(ax.plot(steps, costs, color="C3", marker="x", label=label, **style))


def _draw_band(steps: np.ndarray, costs: np.ndarray, colour: Any, ax: Axes) -> None:
    """From the lowest to the highest of several runs; across wide gaps, only at the steps."""
    if len(costs) < 2:
        return
    ends = costs.min(axis=0), costs.max(axis=0)
    if has_wide_gaps(steps):
        ax.vlines(steps, *ends, color=colour, alpha=0.3)
    else:
        ax.fill_between(steps, *ends, color=colour, alpha=0.2, linewidth=0)


def _draw_curves(sweeps: Mapping[str, Sweep], best_cost: float | None, ax: Axes | None) -> Axes:
    ax = axes(ax)
    bundles = [
        (runs, [label, *words] if label else words, places)
        for label, runs in sweeps.items()
        for words, places in _bundles(runs)
    ]
    colours = distinct_colours(len(bundles))
    if len(sweeps) == 1:  # their order means something
        colours = list(map(colormaps["viridis"], np.linspace(0, _DARK_ENOUGH, len(bundles))))
    first_costs = np.concatenate([runs.cost[..., 0].ravel() for runs in sweeps.values()])
    ceiling = DIVERGED_CEILING * first_costs[np.isfinite(first_costs)].max(initial=0)

    lines, shown, held_out = [], [], []
    for (runs, words, places), colour in zip(bundles, colours, strict=True):
        has_begun = ~np.isnan(runs.cost[..., 0].flat[places])  # Ctrl-C may have come first
        places = places[has_begun] if has_begun.any() else places
        steps, costs = _costs_of(runs, places, "cost")
        costs = gap_above(costs, best_cost, fill=0.0)
        mean = costs.mean(axis=0)
        diverged = np.count_nonzero(runs.status.flat[places] == Status.DIVERGED)
        label = ", ".join(words) or f"mean of {len(places):,} seeds"
        if diverged:
            share = "" if diverged == len(places) else f"{diverged} of {len(places)} "
            mean = _up_to_ceiling(mean, ceiling)
            lines += _draw_blow_up(steps[: len(mean)], mean, f"{label}, {share}diverged", ax)
        else:
            lines += ax.plot(steps, mean, label=label, **curve_style(steps, color=colour))
            _draw_band(steps, costs, colour, ax)
            if runs.validation_cost is not None and best_cost is None:
                shown.append(_costs_of(runs, places, "validation_cost")[1].mean(axis=0))
                style = curve_style(steps, color=colour, linestyle=":", markerfacecolor="none")
                held_out = ax.plot(steps, shown[-1], label="validation", **style)
        shown.append(mean)
    step_axis(ax, max(int(line.get_xdata()[-1]) for line in lines))
    cost_axis(ax, np.concatenate(shown), is_gap=best_cost is not None)
    labelled = np.unique(np.linspace(0, len(lines) - 1, MOST_LABELS).round().astype(int))
    legend(ax, [lines[k] for k in labelled] + held_out)
    return ax
