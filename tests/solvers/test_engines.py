"""Every engine, layout and option against the NumPy reference."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastgd
from tests import reference
from tests.reference import assert_close, assert_same_bits, path_of, regression, weights_of

ENGINES = ["fused", "gram", "spectral"]
x = np.array([1.0, 2, 3, 4])
y = 1 + 2 * x
z = np.array([1.0, -1, -1, 1])


def check(X, target, learning_rate, steps, engine="fused", given_as=None, **options):
    path, costs = reference.descend(X, target, learning_rate, steps, **options)
    result = fastgd.fit(
        X if given_as is None else given_as,
        target,
        learning_rate=learning_rate,
        max_iter=steps,
        tol=0,
        history=1,
        engine=engine,
        **options,
    )
    assert_close(path_of(result), path)
    # Near zero a cost is only as good as its residuals, which are rounded at the size of y.
    assert_allclose(result.history.cost**0.5, costs**0.5, rtol=1e-10, atol=1e-14 * costs[0] ** 0.5)
    return result


@st.composite
def problems(draw):
    n, d, seed = (
        draw(st.integers(2, 40)),
        draw(st.sampled_from([1, 2, 7, 8, 9, 30])),
        draw(st.integers(0, 999)),
    )
    X, target = regression(n, d, seed)
    random = np.random.default_rng(seed)
    if draw(st.booleans()):
        X[:, -1] = 2 * X[:, 0]
    options = {
        "loss": draw(st.sampled_from(["half_mse", "mse"])),
        "l2": draw(st.sampled_from([0, 0.3])),
        "fit_intercept": draw(st.booleans()),
        "standardize": draw(st.booleans()),
        "sample_weight": random.uniform(0, 2, n) if draw(st.booleans()) else None,
    }
    rate = fastgd.curvature(X, **options).max_learning_rate * draw(
        st.sampled_from([0.1, 0.5, 0.999])
    )
    return X, target, rate, options | {"init": random.standard_normal(d + options["fit_intercept"])}


@pytest.mark.parametrize("engine", ENGINES)
@given(problems())
def test_plain_descent(engine, problem):
    X, target, rate, options = problem
    assert check(X, target, rate, 25, engine, **options).engine == engine


@pytest.mark.parametrize("engine", ["fused", "gram"])
@pytest.mark.parametrize("optimizer", ["gd", "momentum", "nesterov", "adam"])
@pytest.mark.parametrize("d", [2, 11])
@pytest.mark.parametrize("extra", [{}, {"l1": 0.4, "l2": 0.1, "standardize": True}])
def test_optimizers_schedules_and_penalties(engine, optimizer, d, extra):
    X, target = regression(50, d)
    check(X, target, 0.03, 40, engine, optimizer=optimizer, **extra)
    check(
        X, target, lambda steps: 0.05 / (1 + steps / 10), 40, engine, optimizer=optimizer, **extra
    )


@pytest.mark.parametrize("optimizer", ["gd", "momentum", "nesterov", "adam"])
def test_steps_are_those_of_torch(optimizer):
    torch = pytest.importorskip("torch")
    X, target = regression(50, 2)
    weights = torch.zeros(3, dtype=torch.float64, requires_grad=True)
    extra = {"momentum": 0.9 * (optimizer != "gd"), "nesterov": optimizer == "nesterov"}
    is_adam = optimizer == "adam"
    stepper = (
        torch.optim.Adam([weights], 0.05) if is_adam else torch.optim.SGD([weights], 0.05, **extra)
    )
    for _ in range(50):
        stepper.zero_grad()
        ((weights[0] + torch.tensor(X) @ weights[1:] - torch.tensor(target)) ** 2).mean().backward()
        stepper.step()
    result = fastgd.fit(
        X, target, learning_rate=0.05, optimizer=optimizer, loss="mse", max_iter=50, tol=0
    )
    assert_close(weights_of(result), weights.detach().numpy(), 1e-12)


LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "slice of C": lambda X: np.pad(X, ((0, 0), (0, 1)), constant_values=np.nan)[:, :-1],
    "separate columns": lambda X: pd.concat([pd.Series(column.copy()) for column in X.T], axis=1),
    "sparse": scipy.sparse.csr_array,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n", "d"), [(100_003, 3), (45_001, 6), (9_001, 37), (517, 1031)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_large_layouts_on_any_number_of_threads(layout, n, d, dtype):
    X, target = regression(n, d)
    X = X.astype(dtype)
    given_as, options = LAYOUTS[layout](X), {"learning_rate": 0.3 / d, "max_iter": 4, "tol": 0}
    result = check(X, target, 0.3 / d, 4, given_as=given_as)
    assert_same_bits(result, fastgd.fit(given_as, target, engine="fused", n_threads=1, **options))


@pytest.mark.parametrize("layout", ["C", "Fortran", "sparse"])
@pytest.mark.parametrize(("n", "d"), [(100_003, 3), (9_001, 37)])
def test_large_layouts_with_weights_centring_and_huber(layout, n, d):
    X, target = regression(n, d)
    options = {"loss": "huber", "huber_delta": 1.5, "standardize": True}
    weight = np.random.default_rng(0).uniform(0, 2, n)
    check(X, target, 0.3, 4, given_as=LAYOUTS[layout](X), sample_weight=weight, **options)


@pytest.mark.parametrize("layout", ["C", "Fortran", "sparse"])
def test_passes_too_long_for_one_kernel_call(layout, monkeypatch):
    for module in "dense", "sparse":
        monkeypatch.setattr(f"fastgd._data.{module}.SEGMENT", 2**16)
    X, target = regression(9001, 37)
    given_as = LAYOUTS[layout](X)
    check(X, target, 0.01, 4, given_as=given_as)
    assert_close(weights_of(fastgd.fit(given_as, target)), reference.least_squares(X, target))


@pytest.mark.parametrize("shape", [(100_003, 3), (3000, 200)])
def test_untuned_fit_on_any_number_of_threads(shape):
    X, target = regression(*shape)
    assert_same_bits(fastgd.fit(X, target, n_threads=1), fastgd.fit(X, target, n_threads=2))


@pytest.mark.parametrize("engine", ENGINES)
def test_convention(engine):
    for loss, factor in ("half_mse", 1), ("mse", 2):
        result = fastgd.fit(x, y, learning_rate=0.1, max_iter=1, tol=0, loss=loss, engine=engine)
        assert_allclose(
            [result.initial_cost, *weights_of(result)], np.array([20.5, 0.6, 1.75]) * factor
        )


@pytest.mark.parametrize("engine", ENGINES)
def test_cost_near_zero(engine):
    result = fastgd.fit(x, y + 1e-9 * z, learning_rate=0.1, max_iter=20_000, tol=0, engine=engine)
    assert result.cost == pytest.approx(5e-19, rel=1e-4, abs=0)
    assert result.history.cost.min() > 0


@pytest.mark.parametrize("engine", ENGINES)
def test_divergence_names_the_limit_and_keeps_the_run(engine):
    with pytest.raises(fastgd.DivergenceError, match=r"stable rate is 0\.2395") as caught:
        fastgd.fit(x, y, learning_rate=0.25, max_iter=100, engine=engine)
    assert caught.value.result.status == "diverged"
    assert_close(path_of(caught.value.result), reference.descend(x[:, None], y, 0.25, 100)[0])


def test_engines_overflow_at_the_same_step():
    ends = []
    for engine in ENGINES:
        with pytest.raises(fastgd.DivergenceError) as caught:
            fastgd.fit(x, y, learning_rate=3, max_iter=10**9, tol=0, engine=engine)
        assert np.isfinite(caught.value.result.history.coef).all()
        ends.append(caught.value.result.n_iter)
    assert ends == [ends[0]] * 3


def test_a_passing_rise_is_no_divergence():
    options = {"optimizer": "momentum", "momentum": 0.99, "learning_rate": 0.45, "tol": 0}
    result = fastgd.fit(x, y, max_iter=4, **options)
    assert result.cost > 5 * result.initial_cost
    assert fastgd.fit(x, y, max_iter=10_000, **options).cost < 1e-20


@pytest.mark.parametrize(
    "options", [{"step_tol": 1e-5}, {"tol": 1e-6}, {"tol": 1e-6, "standardize": True}]
)
def test_engines_stop_at_the_same_step(options):
    X, target = regression(60, 2)
    fused, *others = (
        fastgd.fit(X, target, learning_rate=0.01, engine=e, **options) for e in ENGINES
    )
    assert 100 < fused.n_iter < 10_000
    for other in others:
        assert (other.status, other.n_iter) == (fused.status, fused.n_iter)
        assert_close(path_of(other), path_of(fused))


def test_step_tol_is_in_the_users_units():
    X, target = regression(60, 2)
    X = X / 100 + 3
    result = fastgd.fit(X, target, learning_rate=0.1, standardize=True, step_tol=1e-3, history=1)
    moves = np.abs(np.diff(path_of(result), axis=0)).max(axis=1)
    assert moves[-1] < 1e-3 <= moves[:-1].min()


@pytest.mark.parametrize("engine", ENGINES)
def test_a_small_gradient_alone_is_not_convergence(engine):
    X = np.column_stack([x, x + 1e-6 * z])
    with pytest.warns(fastgd.ConvergenceWarning):
        result = fastgd.fit(X, X @ [3, -1], learning_rate=0.05, max_iter=50_000, engine=engine)
    assert not result.converged


def test_a_trillion_steps_do_not_drift_along_dependent_columns():
    X, target = regression(50, 3)
    X = np.column_stack([X, X[:, 0] + X[:, 1]])
    result = fastgd.fit(X, target, learning_rate=0.01, max_iter=1e12, tol=0)
    assert (result.engine, result.n_iter) == ("spectral", 10**12)
    assert_close(weights_of(result), reference.least_squares(X, target), 1e-12)


@pytest.mark.parametrize("engine", ["gram", "spectral"])
@pytest.mark.parametrize("scale", [1e-18, 1e-6, 1e7])
def test_badly_scaled_columns_keep_each_weights_digits(engine, scale):
    X, target = regression(50, 3)
    X[:, 1] *= scale
    options = {"learning_rate": 0.05 / max(scale, 1) ** 2, "max_iter": 3000, "tol": 0}
    fused, other = (fastgd.fit(X, target, engine=each, **options) for each in ("fused", engine))
    assert_allclose(path_of(other), path_of(fused), rtol=1e-9)


@pytest.mark.parametrize("engine", ["gram", "spectral"])
def test_large_offsets_when_standardized(engine):
    X, target = regression(50, 2)
    options = {"learning_rate": 0.1, "max_iter": 50, "tol": 0, "standardize": True}
    fused, other = (fastgd.fit(X + 1e10, target, engine=e, **options) for e in ("fused", engine))
    assert_allclose(path_of(other), path_of(fused), rtol=1e-9)
    assert_allclose(other.history.cost, fused.history.cost, rtol=1e-9)


def test_auto_chooses_by_steps_and_options():
    X, target = regression(5000, 20)
    options = {"learning_rate": 0.01, "tol": 0}
    assert fastgd.fit(X, target, max_iter=2, **options).engine == "fused"
    assert fastgd.fit(X, target, max_iter=10**6, **options).engine == "spectral"
    assert fastgd.fit(X, target, max_iter=10**4, optimizer="adam", **options).engine == "gram"
    assert fastgd.fit(X, target, max_iter=1e6, optimizer="momentum", **options).engine == "spectral"
    assert fastgd.fit(X, target, max_iter=100, loss="huber", **options).engine == "fused"


@pytest.mark.parametrize("optimizer", ["gd", "momentum", "nesterov", "adam"])
def test_automatic_rates_converge(optimizer):
    X, target = regression(80, 4)
    result = fastgd.fit(X, 100 * target, optimizer=optimizer)
    assert result.converged
    assert_close(weights_of(result), reference.least_squares(X, 100 * target), 1e-8)


def test_curvature_needs_no_lucky_start_vector():
    X = np.column_stack([z > 0, z < 0])
    result = fastgd.fit(X, z, optimizer="gd", standardize=True)
    assert result.converged
    assert_allclose(result.predict(X), z)


def test_the_steps_that_a_warning_asks_for_are_enough():
    X, target = fastgd.datasets.temperatures()
    with pytest.warns(fastgd.ConvergenceWarning, match="would be needed") as caught:
        fastgd.fit(X, target, learning_rate=1e-3, max_iter=100)
    needed = int(str(caught[0].message).split("about ")[1].split()[0].replace(",", ""))
    result = fastgd.fit(X, target, learning_rate=1e-3, max_iter=needed)
    assert result.converged
    assert result.n_iter > 0.8 * needed
