"""The compiled parallel loops, by rows and by columns, against the NumPy reference."""

import numpy as np
import pandas as pd
import pytest

import fastgd
from fastgd._kernels import threads
from fastgd._plan import make_plan
from fastgd._solvers import first_order
from fastgd._solvers.by_columns import ByColumns
from tests import reference
from tests.reference import assert_close, assert_same_bits, path_of, regression, weights_of

ROWS, y = regression(1301, 203)
TABLES = {"rows": ROWS, "columns": np.asfortranarray(ROWS)}
RATE = 0.005


def schedule(steps):
    return RATE / (1 + steps / 10)


RUNS = {
    "plain": {"learning_rate": RATE},
    "schedule": {"learning_rate": schedule, "l2": 0.3, "fit_intercept": False},
    "everything": {
        "learning_rate": 0.05,
        "optimizer": "adam",
        "loss": "huber",
        "huber_delta": 2.0,
        "l1": 0.05,
        "standardize": True,
        "average": 5,
        "sample_weight": np.arange(len(y)) % 4.0,
        "init": np.linspace(-1, 1, 204),
    },
}


def fit(X, target=y, **options):
    return fastgd.fit(X, target, **{"engine": "fused", "tol": 0, "history": 1} | options)


@pytest.fixture
def short_bursts(monkeypatch):
    monkeypatch.setattr(first_order, "burst_sizes", lambda *_: iter([3, 1, 2] * 1000))


def test_only_wide_columns_go_by_columns():
    def solver(X):
        return make_plan(X, np.zeros(len(X)), {"learning_rate": RATE, "engine": "fused"}).solver

    assert solver(TABLES["columns"]) is solver(pd.DataFrame(dict(enumerate(ROWS.T)))) is ByColumns
    assert solver(ROWS) is solver(np.ones((30_000, 20), order="F")) is not ByColumns


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("table", TABLES)
def test_the_iterates_are_the_textbook_ones(table, run, short_bursts):
    path, costs = reference.descend(ROWS, y, max_iter=20, **RUNS[run])
    result = fit(TABLES[table], max_iter=20, **RUNS[run])
    assert_close(path_of(result), path, 1e-12)
    assert_close(result.history.cost, costs, 1e-12)


@pytest.mark.parametrize("shape", [(7, 40_000), (1025, 256), (2050, 129)])
def test_columns_and_rows_that_fill_their_vectors_or_not(shape):
    X, target = regression(*shape)
    path, _ = reference.descend(X, target, 1e-5, 3)
    result = fit(np.asfortranarray(X), target, learning_rate=1e-5, max_iter=3)
    assert_close(path_of(result), path, 1e-12)


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("table", TABLES)
def test_resuming_and_short_launches_change_no_bit(table, run, monkeypatch):
    X, options = TABLES[table], RUNS[run]
    unbroken = fit(X, max_iter=20, **options)
    monkeypatch.setattr(threads, "is_steady", lambda: False)
    again = {name: options[name] for name in ("learning_rate", "sample_weight") if name in options}
    assert_same_bits(fit(X, resume=fit(X, max_iter=7, **options), max_iter=20, **again), unbroken)


@pytest.mark.parametrize("table", TABLES)
def test_threads_change_no_bit(table):
    options = {"learning_rate": RATE, "max_iter": 5}
    assert_same_bits(fit(TABLES[table], n_threads=1, **options), fit(TABLES[table], **options))


def test_a_schedule_that_never_repeats_itself(short_bursts):
    """The step that a pass looks ahead to must be the one that is then taken."""
    random, given = np.random.default_rng(0), {}

    def noisy(steps):
        assert given.keys().isdisjoint(steps.tolist())
        given.update(zip(steps.tolist(), random.uniform(0, RATE, len(steps)), strict=True))
        return [given[step] for step in steps.tolist()]

    result = fit(TABLES["columns"], learning_rate=noisy, max_iter=20)
    assert sorted(given) == list(range(20))
    path, costs = reference.descend(ROWS, y, lambda steps: [given.get(steps[0], 0)], 20)
    assert_close(path_of(result), path, 1e-12)
    assert_close(result.history.cost, costs, 1e-12)


@pytest.mark.parametrize(
    ("options", "status"), [({"tol": 1e-6}, "converged"), ({"step_tol": 1e-3}, "step_tol")]
)
def test_a_run_by_columns_stops_where_one_by_rows_does(options, status):
    options = options | {"learning_rate": 0.3, "standardize": True}
    by_rows, by_columns = (fit(X, **options) for X in TABLES.values())
    assert (by_columns.status, by_columns.n_iter) == (status, by_rows.n_iter)
    assert_close(weights_of(by_columns), weights_of(by_rows), 1e-12)


@pytest.mark.parametrize("table", TABLES)
def test_divergence(table):
    with pytest.raises(fastgd.DivergenceError) as caught:
        fit(TABLES[table], learning_rate=10.0)
    assert np.isfinite(caught.value.result.coef).all()
