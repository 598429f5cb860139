import pytest

import fastgd
from fastgd import plot
from tests.targets.several import several

X, Y = several(40, 2, 3)


def test_each_picture_asks_for_one_target(tmp_path):
    fits, gif = fastgd.fit(X, Y), tmp_path / "run.gif"
    for draw, arguments in [
        (plot.cost, ()),
        (plot.weights, ()),
        (plot.sweep, ()),
        (plot.fit, (X, Y)),
        (plot.residuals, (X, Y)),
        (plot.coefficients, (X, Y)),
        (plot.path, (X, Y)),
        (plot.animate_cost, (gif,)),
        (plot.animate_fit, (X, Y, gif)),
    ]:
        with pytest.raises(TypeError, match="has 3 targets: draw one of them"):
            draw(fits, *arguments)
