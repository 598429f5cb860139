"""Axes, labels and files, as all the pictures use them."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from fastgd._files import FilePath, replacing
from fastgd._history import default_names
from fastgd._result import Result

Axes = Any  # flat or three-dimensional
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # a $ in a column's name is a $
_SIZE = 6.4, 4.4
_MOST_POINTS = 4000


def axes(ax: Axes | None, solid: bool = False) -> Axes:
    """The given axes, or new ones that pyplot can show."""
    if ax is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=_SIZE, layout="constrained")
        return figure.add_subplot(projection="3d" if solid else None)
    if solid != (ax.name == "3d"):
        raise ValueError(
            f"this picture needs axes {'with' if solid else 'without'} projection='3d'"
        )
    return ax


def hidden_axes(solid: bool = False) -> Axes:
    """Axes that pyplot knows nothing of."""
    return Figure(figsize=_SIZE, layout="constrained").add_subplot(
        projection="3d" if solid else None
    )


@contextlib.contextmanager
def picture_file(path: FilePath, solid: bool = False) -> Iterator[Axes]:
    yield (ax := hidden_axes(solid))
    with replacing(path) as temporary:
        ax.figure.savefig(temporary, dpi=100)


def legend(ax: Axes, handles: Sequence[Any], **options: Any) -> None:
    # Labels are set afterwards: matplotlib would hide a name that starts with an underscore.
    box = ax.legend(handles, ["-"] * len(handles), fontsize="small", **options)
    for text, handle in zip(box.get_texts(), handles, strict=True):
        text.set(text=handle.get_label(), **PLAIN)


def names(result: Result) -> tuple[tuple[str, ...], str]:
    """Of the features and of the target."""
    return result.feature_names or default_names(len(result.coef)), result.target_name or "y"


def drawn_rows(count: int) -> np.ndarray:
    """Rows of a history: all of a short one; of a long one, enough for linear and log axes."""
    if count <= _MOST_POINTS:
        return np.arange(count)
    spaced = np.geomspace(1, count, _MOST_POINTS // 2), np.linspace(1, count, _MOST_POINTS // 2)
    return np.unique(np.concatenate(spaced).round().astype(int)) - 1


def step_axis(ax: Axes, last_step: int) -> None:
    if last_step > 200:
        ax.set_xscale("symlog", linthresh=1, linscale=0.4)
    else:
        ax.xaxis.get_major_locator().set_params(integer=True)
    ax.set(xlim=(0, max(last_step, 1)), xlabel="step")
    ax.grid(alpha=0.25)
