import matplotlib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from matplotlib import pyplot
from numpy.testing import assert_allclose
from PIL import Image

import fastgd
from fastgd import plot
from fastgd.plot._animation import _frame_rows
from tests.reference import regression

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def no_style_changes():
    before = dict(matplotlib.rcParams)
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).canvas.draw()
    pyplot.close("all")
    assert dict(matplotlib.rcParams) == before


def run(d, n=50, **options):
    X, y = regression(n, d)
    X, y = pd.DataFrame(X, columns=[rf"_$\bad{j}$" for j in range(d)]), pd.Series(y, name="$^$")
    return fastgd.fit(X, y, **{"learning_rate": 0.01, "max_iter": 300, "tol": 0} | options), X, y


def test_cost_with_all_its_curves():
    result, X, y = run(2, max_iter=2.5e6, validation=regression(20, 2, seed=1))
    _, given = pyplot.subplots()
    ax = plot.cost(result, step_size=True, best_cost=0.1, ax=given)
    training, validation, gap = (line.get_ydata() for line in ax.lines)
    assert ax is given
    assert ax.get_xscale() == "symlog"
    assert_allclose(
        [training, validation, gap + 0.1],
        [result.history.cost, result.history.validation_cost, training],
    )
    first_step = 0.01 * max(abs(y.mean()), np.abs(X.T @ y / 50).max())
    assert ax.figure.axes[1].lines[0].get_ydata()[0] == pytest.approx(first_step)


def test_fit_draws_the_line_before_and_after():
    result, X, y = run(1, init=[1, 1])
    ax = plot.fit(result, X, y)
    before, after = ax.lines
    assert_allclose(before.get_ydata(), 1 + before.get_xdata())
    assert_allclose(after.get_ydata(), result.predict(after.get_xdata()))
    assert (ax.get_xlabel(), ax.get_ylabel()) == (X.columns[0], "$^$")


def test_fit_in_three_dimensions_and_more():
    assert plot.fit(*run(2)).get_zlabel() == "$^$"
    with pytest.raises(ValueError, match="projection='3d'"):
        plot.fit(*run(2), ax=pyplot.subplots()[1])
    result, X, y = run(5)
    for cells in X, scipy.sparse.csr_array(X):
        points = plot.fit(result, cells, y).collections[0].get_offsets()
        assert_allclose(points, np.column_stack([y, result.predict(X)]))


def test_huge_inputs_are_thinned():
    result, X, y = run(1, n=300_000, history=1, max_iter=100_000)
    assert 2000 < len(plot.fit(result, X, y).collections[0].get_offsets()) < 4000
    assert len(plot.cost(result).lines[0].get_xdata()) <= 4000


@pytest.mark.parametrize("options", [{}, {"l2": 0.3}, {"loss": "huber", "huber_delta": 0.5}])
def test_contours_are_those_of_the_cost(options):
    result, X, y = run(1, **options)
    ax = plot.path(result, X, y)
    assert_allclose(
        ax.lines[0].get_xydata().T, [result.history.intercept, result.history.coef[:, 0]]
    )
    contours = ax.collections[0]
    for point in contours.get_paths()[6].vertices[::50]:
        there = fastgd.fit(X, y, init=point, learning_rate=1, max_iter=0, tol=0, **options)
        assert there.cost == pytest.approx(contours.levels[6], rel=1e-3)


def test_path_of_chosen_weights():
    result, X, y = run(30)
    assert plot.path(result, X, y, weights=[X.columns[7], "intercept"]).get_ylabel() == "intercept"
    with pytest.raises(ValueError, match="two of"):
        plot.path(result, X, y, weights=["a", "b"])


def test_weights_are_labelled_with_their_names():
    result, X, _ = run(3)
    ax = plot.weights(result)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["intercept", *X.columns]
    assert_allclose(ax.lines[2].get_ydata(), result.history.coef[:, 1])


def test_sweep_marks_diverged_runs():
    ax = plot.sweep(fastgd.sweep(*regression(50, 2), [5, 0.1]))
    assert [line.get_label() for line in ax.lines] == ["rate 0.1", "rate 5, diverged"]


@pytest.mark.parametrize("d", [1, 2, 4])
def test_animations(d, tmp_path):
    result, X, y = run(d)
    plot.animate_cost(result, tmp_path / "cost.gif", frames=5)
    plot.animate_fit(result, X, y, tmp_path / "fit.gif", frames=5)
    for name in "cost.gif", "fit.gif":
        with Image.open(tmp_path / name) as gif:
            assert (gif.format, gif.n_frames) == ("GIF", 5)
    assert not pyplot.get_fignums()


def zigzag(rate=1.999, steps=2000, **options):
    """After k steps the one weight is `1 - (1 - rate) ** k`."""
    options |= {"fit_intercept": False, "tol": 0}
    return fastgd.fit([1, 1], [1, 1], learning_rate=rate, max_iter=steps, **options)


@pytest.mark.parametrize("history", ["auto", 1, [7, 599, 600, 900]])
def test_a_drawn_step_size_is_that_of_a_real_step(history):
    steps, sizes = (
        plot.cost(zigzag(history=history), step_size=True).figure.axes[1].lines[0].get_data()
    )
    assert_allclose(sizes, 1.999 * 0.999 ** (steps - 1))
    assert sizes[steps == 600].round(3).tolist() == [1.098]


def test_no_step_size_is_drawn_from_rows_that_lie_apart():
    twin = plot.cost(zigzag(history=10), step_size=True).figure.axes[1]
    assert not twin.lines
    assert "no step sizes" in twin.texts[0].get_text()


@pytest.mark.parametrize("history", ["auto", 1])
def test_thinning_keeps_a_zigzag(history):
    result = zigzag(1.9999, 30_001, history=history)
    sides = np.sign(plot.weights(result).lines[0].get_ydata() - 1)
    assert not ((sides[:-2] == sides[1:-1]) & (sides[1:-1] == sides[2:])).any()
    sides = np.sign(result.history.coef[_frame_rows(result, 40), 0] - 1)
    assert np.mean(sides[1:] != sides[:-1]) > 0.9


@pytest.mark.parametrize(
    ("history", "is_line"), [("auto", True), ([10, 100], False), (None, False)]
)
def test_a_sparse_history_is_drawn_as_points(history, is_line):
    options = {"batch_size": 1, "max_iter": 1000, "history": history}
    result, X, y = run(2, n=1000, **options)
    runs = fastgd.sweep(X, y, [0.01], **options)
    for ax in plot.cost(result), plot.weights(result), plot.path(result, X, y), plot.sweep(runs):
        assert (ax.lines[0].get_linestyle() != "None") == is_line
        assert is_line or ax.lines[0].get_marker() == "o"
