"""The coefficients with their intervals."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import fastgd
from fastgd import plot
from tests.categories.one_hot import one_hot, table
from tests.inference.references import by_statsmodels, noisy


def names_on(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def marks(ax, marker="o"):
    return np.concatenate([each.get_xdata() for each in ax.lines if each.get_marker() == marker])


def bars(ax):
    return [segment[:, 0] for each in ax.collections for segment in each.get_segments()]


def test_numbers_count_by_their_spread_and_levels_as_they_are():
    X, y = table(levels=(3,))
    X["x0"] *= 1e9
    weight = 1 + np.arange(len(y)) % 3
    result, twin = fastgd.fit(X, y, sample_weight=weight), one_hot(X)
    ax = plot.coefficients(result, X, y, sample_weight=weight, robust=True, level=0.9)
    spread = np.sqrt(np.cov(twin.T, aweights=weight, ddof=0).diagonal())
    scaled = twin / np.where(twin.columns.str.startswith("c"), 1, spread)
    expected = by_statsmodels(scaled, y, weight, robust=True, level=0.9)[1:]
    assert names_on(ax) == list(twin)
    assert_allclose(marks(ax), expected[:, 0])
    assert_allclose(bars(ax), expected[:, 4:])
    assert ax.get_title("right") == "robust 90% intervals"


def test_many_levels_share_a_line():
    X, y = table(n=3000, levels=(300, 3), numbers=1)
    result = fastgd.fit(X, y)
    ax = plot.coefficients(result, X, y)
    assert names_on(ax) == ["c1[v00001]", "c1[v00002]", "c0", "x0"]
    assert_allclose(marks(ax)[2:-1], np.sort(result.coef[2:-1]))
    assert len(bars(ax)) == len(result.coef)


def test_of_many_columns_the_strongest_are_drawn():
    X, _ = noisy(500, 40)
    y = X[:, 16:].sum(axis=1) + X[:, :16].sum(axis=1) / 100
    X[:, 16:] *= 1e6
    ax = plot.coefficients(fastgd.fit(X, y), X, y)
    assert names_on(ax) == [f"x{j}" for j in range(16, 40)]
    assert ax.get_title("right").startswith("the 24 strongest of 40")


def test_what_has_no_interval():
    X, y = noisy()
    X = np.column_stack([X, X[:, 0]])
    for options, counts in ({}, (2, 2)), ({"loss": "huber"}, (0, 2)), ({"l2": 1}, (0, 0)):
        ax = plot.coefficients(fastgd.fit(X, y, **options), X, y)
        assert (len(bars(ax)), len(marks(ax, "x"))) == counts


def test_names_stay_text():
    X = pd.DataFrame({"_k": [r"$\bad$", "_x", "a\x1b", "!"] * 15})
    y = pd.Series(noisy()[1], name="$^$")
    ax = plot.coefficients(fastgd.fit(X, y), X, y)
    assert names_on(ax) == [r"_k[$\bad$]", "_k[_x]", r"_k[a\x1b]"]
