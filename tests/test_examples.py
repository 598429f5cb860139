"""Published runs and certified answers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastgd
from tests.reference import weights_of

ENGINES = ["fused", "gram", "spectral"]
WEATHER = {"loss": "mse", "learning_rate": 1e-4, "init": [1, 1], "max_iter": 1000, "step_tol": 1e-4}


@pytest.mark.parametrize("engine", ENGINES)
def test_job_prospects(engine):
    X, y = fastgd.datasets.job_prospects()
    assert_allclose([*X.iloc[0], y[0]], [69.36439226, 62.58523976, 71.45102081], atol=5e-9)
    with pytest.warns(fastgd.ConvergenceWarning, match="about 1[6-9],000,000 would be needed"):
        result = fastgd.fit(X, y, learning_rate=1e-4, max_iter=2.5e6, engine=engine)
    assert (result.status, result.n_iter, result.engine) == ("max_iter", 2_500_000, engine)
    expected = [24.9378025377604, 0.319547340372065, 0.482568630532413]
    assert_allclose(weights_of(result), expected, rtol=1e-11)
    figures = [result.initial_cost, result.cost, result.rmse, result.r2]
    assert_allclose(
        figures, [3281.923133434, 8.10361378973055, 4.02582011266, 0.72105110756], 1e-11
    )
    assert len(result.history) <= 1001


def test_job_prospects_untuned():
    X, y = fastgd.datasets.job_prospects()
    expected = [25.8254099127668, 0.312011991778479, 0.477502401677407]
    assert_allclose(weights_of(fastgd.fit(X, y)), expected, rtol=1e-13)
    assert fastgd.curvature(X).max_learning_rate == pytest.approx(2.04383e-4, rel=3e-6)


def check_weather(X, y, engine):
    result = fastgd.fit(X, y, engine=engine, **WEATHER)
    assert (result.status, result.n_iter, result.converged) == ("step_tol", 58, False)
    assert_allclose(weights_of(result), [1.0140900948, 1.30014281104], rtol=1e-10)
    assert_allclose([result.initial_cost, result.cost], [48.8208268415, 5.31455333109], rtol=1e-11)
    best = fastgd.fit(X, y, loss="mse")
    assert_allclose(weights_of(best), [10.27323314, 0.87831983], atol=5e-9)
    assert best.cost == pytest.approx(5.00451895590, rel=1e-11)


@pytest.mark.parametrize("engine", ENGINES)
def test_simulated_temperatures(engine):
    check_weather(*fastgd.datasets.temperatures(), engine)


@pytest.mark.parametrize("engine", ENGINES)
def test_real_temperatures(reference_data, engine):
    rows = np.loadtxt(reference_data / "tutorials/ww2data500.csv", delimiter=",")[1:]
    check_weather(rows[:, 0], rows[:, 1], engine)


def test_nedrich(reference_data):
    x, y = np.loadtxt(reference_data / "tutorials/nedrich_data.csv", delimiter=",").T
    result = fastgd.fit(x, y, loss="mse", learning_rate=1e-4, max_iter=1000, tol=0, engine="fused")
    assert_allclose(weights_of(result), [0.0889365199374, 1.47774408519], rtol=1e-11)
    assert_allclose([result.initial_cost, result.cost], [5565.10783448, 112.614810116], rtol=1e-11)


def test_ng(reference_data):
    x, y = np.loadtxt(reference_data / "tutorials/ex1data1.txt", delimiter=",").T
    result = fastgd.fit(x, y, learning_rate=0.01, max_iter=1500, tol=0, engine="fused")
    assert_allclose(weights_of(result), [-3.63029143940436, 1.166362350335582], rtol=1e-13)
    assert round(result.initial_cost, 2) == 32.07


@pytest.mark.parametrize("name", ["job_prospects", "temperatures"])
def test_data_files_hold_the_datasets(name):
    stored = pd.read_csv(Path(__file__).parent.parent / "data" / f"{name}.csv")
    pd.testing.assert_frame_equal(
        stored, pd.concat(getattr(fastgd.datasets, name)(), axis=1), rtol=1e-13
    )


@pytest.mark.parametrize(
    ("name", "digits"),
    [
        ("Norris", 13),
        ("Pontius", 13),
        ("NoInt1", 14),
        ("Longley", 13),
        ("Filip", 7),
        ("Wampler1", 14),
        ("Wampler4", 14),
    ],
)
def test_nist_digits_in_any_order_of_rows(reference_data, name, digits):
    lines = (reference_data / f"nist/{name}.dat").read_text().splitlines()
    certified = np.array(
        [float(line.split()[1]) for line in lines[30:60] if line.strip()[:1] == "B"]
    )
    table, has_intercept = np.loadtxt(lines[60:]), name != "NoInt1"
    X = table[:, 1:]
    if X.shape[1] == 1:
        X = np.vander(X[:, 0], len(certified) + 1 - has_intercept, increasing=True)[:, 1:]
    for seed in range(10):
        rows = np.random.default_rng(seed).permutation(len(X)) if seed else slice(None)
        result = fastgd.fit(X[rows], table[rows, 0], fit_intercept=has_intercept)
        assert result.converged
        assert_allclose(weights_of(result)[1 - has_intercept :], certified, rtol=10.0**-digits)
