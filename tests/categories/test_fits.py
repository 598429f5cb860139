"""A table with categories gets the fit of its one-hot twin, by every method."""

import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse
import statsmodels.api as sm
from scipy.sparse.linalg import lsqr

import fastgd
from fastgd._objective import by_levels, hessian
from tests.categories.one_hot import assert_same_fit, least_squares, one_hot, table, twin

SMALL, THREADED = table(levels=(3, 9)), table(30_011, (2, 40, 9), numbers=11)
STEPS = {"max_iter": 40, "tol": 0, "learning_rate": 2e-3}
OPTIONS = [
    {},
    {"fit_intercept": False},
    {"l2": 0.1},
    {"l1": 0.02, "l2": 0.01},
    {"loss": "huber"},
    {"loss": "huber", "huber_delta": 0.5, "l1": 0.01, "l2": 0.01},
    {"engine": "gram"},
    *(STEPS | {"engine": engine} for engine in ("fused", "gram", "spectral")),
    STEPS | {"engine": "fused", "optimizer": "nesterov", "standardize": True, "l1": 0.01},
    STEPS | {"optimizer": "adam", "loss": "huber", "huber_delta": 1.0, "fit_intercept": False},
    STEPS | {"batch_size": 1, "learning_rate": 1e-4},
    STEPS | {"batch_size": 7, "l2": 0.1, "average": 10, "learning_rate": 1e-3},
    STEPS | {"batch_size": 16, "optimizer": "momentum", "standardize": True},
    {"optimizer": "gd", "max_iter": 30, "tol": 0},
]


def weights_for(y):
    return np.random.default_rng(1).integers(0, 4, len(y)) / 3


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("problem", ["small", "small, weighted", "threaded, weighted"])
def test_every_method(problem, options):
    X, y = SMALL if "small" in problem else THREADED
    options = options | {"sample_weight": weights_for(y) if "weighted" in problem else None}
    result, expected = fastgd.fit(X, y, **options), fastgd.fit(twin(X, options), y, **options)
    is_iterative = options.get("loss") == "huber" or "l1" in options
    assert_same_fit(result, expected, 1e-7 if is_iterative else 1e-9)


@pytest.mark.parametrize("problem", [SMALL, THREADED])
@pytest.mark.parametrize(
    "options",
    [
        {"l2": [0.01, 1.0]},
        STEPS | {"learning_rate": [1e-4, 2e-4, 5e-4, 1e-3, 2e-3], "engine": "fused"},
        STEPS | {"optimizer": "momentum", "momentum": [0, 0.3, 0.6, 0.9], "batch_size": 8},
        STEPS | {"l2": [0, 0.1, 0.2, 0.3], "standardize": True, "engine": "fused"},
    ],
    ids=str,
)
def test_sweeps(problem, options):
    X, y = problem
    dense = twin(X, options)
    runs = fastgd.sweep(X, y, validation=(X[:50], y[:50]), **options)
    expected = fastgd.sweep(dense, y, validation=(dense[:50], y[:50]), **options)
    np.testing.assert_allclose(runs.coef, expected.coef, atol=1e-9)
    np.testing.assert_allclose(runs.validation_cost[:, -1], expected.validation_cost[:, -1])
    np.testing.assert_allclose(runs[1].predict(X), expected[1].predict(dense))


@pytest.mark.parametrize("problem", [SMALL, THREADED, table(5000, (4, 900))])
@pytest.mark.parametrize("options", [{}, {"l2": 0.1}, STEPS | {"engine": "fused"}], ids=str)
def test_several_targets(problem, options):
    X, y = problem
    Y = np.column_stack([y, y**2, -y, np.cos(y), y[::-1]])
    results = fastgd.fit(X, Y, **options)
    for result, target in zip(results, Y.T, strict=True):
        alone = fastgd.fit(X, target, **options)
        assert_same_fit(result, alone)
        assert result._provenance == alone._provenance
    dense = twin(X, options).to_numpy()
    np.testing.assert_allclose(results.predict(X), dense @ results.coef.T + results.intercept)
    assert results.score(X, Y) == pytest.approx(results.r2.mean())


@pytest.mark.parametrize("problem", [SMALL, table(4000, (4, 1200))])
@pytest.mark.parametrize("options", [{}, {"l2": 0.1}, STEPS | {"max_iter": 3}], ids=str)
def test_dask_chunks_that_lack_levels(problem, options):
    X, y = problem
    frame = X.assign(y=y, weight=1 + weights_for(y)).sort_values("c1", ignore_index=True)
    lazy = dd.from_pandas(frame, 3)
    fits = [fastgd.fit(f[list(X)], f.y, sample_weight=f.weight, **options) for f in (lazy, frame)]
    assert_same_fit(*fits)


def test_row_major_numbers_are_read_in_place():
    X, y = table(40_000, (6,), numbers=11)
    cells = np.column_stack([X.drop(columns="c0"), X.c0.cat.codes]).copy()
    expected = fastgd.fit(one_hot(X[[*X.drop(columns="c0"), "c0"]]), y)
    fastgd.fit(cells, y, categories=[-1])
    tracemalloc.start()
    result = fastgd.fit(cells, y, categories=[-1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(result.coef, expected.coef, atol=1e-10)
    assert peak < cells.nbytes / 2


@pytest.mark.parametrize("n", [61, 50_001])
@pytest.mark.parametrize(("levels", "numbers"), [((2, 5, 3), 2), ((4, 3), 0), ((12, 9), 0)])
@pytest.mark.parametrize(
    "options", [{}, {"l1": 0.05, "l2": 0.01}, STEPS | {"batch_size": 5}], ids=str
)
def test_only_few_levels_or_no_numbers(n, levels, numbers, options):
    X, y = table(n, levels, numbers)
    assert_same_fit(fastgd.fit(X, y, **options), fastgd.fit(twin(X, options), y, **options), 1e-7)


def test_curvature():
    X, _ = SMALL
    found, expected = fastgd.curvature(X, l2=0.1), fastgd.curvature(one_hot(X, True), l2=0.1)
    np.testing.assert_allclose(found.eigenvalues, expected.eigenvalues)


def test_threads_change_no_bit():
    X, y = table(60_000, (3, 20, 800), numbers=9)
    one, two = (fastgd.fit(X, y, sample_weight=1 + y**2, n_threads=count) for count in (1, 2))
    np.testing.assert_array_equal(one.coef, two.coef)


# A category of many levels, which is eliminated


@pytest.fixture
def eliminations(monkeypatch):
    found = []

    def spy(*arguments):
        found.append(by_levels.invert_by_levels(*arguments))
        return found[-1]

    monkeypatch.setattr(hessian, "invert_by_levels", spy)
    return found


MANY = table(4000, (5, 700, 12, 9), numbers=3)
ZIP = MANY[0].c1.cat.codes.to_numpy()
VARIANTS = {
    "plain": lambda X: X,
    "alone": lambda X: X[["c1"]],
    "offsets and units": lambda X: X.assign(x0=X.x0 + 1e4, x1=X.x1 * 1e-3),
    "nested": lambda X: X.assign(state=pd.Categorical(ZIP // 100)),
    "constant within levels": lambda X: X.assign(population=1e3 + 37.0 * (ZIP % 11)),
    "only such a column": lambda X: X[["c1"]].assign(population=np.sqrt(ZIP + 1.0)),
    "constant": lambda X: X.assign(one=0.1),
    "a copy": lambda X: X.assign(copy=2 * X.x0),
    "a square": lambda X: X.assign(near=X.x0 + 1e-4 * X.x0**2),
    "float32": lambda X: X.astype({"x0": "float32"}),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("weights", ["none", "uneven", "none for the baseline", "none for others"])
def test_elimination_finds_the_least_squares_fit_of_minimum_norm(variant, weights, eliminations):
    X, y = VARIANTS[variant](MANY[0]), MANY[1]
    weight = {
        "none": None,
        "uneven": np.random.default_rng(2).lognormal(size=len(y)),
        "none for the baseline": 1.0 * (ZIP != 0),
        "none for others": 1.0 * (ZIP % 50 != 7),
    }[weights]
    result = fastgd.fit(X, y, sample_weight=weight)
    intercept, coef = least_squares(X, y, weight)
    assert len(eliminations) == 1 and eliminations[0] is not None
    assert result.converged and result.n_iter <= 3
    np.testing.assert_allclose(result.coef, coef, rtol=1e-7, atol=1e-7)
    assert result.intercept == pytest.approx(intercept, rel=1e-7, abs=1e-7)


@pytest.mark.parametrize("variant", ["plain", "nested", "alone"])
@pytest.mark.parametrize(
    "options",
    [
        {"fit_intercept": False},
        {"l2": 1e-3},
        {"l2": 1e-3, "fit_intercept": False, "loss": "mse"},
        {"l2": 1e-20},
        {"l2": 1e-4, "loss": "huber", "huber_delta": 0.1},
        {"l2": 1e-4, "loss": "huber"},
    ],
    ids=str,
)
def test_elimination_under_other_options(variant, options, eliminations):
    X, y = VARIANTS[variant](MANY[0]), MANY[1]
    result, dense = fastgd.fit(X, y, **options), twin(X, options)
    assert eliminations and None not in eliminations
    if options.get("l2") == 1e-20:  # the limit of a ridge is the fit of minimum norm
        options = {}
    if "huber_delta" in result.options:
        options = options | {"huber_delta": result.huber_delta}
    assert_same_fit(result, fastgd.fit(dense, y, **options), 1e-6)


@pytest.mark.parametrize("variant", ["plain", "nested"])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}], ids=str)
def test_columns_too_close_for_cross_tabs_keep_their_digits(variant, options, eliminations):
    X, year = VARIANTS[variant](MANY[0]), 1990.0 + np.random.default_rng(3).integers(35, size=4000)
    y = MANY[1] + np.sin(year / 5)
    raw, tame = (X.assign(**{f"t{k}": t**k for k in range(1, 5)}) for t in (year, year - 2007))
    result = fastgd.fit(raw, y, **options)
    assert eliminations[0] is not None and result.converged
    intercept, coef = least_squares(tame, y)
    np.testing.assert_allclose(result.predict(raw), one_hot(tame) @ coef + intercept, atol=1e-5)


def test_shares_in_float32_are_still_dependent(eliminations):
    X, y = MANY
    shares = np.random.default_rng(4).dirichlet([2, 3, 4], len(y))
    X = X.assign(**dict(zip("pqr", shares.T, strict=True)))
    result = fastgd.fit(X.astype(dict.fromkeys("pqr", "float32")), y)
    assert eliminations == [None]
    np.testing.assert_allclose(result.coef, least_squares(X, y)[1], atol=1e-5)


@pytest.mark.parametrize(("n", "levels"), [(3000, (500, 450)), (1500, (25,) * 28), (40, (30, 25))])
def test_dependent_categories_get_the_minimum_norm_where_steps_alone_would_be_quicker(n, levels):
    X, y = table(n, levels)
    X["coarse"] = pd.Categorical(X.c0.cat.codes // 10)
    np.testing.assert_allclose(fastgd.fit(X, y).coef, least_squares(X, y)[1], atol=1e-7)


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize(
    ("variant", "fit_intercept"),
    [(name, True) for name in ("plain", "alone", "nested", "constant", "a copy", "a square")]
    + [("plain", False)],
)
def test_standard_errors_by_elimination(variant, fit_intercept, robust, eliminations):
    X, y = VARIANTS[variant](MANY[0]), MANY[1]
    weight = np.random.default_rng(2).lognormal(size=len(y))
    result = fastgd.fit(X, y, sample_weight=weight, fit_intercept=fit_intercept)
    found = result.inference(X, y, weight, robust=robust)
    assert len(eliminations) == 2 and None not in eliminations

    dense = one_hot(X, fit_intercept=fit_intercept)
    cells = dense.to_numpy(float)
    design = np.column_stack([np.ones(len(y)), cells]) if fit_intercept else cells
    lengths = np.linalg.norm(design, axis=0)
    _, singular, right = np.linalg.svd(design / lengths, full_matrices=False)
    null = right[singular < 1e-11]
    is_unique = (null**2).sum(axis=0) < 1e-12
    assert result.rank == len(right) - len(null) - fit_intercept
    np.testing.assert_array_equal(found.stderr.notna(), is_unique)

    dependent = scipy.linalg.qr(null, pivoting=True)[2][: len(null)] if len(null) else []
    kept = np.delete(np.arange(len(right)), dependent)
    model = sm.WLS(y, (design / lengths)[:, kept], weight)
    expected = model.fit(cov_type="HC1" if robust else "nonrobust").bse / lengths[kept]
    stderr = found.stderr.to_numpy()[kept]
    np.testing.assert_allclose(stderr[is_unique[kept]], expected[is_unique[kept]], rtol=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_the_rounding_of_long_sums_ties_no_column_to_a_dependence(seed):
    random, n = np.random.default_rng(seed), 100_000
    year = np.sort(random.integers(8, size=n))
    X = pd.DataFrame({"year": pd.Categorical(year), "rate": random.normal(size=8)[year]})
    X["trend"], y = np.arange(n) * 1.0, random.normal(size=n)
    expected = sm.OLS(y, sm.add_constant(one_hot(X[["year", "trend"]]))).fit().bse["trend"]
    assert fastgd.fit(X, y).inference(X, y).stderr["trend"] == pytest.approx(expected)


@pytest.mark.parametrize("offset", [0, 1e5, 1e7])
@pytest.mark.parametrize("seed", range(3))
def test_nor_does_an_offset_in_wide_data(seed, offset):
    X, y = table(60, (40,), numbers=1, seed=seed)
    expected = sm.OLS(y, sm.add_constant(one_hot(X))).fit().bse["x0"]
    X = X.assign(x0=X.x0 + offset, again=X.c0)
    stderr = fastgd.fit(X, y).inference(X, y).stderr.dropna()
    assert list(stderr.index) == ["intercept", "x0"]  # the two categories have one baseline
    assert stderr["x0"] == pytest.approx(expected, rel=1e-6)


def test_thousands_of_nested_levels_have_a_rank():
    shop = np.arange(50_000) % 5000
    X = pd.DataFrame({"shop": pd.Categorical(shop), "town": pd.Categorical(shop % 600)})
    assert fastgd.fit(X, np.sin(np.arange(len(X)))).rank == 4999


def test_an_eliminated_fit_resumes_with_the_same_bits():
    X, y = MANY
    options = {"loss": "huber", "huber_delta": 0.1, "l2": 1e-4, "tol": 0}
    resumed = fastgd.fit(X, y, resume=fastgd.fit(X, y, max_iter=40, **options), max_iter=45)
    np.testing.assert_array_equal(resumed.coef, fastgd.fit(X, y, max_iter=45, **options).coef)


def test_two_huge_categories_take_memory_in_proportion_to_their_levels():
    random, n, levels = np.random.default_rng(0), 420_000, 70_000
    a, b = (random.permutation(np.arange(n) % levels) for _ in "ab")
    X = pd.DataFrame({"a": pd.Categorical(a), "b": pd.Categorical(b), "x": random.normal(size=n)})
    y = np.sin(a) + np.cos(b) + 2 * X.x.to_numpy() + random.normal(size=n)
    fastgd.fit(X, y, max_iter=1, tol=0)
    tracemalloc.start()
    result = fastgd.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.converged and peak < 1000 * levels

    dummies = (scipy.sparse.csr_matrix((np.ones(n), (np.arange(n), codes))) for codes in (a, b))
    design = scipy.sparse.hstack([*dummies, X[["x"]].to_numpy() / 100], format="csr")
    fitted = design @ lsqr(design, y, atol=1e-13, btol=1e-13)[0]
    np.testing.assert_allclose(result.predict(X), fitted, atol=1e-7)
