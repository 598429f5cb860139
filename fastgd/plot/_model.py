"""The model against the data: a line, a plane, or predicted against actual."""

from typing import Any

import numpy as np

from fastgd._data.data import Block
from fastgd._prediction import matching_data
from fastgd._result import Result
from fastgd.plot._canvas import PLAIN, Axes, axes, legend, names, refuse_several_targets

_MOST_POINTS = 3000  # enough to show the cloud's shape; more would slow every frame of a GIF
_SMALL_DOTS_FROM = 1000  # points; so many large dots would merge into a blot
_SEED_ROWS = 8  # a block's first targets seed its draws: a few, since blocks may start alike


def thinned(result: Result, X: Any, y: Any, sample_weight: Any, most: int) -> Block:
    """About `most` rows at most, the same ones each time."""
    data = matching_data(X, y, sample_weight, result._encoding)
    data.statistics()  # checks the cells, and counts the rows of Dask data
    share = most / data.n

    def thin(block: Block) -> list[Block]:
        # Not every k-th row: that could fall in with a pattern in the data.
        seed = block.y[:_SEED_ROWS].view(np.uint32)
        draws = np.random.default_rng(seed).random(len(block.y))
        rows = np.flatnonzero(draws < share)
        return [Block(block.X[rows], block.y[rows], block.weight[rows])]

    blocks = data.map_reduce(thin, list.__add__)
    cells, targets, weights = zip(*blocks, strict=True)
    if data.is_sparse:
        import scipy.sparse

        return Block(scipy.sparse.vstack(cells), np.concatenate(targets), np.concatenate(weights))
    return Block(np.vstack(cells).astype(float), np.concatenate(targets), np.concatenate(weights))


class Scene:
    """The data on some axes, over which the model can be drawn at any recorded step."""

    def __init__(self, result: Result, X: Any, y: Any, ax: Axes) -> None:
        self._history = result.history
        self.ax = ax
        self.d = len(result.coef)
        sample = thinned(result, X, y, None, _MOST_POINTS)
        self._X = sample.X if self.d > 2 else sample.dense()
        self._y = sample.y
        dot_size = 12 if len(sample.y) < _SMALL_DOTS_FROM else 5
        self._dots = {"s": dot_size, "alpha": 0.5, "linewidths": 0}

        features, target = names(result)
        if self.d > 2:
            labels = [f"actual {target}", f"predicted {target}"]
            ends = [self._y.min(), self._y.max()]
            ax.plot(ends, ends, color="grey", linewidth=1)  # where predictions would be perfect
        else:
            labels = [*features, target]
            shading = {"depthshade": False} if self.d == 2 else {}
            ax.scatter(*self._X.T, self._y, color="C0", **self._dots, **shading)
        ax.set_xlabel(labels[0], **PLAIN)
        ax.set_ylabel(labels[1], **PLAIN)
        if self.d == 2:
            ax.set_zlabel(labels[2], **PLAIN)
            ax.computed_zorder = False
            ax.view_init(elev=18, azim=-115)
            ax.set_box_aspect(None, zoom=1.05)

    def draw(self, row: int, **style: Any) -> Any:
        """Draw the model at this row of the history, and return the artist."""
        coef = self._history.coef[row]
        intercept = self._history.intercept[row]
        if self.d > 2:
            return self.ax.scatter(self._y, self._X @ coef + intercept, **self._dots, **style)
        ranges = zip(self._X.min(axis=0), self._X.max(axis=0), strict=True)
        ends = np.meshgrid(*ranges)  # of the line, or the corners of the plane
        fitted = intercept + sum(weight * grid for weight, grid in zip(coef, ends, strict=True))
        if self.d == 1:
            return self.ax.plot(*ends, fitted, **style)[0]
        return self.ax.plot_surface(*ends, fitted, alpha=0.3, shade=False, zorder=0, **style)


def fit(result: Result, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """The model against the data.

    One feature gives the line before and after. Two give the plane, and need 3-D axes.
    More give predicted against actual values. Large data is thinned.
    """
    refuse_several_targets(result)
    scene = Scene(result, X, y, axes(ax, solid=len(result.coef) == 2))
    if scene.d == 1:
        before = scene.draw(0, color="grey", linestyle="--", label="before")
        steps = "1 step" if result.n_iter == 1 else f"{result.n_iter:,} steps"
        after = scene.draw(-1, color="C1", label=f"after {steps}")
        legend(scene.ax, [before, after])
    else:
        scene.draw(-1, color="C1" if scene.d == 2 else "C0")
    return scene.ax
