"""Which steps the history records, and where their costs come from."""

import dataclasses
import math
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import fastgd
from fastgd._data import as_data, compression
from fastgd._data.local import LocalPass
from fastgd._options import Settings
from fastgd._plan import objective_of
from fastgd._recording.steps import planned_steps
from tests.reference import assert_same_bits, loss_and_derivative, regression, weights_of

X, y = regression(60, 2)
LARGE = regression(40_000, 40)  # each pass over it is a call from Python
SGD = {"learning_rate": 1e-3, "batch_size": 1, "tol": 0}
HUBER = {"loss": "huber", "huber_delta": 1.0}


def mean_losses(result, cells, target, rows=slice(None)):
    history = result.history
    residuals = cells @ history.coef[rows].T + history.intercept[rows] - target[:, None]
    return loss_and_derivative(residuals, result._settings.loss, result.huber_delta)[0].mean(axis=0)


@pytest.fixture
def passes(monkeypatch):
    """The number of rows in each pass that Python starts."""
    counts, run = [], LocalPass.run

    def counting(gradient_pass):
        counts.append(gradient_pass.source.samples.n)
        run(gradient_pass)

    monkeypatch.setattr(LocalPass, "run", counting)
    return counts


@pytest.mark.parametrize("engine", ["fused", "spectral"])
def test_the_default_history_shows_both_sides_of_a_zigzag(engine):
    options = {"learning_rate": 1.999, "fit_intercept": False, "tol": 0, "engine": engine}
    history = fastgd.fit([1, 1], [1, 1], max_iter=2000, **options).history
    steps = history.iteration
    assert_allclose(history.coef[:, 0], 1 - (-0.999) ** steps, atol=1e-12)
    assert (np.diff(steps[:-1]) % 2 == 1).all()


@pytest.mark.parametrize("d", [2, 3000, 40_000, 10**6])
@pytest.mark.parametrize(
    "options", [{}, {"batch_size": 1}, {"batch_size": 999}, {"batch_size": 7, **HUBER}]
)
def test_default_plans_are_nested_and_within_their_budget(d, options):
    data = as_data(scipy.sparse.eye(200_000 if "loss" in options else 1000, d), None, None, None)
    budget = max(min(1000, 2**19 // (d + 2)), 1) + 1
    lengths = np.unique(np.append(np.geomspace(1, 1e18, 150).astype(np.int64), np.arange(40)))
    objective = objective_of(Settings(**options), data)
    per_epoch = math.ceil(data.n / options.get("batch_size", data.n))
    shorter, shorter_last = np.zeros(1), 0
    for last in lengths.tolist():
        planned = planned_steps("auto", last, per_epoch, objective, None)
        steps = planned[:-1]
        assert planned.dtype == np.int64
        assert (steps[0], steps[-1] <= last, (np.diff(planned) > 0).all()) == (0, True, True)
        assert len(np.union1d(steps, last)) <= budget
        assert np.isin(steps[steps < shorter_last], shorter).all()
        shorter, shorter_last = steps, last


def test_very_many_columns_get_room_for_the_first_and_last_rows_alone():
    d = 10**6
    cells, options = scipy.sparse.eye(50, d, format="csr"), {"learning_rate": 0.1, "tol": 0}
    peaks = {}
    for history in "auto", None, "auto":  # the first also compiles
        tracemalloc.start()
        result = fastgd.fit(cells, np.ones(50), max_iter=20, history=history, **options)
        peaks[history] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert result.history.iteration.tolist() == [0, 20]
    assert peaks["auto"] < peaks[None] + 8 * d


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((100_000, 2), {}),
        ((3000, 5), HUBER),
        ((3000, 5), {"l1": 0.1, "l2": 0.2, "optimizer": "adam", "standardize": True}),
        ((40_000, 40), {"loss": "mse"}),
    ],
)
def test_one_epoch_records_a_hundred_log_spaced_steps(shape, options):
    cells, target = regression(*shape)
    result = fastgd.fit(cells, target, max_iter=shape[0], **SGD, **options)
    steps, coef = result.history.iteration, result.history.coef
    assert steps[:100].tolist() == list(range(100))
    assert (steps[100:] / steps[99:-1]).max() < 1.15
    penalty = options.get("l1", 0) * np.abs(coef) + options.get("l2", 0) / 2 * coef**2
    expected = mean_losses(result, cells, target) + penalty.sum(axis=1)
    assert_allclose(result.history.cost, expected, rtol=1e-10)


def test_weighted_sparse_batches_record_true_costs():
    cells = scipy.sparse.random(20_000, 30, density=0.2, format="csr", random_state=0)
    target, weight = cells @ np.arange(30.0), np.linspace(0, 2, 20_000)
    history = fastgd.fit(cells, target, sample_weight=weight, max_iter=5000, **SGD).history
    residuals = cells @ history.coef.T + history.intercept - target[:, None]
    assert len(history) > 100
    assert_allclose(history.cost, weight @ residuals**2 / 2 / weight.sum(), rtol=1e-10)


@pytest.mark.parametrize("history", ["auto", 1, range(0, 40_000, 7)])
def test_squared_costs_take_few_passes_however_many_are_recorded(history, passes):
    held_out = regression(30_000, 40, seed=1)
    result = fastgd.fit(*LARGE, max_iter=40_000, history=history, validation=held_out, **SGD)
    assert len(result.history) > 100
    assert len(passes) < 20
    rows = slice(None, None, len(result.history) // 50)
    for costs, data in (result.history.cost, LARGE), (result.history.validation_cost, held_out):
        assert_allclose(costs[rows], mean_losses(result, *data, rows), rtol=1e-10)


def nearly_dependent(kind, noise, seed=0):
    random = np.random.default_rng(seed)
    cells = random.standard_normal((20_000, 20))
    if kind == "near copy":
        cells[:, -1] = cells[:, 0] + 1e-6 * cells[:, -1]
    elif kind == "three factors":
        cells = np.tile(cells[:, :3], 7)[:, :20] + 1e-5 * cells
    elif kind == "float32 shares":
        cells[:, 10:] = random.dirichlet([2] * 10, len(cells))
        cells = cells.astype(np.float32)
    else:
        cells[:, -1], cells[:, -2] = cells[:, 0] + 1e-8 * cells[:, -1], 3
        cells = scipy.sparse.csr_array(cells)
    return cells, cells @ np.linspace(-1, 2, 20) + noise * random.standard_normal(20_000)


@pytest.mark.parametrize("kind", ["near copy", "three factors", "float32 shares", "sparse"])
@pytest.mark.parametrize("options", [{}, {"loss": "mse", "standardize": True}])
def test_nearly_dependent_columns_record_true_costs_without_qr(kind, options, monkeypatch):
    monkeypatch.delattr(compression, "by_qr")
    data, held_out = nearly_dependent(kind, 0.1), nearly_dependent(kind, 0.1, seed=1)
    result = fastgd.fit(*data, max_iter=20_000, validation=held_out, **SGD, **options)
    assert len(result.history) > 100
    assert_allclose(result.history.cost, mean_losses(result, *data), rtol=1e-10)
    assert_allclose(result.history.validation_cost, mean_losses(result, *held_out), rtol=1e-10)


@pytest.mark.parametrize("standardize", [False, True])
def test_costs_below_the_rounding_of_the_covariance_are_true_and_resume_alike(standardize):
    cells, target = nearly_dependent("near copy", 0)
    data = {"X": cells, "y": target, "validation": (cells[::2], target[::2])}
    options = SGD | {"learning_rate": 0.01, "standardize": standardize}
    result = fastgd.fit(**data, max_iter=20_000, **options)
    assert result.cost < 1e-11
    history = result.history
    assert_allclose(history.cost, mean_losses(result, cells, target), rtol=1e-8)
    assert_allclose(history.validation_cost, mean_losses(result, *data["validation"]), rtol=1e-8)
    for first in 200, 5000:
        begun = fastgd.fit(**data, max_iter=first, **options)
        assert_same_bits(fastgd.fit(**data, resume=begun, max_iter=20_000), result)


def test_few_costs_still_show_both_sides_of_a_zigzag():
    result = fastgd.fit(*LARGE, max_iter=64, **SGD | HUBER | {"batch_size": 20_000})
    steps = result.history.iteration
    assert steps[steps % 2 == 1].tolist() == [3, 7, 15, 31, 63]


def test_costs_that_each_need_a_long_pass_are_few(passes):
    result = fastgd.fit(*LARGE, max_iter=40_000, **SGD, **HUBER)
    assert result.history.iteration.tolist() == [0, 10, 100, 1000, 10_000, 40_000]
    assert len(passes) <= 7
    assert_allclose(result.history.cost, mean_losses(result, *LARGE), rtol=1e-10)


def test_a_large_validation_set_counts_towards_the_passes():
    cells, target = regression(500, 40)
    assert (
        len(fastgd.fit(cells, target, max_iter=500, validation=LARGE, **SGD, **HUBER).history) < 9
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"standardize": True}, {"sample_weight": np.linspace(0.1, 2, 40_000)}, {"step_tol": 1e-7}],
)
def test_what_is_recorded_changes_no_bit_of_a_mini_batch_run(options):
    first, *others = (
        fastgd.fit(*LARGE, max_iter=3000, history=each, **SGD, **options)
        for each in (None, "auto", 1, [5, 900])
    )
    for other in others:
        assert (other.n_iter, other.cost) == (first.n_iter, first.cost)
        assert_array_equal(weights_of(other), weights_of(first))


def test_what_is_recorded_does_not_change_the_step_of_an_overflow():
    options = {"learning_rate": 5, "batch_size": 1, "l2": 1, **HUBER}
    ends = set()
    for history in None, "auto", 1:
        with pytest.raises(fastgd.DivergenceError) as caught:
            fastgd.fit(X, y, history=history, **options)
        ends.add(caught.value.result.n_iter)
    assert len(ends) == 1


@pytest.mark.parametrize("options", [{}, {"history": 1}, {"history": 64}, HUBER])
@pytest.mark.parametrize("first", [0, 1, 100, 128, 1001])
def test_a_resumed_mini_batch_history_equals_an_unbroken_one(options, first):
    data = {"X": LARGE[0], "y": LARGE[1], "validation": regression(9000, 40, seed=1)}
    begun = fastgd.fit(**data, max_iter=first, **SGD, **options)
    resumed = fastgd.fit(**data, resume=begun, max_iter=3000)
    assert_same_bits(resumed, fastgd.fit(**data, max_iter=3000, **SGD, **options))


def test_resumed_validation_costs_keep_their_bits():
    data = {"X": X, "y": y, "validation": regression(5000, 2, seed=1)}
    options = {"learning_rate": 0.01, "tol": 0, "engine": "fused"}
    resumed = fastgd.fit(**data, resume=fastgd.fit(**data, max_iter=3, **options), max_iter=900)
    assert_same_bits(resumed, fastgd.fit(**data, max_iter=900, **options))


@pytest.mark.parametrize(("total", "all_fit"), [(2100, True), (10**6, False)])
def test_rows_of_another_default_plan_are_kept_while_there_is_room(total, all_fit):
    """Earlier versions recorded single steps, without their neighbours."""
    steps = np.r_[:256, 256:512:2, 512:1024:4, 1024:2001:8]
    begun = fastgd.fit(X, y, learning_rate=0.01, max_iter=2000, tol=0, history=steps)
    begun = dataclasses.replace(begun, _settings=begun._settings._replace(history="auto"))
    history = fastgd.fit(X, y, resume=begun, max_iter=total).history
    assert (np.diff(history.iteration) > 0).all()
    assert np.isin(steps, history.iteration).all() == all_fit
    assert all_fit or len(history) == 1001
