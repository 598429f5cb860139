"""The model against the data."""

import numpy as np
import pytest
import scipy.sparse
from matplotlib import pyplot
from numpy.testing import assert_allclose

from fastgd import plot
from fastgd.plot import _animation
from tests.plot.pictures import assert_same_points, legend_of, outline, plane_over, projected, run


def test_one_feature_gives_the_line_before_and_after():
    result, X, y = run(1, init=[1, 1])
    ax = plot.fit(result, X, y)
    before, after = ax.lines
    assert_allclose(ax.collections[0].get_offsets(), np.column_stack([X, y]))
    assert_allclose([before.get_xdata(), after.get_xdata()], [[*X.min(), *X.max()]] * 2)
    assert_allclose(before.get_ydata(), 1 + before.get_xdata())
    assert_allclose(after.get_ydata(), result.predict(after.get_xdata()))
    assert (ax.get_xlabel(), ax.get_ylabel()) == (X.columns[0], "$^$")
    assert legend_of(ax) == ["before", "after 300 steps"]


def test_two_features_give_the_plane():
    result, X, y = run(2)
    ax = plot.fit(result, X[X.columns[::-1]], y)  # matched by name
    ax.figure.canvas.draw()
    dots, plane = ax.collections
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_zlabel()) == (*X.columns, "$^$")
    assert_same_points(dots.get_offsets(), projected(ax, np.column_stack([X, y])))
    assert_same_points(outline(plane), projected(ax, plane_over(X, result.intercept, result.coef)))


def test_the_plane_needs_three_dimensions():
    with pytest.raises(ValueError, match="projection='3d'"):
        plot.fit(*run(2), ax=pyplot.subplots()[1])


@pytest.mark.parametrize("container", [lambda X: X, scipy.sparse.csr_array], ids=["frame", "csr"])
def test_more_features_give_predicted_against_actual(container):
    result, X, y = run(5)
    ax = plot.fit(result, container(X), y)
    assert_allclose(ax.collections[0].get_offsets(), np.column_stack([y, result.predict(X)]))
    assert_allclose(ax.lines[0].get_data(), [[y.min(), y.max()]] * 2)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("actual $^$", "predicted $^$")


def test_huge_data_is_thinned_to_rows_from_all_over():
    result, X, y = run(1, n=300_000)
    points = np.asarray(plot.fit(result, X, y).collections[0].get_offsets())
    rows = np.flatnonzero(y.isin(points[:, 1]))
    assert 2000 < len(points) < 4000
    assert_allclose(points, np.column_stack([X, y])[rows])
    assert np.histogram(rows, 10, (0, len(y)))[0].min() > 200


def test_an_untuned_line_has_no_start():
    result, X, y = run(1, learning_rate=None, tol=1e-10)
    (line,) = plot.fit(result, X, y).lines
    assert_allclose(line.get_ydata(), result.predict(line.get_xdata()))


@pytest.mark.parametrize("container", [lambda X: X, scipy.sparse.csr_array], ids=["frame", "csr"])
def test_residuals(container):
    result, X, y = run(2)
    ax, fitted = plot.residuals(result, container(X), y), result.predict(X)
    assert_allclose(ax.collections[0].get_offsets(), np.column_stack([fitted, y - fitted]))
    assert (ax.get_xlabel(), ax.get_title("right")) == ("predicted $^$", "")


@pytest.mark.parametrize("d", [1, 2, 3])
def test_a_sample_says_so(d, tmp_path, monkeypatch):
    result, X, y = run(d, n=30_000)
    moving = []
    monkeypatch.setattr(_animation, "_write", lambda _, ax, *rest: moving.append(ax))
    plot.animate_fit(result, X, y, tmp_path / "fit.gif")
    still = plot.fit(result, X, y), plot.residuals(result, X, y)
    count = len(still[1].collections[0].get_offsets())
    for ax in *still, *moving:
        assert ax.get_title("right") == f"a sample of {count:,} of the 30,000 rows"
    assert len(moving) == 1
    assert "of the 30,000 rows" in plot.path(result, X, y).get_title()
