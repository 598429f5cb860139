"""Costs and weights by step."""

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal

import fastgd
from fastgd import plot
from tests.plot.pictures import legend_of, run, zigzag
from tests.reference import path_of, regression


def test_cost_with_all_its_curves():
    result, X, y = run(2, max_iter=2.5e6, validation=regression(20, 2, seed=1))
    _, given = pyplot.subplots()
    ax = plot.cost(result, step_size=True, best_cost=0.1, ax=given)
    training, validation, gap = (line.get_ydata() for line in ax.lines)
    assert ax is given
    assert (ax.get_xscale(), ax.get_xlim()) == ("symlog", (0, 2.5e6))
    assert_array_equal([line.get_xdata() for line in ax.lines], [result.history.iteration] * 3)
    assert_allclose(
        [training, validation, gap + 0.1],
        [result.history.cost, result.history.validation_cost, training],
    )
    twin = ax.figure.axes[1]
    first_step = 0.01 * max(abs(y.mean()), np.abs(X.T @ y / 50).max())
    assert twin.lines[0].get_ydata()[0] == pytest.approx(first_step)
    assert legend_of(twin) == ["training", "validation", "gap to the best cost", "size of a step"]


def test_a_long_history_is_thinned_to_its_own_points():
    result, _, _ = run(1, history=1, max_iter=100_000, learning_rate=1e-4)
    steps, costs = plot.cost(result).lines[0].get_data()
    assert 1000 < len(steps) <= 4000
    assert (steps[0], steps[-1]) == (0, 100_000)
    assert_array_equal(costs, result.history.cost[steps])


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


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_each_weight_is_drawn_under_its_name(fit_intercept):
    result, X, _ = run(3, history=3, fit_intercept=fit_intercept)
    ax, first = plot.weights(result), 0 if fit_intercept else 1
    assert legend_of(ax) == ["intercept", *X.columns][first:]
    assert_array_equal([line.get_ydata() for line in ax.lines], path_of(result).T[first:])
    for line, key in zip(ax.lines, ax.get_legend().get_lines(), strict=True):
        assert_array_equal(line.get_xdata(), result.history.iteration)
        assert key.get_color() == line.get_color()


def test_of_many_weights_the_largest_are_drawn():
    result, _, _ = run(130, max_iter=5)
    _, *ends = (line.get_ydata()[-1] for line in plot.weights(result).lines)
    assert sorted(ends, key=abs) == sorted(result.coef, key=abs)[-100:]


@pytest.mark.parametrize("history", ["auto", 1])
def test_thinning_keeps_a_zigzag(history):
    sides = np.sign(plot.weights(zigzag(1.9999, 30_001, history=history)).lines[0].get_ydata() - 1)
    assert not ((sides[:-2] == sides[1:-1]) & (sides[1:-1] == sides[2:])).any()


def test_a_sweep_shows_the_cost_of_each_rate():
    runs = fastgd.sweep(*regression(50, 2), [0.1, 0.001, 0.01], max_iter=3000)
    ax = plot.sweep(runs)
    assert legend_of(ax) == ["rate 0.001", "rate 0.01", "rate 0.1"]
    for line, k in zip(ax.lines, [1, 2, 0], strict=True):
        history = runs.results[k].history
        assert_array_equal(line.get_data(), [history.iteration, history.cost])
    colors = [line.get_color() for line in ax.lines]
    assert [key.get_color() for key in ax.get_legend().get_lines()] == colors
    assert len(set(colors)) == 3
    assert ax.get_xlim() == (0, 3000)


def test_a_sweep_cuts_a_diverged_run_short_and_crosses_it():
    runs = fastgd.sweep(*regression(50, 2), [1.5, 0.1])
    ax, history = plot.sweep(runs), runs.results[0].history
    assert legend_of(ax) == ["rate 0.1", "rate 1.5, diverged"]
    line, ceiling = ax.lines[1], 100 * history.cost[0]
    last = np.argmax(history.cost > ceiling)
    assert 1 < last < len(history) - 1
    assert_array_equal(line.get_xdata(), history.iteration[: last + 1])
    assert_array_equal(line.get_ydata(), [*history.cost[:last], ceiling])
    assert (line.get_linestyle(), line.get_marker(), line.get_markevery()) == ("--", "x", [last])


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
