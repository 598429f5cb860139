"""Pictures of several runs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastgd
from fastgd import plot
from tests.plot.pictures import legend_of, pixels_of_axes, run
from tests.reference import regression

X, y = regression(50, 2)
LABELS = [r"_$\bad$", "fast"]  # one that matplotlib would hide, and fail to typeset


@pytest.fixture
def two():
    return dict(zip(LABELS, [run(2)[0], run(2, learning_rate=0.1, max_iter=200)[0]], strict=True))


def test_costs_together(two):
    ax = plot.cost(two)
    assert legend_of(ax) == LABELS
    for line, result in zip(ax.lines, two.values(), strict=True):
        assert_array_equal(line.get_data(), [result.history.iteration, result.history.cost])
    assert ax.lines[0].get_color() != ax.lines[1].get_color()
    gaps = plot.cost(two, best_cost=0.01, step_size=True).lines[1].get_ydata()
    assert_array_equal(gaps, two["fast"].history.cost - 0.01)


def test_weights_together(two):
    ax = plot.weights(two)
    assert legend_of(ax) == LABELS
    assert [line.get_color() for line in ax.lines] == ["C0"] * 3 + ["C1"] * 3
    assert_array_equal([line.get_ydata() for line in ax.lines[4:]], two["fast"].history.coef.T)
    assert [text.get_text() for text in ax.texts] == ["intercept", *two["fast"].feature_names]


def test_paths_together(two):
    _, cells, target = run(2)
    ax = plot.path(two, cells, target)
    assert legend_of(ax) == [*LABELS, "lowest cost"]
    for line, result in zip(ax.lines[:4:2], two.values(), strict=True):
        assert_array_equal(line.get_xydata(), result.history.coef)
    with pytest.raises(ValueError, match="same columns"):
        plot.path({"a": run(2)[0], "b": run(3)[0]}, cells, target)


def test_a_diverged_run_does_not_flatten_the_others():
    stable, diverged = fastgd.sweep(X, y, [0.1, 1.5])
    ax = plot.cost({"a": stable, "b": diverged})
    assert legend_of(ax) == ["a", "b, diverged"]
    assert 100 < ax.get_ylim()[1] / stable.initial_cost < 1e4
    assert np.abs(plot.weights({"a": stable, "b": diverged}).get_ylim()).max() < 100


def test_seeds_give_a_mean_and_a_band():
    runs = fastgd.sweep(X, y, [0.05, 0.01], seed=range(6), batch_size=5, max_iter=150, tol=0)
    ax = plot.sweep(runs)
    assert legend_of(ax) == ["rate 0.01", "rate 0.05"]
    for line, band, costs in zip(ax.lines, ax.collections, runs.cost[::-1], strict=True):
        assert_allclose(line.get_data(), [runs.iteration, costs.mean(axis=0)])
        corners = band.get_paths()[0].vertices
        assert set(corners[corners[:, 0] == 150, 1]) == {costs[:, -1].min(), costs[:, -1].max()}
    assert legend_of(plot.sweep({LABELS[0]: runs}))[0] == f"{LABELS[0]}, rate 0.01"


def test_other_axes_give_labelled_curves():
    runs = fastgd.sweep(X, y, [0.1, lambda steps: 0.1], batch_size=[5, None], max_iter=20)
    labels = ["rate 0.1, batch_size 5", "rate 0.1, full batch", "schedule 2, batch_size 5"]
    assert legend_of(plot.sweep(runs))[:3] == labels


def test_a_map_puts_each_run_in_its_cell_and_marks_the_diverged():
    rates, momenta = [1.0, 0.01, 0.1], [0.0, 0.4, 0.8]
    runs = fastgd.sweep(X, y, rates, optimizer="momentum", momentum=momenta, max_iter=30, tol=0)
    ax = plot.sweep(runs, best_cost=0.01)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("learning rate", "momentum")
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["0.01", "0.1", "1"]
    table, diverged = ax.collections[0].get_array(), runs.status == "diverged"
    assert 0 < diverged.sum() < 3
    assert_array_equal(table.mask, diverged[[1, 2, 0]].T)
    assert_allclose(table.filled(np.inf), runs.cost[[1, 2, 0], :, -1].T - 0.01)
    assert legend_of(ax) == ["diverged"]

    ax.get_legend().remove()
    picture = pixels_of_axes(ax).astype(int)
    for (i, j), has_diverged in np.ndenumerate(diverged):
        across, up = ax.transData.transform((sorted(rates).index(rates[i]), j)).round().astype(int)
        red, green, _ = np.median(picture[-up - 9 : -up + 9, across - 9 : across + 9], axis=(0, 1))
        assert (red > 150 > green) == has_diverged


def test_a_fine_map_keeps_its_scales_and_equal_costs_look_equal():
    rates, momenta = np.geomspace(0.01, 0.3, 20), np.linspace(0, 0.9, 20)
    ax = plot.sweep(fastgd.sweep(X, y, rates, optimizer="momentum", momentum=momenta, tol=0))
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "linear")
    corners = ax.collections[0].get_coordinates()
    assert_allclose(np.sqrt(corners[0, 1:, 0] * corners[0, :-1, 0]), rates)
    assert_allclose((corners[1:, 0, 1] + corners[:-1, 0, 1]) / 2, momenta, atol=1e-15)
    assert not ax.collections[0].get_array().any()


def test_curves_show_the_validation_cost_and_each_distinct_run_once():
    grid = {"optimizer": ["gd", "momentum"], "momentum": [0.5, 0.9], "validation": (X[:9], y[:9])}
    runs = fastgd.sweep(X, y, [0.1], **grid)
    ax = plot.sweep(runs)
    assert legend_of(ax) == ["gd", "momentum, momentum 0.5", "momentum, momentum 0.9", "validation"]
    assert_array_equal(ax.lines[-1].get_ydata(), runs[-1].history.validation_cost)


def test_a_map_of_runs_that_converge_shows_their_steps():
    runs = fastgd.sweep(X, y, [0.1, 0.2], optimizer="momentum", momentum=[0.1, 0.5])
    assert_array_equal(plot.sweep(runs).collections[0].get_array(), runs.n_iter.T)
    assert len(plot.sweep(runs, kind="curves").lines) == 4
    with pytest.raises(ValueError, match="needs 1 numeric"):
        plot.sweep(runs, kind="paths")


def test_a_penalty_gives_paths_and_the_held_out_cost():
    runs = fastgd.sweep(X, y, l1=[1, 0.1, 0.01], validation=(X[:9], y[:9]))
    ax = plot.sweep(runs)
    _, twin = ax.figure.axes
    assert legend_of(twin) == ["x0", "x1", "validation cost"]
    assert_array_equal([line.get_ydata() for line in ax.lines], runs.coef[::-1].T)
    assert_array_equal(twin.lines[0].get_data(), [[0.01, 0.1, 1], runs.validation_cost[::-1, -1]])
