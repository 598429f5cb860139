"""Momentum and Nesterov in closed form, against real steps and exact arithmetic."""

import decimal

import numpy as np
import pytest

import fastgd
from tests import reference
from tests.reference import assert_close, assert_same_bits, path_of, regression, weights_of

OPTIMIZERS = ["momentum", "nesterov"]
ONES = {"X": [1, 1], "y": [1, 1], "fit_intercept": False, "engine": "spectral"}  # curvature 1


def exact_weight(optimizer, rate, momentum, steps):
    """Of `ONES`, by powers of the step's matrix in 80 digits."""
    with decimal.localcontext(prec=80):
        r, b = decimal.Decimal(rate), decimal.Decimal(momentum)
        first = [1 - r, -r * b] if optimizer == "momentum" else [1 - r * (1 + b), -r * b * b]
        power = np.linalg.matrix_power(np.array([first, [decimal.Decimal(1), b]], object), steps)
        return float(1 - power[0, 0])


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("shape", [(50, 2), (50, 11), (6, 30)])
@pytest.mark.parametrize("extra", [{}, {"l2": 0.3}, {"standardize": True, "l2": 0.1}])
def test_it_takes_the_steps_of_the_reference(optimizer, shape, extra):
    X, y = regression(*shape)
    options = {"optimizer": optimizer, "momentum": 0.8, "init": np.ones(shape[1] + 1), **extra}
    path, costs = reference.descend(X, y, 0.02, 90, **options)
    run = {"learning_rate": 0.02, "tol": 0, "history": 1, **options}
    result = fastgd.fit(X, y, max_iter=90, engine="spectral", **run)
    assert_close(path_of(result), path, 1e-12)
    assert_close(result.history.cost, costs, 1e-12)
    for first, second in ("gram", "spectral"), ("spectral", "gram"):  # the velocity carries over
        begun = fastgd.fit(X, y, max_iter=7, engine=first, **run)
        assert_close(
            path_of(fastgd.fit(X, y, resume=begun, max_iter=90, engine=second)), path, 1e-12
        )


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("momentum", [0.25, 0.9, 0.999])
@pytest.mark.parametrize("nudge", [0, 1e-15, -1e-15, 1e-8, -1e-8])
def test_at_critical_damping(optimizer, momentum, nudge):
    is_heavy_ball = optimizer == "momentum"
    critical = (1 - momentum**0.5) ** 2 if is_heavy_ball else ((1 - momentum) / (1 + momentum)) ** 2
    rate, steps = critical * (1 + nudge), round(5 / (1 - momentum))
    options = {"optimizer": optimizer, "momentum": momentum, "learning_rate": rate, "tol": 0}
    found = fastgd.fit(**ONES, **options, max_iter=steps).coef[0]
    assert found == pytest.approx(exact_weight(optimizer, rate, momentum, steps), abs=1e-13)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("rate", [1e-13, 1e-20])
def test_a_slow_mode_keeps_its_digits_after_a_trillion_steps(optimizer, rate):
    result = fastgd.fit(**ONES, optimizer=optimizer, learning_rate=rate, max_iter=10**12, tol=0)
    assert result.coef[0] == pytest.approx(
        exact_weight(optimizer, rate, 0.9, 10**12), rel=1e-13, abs=0
    )


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("rate", [0.002, 0.05, 0.3])
@pytest.mark.parametrize("stop", [{"tol": 1e-4}, {"tol": 0, "step_tol": 1e-4}])
def test_it_stops_at_the_first_dip_as_real_steps_do(optimizer, rate, stop):
    options = {"optimizer": optimizer, "momentum": 0.98, "learning_rate": rate, **stop}
    jumped, stepped = (
        fastgd.fit(**ONES, **options),
        fastgd.fit(**ONES | {"engine": "fused"}, **options),
    )
    assert (jumped.status, jumped.n_iter) == (stepped.status, stepped.n_iter)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_it_overflows_where_real_steps_do(optimizer):
    ends = []
    for engine in "spectral", "fused":
        with pytest.raises(fastgd.DivergenceError, match="largest stable rate") as caught:
            fastgd.fit(
                **ONES | {"engine": engine},
                optimizer=optimizer,
                learning_rate=3.9,
                max_iter=1e12,
                tol=0,
            )
        ends.append(caught.value.result.n_iter)
    assert ends[0] == ends[1]


@pytest.mark.parametrize("optimizer", ["gd", *OPTIMIZERS])
def test_a_run_at_rest_stays_there_at_any_rate(optimizer):
    options = {"optimizer": optimizer, "learning_rate": 50, "max_iter": 1e9, "tol": 0}
    assert fastgd.fit(**ONES | {"y": [0, 0]}, **options).coef.tolist() == [0]


@pytest.mark.parametrize("begun_on", ["spectral", "gram"])
def test_it_resumes_exactly(begun_on, tmp_path):
    X, y = regression(50, 2)
    options = {"optimizer": "nesterov", "learning_rate": 1e-6, "tol": 0, "engine": begun_on}
    start = fastgd.fit(X, y, max_iter=5, **options)
    fastgd.fit(X, y, resume=start, max_iter=77_777, engine="spectral").save(tmp_path / "run.npz")
    resumed = fastgd.fit(X, y, resume=fastgd.load(tmp_path / "run.npz"), max_iter=1e12)
    assert_same_bits(resumed, fastgd.fit(X, y, resume=start, max_iter=1e12, engine="spectral"))
    assert_close(weights_of(resumed), weights_of(fastgd.fit(X, y)))
