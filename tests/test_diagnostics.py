"""What counts as divergence, and whether the advice of errors and warnings can help."""

import re

import numpy as np
import pytest

import fastgd
from tests import reference
from tests.reference import regression

X, y = regression(200, 3)
# One weight of curvature 1: a step multiplies its error by 1 - rate.
ONES = {"X": [1, 1], "y": [1, 1], "fit_intercept": False, "tol": 0}


def falling(steps):
    return np.maximum(6 * (1 - steps / 100), 0)


def warning_of(*data, **options):
    with pytest.warns(fastgd.ConvergenceWarning) as caught:
        fastgd.fit(*data, **options)
    return str(caught[0].message)


@pytest.mark.parametrize("stop", [{"max_iter": 100}, {"step_tol": 1e-3}])
def test_a_blow_up_under_a_schedule_is_divergence_whatever_its_last_rate(stop):
    with pytest.raises(fastgd.DivergenceError, match="schedule") as caught:
        fastgd.fit(**ONES, learning_rate=falling, **stop)
    assert caught.value.result.cost == pytest.approx(np.prod(1 - falling(np.arange(100))) ** 2 / 2)
    assert not re.search(r"stable|\d\.\d", str(caught.value))


@pytest.mark.parametrize(("steps", "cost"), [(3, 1.6**2 / 2), (50, 0.4**50 / 2)])
def test_a_schedule_may_pass_the_limit_of_a_fixed_rate(steps, cost):
    result = fastgd.fit(**ONES, learning_rate=lambda k: np.where(k % 2, 0.9, 5), max_iter=steps)
    assert (result.status, result.cost) == ("max_iter", pytest.approx(cost, rel=1e-4))


@pytest.mark.parametrize(
    ("options", "below", "above"),
    [
        ({"learning_rate": None}, 10.9, 11.1),  # the cost is (rate - 1)² / 2, against 1 / 2
        ({"learning_rate": None, "loss": "mse"}, 5.45, 5.55),
        ({"learning_rate": None, "init": [0.99]}, 990, 1010),  # no model costs more than the start
        ({"learning_rate": None, "init": [-9]}, 10.9, 11.1),  # and here less
        ({"optimizer": "adam"}, 10.9, 11.1),
        ({"batch_size": 1}, 10.9, 11.1),
        ({"l1": 1e-6}, 10.9, 11.1),
        ({"loss": "huber", "huber_delta": 0.01}, 9_900, 10_200),  # about rate / 10⁴, against 0.01
    ],
)
def test_divergence_begins_a_hundred_times_above_the_start_and_no_model(options, below, above):
    def run(rate):
        given = (lambda steps: rate) if "learning_rate" in options else rate
        return fastgd.fit(**ONES, max_iter=1, **options | {"learning_rate": given})

    assert run(below).status == "max_iter"
    with pytest.raises(fastgd.DivergenceError):
        run(above)


def test_l1_can_rise_above_the_limit_and_still_converge():
    options = {"learning_rate": 2.2, "l1": 1.5, "init": [17]}
    history = fastgd.fit(**ONES, max_iter=2, **options).history
    assert history.coef[:, 0] == pytest.approx([17, -14.9, 16.78])
    assert history.cost[2] > history.cost[1]
    assert fastgd.fit(**ONES, max_iter=100, **options).coef[0] == 0


@pytest.mark.parametrize(
    "options", [{"optimizer": "adam", "max_iter": 5}, {"batch_size": 2}, {"loss": "huber"}]
)
def test_no_error_quotes_a_limit_that_does_not_apply(options):
    with pytest.raises(fastgd.DivergenceError) as caught:
        fastgd.fit(X, y, learning_rate=1e4, **options)
    assert "largest stable rate is" not in str(caught.value)  # that of full batches
    assert f"{fastgd.curvature(X).max_learning_rate:.4g}" not in str(caught.value)


def test_a_sweep_judges_by_the_outcome_too():
    runs = fastgd.sweep(X, y, [0.1, 1e4], optimizer="adam", max_iter=5)
    assert [run.status for run in runs.results] == ["max_iter", "diverged"]


@pytest.mark.parametrize("history", ["auto", None])
@pytest.mark.parametrize(
    "options",
    [{}, {"optimizer": "adam"}, {"optimizer": "momentum"}, {"loss": "huber"}, {"l1": 0.3}],
)
def test_mini_batches_at_their_noise_floor_are_told_what_lowers_it(options, history):
    message = warning_of(X, y, learning_rate=0.01, batch_size=4, history=history, **options)
    assert re.search(
        "hover at a noise floor.*smaller learning_rate.*schedule.*larger batch_size", message
    )
    assert "raise max_iter" not in message.lower()


def test_a_short_last_batch_is_noise_too():
    assert "hover at a noise floor" in warning_of(X, y, learning_rate=0.3, batch_size=199)


@pytest.mark.parametrize("history", ["auto", None])
@pytest.mark.parametrize(("noise", "rate"), [(0.5, 1e-4), (0, 0.01)])
def test_mini_batches_that_still_descend_are_told_to_go_on(noise, rate, history):
    data, options = regression(200, 3, noise=noise), {"learning_rate": rate, "batch_size": 4}
    message = warning_of(*data, max_iter=1000, history=history, **options)
    assert re.search("More steps would lower the cost, but only to the noise floor", message)
    short, long = (fastgd.fit(*data, max_iter=k, tol=0, **options) for k in (1000, 10_000))
    assert long.cost < short.cost / 2


def test_a_slow_direction_under_the_noise_is_not_taken_for_the_floor():
    cells, target = regression(500, 5)
    options = {"learning_rate": 1e-5, "batch_size": 4}
    assert "More steps would lower" in warning_of(cells + 100, target, **options)
    short, long = (
        fastgd.fit(cells + 100, target, max_iter=k, tol=0, **options) for k in (10**4, 10**6)
    )
    assert long.cost < short.cost / 2


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"learning_rate": 5, "loss": "huber"}, "Lower learning_rate"),
        ({"learning_rate": 5, "loss": "huber", "history": None}, "Lower learning_rate"),
        ({"learning_rate": lambda k: 0.1 * 0.9**k}, "Change the schedule"),
        ({"learning_rate": lambda k: 0.01 * 0.9**k, "batch_size": 4}, "falls too fast"),
        ({"learning_rate": 1e-30}, "Raise learning_rate"),
        ({"learning_rate": 1e-30, "init": [1] * 4, "engine": "fused"}, "raise learning_rate"),
        (
            {"learning_rate": 0.1, "optimizer": "momentum", "tol": 1e-25, "engine": "gram"},
            "raise tol",
        ),
    ],
)
def test_more_steps_are_not_advised_where_they_cannot_help(options, advice):
    message = warning_of(X, y, **options)
    assert advice in message
    assert "raise max_iter" not in message.lower()


@pytest.mark.parametrize(
    "options",
    [{"loss": "huber"}, {"l1": 0.1}, {"optimizer": "adam"}, {"optimizer": "momentum"}],
)
def test_more_steps_are_advised_where_they_do_help(options):
    assert "Raise max_iter" in warning_of(X, y, learning_rate=0.05, max_iter=60, **options)
    assert fastgd.fit(X, y, learning_rate=0.05, max_iter=10**5, **options).converged


@pytest.mark.parametrize("options", [{"optimizer": "momentum", "tol": 1e-25}, {"max_iter": 5}])
def test_a_setting_already_made_is_not_advised(options):
    message = warning_of(X, y, learning_rate=0.1, standardize=True, engine="fused", **options)
    assert "standardize" not in message


def test_the_way_to_the_untuned_fit_works_as_told():
    options = {"learning_rate": 0.01, "optimizer": "momentum", "momentum": 0.5}
    options |= {"batch_size": 4, "seed": 1}
    told = re.search("leave out (.*) to get", warning_of(X, y, **options))[1]
    left = {name: options[name] for name in options.keys() - re.split(", | and ", told)}
    reference.assert_close(
        reference.weights_of(fastgd.fit(X, y, **left)), reference.least_squares(X, y)
    )
