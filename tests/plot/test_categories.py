"""Pictures of models with categories."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastgd
from fastgd import plot
from fastgd._cli.pictures import draw_run
from tests.categories.one_hot import one_hot, table
from tests.inference.references import noisy
from tests.plot.pictures import legend_of

LEVELS = [r"$\bad$", "_x", "plain"]
CELLS, y = noisy()
X = pd.DataFrame({"$^$": LEVELS * 20, "size": CELLS[:, 0]})
ENCODINGS = [{}, {"fit_intercept": False}, {"l2": 1e-12}]


@pytest.mark.parametrize("options", ENCODINGS)
def test_a_category_alone_gives_each_level_its_mean(options):
    ax = plot.fit(fastgd.fit(X[["$^$"]], y, **options), X, y)
    dots, means = ax.collections
    assert [label.get_text() for label in ax.get_xticklabels()] == LEVELS
    assert_allclose(dots.get_offsets()[:, 0].round(), np.arange(len(y)) % 3)
    assert_allclose([each[0, 1] for each in means.get_segments()], y.reshape(-1, 3).mean(axis=0))


@pytest.mark.parametrize("options", ENCODINGS)
@pytest.mark.parametrize("columns", [["$^$", "size"], ["size", "$^$"]])
def test_with_a_number_each_level_has_a_line(columns, options):
    result = fastgd.fit(X[columns], y, **options)
    ax = plot.fit(result, X, y)
    dots, lines = ax.collections
    assert legend_of(ax) == LEVELS
    assert_allclose(dots.get_offsets(), np.column_stack([X["size"], y]))
    for level, line in zip(LEVELS, lines.get_segments(), strict=True):
        ends = X[X["$^$"] == level].sort_values("size").iloc[[0, -1]]
        assert_allclose(line, np.column_stack([ends["size"], result.predict(ends)]))


def test_two_categories_of_two_levels_are_no_plane():
    X, y = table(levels=(2, 2), numbers=0)
    result = fastgd.fit(X, y)
    dots = plot.fit(result, X, y).collections[0]
    assert_allclose(dots.get_offsets(), np.column_stack([y, result.predict(X)]))


def test_the_path_is_that_of_the_one_hot_table():
    X, y = table(levels=(3,), numbers=1)
    ours, twin = (
        plot.path(fastgd.fit(each, y, optimizer="gd"), each, y) for each in (X, one_hot(X))
    )
    assert ours.get_xlabel() == "c0[v00001]"
    assert_allclose(ours.lines[-1].get_xydata(), twin.lines[-1].get_xydata(), rtol=1e-6)


@pytest.mark.parametrize("columns", [["$^$"], ["$^$", "size"]])
def test_the_files_of_a_run(columns, tmp_path):
    draw_run(tmp_path, "a_", fastgd.fit(X[columns], y), X, y)
    draw_run(tmp_path, "b_", fastgd.fit(X[columns], y, optimizer="gd", max_iter=2, tol=0), X, y)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        *("a_coefficients.png", "a_fit.png", "a_residuals.png"),
        *("b_cost.gif", "b_cost.png", "b_fit.gif", "b_fit.png", "b_path.png", "b_weights.png"),
    ]
