"""GIFs of a run, written with Pillow."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from fastgd._files import FilePath, replacing
from fastgd._result import Result
from fastgd.plot._canvas import PLAIN, Axes, drawn_rows, hidden_axes, is_sparse, names
from fastgd.plot._curves import cost
from fastgd.plot._model import Scene

_TERMS = 3
_FRAME_MS, _LAST_FRAME_MS = 120, 2000


def _title(result: Result, row: int) -> str:
    history, (features, target) = result.history, names(result)
    terms = [
        f" {'-' if value < 0 else '+'} {abs(value):.4g} {name}"
        for value, name in zip(history.coef[row, :_TERMS], features, strict=False)
    ]
    more = " + ..." * (len(features) > _TERMS)
    equation = f"{target} = {history.intercept[row]:.4g}{''.join(terms)}{more}"
    return f"step {history.iteration[row]:,}, cost {history.cost[row]:.6g}\n{equation}"


def _frame_rows(result: Result, frames: int) -> np.ndarray:
    """Evenly spaced in the logarithm of the step, since most happens early."""
    steps = result.history.iteration
    if frames < 2:
        raise ValueError(f"frames must be 2 or more, not {frames}")
    if len(steps) <= frames:
        return np.arange(len(steps))
    wanted = np.geomspace(1, steps[-1] + 1.0, frames) - 1
    rows = np.unique(steps.searchsorted(wanted.round()).clip(max=len(steps) - 1))
    return _alternating(steps, rows)


def _alternating(steps: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`rows`, moved by one where that makes odd and even steps take turns, as a zigzag does."""
    rows = rows.copy()
    for frame in range(1, len(rows) - 1):
        before, row, after = rows[frame - 1 : frame + 2]
        for candidate in row, row - 1, row + 1:
            if before < candidate < after and (steps[candidate] - steps[before]) % 2:
                rows[frame] = candidate
                break
    return rows


def _write(
    result: Result, ax: Axes, draw: Callable[[int], Any], path: FilePath, frames: int
) -> Path:
    figure, images = ax.figure, []
    figure.set_dpi(80)
    canvas = FigureCanvasAgg(figure)
    title = figure.suptitle(_title(result, -1), fontsize="medium", **PLAIN)
    canvas.draw()
    figure.set_layout_engine("none")  # or the axes would jump as the title changes
    ax.autoscale(False)
    for row in _frame_rows(result, frames):
        artist = draw(row)
        title.set_text(_title(result, row))
        canvas.draw()
        images.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
        artist.remove()
    # With one palette, what stays still is stored once.
    palette = images[-1].quantize(64, Image.Quantize.FASTOCTREE)
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    durations = [_FRAME_MS] * len(rest) + [_LAST_FRAME_MS]
    with replacing(path) as temporary:
        first.save(
            temporary,
            "GIF",
            save_all=True,
            append_images=rest,
            duration=durations if rest else _LAST_FRAME_MS,
            loop=0,
        )
    return Path(path)


def animate_cost(result: Result, path: FilePath, *, frames: int = 40) -> Path:
    """Write a GIF of the cost falling, titled with the step and the equation."""
    ax, history = cost(result, ax=hidden_axes()), result.history
    ax.lines[0].set_alpha(0.15)
    as_points = is_sparse(history.iteration)

    def draw(row: int) -> Any:
        rows = drawn_rows(row + 1)
        return ax.plot(
            history.iteration[rows],
            history.cost[rows],
            "oC0" if as_points else "o-C0",
            markevery=None if as_points else [len(rows) - 1],
            clip_on=False,
        )[0]

    return _write(result, ax, draw, path, frames)


def animate_fit(result: Result, X: Any, y: Any, path: FilePath, *, frames: int = 40) -> Path:
    """Write a GIF of the line or plane moving; with more features, of the predictions."""
    scene = Scene(result, X, y, hidden_axes(solid=len(result.coef) == 2))
    # The axes must hold the first and the last frame, unless the last has blown up.
    ends = [scene.draw(row) for row in ((0, -1) if result.cost <= result.initial_cost else (0,))]
    scene.ax.autoscale_view()
    scene.ax.autoscale(False)
    for artist in ends:
        artist.remove()
    return _write(result, scene.ax, lambda row: scene.draw(row, color="C1"), path, frames)
