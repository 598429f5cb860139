"""The descent over the contours of its cost."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastgd._data import as_data
from fastgd._data.data import Block
from fastgd._fit import fit
from fastgd._options import Settings, cost_options
from fastgd._plan import objective_of
from fastgd._result import Result
from fastgd._status import Status
from fastgd._text import printable
from fastgd.plot._canvas import (
    PLAIN,
    Axes,
    axes,
    drawn_rows,
    has_wide_gaps,
    labelled,
    legend,
    marked,
    names,
)
from fastgd.plot._sample import thinned

_GRID = 240  # points along each axis: smooth even across a narrow valley
_MOST_ROWS = 25_000  # unless they can be compressed, each point takes a pass over them
_MARGIN = 0.3  # around the path, as a share of its extent
_BLOW_UP = 1e4  # times the first cost; later steps would shrink the start to a dot
_BLOW_UP_BESIDE_OTHERS = 10  # their ways should still fill most of the picture
_LEVELS = np.geomspace(1e-4, 0.8, 12)  # shares of the rise, dense near the minimum
_NAMES_IN_ERROR = 20


class _Slice:
    """The cost as two weights move, with the others as the run left them."""

    def __init__(self, result: Result, sample: Block, pair: list[int]) -> None:
        d = len(result.coef)
        held = np.append(result.coef, result.intercept)
        held[pair] = 0
        # What the held weights predict goes into the target, which leaves a tiny problem.
        self._X = sample._replace(X=sample.X[:, [j for j in pair if j < d]]).dense()
        self._y = sample.y - sample.X @ held[:d] - held[d]
        self._weight = sample.weight
        self._places = [0, 1] if d not in pair else [int(j == d) for j in pair]
        self._options: dict[str, Any] = cost_options(result._settings) | {
            "fit_intercept": d in pair
        }

    def costs(self, points: np.ndarray) -> np.ndarray:
        table = np.zeros((len(points), self._X.shape[1] + 1))
        table[:, self._places] = points
        settings = Settings(**self._options)
        objective = objective_of(settings, as_data(self._X, self._y, self._weight))
        if objective.loss.is_quadratic:
            return objective.compressed_evaluator(is_repeated=False).costs(table)
        return objective.evaluator(is_repeated=False).costs(table)

    def lowest(self) -> np.ndarray:
        best = fit(self._X, self._y, sample_weight=self._weight, **self._options)
        return np.append(best.coef, best.intercept)[self._places]


def _span(values: np.ndarray) -> np.ndarray:
    margin = _MARGIN * (np.ptp(values) or abs(values[0]) or 1)
    return np.linspace(values.min() - margin, values.max() + margin, _GRID)


def path(
    result: Result | Mapping[Any, Result],
    X: Any,
    y: Any,
    *,
    weights: Sequence[str] | None = None,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Two weights' way over the contours of the cost, with the others held at their last values.

    `weights` names the two, out of "intercept" and the features. The default is the first two
    features, or the intercept and the only one. Beyond 25,000 rows, contours come from a sample.

    A mapping of labels to results draws them together, over the contours of the first that did
    not diverge.
    """
    runs = [("descent", result, "C1")] if isinstance(result, Result) else labelled(result)
    results = [each for _, each, _ in runs]
    chief = next((each for each in results if each.status != Status.DIVERGED), results[0])
    labels, d = [*names(chief)[0], "intercept"], len(chief.coef)
    if any(names(each)[0] != names(chief)[0] for each in results):
        raise ValueError("runs that share a picture of their paths must have the same columns")
    wanted = [] if weights is None else [printable(str(name)) for name in weights]
    if weights is None:
        pair = [0, 1] if d > 1 else [d, 0]
    elif len(set(wanted) & set(labels)) == len(wanted) == 2:
        pair = [labels.index(name) for name in wanted]
    else:
        raise ValueError(f"weights must be two of {', '.join(labels[:_NAMES_IN_ERROR])}")
    ways = [
        _way(each, pair, _BLOW_UP if len(runs) == 1 else _BLOW_UP_BESIDE_OTHERS) for each in results
    ]
    sample = thinned(chief, X, y, sample_weight, _MOST_ROWS)
    costs_of = _Slice(chief, sample.rows, pair)
    lowest = costs_of.lowest()
    ax = axes(ax)
    _draw_contours(costs_of, np.vstack([lowest, *(points for points, _ in ways)]), ax)

    marks = []
    for (label, each, colour), (points, last_step) in zip(runs, ways, strict=True):
        style = "o" if has_wide_gaps(each.history.iteration) else ".-"
        marks += ax.plot(
            *points.T,
            style,
            color=colour,
            markersize=3,
            label=label if each is result else marked(label, each),
        )
        if each is result:
            marks += ax.plot(*points[0], "o", color="C0", label="start")
            marks += ax.plot(
                *points[-1], "*", color="C3", markersize=11, label=f"step {last_step:,}"
            )
        else:
            ax.plot(
                *points[-1],
                "x" if each.status == Status.DIVERGED else "*",
                color=colour,
                markersize=11,
            )
    marks += ax.plot(*lowest, "k+", markersize=11, label="lowest cost")
    notes = [f"from {sample.note}"] if sample.note else []
    if d + chief._settings.fit_intercept > 2:
        notes.append("with the other weights at their last values")
    if notes:
        ax.set_title("contours " + ",\n".join(notes), fontsize="small")
    ax.set_xlabel(labels[pair[0]], **PLAIN)
    ax.set_ylabel(labels[pair[1]], **PLAIN)
    legend(ax, marks)
    return ax


def _way(result: Result, pair: list[int], blow_up: float) -> tuple[np.ndarray, int]:
    """The points that are drawn, and the step of the last."""
    history, rows = result.history, drawn_rows(len(result.history))
    rows = rows[(history.cost[rows] <= blow_up * result.initial_cost) | (rows == 0)]
    columns = [
        history.coef[rows, j] if j < len(result.coef) else history.intercept[rows] for j in pair
    ]
    return np.column_stack(columns), int(history.iteration[rows[-1]])


def _draw_contours(costs_of: _Slice, points: np.ndarray, ax: Axes) -> None:
    """Around these points."""
    mesh = np.meshgrid(*map(_span, points.T))
    costs = costs_of.costs(np.column_stack([each.ravel() for each in mesh])).reshape(_GRID, _GRID)
    rise = np.ptp(costs)
    if rise > 0:
        levels = np.unique(costs.min() + rise * _LEVELS)
        ax.contour(*mesh, costs, levels, colors="grey", linewidths=0.6, alpha=0.7)
