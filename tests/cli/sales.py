"""A messy table, the commands run on it, and references by pandas and LAPACK."""

import io
import json

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from fastgd._cli import main
from tests.categories.one_hot import one_hot
from tests.reference import least_squares

FEATURES = ["area", "region", "garden", "zone"]


def sales(n=60, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": 1000 + random.permutation(n),
            "sold": pd.date_range("2024-01-01", periods=n).strftime("%Y-%m-%d"),
            "area": random.uniform(40, 140, n).round(1),
            "region": random.permutation(np.resize(["north", "south", "east"], n)),
            "garden": random.permutation(np.resize(["yes", "no"], n)),
            "zone": random.permutation(np.resize([2, 10, 31], n)),
            "note": [f"seen by agent {chr(97 + k % 26) * (1 + k // 26)}" for k in range(n)],
        }
    )
    price = 2 * frame.area + 30 * (frame.region == "north") + 9 * (frame.garden == "yes")
    return frame.assign(price=(price + random.normal(0, 4, n)).round(2))


class Commands:
    """They run in the current folder. A frame is saved there first, as t.csv or new.csv."""

    def __init__(self, capsys):
        self._capsys = capsys

    def run(self, *arguments, status=0):
        found = main([str(argument) for argument in arguments])
        output = self._capsys.readouterr()
        assert found == status, output.err
        return output

    def fit(self, table, *flags, status=0):
        return self.run("fit", saved(table, "t.csv"), *flags, status=status)

    def json(self, table, *flags):
        return json.loads(self.fit(table, "--json", *flags).out)

    def error(self, table, *flags):
        (line,) = self.fit(table, *flags, status=1).err.splitlines()
        return line

    def predict(self, table, *flags, status=0):
        return self.run("predict", "m.npz", saved(table, "new.csv"), *flags, status=status)

    def predictions(self, table, *flags):
        return pd.read_csv(io.StringIO(self.predict(table, *flags).out))["prediction"].to_numpy()


def saved(table, name):
    """`table` is a frame, the text of a file, or else already a path."""
    if isinstance(table, pd.DataFrame):
        table = table.to_csv(index=False)
    if not (isinstance(table, str) and "\n" in table):
        return table
    with open(name, "w", encoding="utf-8", newline="") as file:
        file.write(table)
    return name


def assert_fits(report, X, y, weight=None):
    columns = one_hot(X)
    assert list(report["coef"]) == list(columns)
    assert report["n_rows"] == len(y)
    found = [report["intercept"], *report["coef"].values()]
    assert_allclose(found, least_squares(columns, y, weight), rtol=1e-7, atol=1e-8)


def fitted_values(report, X):
    """By the names of the coefficients, so that it holds for any rows."""
    fitted = np.full(len(X), report["intercept"])
    for name, value in report["coef"].items():
        column, _, level = name.removesuffix("]").partition("[")
        cells = X[column].fillna("(missing)").astype(str) == level if level else X[column]
        fitted += value * cells.to_numpy(float)
    return fitted
