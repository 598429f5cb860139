"""GIFs, frame by frame."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageSequence

import fastgd
from fastgd import plot
from tests.plot.pictures import (
    assert_same_points,
    outline,
    pixels,
    plane_over,
    projected,
    run,
    zigzag,
)

STEPS = [0, 3, 30, 300]


@pytest.fixture
def film(tmp_path, monkeypatch):
    """Writes a GIF. For each frame in the file, gives what was on the canvas that looks like it."""
    canvases, draw = [], FigureCanvasAgg.draw

    def draw_and_note(canvas):
        draw(canvas)
        (ax,) = canvas.figure.axes
        canvases.append(
            SimpleNamespace(
                pixels=np.array(canvas.buffer_rgba())[..., :3].astype(np.int16),
                title=canvas.figure.get_suptitle(),
                ax=ax,
                view=(ax.get_xlim(), ax.get_ylim(), ax.get_position().bounds),
                lines=list(ax.lines),
                collections=list(ax.collections),
            )
        )

    def likest(frame):
        canvas = min(canvases, key=lambda each: np.abs(each.pixels - frame).mean())
        assert np.mean(np.abs(canvas.pixels - frame) > 48) < 1e-3  # the palette has few colours
        return canvas

    def record(animate, *arguments, **options):
        monkeypatch.setattr(FigureCanvasAgg, "draw", draw_and_note)
        assert animate(*arguments, tmp_path / "film.gif", **options) == tmp_path / "film.gif"
        assert not pyplot.get_fignums()
        frames = [likest(frame) for frame in pixels(tmp_path / "film.gif")]
        assert len({frame.view for frame in frames}) == 1
        return frames

    return record


def steps_of(frames):
    return [int(re.match(r"step ([\d,]+),", frame.title)[1].replace(",", "")) for frame in frames]


def moments(frames, result):
    """Each frame, with the intercept and coefficients that it should show."""
    assert steps_of(frames) == STEPS
    return zip(frames, result.history.intercept, result.history.coef, strict=True)


def test_the_cost_is_drawn_up_to_the_step_in_the_title(film):
    result, _, _ = run(2, history=2)
    frames, history = film(plot.animate_cost, result, frames=5), result.history
    assert steps_of(frames) == [0, 4, 16, 72, 300]  # about the powers of 301 ** (1 / 4), less 1
    for frame, step in zip(frames, steps_of(frames), strict=True):
        whole, so_far = frame.lines
        curve, row = np.column_stack([history.iteration, history.cost]), step // 2
        assert_array_equal(whole.get_xydata(), curve)
        assert_array_equal(so_far.get_xydata(), curve[: row + 1])
        assert so_far.get_markevery() == [row]
        assert frame.title.startswith(f"step {step}, cost {history.cost[row]:.6g}\n")


def test_titles_give_the_step_the_cost_and_the_equation(film):
    X = np.vstack([np.eye(4), np.zeros(4)])
    options = {"learning_rate": 1, "max_iter": 2000, "tol": 0, "history": None}
    result = fastgd.fit(X, 5 + X @ [-2, 0.25, 1 / 3, 7], init=[1, 2, -3, 4, 5], **options)
    first, last = (frame.title for frame in film(plot.animate_cost, result))
    assert first == "step 0, cost 10.4674\ny = 1 + 2 x0 - 3 x1 + 4 x2 + ..."
    assert last == f"step 2,000, cost {result.cost:.6g}\ny = 5 - 2 x0 + 0.25 x1 + 0.3333 x2 + ..."


def test_the_line_moves(film):
    result, X, y = run(1, init=[9, -9], history=STEPS)
    for frame, intercept, coef in moments(film(plot.animate_fit, result, X, y), result):
        (dots,), (line,) = frame.collections, frame.lines
        across, up = line.get_data()
        assert_allclose(dots.get_offsets(), np.column_stack([X, y]))
        assert_allclose(across, [*X.min(), *X.max()])
        assert_allclose(up, intercept + coef * across)
        bottom, top = frame.view[1]
        assert bottom <= up.min() < up.max() <= top
        assert frame.title.endswith(f"{abs(coef[0]):.4g} {X.columns[0]}")
        assert f"\n$^$ = {intercept:.4g} " in frame.title


def test_the_plane_moves(film):
    result, X, y = run(2, history=STEPS)
    for frame, intercept, coef in moments(film(plot.animate_fit, result, X, y), result):
        dots, plane = frame.collections
        assert_same_points(dots.get_offsets(), projected(frame.ax, np.column_stack([X, y])))
        assert_same_points(outline(plane), projected(frame.ax, plane_over(X, intercept, coef)))


def test_the_predictions_move(film):
    result, X, y = run(4, history=STEPS)
    for frame, intercept, coef in moments(film(plot.animate_fit, result, X, y), result):
        (dots,) = frame.collections
        assert_allclose(dots.get_offsets(), np.column_stack([y, intercept + X @ coef]))


@pytest.mark.parametrize("history", ["auto", 1])
def test_frames_show_both_sides_of_a_zigzag(history, film):
    steps = steps_of(film(plot.animate_cost, zigzag(1.9999, 30_001, history=history), frames=8))
    assert (steps[0], len(steps), steps[-1]) == (0, 8, 30_001)
    assert (np.diff(steps[:-1]) % 2).all()


def test_a_gif_loops_and_rests_on_its_last_frame(tmp_path):
    with Image.open(plot.animate_cost(zigzag(steps=2), tmp_path / "cost.gif")) as gif:
        assert (gif.format, gif.info["loop"]) == ("GIF", 0)
        assert [each.info["duration"] for each in ImageSequence.Iterator(gif)] == [120, 120, 2000]


def test_one_frame_is_refused(tmp_path):
    with pytest.raises(ValueError, match="2 or more"):
        plot.animate_cost(zigzag(), tmp_path / "cost.gif", frames=1)
    assert not list(tmp_path.iterdir())
