"""The model against the data: lines, a plane, levels, predicted against actual, or residuals."""

import abc
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from fastgd._data.data import Block
from fastgd._data.encoding import Category, shown
from fastgd._result import Result
from fastgd._run import is_untuned
from fastgd._text import printable
from fastgd.plot._canvas import (
    DISTINCT_COLOURS,
    PLAIN,
    Axes,
    axes,
    distinct_colours,
    legend,
    names,
    note,
    refuse_several_targets,
    shortened,
)
from fastgd.plot._sample import thinned

_MOST_POINTS = 3000  # enough to show the cloud's shape; more would slow every frame of a GIF
_SMALL_DOTS_FROM = 1000  # points; so many large dots would merge into a blot
_MOST_LEVELS = 24  # side by side; the names of more would overlap
_LEVEL_WIDTH = 0.3  # of a level's dots to each side, where levels are 1 apart
_UPRIGHT_LETTERS = 50  # in all the levels' names; more are slanted


def _dots(rows: Block) -> dict[str, Any]:
    return {"s": 12 if len(rows.y) < _SMALL_DOTS_FROM else 5, "alpha": 0.5, "linewidths": 0}


def _label(ax: Axes, across: str, upward: str) -> None:
    ax.set_xlabel(across, **PLAIN)
    ax.set_ylabel(upward, **PLAIN)


class Scene(abc.ABC):
    """The data on some axes, over which the model can be drawn at any recorded step."""

    is_solid = False  # whether it needs three dimensions
    colour = "C1"  # of the model in a still picture

    def __init__(self, result: Result, X: Any, y: Any, ax: Axes) -> None:
        sample = thinned(result, X, y, None, _MOST_POINTS)
        self.ax, self._result, self._rows = ax, result, sample.rows
        self._features, self._target = names(result)
        self._draw_data()
        note(ax, sample.note)

    @abc.abstractmethod
    def _draw_data(self) -> None: ...

    @abc.abstractmethod
    def _draw_model(self, coef: np.ndarray, intercept: float, **style: Any) -> Any: ...

    def draw(self, row: int, **style: Any) -> Any:
        """Draw the model at this row of the history, and return the artist."""
        history = self._result.history
        return self._draw_model(history.coef[row], history.intercept[row], **style)


class _Line(Scene):
    def _draw_data(self) -> None:
        (x,) = self._rows.dense().T
        self._ends = np.array([x.min(), x.max()])
        self.ax.scatter(x, self._rows.y, color="C0", **_dots(self._rows))
        _label(self.ax, self._features[0], self._target)

    def _draw_model(self, coef: np.ndarray, intercept: float, **style: Any) -> Any:
        return self.ax.plot(self._ends, intercept + coef[0] * self._ends, **style)[0]


class _Plane(Scene):
    is_solid = True

    def _draw_data(self) -> None:
        ax, columns = self.ax, self._rows.dense().T
        self._corners = np.meshgrid(*((column.min(), column.max()) for column in columns))
        ax.scatter(*columns, self._rows.y, color="C0", depthshade=False, **_dots(self._rows))
        _label(ax, *self._features)
        ax.set_zlabel(self._target, **PLAIN)
        ax.computed_zorder = False
        ax.view_init(elev=18, azim=-115)
        ax.set_box_aspect(None, zoom=1.05)

    def _draw_model(self, coef: np.ndarray, intercept: float, **style: Any) -> Any:
        first, second = self._corners
        fitted = intercept + coef[0] * first + coef[1] * second
        return self.ax.plot_surface(
            first, second, fitted, alpha=0.3, shade=False, zorder=0, **style
        )


class _Predictions(Scene):
    colour = "C0"

    def _draw_data(self) -> None:
        ends = [self._rows.y.min(), self._rows.y.max()]
        self.ax.plot(ends, ends, color="grey", linewidth=1)  # where predictions would be perfect
        _label(self.ax, f"actual {self._target}", f"predicted {self._target}")

    def _draw_model(self, coef: np.ndarray, intercept: float, **style: Any) -> Any:
        rows = self._rows
        return self.ax.scatter(rows.y, rows.X @ coef + intercept, **_dots(rows), **style)


class _OfOneCategory(Scene):
    def __init__(self, result: Result, X: Any, y: Any, ax: Axes) -> None:
        ((self._category, self._span),) = _categories_in_use(result)
        self._name = printable(result._encoding.name_of(self._category))
        self._levels = [shortened(printable(str(shown(each)))) for each in self._category.levels]
        super().__init__(result, X, y, ax)

    def _level_of_each_row(self) -> np.ndarray:
        numbers = np.arange(len(self._levels))[self._category.has_baseline :]
        return (self._rows.dense()[:, self._span] @ numbers).astype(np.int64)

    def _heights(self, coef: np.ndarray, intercept: float) -> np.ndarray:
        """For each level."""
        of_baseline = np.zeros(int(self._category.has_baseline))
        return intercept + np.append(of_baseline, coef[self._span])


class _Levels(_OfOneCategory):
    """A category alone: each level's rows, and its fitted value."""

    def _draw_data(self) -> None:
        rows, levels = self._rows, self._levels
        jitter = np.random.default_rng(0).uniform(-_LEVEL_WIDTH, _LEVEL_WIDTH, len(rows.y))
        self.ax.scatter(self._level_of_each_row() + jitter, rows.y, color="C0", **_dots(rows))
        is_crowded = len(levels) * max(map(len, levels)) > _UPRIGHT_LETTERS
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
        self.ax.set_xticks(range(len(levels)), levels, fontsize="small", **slant, **PLAIN)
        _label(self.ax, self._name, self._target)

    def _draw_model(self, coef: np.ndarray, intercept: float, **style: Any) -> Any:
        places = np.arange(len(self._levels))
        ends = places - _LEVEL_WIDTH, places + _LEVEL_WIDTH
        return self.ax.hlines(self._heights(coef, intercept), *ends, linewidth=2, **style)


class _ParallelLines(_OfOneCategory):
    """A category and a number: a line for each level, over the range of its rows."""

    def _draw_data(self) -> None:
        rows, levels = self._rows, self._level_of_each_row()
        self._column = 0 if self._span.start else self._span.stop
        x = rows.dense()[:, self._column]
        self._colours = distinct_colours(len(self._levels))
        of_levels = (x[levels == level] for level in range(len(self._levels)))
        ranges = (own if len(own) else x for own in of_levels)  # a sample can miss a level
        self._ends = np.array([(each.min(), each.max()) for each in ranges])
        self.ax.scatter(x, rows.y, color=[self._colours[each] for each in levels], **_dots(rows))
        _label(self.ax, self._features[self._column], self._target)
        pairs = zip(self._levels, self._colours, strict=True)
        keys = [Line2D([], [], label=level, color=colour) for level, colour in pairs]
        legend(self.ax, keys, loc="upper left")  # the best place would change between frames
        self.ax.get_legend().set_title(shortened(self._name), {"size": "small"})
        self.ax.get_legend().get_title().set(**PLAIN)

    def _draw_model(self, coef: np.ndarray, intercept: float, **style: Any) -> Any:
        fitted = self._heights(coef, intercept)[:, None] + coef[self._column] * self._ends
        segments = list(np.stack([self._ends, fitted], axis=2))
        lines = self.ax.add_collection(LineCollection(segments, colors=self._colours))
        self.ax.autoscale_view()
        return lines


def _categories_in_use(result: Result) -> list[tuple[Category, range]]:
    """Each with its columns. One that has only a baseline has none."""
    encoding = result._encoding
    return [pair for pair in zip(encoding.categories, encoding.spans, strict=True) if pair[1]]


def scene_for(result: Result) -> type[Scene]:
    refuse_several_targets(result)
    categories, d = _categories_in_use(result), len(result.coef)
    if not categories:
        return {1: _Line, 2: _Plane}.get(d, _Predictions)
    (category, span), *others = categories
    numbers, levels = d - len(span), len(category.levels)
    if not others and numbers == 0 and levels <= _MOST_LEVELS:
        return _Levels
    if not others and numbers == 1 and levels <= DISTINCT_COLOURS:
        return _ParallelLines
    return _Predictions


def fit(result: Result, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """The model against the data.

    One feature gives the line, and for a run with a rate also its start. Two give the plane, and
    need 3-D axes. A category of a few levels gives each its fitted value or, with one numeric
    column, its line. Anything else gives predicted against actual values. Large data is sampled.
    """
    kind = scene_for(result)
    scene = kind(result, X, y, axes(ax, kind.is_solid))
    if kind is _Line and not is_untuned(result):
        before = scene.draw(0, color="grey", linestyle="--", label="before")
        steps = "1 step" if result.n_iter == 1 else f"{result.n_iter:,} steps"
        after = scene.draw(-1, color=scene.colour, label=f"after {steps}")
        legend(scene.ax, [before, after])
    else:
        scene.draw(-1, color=scene.colour)
    return scene.ax


def residuals(result: Result, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Actual less predicted values, against the predicted ones. Large data is sampled.

    A bend calls for another term, and a funnel for weights or robust standard errors.
    """
    refuse_several_targets(result)
    sample = thinned(result, X, y, None, _MOST_POINTS)
    rows, (_, target) = sample.rows, names(result)
    fitted = rows.X @ result.coef + result.intercept
    ax = axes(ax)
    ax.axhline(0, color="grey", linewidth=1)
    ax.scatter(fitted, rows.y - fitted, color="C0", **_dots(rows))
    _label(ax, f"predicted {target}", "residual (actual - predicted)")
    note(ax, sample.note)
    return ax
