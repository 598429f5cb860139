"""The descent over the contours of its cost."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastgd._engines.validation import Validation
from fastgd._inputs.prediction import matching_data
from fastgd._result import Result
from fastgd.plot._canvas import PLAIN, Axes, axes, drawn_rows, legend, names
from fastgd.plot._model import thinned

_GRID = 160
_EXACT_UP_TO = 20  # columns; beyond, and for Huber loss, contours come from a sample of rows


def _costs(
    result: Result, X: Any, y: Any, sample_weight: Any, pair: list[int], grid: np.ndarray
) -> np.ndarray:
    """The cost with two weights taken from `grid`, and the others as the run left them."""
    settings, d = result._settings, len(result.coef)
    final, moving = np.append(result.coef, result.intercept), [j for j in pair if j < d]
    if d > _EXACT_UP_TO or settings.loss == "huber":
        # Only the moving columns matter: what the others predict goes into the target.
        sample, held = thinned(result, X, y, sample_weight), final.copy()
        held[pair] = 0
        X, y = (
            sample._replace(X=sample.X[:, moving]).dense(),
            sample.y - sample.X @ held[:d] - held[d],
        )
        data = matching_data(X, y, sample.weight, None, len(moving))
        rows = np.zeros((len(grid), len(moving) + 1))
        rows[:, [moving.index(j) if j < d else -1 for j in pair]] = grid
    else:
        data = matching_data(X, y, sample_weight, result.feature_names, d)
        rows = np.tile(final, (len(grid), 1))
        rows[:, pair] = grid
    coef = grid[:, [j < d for j in pair]]  # the others' penalty is the same everywhere
    penalty = (settings.l2 / 2 * coef**2 + settings.l1 * np.abs(coef)).sum(axis=1)
    return Validation(data, settings, len(rows)).costs(rows) + penalty


def _span(values: np.ndarray) -> np.ndarray:
    margin = 0.3 * (np.ptp(values) or abs(values[0]) or 1)
    return np.linspace(values.min() - margin, values.max() + margin, _GRID)


def path(
    result: Result,
    X: Any,
    y: Any,
    *,
    weights: Sequence[str] | None = None,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Two weights' way over the contours of the cost, with the others held at their last values.

    `weights` names the two, out of "intercept" and the features. The default is the first two
    features, or the intercept and the only one.
    """
    labels, d = [*names(result)[0], "intercept"], len(result.coef)
    if weights is None:
        pair = [0, 1] if d > 1 else [d, 0]
    elif len(set(weights) & set(labels)) == len(weights) == 2:
        pair = [labels.index(name) for name in weights]
    else:
        raise ValueError(f"weights must be two of {', '.join(labels[:20])}")
    history, rows = result.history, drawn_rows(len(result.history))
    rows = rows[history.cost[rows] <= 1e4 * result.initial_cost]  # a blow-up would hide the start
    across, up = (history.coef[rows, j] if j < d else history.intercept[rows] for j in pair)
    mesh = np.meshgrid(_span(across), _span(up))
    grid = np.column_stack([each.ravel() for each in mesh])
    costs = _costs(result, X, y, sample_weight, pair, grid).reshape(_GRID, _GRID)

    ax = axes(ax)
    if (rise := np.ptp(costs)) > 0:
        levels = np.unique(costs.min() + rise * np.geomspace(1e-3, 0.8, 10))
        ax.contour(*mesh, costs, levels, colors="grey", linewidths=0.6, alpha=0.7)
    marks = ax.plot(across, up, ".-", color="C1", markersize=3, label="descent")
    marks += ax.plot(across[0], up[0], "o", color="C0", label="start")
    marks += ax.plot(
        across[-1],
        up[-1],
        "*",
        color="C3",
        markersize=11,
        label=f"step {history.iteration[rows[-1]]:,}",
    )
    ax.set_xlabel(labels[pair[0]], **PLAIN)
    ax.set_ylabel(labels[pair[1]], **PLAIN)
    legend(ax, marks)
    return ax
