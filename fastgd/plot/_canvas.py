"""Axes, labels and files, as all the pictures use them."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from fastgd._files import FilePath, replacing
from fastgd._history import default_names
from fastgd._interrupts import holding_interrupts
from fastgd._multi_result import MultiResult
from fastgd._result import Result
from fastgd._status import Status
from fastgd._text import printable

Axes = Any  # flat or three-dimensional
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # a $ in a column's name is a $
_SIZE = 6.4, 4.4  # inches
_DPI = 100  # matplotlib's default, whatever the user's settings
DISTINCT_COLOURS = 10  # in matplotlib's cycle
_MOST_LETTERS = 26  # of a name beside an axis; more would squeeze the picture
_LEAST_DIGITS, _ALL_DIGITS = 3, 15
_MOST_POINTS = 4000  # on a curve: several to a pixel, so more would only slow the drawing
# Steps. A longer run gets a logarithmic axis, or its first steps, which do most, would merge.
_LINEAR_UP_TO = 200
# Shares of the step axis. Lower values turn more histories from lines into points.
_WIDE_GAP = 1 / 16  # a line across such a gap would be taken for a shape
_MOST_IN_GAPS = 0.4  # with more in wide gaps, nearly half of the line would be made up


def axes(ax: Axes | None, solid: bool = False) -> Axes:
    """The given axes, or new ones that pyplot can show."""
    if ax is None:
        with holding_interrupts():
            from matplotlib import pyplot

        figure = pyplot.figure(figsize=_SIZE, layout="constrained")
        return figure.add_subplot(projection="3d" if solid else None)
    if solid != (ax.name == "3d"):
        needed = "with" if solid else "without"
        raise ValueError(f"this picture needs axes {needed} projection='3d'")
    return ax


def hidden_axes(solid: bool = False) -> Axes:
    """Axes that pyplot knows nothing of."""
    figure = Figure(figsize=_SIZE, layout="constrained")
    return figure.add_subplot(projection="3d" if solid else None)


@contextlib.contextmanager
def picture_file(path: FilePath, solid: bool = False) -> Iterator[Axes]:
    ax = hidden_axes(solid)
    yield ax
    with replacing(path) as temporary:
        ax.figure.savefig(temporary, dpi=_DPI)


def legend(ax: Axes, handles: Sequence[Any], **options: Any) -> None:
    # Labels are set afterwards: matplotlib would hide a name that starts with an underscore.
    box = ax.legend(handles, ["-"] * len(handles), fontsize="small", **options)
    for text, handle in zip(box.get_texts(), handles, strict=True):
        text.set(text=handle.get_label(), **PLAIN)


def distinct_colours(count: int) -> list[Any]:
    if count <= DISTINCT_COLOURS:
        return [f"C{number}" for number in range(count)]
    return list(map(colormaps["turbo"], np.linspace(0, 1, count)))


def short_numbers(values: Sequence[float]) -> list[str]:
    """In three digits, or as many more as tell them apart."""
    for digits in range(_LEAST_DIGITS, _ALL_DIGITS):
        texts = [f"{float(f'{value:.{digits}g}'):.{_ALL_DIGITS}g}" for value in values]
        if len(set(texts)) == len(set(values)):
            break
    return texts


def marked(label: str, result: Result) -> str:
    return f"{label}, diverged" if result.status == Status.DIVERGED else label


def refuse_several_targets(result: object) -> None:
    if isinstance(result, MultiResult):
        raise TypeError(
            f"this result has {len(result)} targets: draw one of them, such as result[0]. "
            "cost, path and weights also take a mapping of labels to several"
        )


def labelled(results: Mapping[Any, Result]) -> list[tuple[str, Result, Any]]:
    """Each with its label as text, and a colour."""
    refuse_several_targets(results)
    if not results or not all(isinstance(each, Result) for each in results.values()):
        raise TypeError("pass a Result, or a mapping of one or more labels to Results")
    colours = distinct_colours(len(results))
    return list(zip(map(str, results), results.values(), colours, strict=True))


def names(result: Result) -> tuple[tuple[str, ...], str]:
    """Of the features and of the target."""
    features = result.feature_names or default_names(len(result.coef))
    return tuple(map(printable, features)), printable(result.target_name or "y")


def shortened(name: str) -> str:
    """Cut in the middle, since a level stands at the end."""
    half = _MOST_LETTERS // 2
    return name if len(name) <= _MOST_LETTERS else f"{name[: half - 1]}…{name[-half:]}"


def note(ax: Axes, text: str) -> None:
    """Above the axes, where it leaves room for a title."""
    if text:
        ax.set_title(text, loc="right", fontsize="small", color="dimgrey")


def drawn_rows(count: int) -> np.ndarray:
    """Rows of a history: all of a short one; of a long one, enough for linear and log axes.

    They come in neighbouring pairs, so that thinning cannot hide a zigzag.
    """
    if count <= _MOST_POINTS:
        return np.arange(count)
    pairs_per_axis = _MOST_POINTS // 4  # two kinds of axis, and two rows to a pair
    spaced = [np.geomspace(1, count - 1, pairs_per_axis), np.linspace(1, count - 1, pairs_per_axis)]
    places = np.concatenate(spaced).round().astype(np.int64)
    return np.union1d(places - 1, places)


def has_wide_gaps(steps: np.ndarray) -> bool:
    """Whether a line through these steps would mostly show what was not recorded."""
    if len(steps) < 2:
        return True
    places = np.log1p(steps) if steps[-1] > _LINEAR_UP_TO else steps
    skips_steps = np.diff(steps) > 1
    gaps = np.diff(places)[skips_steps] / places[-1]
    return bool(gaps[gaps > _WIDE_GAP].sum() > _MOST_IN_GAPS)


def curve_style(steps: np.ndarray, **line: Any) -> dict[str, Any]:
    """The style `line`, or points for sparse steps: on log axes a line would be a power law."""
    if has_wide_gaps(steps):
        return line | {"linestyle": "none", "marker": "o", "markersize": 4, "clip_on": False}
    return line


def step_axis(ax: Axes, last_step: int) -> None:
    if last_step > _LINEAR_UP_TO:
        ax.set_xscale("symlog", linthresh=1, linscale=0.4)
    else:
        ax.xaxis.get_major_locator().set_params(integer=True)
    ax.set(xlim=(0, max(last_step, 1)), xlabel="step")
    ax.grid(alpha=0.25)
