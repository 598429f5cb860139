"""Each run of a sweep equals `fit` with its options, however the runs share their work."""

import itertools
import warnings

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import fastgd
from fastgd._sweeps import methods
from tests.reference import assert_close, assert_same_bits, path_of, regression, weights_of

X, y = regression(83, 13)
RATES = [0.001, 0.01, 0.03, 0.1, 0.2, 2.5]  # from too slow to diverging
WEIGHT = np.linspace(0, 2, 83)


def falling(steps):
    return 0.1 / (1 + steps / 20)


def single(cells, target, **options):
    with warnings.catch_warnings(action="ignore", category=fastgd.ConvergenceWarning):
        try:
            return fastgd.fit(cells, target, **options)
        except fastgd.DivergenceError as error:
            return error.result


def assert_equals_single_fits(cells, target, **options):
    runs = fastgd.sweep(cells, target, **options)
    for run, values in zip(runs, itertools.product(*runs.axes.values()), strict=True):
        own = options | dict(zip(runs.axes, values, strict=True))
        if own.get("optimizer") not in ("momentum", "nesterov"):
            own.pop("momentum", None)
        if own.get("batch_size") is None:
            own.pop("seed", None)
        alone = single(cells, target, **own)
        assert (run.status, run.n_iter) == (alone.status, alone.n_iter), own
        assert {**run.options, "engine": None} == {**alone.options, "engine": None}
        if run.status == "diverged":
            continue
        _, ours, theirs = np.intersect1d(
            run.history.iteration, alone.history.iteration, return_indices=True
        )
        assert len(ours) > min(len(alone.history), 30) - 1
        assert_close(path_of(run)[ours], path_of(alone)[theirs])
        assert_close(run.history.cost[ours], alone.history.cost[theirs])
        if "validation" in options:
            assert_close(run.history.validation_cost[ours], alone.history.validation_cost[theirs])
        assert_allclose([run.rmse, run.r2], [alone.rmse, alone.r2], rtol=1e-8, atol=1e-12)
    return runs


@pytest.fixture
def cohorts(monkeypatch):
    """The classes of those that are made."""
    made, start = set(), methods.Cohort.__init__

    def noting(cohort, *arguments):
        made.add(type(cohort))
        start(cohort, *arguments)

    monkeypatch.setattr(methods.Cohort, "__init__", noting)
    return made


@pytest.mark.parametrize("engine", ["fused", "gram", "spectral"])
@pytest.mark.parametrize(
    "options",
    [
        {"max_iter": 2000},
        {"step_tol": 1e-4, "tol": 0, "fit_intercept": False, "loss": "mse"},
        {"l2": [0, 0.1], "init": np.ones(14), "validation": (X[:20], y[:20]), "max_iter": 700},
    ],
)
def test_each_run_stops_on_its_own(engine, options, cohorts):
    grid = {"learning_rate": RATES, "optimizer": ["gd", "momentum"], "momentum": [0.3, 0.9]}
    runs = assert_equals_single_fits(X, y, engine=engine, **grid, **options)
    assert len(set(runs.status.flat)) >= 2
    assert cohorts == {
        methods.ClosedFormCohort if engine == "spectral" else methods.FullBatchCohort
    }


@pytest.mark.parametrize(
    "options",
    [
        {"l1": [0, 0.3], "l2": [0.1, 0], "engine": "gram"},
        {"loss": "huber", "huber_delta": [0.5, None], "l1": [0.1, 0]},
        {"learning_rate": [falling, 0.1, 0.2, falling], "engine": "gram"},
        {"optimizer": "adam", "betas": (0.8, 0.9), "eps": 0.1, "average": 50, "engine": "gram"},
        {"learning_rate": None, "optimizer": "gd", "l2": [0, 1, 3, 9], "engine": "gram"},
        {"sample_weight": WEIGHT, "standardize": True, "engine": "fused"},
    ],
)
def test_losses_penalties_and_schedules(options, cohorts):
    assert_equals_single_fits(X, y, **{"learning_rate": RATES, "max_iter": 300} | options)
    assert cohorts == {methods.FullBatchCohort}


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": [1, 19, None], "seed": [0, 1], "engine": "fused"},
        {"batch_size": 10, "seed": range(4), "learning_rate": 0.01},  # short, though not shared
        {"batch_size": 10, "seed": [5, 2, 5], "sampling": "replace", "step_tol": 1e-3},
        {"batch_size": 10, "drop_last": True, "average": 30, "validation": (X[:20], y[:20])},
    ],
)
def test_mini_batches(options, cohorts):
    assert_equals_single_fits(X, y, **{"learning_rate": RATES, "max_iter": 400} | options)
    assert methods.MiniBatchCohort in cohorts


@pytest.mark.parametrize("size", [1, 7])
@pytest.mark.parametrize("engine", ["gram", "spectral"])
@pytest.mark.parametrize("rates", [RATES, RATES[2:3]])
def test_the_length_of_bursts_changes_no_bit(rates, engine, size, monkeypatch):
    grid = {
        "optimizer": ["gd", "momentum"],
        "step_tol": 1e-4,
        "tol": 1e-4,
        "engine": engine,
        "history": 500,
    }
    expected = fastgd.sweep(X, y, rates, **grid)
    for module in "_sweeps.methods", "_solvers.first_order":
        monkeypatch.setattr(f"fastgd.{module}.burst_sizes", lambda *_: itertools.repeat(size))
    for ours, theirs in zip(fastgd.sweep(X, y, rates, **grid), expected, strict=True):
        assert_same_bits(ours, theirs)


def test_mini_batches_converge_on_exact_data():
    runs = assert_equals_single_fits(X, X[:, 0] + 1, learning_rate=RATES, batch_size=19)
    assert set(runs.status) >= {"converged", "diverged"}


@pytest.mark.parametrize("options", [{"standardize": True}, {"batch_size": 9, "l1": 0.01}])
def test_sparse_data(options, cohorts):
    cells = scipy.sparse.csr_array(X * (np.abs(X) > 1))
    assert_equals_single_fits(
        cells, y, learning_rate=RATES, max_iter=200, engine="fused", **options
    )
    assert cohorts


@pytest.mark.parametrize("order", "CF")
def test_large_data_in_several_segments(order, cohorts, monkeypatch):
    monkeypatch.setattr("fastgd._data.dense.SEGMENT", 2**18)
    cells, target = regression(9001, 37)
    cells = np.array(cells - cells.mean(axis=0), np.float32, order=order)
    options = {
        "learning_rate": [*RATES, falling],
        "l2": [0, 3],
        "max_iter": 150,
        "engine": "fused",
        "tol": 1e-3,
    }
    runs = assert_equals_single_fits(cells, target, **options)
    assert set(runs.status.flat) == {"converged", "max_iter", "diverged"}
    assert cohorts == {methods.ParallelCohort}
    for ours, theirs in zip(runs, fastgd.sweep(cells, target, n_threads=1, **options), strict=True):
        assert_same_bits(ours, theirs)


@pytest.mark.parametrize(
    "options",
    [
        {"l1": [0, 0.1, 1], "l2": [0, 1]},  # untuned
        {"learning_rate": 0.01, "batch_size": 4, "seed": range(5), "max_iter": 3000},
        {"optimizer": ["auto", "gd"], "max_iter": 200},
    ],
)
def test_runs_that_go_one_by_one(options, cohorts):
    assert_equals_single_fits(X, y, **options)
    assert not cohorts


@pytest.mark.parametrize("engine", ["fused", "gram"])
def test_dask(engine):
    chunked = da.from_array(X, (30, 13)), da.from_array(y, 30)
    assert_equals_single_fits(*chunked, learning_rate=RATES, max_iter=3, engine=engine)


@pytest.mark.parametrize(
    "options", [{"engine": "gram"}, {"engine": "spectral"}, {"batch_size": 19, "seed": [0, 1, 2]}]
)
def test_the_number_of_threads_changes_no_bit(options, monkeypatch):
    grid = {"learning_rate": np.geomspace(0.01, 2, 21), "max_iter": 900, **options}
    alone = fastgd.sweep(X, y, n_threads=1, **grid)
    monkeypatch.setattr("fastgd._sweep.usable_threads", lambda requested: 3)
    monkeypatch.setattr("fastgd._cost_model.thread_pays", lambda seconds: True)
    for ours, theirs in zip(alone, fastgd.sweep(X, y, **grid), strict=True):
        assert_same_bits(ours, theirs)


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "momentum", "engine": "spectral"},
        {"optimizer": "momentum", "engine": "gram"},
        {"batch_size": 10, "drop_last": True, "average": 30},
    ],
)
def test_a_run_of_a_sweep_can_be_saved_and_resumed(options, tmp_path):
    fastgd.sweep(X, y, RATES, max_iter=40, tol=0, **options)[1].save(tmp_path / "run.npz")
    resumed = fastgd.fit(X, y, resume=fastgd.load(tmp_path / "run.npz"), max_iter=60)
    unbroken = fastgd.fit(X, y, learning_rate=RATES[1], max_iter=60, tol=0, **options)
    assert_close(weights_of(resumed), weights_of(unbroken), 1e-12)
