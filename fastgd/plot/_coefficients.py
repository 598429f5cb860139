"""The coefficients and their intervals, as effects on y, so that unlike units compare."""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from fastgd._data.statistics import Statistics
from fastgd._inference import TooWideError, obstacle
from fastgd._prediction import matching_data
from fastgd._result import Result
from fastgd._text import printable, readable
from fastgd.plot._canvas import PLAIN, Axes, axes, names, note, refuse_several_targets, shortened

_MOST_LINES = 24  # the names of more would overlap
_FEW_LEVELS = 3  # a category of no more always has a line for each
_BAND = 0.38  # of the levels that share a line, to each side of it
_DIGITS = 3


class _Estimates(NamedTuple):
    """An entry for each coefficient. Without an interval, `margin` is NaN."""

    coef: np.ndarray
    margin: np.ndarray
    is_unique: np.ndarray


class _Line(NamedTuple):
    name: str
    columns: range  # one, or those of a category


def coefficients(
    result: Result,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    robust: bool = False,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Each coefficient, with its interval if the fit has `inference`, whose arguments these are.

    A numeric column's is multiplied by its standard deviation, so that all are in the units of y.
    The coefficients themselves stand at the right. If there are many, a category's levels share a
    line, in rising order, and only the lines that move the fitted values most are drawn.
    """
    refuse_several_targets(result)
    estimates = _estimates(result, X, y, sample_weight, robust, level)
    statistics = matching_data(X, y, sample_weight, result._encoding).statistics()
    scale = _scale(result, statistics)
    effects = estimates._replace(coef=estimates.coef * scale, margin=estimates.margin * scale)
    lines, count = _lines(result, statistics)

    ax = axes(ax)
    ax.axvline(0, color="grey", linewidth=1)
    for place, line in enumerate(lines):
        _draw(ax, place, _Estimates(*(each[line.columns] for each in effects)))
    places = range(len(lines))
    ax.set_yticks(places, [line.name for line in lines], fontsize="small", **PLAIN)
    values = [_in_words(estimates, line.columns) for line in lines]
    ax.secondary_yaxis("right").set_ticks(places, values, fontsize="small")
    ax.set_ylim(len(lines) - 0.5, -0.5)
    ax.locator_params(axis="x", nbins=5)
    ax.grid(axis="x", alpha=0.25)
    ax.set_xlabel(_meaning(result), **PLAIN)

    notes = [f"the {len(lines)} strongest of {count:,}"] if count > len(lines) else []
    if not np.isnan(estimates.margin).all():
        notes.append(f"{'robust ' if robust else ''}{100 * level:g}% intervals")
    note(ax, ", ".join(notes))
    return ax


def _estimates(
    result: Result, X: Any, y: Any, sample_weight: Any, robust: bool, level: float
) -> _Estimates:
    coef, rank = result.coef, result._rank
    if obstacle(result) is None:
        with contextlib.suppress(TooWideError):
            table = result.inference(X, y, sample_weight, robust, level).iloc[-len(coef) :]
            best, high = table["coef"].to_numpy(), table["high"].to_numpy()
            is_unique = ~np.isnan(best)
            return _Estimates(np.where(is_unique, best, coef), high - best, is_unique)
    is_unique = np.ones(len(coef), bool)
    if rank and rank.undetermined is not None and not result._settings.l1:
        is_unique = ~rank.undetermined
    return _Estimates(coef, np.full(len(coef), np.nan), is_unique)


def _scale(result: Result, statistics: Statistics) -> np.ndarray:
    """Standard deviations; 1 for a level; the value of a constant column, which has none."""
    variance, mean = statistics.variance[:-1], statistics.mean[:-1]
    scale = np.where(variance > 0, np.sqrt(variance), np.abs(mean))
    for span in result._encoding.spans:
        scale[span.start : span.stop] = 1
    return scale


def _lines(result: Result, statistics: Statistics) -> tuple[list[_Line], int]:
    """Those that there is room for, in the order of the columns, and how many there are in all."""
    encoding, (features, _) = result._encoding, names(result)
    coef, shares = result.coef, statistics.mean[:-1]
    variances = coef**2 * statistics.variance[:-1]  # of each line's part in the fitted values
    is_first = np.ones(len(coef), bool)  # of a line's columns
    shared = {}
    pairs = zip(encoding.categories, encoding.spans, strict=True)
    for category, span in sorted(pairs, key=lambda pair: -len(pair[1])):
        if len(span) > _FEW_LEVELS and np.count_nonzero(is_first) > _MOST_LINES:
            is_first[span.start + 1 : span.stop] = False
            name = shortened(printable(encoding.name_of(category)))
            shared[span.start] = _Line(name, span)
            variances[span.start] = (
                shares[span] @ coef[span] ** 2 - (shares[span] @ coef[span]) ** 2
            )
    firsts = np.flatnonzero(is_first)
    largest = np.argsort(-variances[firsts], kind="stable")[:_MOST_LINES]
    chosen = np.sort(firsts[largest]).tolist()
    lines = [shared.get(j) or _Line(shortened(features[j]), range(j, j + 1)) for j in chosen]
    return lines, len(firsts)


def _draw(ax: Axes, place: int, effects: _Estimates) -> None:
    """One that is not unique is a grey cross."""
    coef, margin, is_unique = (each[effects.coef.argsort()] for each in effects)
    is_alone = len(coef) == 1
    heights = place + (np.zeros(1) if is_alone else np.linspace(_BAND, -_BAND, len(coef)))
    size, bars = (5, "C0") if is_alone else (1.5, "lightsteelblue")
    has_bar = ~np.isnan(margin)
    ends = (coef - margin)[has_bar], (coef + margin)[has_bar]
    ax.hlines(heights[has_bar], *ends, color=bars, linewidth=1.5 if is_alone else 0.7, zorder=1)
    ax.plot(coef[is_unique], heights[is_unique], "o", color="C0", markersize=size)
    ax.plot(coef[~is_unique], heights[~is_unique], "x", color="grey", markersize=size)


def _in_words(estimates: _Estimates, columns: range) -> str:
    if len(columns) > 1:
        return f"{len(columns):,} levels"
    coef, margin, is_unique = (each[columns.start] for each in estimates)
    if not is_unique:
        return "not unique"
    text = readable(coef, _DIGITS)
    return text if np.isnan(margin) else f"{text} ± {readable(margin, _DIGITS)}"


def _meaning(result: Result) -> str:
    _, target = names(result)
    levels = sum(map(len, result._encoding.spans))
    causes = ["a standard deviation"] * (levels < len(result.coef)) + ["a level"] * (levels > 0)
    return f"effect on {shortened(target)}\nof {', or of '.join(causes)}"
