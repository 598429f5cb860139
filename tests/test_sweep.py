"""`fastgd.sweep`."""

import _thread
import math
import pickle
import threading
import tracemalloc
import weakref

import numpy as np
import pytest

import fastgd
from tests.reference import assert_close, path_of, regression

X, y = regression(60, 2)


@pytest.mark.parametrize(
    "options",
    [{}, {"optimizer": "momentum"}, {"loss": "huber"}, {"l1": 0.1}, {"batch_size": 7, "seed": 3}],
)
def test_sweep_equals_single_fits(options):
    runs = fastgd.sweep(X, y, [0.001, 0.02], max_iter=300, tol=0, **options)
    for rate, run in zip([0.001, 0.02], runs.results, strict=True):
        single = fastgd.fit(X, y, learning_rate=rate, max_iter=300, tol=0, **options)
        assert run.learning_rate == rate
        assert_close(path_of(run), path_of(single))


def test_sweep_across_the_limit():
    found = fastgd.curvature(X)
    rates = [
        1e-4,
        found.best_learning_rate / 5,
        found.best_learning_rate,
        1.01 * found.max_learning_rate,
    ]
    runs = fastgd.sweep(X, y, rates)
    assert runs.to_frame()["status"].tolist() == ["max_iter", "converged", "converged", "diverged"]
    assert runs.best is runs.results[2]
    with pytest.raises(fastgd.DivergenceError, match="every run"):
        _ = fastgd.sweep(X, y, [100]).best


def test_sweep_prefers_the_lowest_validation_cost():
    runs = fastgd.sweep(X, y, [1e-4, 0.1], max_iter=50, validation=(X, 0 * y))
    assert runs.best is runs.results[0]
    assert runs.to_frame()["validation_cost"].idxmin() == 0


@pytest.mark.parametrize("rates", [[], [0.1, -1], [math.nan], 0.1])
def test_sweep_refuses_bad_rates(rates):
    with pytest.raises((TypeError, ValueError), match="learning_rates"):
        fastgd.sweep(X, y, rates)


def test_axes_come_in_the_order_of_the_keywords():
    options = {"optimizer": "momentum", "max_iter": 9, "tol": 0}
    runs = fastgd.sweep(
        X, y, l2=np.array([0, 1]), momentum=(0.1, 0.5, 0.9), learning_rates=iter([0.01]), **options
    )
    assert list(runs.axes.items()) == [
        ("learning_rate", [0.01]),
        ("l2", [0, 1]),
        ("momentum", [0.1, 0.5, 0.9]),
    ]
    assert (len(runs), runs.coef.shape, runs.cost.shape, runs.validation_cost) == (
        6,
        (1, 2, 3, 2),
        (1, 2, 3, 10),
        None,
    )
    assert runs[0, 1, -1] is runs[5] is runs.results[-1] is list(runs)[5]
    assert (runs[0, 1, 0].options["l2"], runs[0, 1, 0].options["momentum"]) == (1, 0.1)
    frame = runs.to_frame()
    assert frame.loc[3, ["l2", "momentum", "cost"]].tolist() == [1, 0.1, runs[3].cost]
    assert repr(runs) == "Sweep(1 learning_rate × 2 l2 × 3 momentum, 0 diverged)"
    assert runs[4:] == (runs[4], runs[5])
    for index in 6, (0, 2, 0), (0, 1), (0, 0, slice(2)):
        with pytest.raises(IndexError):
            runs[index]
    with pytest.raises(ValueError, match="read-only"):
        runs.cost[0] = 0


@pytest.mark.parametrize("rates", [[1e-3, 0.3, 9], [1e-3, 0.1, 0.3, 0.5, 9]])
def test_the_arrays_agree_with_the_results(rates):
    runs = fastgd.sweep(X, y, rates, batch_size=[None, 7], validation=(X[:9], y[:9]), max_iter=900)
    assert set(runs.status.flat) == {"max_iter", "converged", "diverged"}
    for place in np.ndindex(runs.status.shape):
        run = runs[place]
        assert (runs.status[place], runs.n_iter[place]) == (run.status, run.n_iter)
        assert (runs.coef[place].tolist(), runs.intercept[place]) == (
            run.coef.tolist(),
            run.intercept,
        )
        count = len(run.history) - 1
        assert runs.iteration[:count].tolist() == run.history.iteration[:-1].tolist()
        for name in "cost", "validation_cost":
            row, own = getattr(runs, name)[place], getattr(run.history, name)
            assert row[:count].tolist() == own[:-1].tolist()
            assert set(row[count:]) == {np.inf if run.status == "diverged" else own[-1]}


def test_each_batch_size_keeps_its_own_default_max_iter():
    cells, target = regression(1500, 2)
    runs = fastgd.sweep(cells, target, [0.01], batch_size=[1, 100], tol=0)
    assert runs.n_iter.tolist() == [[15_000, 10_000]]
    assert {10_000, 15_000} <= set(runs.iteration)


def test_results_are_built_only_when_asked_for_and_no_data_is_kept(monkeypatch):
    built, cells = [], X.copy()
    monkeypatch.setattr("fastgd._sweeps.outcome.Result", lambda **fields: built.append(fields))
    runs, data = (
        fastgd.sweep(cells, y, np.linspace(0.01, 0.1, 50), batch_size=5),
        weakref.ref(cells),
    )
    del cells
    assert (len(runs.to_frame()), runs.cost.ndim, len(built), data()) == (50, 2, 0, None)
    runs[7]
    assert len(built) == 1


def test_the_default_history_thins_to_fit():
    cells, target = regression(50, 20)
    few, many = (
        fastgd.sweep(cells, target, np.linspace(0.001, 0.1, count), tol=0) for count in (5, 2000)
    )
    assert (
        few.iteration.tolist()
        == fastgd.fit(cells, target, learning_rate=0.1, tol=0).history.iteration.tolist()
    )
    assert 32 < len(many.iteration) <= 65
    assert set(many.iteration) < set(few.iteration)


def test_too_much_is_refused_at_once_with_its_size():
    with pytest.raises(
        ValueError, match="2 × 1,000,000,000,000 = 2,000,000,000,000 runs would take"
    ):
        fastgd.sweep(X, y, [0.1, 0.2], seed=range(10**12), batch_size=1)
    with pytest.raises(ValueError, match=r"would take 5,600\.0 GB .* each of 10,000 runs"):
        fastgd.sweep(X, y, np.linspace(0.1, 0.2, 10**4), history=1, max_iter=1e7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learning_rate": 0.1}, "needs a list"),
        ({"learning_rates": [0.1], "learning_rate": 0.1}, "takes no learning_rate"),
        ({"learning_rates": [0.1, None]}, "not None"),
        ({"learning_rates": [0.1], "momentum": [0.5]}, "momentum needs optimizer"),
        ({"optimizer": ["gd", "adam"], "momentum": 0.5}, "momentum needs optimizer"),
        ({"learning_rates": [0.1], "seed": [0, 1]}, "seed cannot be combined with full-batch"),
        ({"l2": [0, 1], "batch_size": 4}, "batch_size cannot be combined with the self-tuning"),
        ({"l2": [0, -1]}, "each of l2 must be 0 or more"),
        ({"l2": []}, "l2 is empty"),
        ({"l2": [0], "tol": [0, 1]}, "tol cannot be an axis"),
        ({"l2": [0], "rate": 1}, "unknown option"),
        ({"learning_rates": [0.1] * 4, "l1": [0, 1], "engine": "spectral"}, "combined with l1"),
    ],
)
def test_grids_that_mean_nothing(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastgd.sweep(X, y, **options)


def test_the_best_penalty_needs_held_out_rows():
    with pytest.raises(ValueError, match="validation="):
        _ = fastgd.sweep(X, y, l2=[0, 1]).best
    with pytest.raises(ValueError, match="a loss of its own"):
        _ = fastgd.sweep(X, y, loss="huber", huber_delta=[1, 2], validation=(X, y)).best
    shrunk = fastgd.fit(X, y, l2=1).predict(X)
    runs = fastgd.sweep(X, y, [0.1], l2=[0, 1, 5, 9], validation=(X, shrunk))
    assert set(runs.status.flat) == {"converged"}
    assert runs.best is runs[0, 1]


def test_a_sweep_survives_pickling():
    runs = fastgd.sweep(X, y, [1e-3, 0.1, 0.3, 9], l2=[0, 1], validation=(X, y))
    copy = pickle.loads(pickle.dumps(runs))
    assert copy.axes == runs.axes
    for name in "iteration", "cost", "validation_cost", "coef", "intercept", "status", "n_iter":
        np.testing.assert_array_equal(getattr(copy, name), getattr(runs, name))
    assert copy.to_frame().equals(runs.to_frame())
    scheduled = fastgd.sweep(X, y, [0.1, lambda steps: 0.1], max_iter=5)
    assert pickle.loads(pickle.dumps(scheduled)).axes == {"learning_rate": [0.1, None]}


@pytest.mark.parametrize(
    "options",
    [{}, {"learning_rate": 0.3, "engine": "gram"}, {"learning_rate": 0.3, "engine": "spectral"}],
)
def test_memory_does_not_grow_by_a_factor_for_each_penalty(options):
    cells, target = regression(400, 150)
    cells -= cells.mean(axis=0)
    peaks = []
    for count in 20, 20, 80:  # the first compiles
        tracemalloc.start()
        fastgd.sweep(
            cells, target, l2=np.linspace(0.5, 1, count), history=None, n_threads=1, **options
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 60 * 150**2 * 8 / 4


def test_the_bar_counts_the_steps_of_all_runs(capsys):
    fastgd.sweep(X, y, np.linspace(0.01, 0.1, 20), max_iter=1000, progress=True)
    assert "20.0k/20.0k" in capsys.readouterr().err


@pytest.mark.parametrize("place", [0, 9])  # whichever thread it strikes, the other must stop
def test_an_error_in_a_thread_reaches_the_caller(place, monkeypatch):
    monkeypatch.setattr("fastgd._sweep.usable_threads", lambda requested: 4)
    rates = [0.1] * 15
    rates.insert(place, lambda steps: -1)
    with pytest.raises(ValueError, match="schedule gave -1"):
        fastgd.sweep(X, y, rates, max_iter=1e12, tol=0)


@pytest.mark.usefixtures("hears_ctrl_c")
@pytest.mark.parametrize("n_threads", [1, None])
@pytest.mark.parametrize("rates", [[0.01], [0.01, 0.02, 0.03, 0.04]])  # one by one, and in cohorts
def test_ctrl_c_keeps_the_work_so_far(rates, n_threads):
    run = {"tol": 0, "history": [1, 2, 1000], "seed": 3, "validation": (X, y)}
    grid = {"batch_size": [5, 6, 7], "n_threads": n_threads, **run}
    fastgd.sweep(X, y, rates, max_iter=5, **grid)  # compile first
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        fastgd.sweep(X, y, rates, max_iter=1e14, **grid)
    runs = caught.value.result
    assert set(runs.status.flat) == {"interrupted"}
    assert runs.n_iter.max() > 1000
    assert runs.best.cost == pytest.approx(np.mean((runs.best.predict(X) - y) ** 2) / 2, rel=1e-12)
    for column, size in (0, 5), (2, 7):  # the last may not have begun
        stopped = runs[0, column]
        assert "interrupted" in stopped.summary()
        total = stopped.n_iter + 3
        resumed = fastgd.fit(X, y, resume=stopped, max_iter=total, validation=(X, y))
        unbroken = fastgd.fit(X, y, learning_rate=0.01, batch_size=size, max_iter=total, **run)
        assert_close(path_of(resumed), path_of(unbroken))
        assert_close(resumed.history.cost, unbroken.history.cost)
