"""The model against the data: a line, a plane, or predicted against actual."""

from typing import Any

import numpy as np

from fastgd._data.data import Block
from fastgd._prediction import matching_data
from fastgd._result import Result
from fastgd.plot._canvas import PLAIN, Axes, axes, legend, names

_MOST_POINTS = 3000


def thinned(result: Result, X: Any, y: Any, sample_weight: Any, most: int) -> Block:
    """About `most` rows at most, the same ones each time."""
    data = matching_data(X, y, sample_weight, result.feature_names, len(result.coef))
    data.statistics()

    share = most / data.n

    def thin(block: Block) -> list[Block]:
        # Not every k-th row: that could fall in with a pattern in the data.
        draws = np.random.default_rng(block.y[:8].view(np.uint32)).random(len(block.y))
        rows = np.flatnonzero(draws < share)
        return [Block(block.X[rows], block.y[rows], block.weight[rows])]

    cells, targets, weights = zip(*data.map_reduce(thin, list.__add__), strict=True)
    if data.is_sparse:
        import scipy.sparse

        return Block(scipy.sparse.vstack(cells), np.concatenate(targets), np.concatenate(weights))
    return Block(np.vstack(cells).astype(float), np.concatenate(targets), np.concatenate(weights))


class Scene:
    """The data on some axes, over which the model can be drawn at any recorded step."""

    def __init__(self, result: Result, X: Any, y: Any, ax: Axes) -> None:
        self._history, self.ax, self.d = result.history, ax, len(result.coef)
        sample, (features, target) = thinned(result, X, y, None, _MOST_POINTS), names(result)
        self._X, self._y = sample.X if self.d > 2 else sample.dense(), sample.y
        self._dots = {"s": 12 if len(sample.y) < 1000 else 5, "alpha": 0.5, "linewidths": 0}
        if self.d > 2:
            labels = [f"actual {target}", f"predicted {target}"]
            ax.plot(*[[self._y.min(), self._y.max()]] * 2, color="grey", linewidth=1)
        else:
            labels, flat = [*features, target], {"depthshade": False} if self.d == 2 else {}
            ax.scatter(*self._X.T, self._y, color="C0", **self._dots, **flat)
        for axis, label in zip("xyz", labels, strict=False):
            getattr(ax, f"set_{axis}label")(label, **PLAIN)
        if self.d == 2:
            ax.computed_zorder = False
            ax.view_init(elev=18, azim=-115)
            ax.set_box_aspect(None, zoom=1.05)

    def draw(self, row: int, **style: Any) -> Any:
        """Draw the model at this row of the history, and return the artist."""
        coef, intercept = self._history.coef[row], self._history.intercept[row]
        if self.d > 2:
            return self.ax.scatter(self._y, self._X @ coef + intercept, **self._dots, **style)
        ends = np.meshgrid(*zip(self._X.min(axis=0), self._X.max(axis=0), strict=True))
        fitted = intercept + sum(weight * grid for weight, grid in zip(coef, ends, strict=True))
        if self.d == 1:
            return self.ax.plot(*ends, fitted, **style)[0]
        return self.ax.plot_surface(*ends, fitted, alpha=0.3, shade=False, zorder=0, **style)


def fit(result: Result, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """The model against the data.

    One feature gives the line before and after. Two give the plane, and need 3-D axes.
    More give predicted against actual values. Large data is thinned.
    """
    scene = Scene(result, X, y, axes(ax, solid=len(result.coef) == 2))
    if scene.d == 1:
        before = scene.draw(0, color="grey", linestyle="--", label="before")
        steps = f"{result.n_iter:,} step{'s' * (result.n_iter != 1)}"
        legend(scene.ax, [before, scene.draw(-1, color="C1", label=f"after {steps}")])
    else:
        scene.draw(-1, color="C1" if scene.d == 2 else "C0")
    return scene.ax
