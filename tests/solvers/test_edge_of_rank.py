"""Nearly dependent columns: no fit costs more than other solvers', and each one converges."""

import itertools

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import fastgd
from tests.reference import assert_close, assert_same_bits, least_squares, weights_of
from tests.solvers.hard_problems import KINDS, cost_of, hard_problem, reference_fits

CONTAINERS = {
    "dense": np.asarray,
    "sparse": sp.csr_array,
    "dask": lambda X: da.from_array(X, chunks=(len(X) // 2 + 1, -1)),
}
LOSSES = [{}, {"loss": "mse"}, {"loss": "huber", "huber_delta": 0.2}]
PENALTIES = [{}, {"l2": 1e-6}, {"l1": 1e-5}, {"l1": 1e-2, "l2": 1e-3}]
COSTS = [loss | penalty for loss, penalty in itertools.product(LOSSES, PENALTIES)]
# The weakest directions take terms of 1e13, whose rounding moves a cost by about this share.
COST_NOISE = 1e-3

on_each_container = pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)


def in_words(options):
    return ",".join(f"{name}={value}" for name, value in options.items())


@pytest.mark.parametrize("options", COSTS, ids=in_words)
@pytest.mark.parametrize("kind", KINDS)
def test_no_other_solver_finds_a_lower_cost(kind, options):
    X, y = hard_problem(kind, seed=COSTS.index(options))
    # What lies within the rounding of float32 cells is noise, which the references would fit.
    cells = X.astype(float) if X.dtype == float else without_rounding_noise(X)
    best = min(cost_of(each, cells, y, **options) for each in reference_fits(cells, y, **options))
    start = cost_of(np.zeros(X.shape[1] + 1), X, y, **options)
    for name, container in CONTAINERS.items():
        result = fastgd.fit(container(X), y, history=1, **options)
        cost = cost_of(weights_of(result), X, y, **options)
        assert result.converged, name
        assert cost <= best * (1 + COST_NOISE), name
        assert result.cost == pytest.approx(cost, rel=COST_NOISE), name
        assert result.history.cost.max() == pytest.approx(start), name


def without_rounding_noise(X):
    """The cells of `narrow_cells`, with their two dependences made exact."""
    X = X.astype(float)
    X[:, 4] = 1 - X[:, :4].sum(axis=1)
    X[:, 7] = X[:, 5] + 3 * X[:, 0]
    return X


@pytest.mark.parametrize("loss", ["half_mse", "huber"])
@pytest.mark.parametrize("degree", range(20, 26))
def test_polynomials_of_high_degree(degree, loss):
    x = np.linspace(0, 1, 100)
    X = x[:, None] ** np.arange(1, degree + 1)
    y = np.sin(6 * x) + np.random.default_rng(0).normal(0, 0.1, 100)
    result = fastgd.fit(X, y, loss=loss)
    assert result.converged
    assert min(result.r2, result.score(X, y)) >= (0.985 if loss == "huber" else 0.986)


def test_products_of_real_columns(reference_data):
    names = ["year", "km_driven", "seats"]
    cars = pd.read_csv(reference_data / "tables/car_details.csv")
    cars = cars[[*names, "selling_price"]].dropna().astype(float)
    products = [
        cars[list(factors)].prod(axis=1)
        for degree in range(1, 7)
        for factors in itertools.combinations_with_replacement(names, degree)
    ]
    X = np.column_stack(products)
    result = fastgd.fit(X, cars.selling_price)
    assert result.converged
    assert min(result.r2, result.score(X, cars.selling_price)) >= 0.258


@on_each_container
def test_l1_finds_the_difference_of_two_timestamps(container):
    random = np.random.default_rng(0)
    start, duration = 1.7e9 + random.uniform(0, 3e7, 1000), random.exponential(0.1, 1000)
    X, y = np.column_stack([start, start + duration]), 10 * duration
    y += 0.1 * random.standard_normal(1000)
    result = fastgd.fit(container(X), y, l1=1e-3)
    assert result.converged
    assert cost_of(weights_of(result), X, y, l1=1e-3) <= 0.0248


def years_and_groups(n, groups, one_year_a_group):
    """Powers of the year beside a one-hot block, y, and the least root mean square error."""
    random = np.random.default_rng(0)
    group, year = random.integers(groups, size=n), random.integers(1990, 2025, n).astype(float)
    if one_year_a_group:
        year = year[group]
    one_hot = sp.csr_array((np.ones(n), (np.arange(n), group)), shape=(n, groups))
    y = np.sin(year / 5) + random.standard_normal(groups)[group] + random.normal(0, 0.1, n)
    powers = np.arange(1, 6)
    # Taking out each group's mean leaves a small, well-conditioned problem with the same error.
    table = pd.DataFrame(np.column_stack([((year[:, None] - 2007) / 17) ** powers, y]))
    within = (table - table.groupby(group).transform("mean")).to_numpy()
    residual = within[:, -1]
    if not one_year_a_group:
        residual = residual - within[:, :-1] @ least_squares(within[:, :-1], residual)[1:]
    least = np.mean(residual**2) ** 0.5
    return sp.hstack([sp.csr_array(year[:, None] ** powers), one_hot], format="csr"), y, least


@pytest.mark.parametrize(("n", "groups"), [(5000, 300), (60_000, 12_000)])
@pytest.mark.parametrize("one_year_a_group", [False, True])
def test_powers_beside_a_one_hot_block(n, groups, one_year_a_group):
    X, y, least = years_and_groups(n, groups, one_year_a_group)
    result = fastgd.fit(X, y)
    assert result.converged
    assert np.mean((result.predict(X) - y) ** 2) ** 0.5 == pytest.approx(least, rel=1e-4)


@pytest.mark.parametrize("options", [{}, {"l2": 1e-7}, {"l1": 1e-6}, LOSSES[-1]], ids=in_words)
@pytest.mark.parametrize("kind", KINDS)
def test_hard_columns_beside_too_many_others_to_factor(kind, options):
    """Each further column holds a row of its own, so the best fit is known from the block alone."""
    X, y = hard_problem(kind, seed=1, n=3000)
    extra = 3 * len(y)
    own = sp.eye_array(len(y) + extra, extra, k=-len(y), dtype=X.dtype) * 1e6
    cells = sp.hstack([sp.csr_array(np.tile(X, (4, 1))), own], format="csr")
    share = len(y) / cells.shape[0]
    scaled = options | {name: options[name] * share for name in ("l1", "l2") if name in options}
    result = fastgd.fit(cells, np.append(y, np.arange(extra) % 3), **scaled)
    best = cost_of(weights_of(fastgd.fit(X, y, **options)), X, y, **options)
    assert result.converged
    assert cost_of(weights_of(result)[:-extra], X, y, **options) <= best * (1 + COST_NOISE)


@pytest.mark.parametrize("options", COSTS[::2], ids=in_words)
@pytest.mark.parametrize("kind", [KINDS[0], KINDS[3]])
@pytest.mark.parametrize("n", [20, 100])
def test_a_fit_resumes_to_the_bit_from_any_step(kind, n, options):
    X, y = hard_problem(kind, seed=0, n=n)
    unbroken = fastgd.fit(X, y, **options)
    for step in range(0, unbroken.n_iter, max(unbroken.n_iter // 8, 1)):
        with pytest.warns(fastgd.ConvergenceWarning):
            begun = fastgd.fit(X, y, max_iter=step, **options)
        assert_same_bits(fastgd.fit(X, y, resume=begun, max_iter=10_000), unbroken)


def test_sparse_powers_under_l1():
    random = np.random.default_rng(0)
    year = random.integers(1990, 2025, 1000).astype(float)
    X, y = year[:, None] ** [1, 2, 3], np.sin(year / 5) + random.normal(0, 0.1, 1000)
    sparse, dense = (fastgd.fit(cells, y, l1=1e-5) for cells in (sp.csr_array(X), X))
    assert sparse.converged
    assert sparse.r2 == pytest.approx(0.86, abs=0.005)
    assert sparse.cost == pytest.approx(dense.cost, rel=1e-7)


def shares():
    random = np.random.default_rng(0)
    X = random.dirichlet([2, 3, 4], 2000)
    return X, X @ [1, 2, 3] + random.normal(size=2000)


@pytest.mark.parametrize("container", [*CONTAINERS.values(), pd.DataFrame])
def test_float32_shares_are_dependent_as_float64_ones_are(container):
    X, y = shares()
    result = fastgd.fit(container(X.astype(np.float32)), y)
    assert result.converged
    assert_close(weights_of(result), least_squares(X, y), 1e-5)
    assert_allclose(result.coef, [-1.14, 0.16, 0.98], atol=0.005)
    assert result.predict([[0.333, 0.333, 0.333]]) == pytest.approx(1.99, abs=0.005)


@pytest.mark.parametrize("options", [{"loss": "huber"}, {"l2": 1e-18}, {"l1": 1e-12}])
def test_float32_rounding_is_fitted_under_no_cost(options):
    X, y = shares()
    result = fastgd.fit(X.astype(np.float32), y, **options)
    assert result.converged
    assert result.predict([[0.333, 0.333, 0.333]]) == pytest.approx(1.99, abs=0.02)


def test_float32_cells_that_are_exact_keep_their_last_bit():
    random = np.random.default_rng(0)
    count, extra = random.integers(2**23, 2**24 - 1, 500), random.integers(2, size=500)
    X = np.column_stack([count, count + extra]).astype(np.float32)
    assert_close(fastgd.fit(X, 3.0 * extra).coef, np.array([-3, 3]), 1e-7)


@pytest.mark.parametrize("degree", [11, 13])
def test_float32_directions_that_explain_y_are_kept(degree):
    random = np.random.default_rng(0)
    x = random.uniform(size=20_000)
    X = (x[:, None] ** np.arange(1, degree + 1)).astype(np.float32)
    y = np.sin(20 * x) + random.normal(0, 0.1, len(x))
    best = cost_of(least_squares(X, y), X, y)
    assert fastgd.fit(X, y).cost == pytest.approx(best, rel=COST_NOISE)


@pytest.mark.parametrize("l2", [0, 1e-10])
def test_a_start_whose_cost_is_astronomical(l2):
    x = np.linspace(20, 80, 100)
    X, y = x[:, None] ** np.arange(1, 21), np.random.default_rng(0).normal(np.sin(x / 10), 0.1)
    result = fastgd.fit(X, y, l2=l2, init=np.ones(21))
    assert result.converged
    assert result.cost == pytest.approx(fastgd.fit(X, y, l2=l2).cost, rel=COST_NOISE)


@on_each_container
def test_timestamps_a_hundred_last_bits_apart_without_an_intercept(container):
    random = np.random.default_rng(18)
    start = 1.7e12 * (1 + random.uniform(0, 0.02, 1000))
    X = np.column_stack([start, start + random.exponential(0.03, 1000)])
    duration = X[:, 1] - start
    y = duration / 0.03 + 0.1 * random.normal(size=1000)
    weight = random.lognormal(0, 2, 1000)
    apart = np.column_stack([start / 1e12, duration])
    expected = least_squares(apart, y, weight, fit_intercept=False)[2]
    result = fastgd.fit(container(X), y, fit_intercept=False, sample_weight=weight)
    assert result.converged
    assert result.coef[1] == pytest.approx(expected, rel=0.01)


@on_each_container
@pytest.mark.parametrize("offset", [1, 1e3, 1e6])
def test_a_sum_of_offset_columns_is_dependent_without_an_intercept(offset, container):
    random = np.random.default_rng(0)
    parts = random.standard_normal((500, 6)) + offset
    y = parts @ np.arange(6.0) + random.standard_normal(500)
    coef = least_squares(parts, y, fit_intercept=False)[1:]
    shortest = np.append(coef, 0) - coef.sum() / 7 * np.append(np.ones(6), -1)
    X = np.column_stack([parts, parts.sum(axis=1)])
    assert_close(fastgd.fit(container(X), y, fit_intercept=False).coef, shortest, 1e-6)
