"""Averaging, the ways to draw batches, and Adam's parameters."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import fastgd
from fastgd.sklearn import GDRegressor
from tests import reference
from tests.reference import assert_close, assert_same_bits, path_of, regression, weights_of

X, y = regression(23, 11)
X[np.abs(X) < 0.8] = 0
EVERY_STEP = {"learning_rate": 0.01, "max_iter": 60, "tol": 0, "history": 1}


def draws(n, size, steps, **options):
    """How often each step drew each row: on one-hot rows far from y, that is its move."""
    slope = {"loss": "huber", "huber_delta": 1.0, "fit_intercept": False, "learning_rate": 1.0}
    run = {"batch_size": size, "max_iter": steps, "tol": 0, "history": 1}
    result = fastgd.fit(np.eye(n), np.full(n, 1e9), **slope, **run, **options)
    return np.diff(result.history.coef, axis=0)


def batches_of(n, size, steps, **options):
    shares = draws(n, size, steps + 1, **options)
    counts = np.round(shares * size * 6)  # whole for a short batch of 3 too
    return [np.repeat(np.arange(n), row.astype(int)) for row in counts]


def test_cyclic_batches_come_in_the_order_given():
    rows = [np.flatnonzero(step).tolist() for step in draws(5, 2, 6, sampling="cyclic")]
    assert rows == [[0, 1], [2, 3], [4]] * 2


def test_drop_last_leaves_out_the_short_batch():
    rows = [
        np.flatnonzero(each).tolist() for each in draws(5, 2, 4, sampling="cyclic", drop_last=True)
    ]
    assert rows == [[0, 1], [2, 3]] * 2
    kept, dropped = draws(23, 5, 15, seed=3), draws(23, 5, 12, seed=3, drop_last=True)
    assert_allclose(dropped, np.delete(kept, [4, 9, 14], axis=0), atol=1e-12)


def test_draws_with_replacement_are_independent():
    counts = np.round(draws(7, 3, 7000, sampling="replace") * 3)
    assert (counts.sum(axis=1) == 3).all()  # no batch is short
    assert_allclose(counts.mean(axis=0), 3 / 7, rtol=0.06)
    assert (counts.max(axis=1) > 1).mean() == pytest.approx(1 - 6 * 5 / 49, abs=0.02)
    assert abs(np.corrcoef(counts[:-1, 0], counts[1:, 0])[0, 1]) < 0.04
    assert not np.array_equal(counts, np.round(draws(7, 3, 7000, sampling="replace", seed=1) * 3))


@pytest.mark.parametrize("size", [7, 20])
def test_a_batch_as_large_as_the_data_is_still_drawn(size):
    shares = draws(7, size, 5, sampling="replace")
    assert_allclose(shares.sum(axis=1), 1)
    assert shares.std() > 0.01


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("size", [1, 4, 15])
@pytest.mark.parametrize("drawing", [{"sampling": "replace"}, {"drop_last": True}])
def test_steps_follow_the_reference(container, size, drawing):
    batches = batches_of(23, size, 60, **drawing)
    path, costs = reference.descend(X, y, 0.01, 60, batches=batches.__getitem__, l2=0.3)
    result = fastgd.fit(container(X), y, batch_size=size, l2=0.3, **EVERY_STEP, **drawing)
    assert_close(path_of(result), path)
    assert_allclose(result.history.cost, costs, rtol=1e-9)


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("after", [0, 1, 25, 99])
@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 1, "l2": 40.0},  # a lazy scale is multiplied out on the way
        {"batch_size": 4, "optimizer": "momentum", "l1": 0.1, "standardize": True},
        {"engine": "fused", "loss": "huber", "huber_delta": 1.0},
        {"engine": "gram", "l2": 0.1},
    ],
)
def test_the_average_is_that_of_the_reference(container, after, options):
    plain = {name: options[name] for name in options if name not in ("batch_size", "engine")}
    if "batch_size" in options:
        plain["batches"] = batches_of(23, options["batch_size"], 60).__getitem__
    path, costs = reference.descend(X, y, 0.01, 60, average=after, **plain)
    result = fastgd.fit(container(X), y, average=after, validation=(X, y), **EVERY_STEP, **options)
    assert_close(path_of(result), path)
    assert_allclose(result.history.cost, costs, rtol=1e-9)
    assert result.rmse**2 == pytest.approx(np.mean((result.predict(X) - y) ** 2))
    if "loss" not in options:
        assert result.history.validation_cost[-1] == pytest.approx(result.rmse**2 / 2)


def test_the_average_on_large_data():
    cells, target = regression(9001, 37)
    path, costs = reference.descend(cells, target, 0.01, 60, average=20)
    result = fastgd.fit(cells, target, average=20, engine="fused", **EVERY_STEP)
    assert_close(path_of(result), path)
    assert_allclose(result.history.cost, costs, rtol=1e-9)


def test_convergence_is_that_of_the_average():
    cells, target = regression(60, 2)
    best, rate = weights_of(fastgd.fit(cells, target)), {"learning_rate": 0.3}
    with pytest.warns(fastgd.ConvergenceWarning, match="mean of the iterates"):
        lagging = fastgd.fit(cells, target, average=True, **rate)  # the iterate arrives early on
    assert lagging.n_iter == 10_000
    assert np.abs(weights_of(lagging) - best).max() > 1e-5
    late = fastgd.fit(cells, target, average=fastgd.fit(cells, target, **rate).n_iter - 9, **rate)
    assert late.converged
    assert_close(weights_of(late), best, 1e-6)


def test_averaging_does_not_hide_a_blow_up():
    for options in {}, {"batch_size": 2}:
        with pytest.raises(fastgd.DivergenceError):
            fastgd.fit(X, y, learning_rate=5.0, average=True, **options)


def test_adams_parameters():
    adam = {"optimizer": "adam", "betas": (0.5, 0.8), "eps": 0.1}
    path, _ = reference.descend(X, y, 0.01, 400, **adam)  # past where the biases fade
    assert_close(path_of(fastgd.fit(X, y, **EVERY_STEP | {"max_iter": 400}, **adam)), path)


NEW_OPTIONS = [
    {"average": True, "engine": "fused"},
    {"average": 9, "engine": "gram", "optimizer": "nesterov", "standardize": True},
    {"average": 9, "batch_size": 1, "l2": 40.0},
    {"batch_size": 4, "sampling": "replace", "seed": 2},
    {"batch_size": 4, "sampling": "cyclic", "drop_last": True},
    {"optimizer": "adam", "betas": (0.5, 0.8), "eps": 0.1, "engine": "fused"},
]


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("first", [0, 5, 9, 31])
@pytest.mark.parametrize("options", NEW_OPTIONS)
def test_saved_and_resumed_equals_unbroken(container, first, options, tmp_path):
    cells, run = container(X), {"learning_rate": 0.01, "tol": 0, **options}
    fastgd.fit(cells, y, max_iter=first, **run).save(tmp_path / "run.npz")
    resumed = fastgd.fit(cells, y, resume=fastgd.load(tmp_path / "run.npz"), max_iter=70)
    assert_same_bits(resumed, fastgd.fit(cells, y, max_iter=70, **run))


@pytest.mark.parametrize("options", NEW_OPTIONS)
def test_the_estimator_and_the_results_options_repeat_the_run(options):
    result = fastgd.fit(X, y, init=np.ones(12), **EVERY_STEP, **options)
    model = GDRegressor(init=np.ones(12), **EVERY_STEP, **options).fit(X, y)
    assert_same_bits(model.result_, result)
    assert options.items() <= result.options.items()
    assert_close(path_of(fastgd.fit(X, y, **result.options)), path_of(result), 1e-13)


def test_the_options_hold_what_was_chosen_and_cannot_be_changed():
    result = fastgd.fit(X, y, optimizer="momentum", loss="huber", tol=0)
    chosen = {"learning_rate": result.learning_rate, "huber_delta": result.huber_delta}
    assert (chosen | {"engine": "fused", "max_iter": 10_000}).items() <= result.options.items()
    with pytest.raises(TypeError):
        result.options["tol"] = 1


def test_resume_tells_an_average_of_all_from_one_after_step_1():
    begun = fastgd.fit(X, y, average=0, **EVERY_STEP)
    assert fastgd.fit(X, y, resume=begun, average=True).n_iter == 60
    for other in 1, False:
        with pytest.raises(ValueError, match="average cannot change"):
            fastgd.fit(X, y, resume=begun, average=other)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learning_rate": None, "average": 0}, "average cannot be combined with the self-tuning"),
        ({"learning_rate": [0.1, 0.2]}, "schedule.*fastgd.sweep"),
        ({"learning_rate": np.ones(3)}, "schedule.*fastgd.sweep"),
        ({"average": -1}, "average must be a whole number"),
        ({"average": 5, "engine": "spectral"}, "cannot be combined with average"),
        ({"sampling": "replace"}, "sampling cannot be combined with full-batch"),
        ({"drop_last": True}, "drop_last cannot be combined with full-batch"),
        ({"batch_size": 2, "sampling": "cyclic", "seed": 1}, "nothing is random"),
        ({"batch_size": 2, "sampling": "replace", "drop_last": True}, "batches are full"),
        ({"batch_size": 24, "drop_last": True}, "leaves no batch"),
        ({"batch_size": 10**12, "sampling": "replace"}, "batch_size must be at most"),
        ({"betas": (0.5, 0.5)}, "betas needs optimizer='adam'"),
        ({"optimizer": "adam", "betas": 0.9}, "a pair"),
        ({"optimizer": "adam", "betas": (0.9, 1)}, "less than 1"),
        ({"optimizer": "adam", "eps": 0}, "more than 0"),
    ],
)
def test_options_that_mean_nothing(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastgd.fit(X, y, **{"learning_rate": 0.01} | options)
