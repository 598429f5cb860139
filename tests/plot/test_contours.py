"""The descent over the contours of its cost."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastgd
from fastgd import plot
from tests.plot.pictures import legend_of, run
from tests.reference import least_squares, path_of, weights_of


def cost_at(X, y, weights, **options):
    return fastgd.fit(X, y, init=weights, learning_rate=1, max_iter=0, tol=0, **options).cost


@pytest.mark.parametrize(
    "options",
    [{}, {"l2": 0.3}, {"loss": "huber", "huber_delta": 0.5}, {"sample_weight": np.arange(50) % 4}],
)
def test_contours_are_those_of_the_cost(options):
    result, X, y = run(1, **options)
    ax = plot.path(result, X, y, sample_weight=options.get("sample_weight"))
    assert_allclose(ax.lines[0].get_xydata(), path_of(result))
    assert_allclose(ax.lines[-1].get_xydata(), [weights_of(fastgd.fit(X, y, **options))])
    contours = ax.collections[0]
    for point in contours.get_paths()[6].vertices[::50]:
        assert cost_at(X, y, point, **options) == pytest.approx(contours.levels[6], rel=1e-3)


@pytest.mark.parametrize(
    ("pair", "is_given"), [([8, 0], True), ([0, 8], True), ([21, 4], True), ([1, 2], False)]
)
def test_the_path_of_two_weights_among_many(pair, is_given):
    result, X, y = run(30, max_iter=20)
    names = [["intercept", *X.columns][j] for j in pair]
    ax = plot.path(result, X, y, weights=names if is_given else None)
    descent, start, end, lowest = (line.get_xydata() for line in ax.lines)
    assert [ax.get_xlabel(), ax.get_ylabel()] == names
    assert legend_of(ax) == ["descent", "start", "step 20", "lowest cost"]
    assert_array_equal(descent, path_of(result)[:, pair])
    assert_array_equal([*start, *end], descent[[0, -1]])

    # The other weights are held at their last values.
    table, weights = np.column_stack([np.ones(len(y)), X]), weights_of(result)
    weights[pair] = 0
    best = least_squares(table[:, pair], y - table @ weights, fit_intercept=False)[1:]
    assert_allclose(lowest, [best])
    contours = ax.collections[0]
    for point in contours.get_paths()[6].vertices[::50]:
        weights[pair] = point
        assert cost_at(X, y, weights) == pytest.approx(contours.levels[6], rel=1e-4)


def test_unknown_weights_are_refused():
    with pytest.raises(ValueError, match="two of"):
        plot.path(*run(3), weights=["a", "b"])
