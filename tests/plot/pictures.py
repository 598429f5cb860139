"""Runs to draw, and ways to read back what was drawn."""

import io

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import pyplot
from mpl_toolkits.mplot3d import proj3d
from PIL import Image, ImageSequence

import fastgd
from fastgd import plot
from tests.reference import regression

matplotlib.use("Agg")


def run(d, n=50, **options):
    """Its names are bad mathematics, which matplotlib must not try to typeset."""
    X, y = regression(n, d)
    X, y = pd.DataFrame(X, columns=[rf"_$\bad{j}$" for j in range(d)]), pd.Series(y, name="$^$")
    return fastgd.fit(X, y, **{"learning_rate": 0.01, "max_iter": 300, "tol": 0} | options), X, y


def zigzag(rate=1.999, steps=2000, **options):
    """After k steps the one weight is `1 - (1 - rate) ** k`."""
    options |= {"fit_intercept": False, "tol": 0}
    return fastgd.fit([1, 1], [1, 1], learning_rate=rate, max_iter=steps, **options)


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def pixels(file):
    """Of each frame in a picture file."""
    with Image.open(file) as image:
        return [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(image)]


def pixels_of_axes(ax):
    """Closes their figure."""
    ax.figure.savefig(file := io.BytesIO(), format="png", dpi=100)
    pyplot.close(ax.figure)
    return pixels(file)[0]


def pictures_of(scratch, result, X, y, sample_weight=None, **cost_options):
    """What the library draws of a run, by the command line's names. Of GIFs, only the two ends."""
    if result.options["optimizer"] == "auto":
        stills = {
            "fit.png": plot.fit(result, X, y),
            "residuals.png": plot.residuals(result, X, y),
            "coefficients.png": plot.coefficients(result, X, y, sample_weight=sample_weight),
        }
        return {name: [pixels_of_axes(ax)] for name, ax in stills.items()}
    stills = {
        "cost.png": plot.cost(result, **cost_options),
        "fit.png": plot.fit(result, X, y),
        "path.png": plot.path(result, X, y, sample_weight=sample_weight),
        "weights.png": plot.weights(result),
    }
    return {name: [pixels_of_axes(ax)] for name, ax in stills.items()} | {
        "cost.gif": pixels(plot.animate_cost(result, scratch / "ends.gif", frames=2)),
        "fit.gif": pixels(plot.animate_fit(result, X, y, scratch / "ends.gif", frames=2)),
    }


def assert_holds(folder, expected):
    """The folder has just these files, and each begins and ends with the expected pixels."""
    assert {path.name for path in folder.iterdir()} == set(expected)
    for name, frames in expected.items():
        found = pixels(folder / name)
        assert all(np.array_equal(found[end], frames[end]) for end in (0, -1)), name


def projected(ax, points):
    """Where 3-D axes, once drawn, show these points."""
    return np.column_stack(proj3d.proj_transform(*np.transpose(points), ax.get_proj())[:2])


def outline(surface):
    """The corners of a surface that has been drawn, as projected."""
    return np.vstack([polygon for path in surface.get_paths() for polygon in path.to_polygons()])


def plane_over(X, intercept, coef):
    """The corners of the model's plane over the range of the two columns."""
    first, second = ((column.min(), column.max()) for column in np.asarray(X).T)
    return [(a, b, intercept + coef @ [a, b]) for a in first for b in second]


def assert_same_points(actual, expected):
    """In any order, since 3-D axes sort them by depth."""
    distances = np.linalg.norm(np.asarray(actual)[:, None] - expected, axis=2)
    assert max(distances.min(axis=0).max(), distances.min(axis=1).max()) < 1e-9 * np.ptp(expected)
