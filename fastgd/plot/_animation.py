"""GIFs of a run, written with Pillow."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from fastgd._files import FilePath, replacing
from fastgd._result import Result
from fastgd.plot._canvas import (
    PLAIN,
    Axes,
    drawn_rows,
    has_wide_gaps,
    hidden_axes,
    names,
    refuse_several_targets,
)
from fastgd.plot._curves import cost
from fastgd.plot._model import scene_for

_TERMS = 3  # of the equation; more would run out of the title's width
_FRAME_MS = 120  # so the default 40 frames play in about five seconds
_LAST_FRAME_MS = 2000  # time to read the final equation before the loop starts again
# Lower than for still pictures, since every frame adds to the time and to the file.
_DPI = 80
_COLOURS = 64  # of a GIF's 256: fewer compress better, more give smoother edges


def _title(result: Result, row: int) -> str:
    history = result.history
    features, target = names(result)
    equation = f"{target} = {history.intercept[row]:.4g}"
    for value, name in zip(history.coef[row, :_TERMS], features, strict=False):
        sign = "-" if value < 0 else "+"
        equation += f" {sign} {abs(value):.4g} {name}"
    if len(features) > _TERMS:
        equation += " + ..."
    return f"step {history.iteration[row]:,}, cost {history.cost[row]:.6g}\n{equation}"


def _frame_rows(result: Result, frames: int) -> np.ndarray:
    """Evenly spaced in the logarithm of the step, since most happens early."""
    steps = result.history.iteration
    if frames < 2:
        raise ValueError(f"frames must be 2 or more, not {frames}")
    if len(steps) <= frames:
        return np.arange(len(steps))
    wanted = np.geomspace(1, steps[-1] + 1.0, frames) - 1
    rows = steps.searchsorted(wanted.round()).clip(max=len(steps) - 1)
    return _alternating(steps, np.unique(rows))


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
    figure = ax.figure
    figure.set_dpi(_DPI)
    canvas = FigureCanvasAgg(figure)
    title = figure.suptitle(_title(result, -1), fontsize="medium", **PLAIN)
    canvas.draw()
    figure.set_layout_engine("none")  # or the axes would jump as the title changes
    ax.autoscale(False)
    images = []
    for row in _frame_rows(result, frames):
        artist = draw(row)
        title.set_text(_title(result, row))
        canvas.draw()
        pixels = np.asarray(canvas.buffer_rgba())
        images.append(Image.fromarray(pixels).convert("RGB"))
        artist.remove()
    # With one palette, what stays still is stored once.
    palette = images[-1].quantize(_COLOURS, Image.Quantize.FASTOCTREE)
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
    refuse_several_targets(result)
    history = result.history
    ax = cost(result, ax=hidden_axes())
    ax.lines[0].set_alpha(0.15)
    as_points = has_wide_gaps(history.iteration)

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
    kind = scene_for(result)
    scene = kind(result, X, y, hidden_axes(kind.is_solid))
    # The axes must hold the first and the last frame, unless the last has blown up.
    ends = [scene.draw(0)]
    if result.cost <= result.initial_cost:
        ends.append(scene.draw(-1))
    scene.ax.autoscale_view()
    scene.ax.autoscale(False)
    for artist in ends:
        artist.remove()
    return _write(result, scene.ax, lambda row: scene.draw(row, color="C1"), path, frames)
