"""The same textbook steps, by every means. fastgd is timed through `fit`, checks and all."""

import functools

import numpy as np
import pytest

import fastgd
from benchmarks import problems
from benchmarks.problems import weights_of
from benchmarks.rivals import jax_loop, memory, numpy_loop, python_loops, torch_loop


def ours(X, y, rate, steps, engine="fused"):
    options = {"learning_rate": rate, "max_iter": steps, "tol": 0, "engine": engine}
    return lambda: weights_of(fastgd.fit(X, y, **options))


CONTESTANTS = {
    "fastgd fused": ours,
    "fastgd gram": functools.partial(ours, engine="gram"),
    "fastgd spectral": functools.partial(ours, engine="spectral"),
    "fastgd auto": functools.partial(ours, engine="auto"),
    "Python loops": python_loops.interpreted,
    "NumPy": numpy_loop.lean,
    "Numba loops": python_loops.compiled,
    "JAX": jax_loop.jitted,
    "PyTorch": torch_loop.by_hand,
}


def closed_form(X, y, rate, steps):
    """Descent from zeros by NumPy's eigendecomposition."""
    A = np.column_stack([np.ones(len(X)), X])
    values, vectors = np.linalg.eigh(A.T @ A / len(X))
    values = np.maximum(values, 1e-30)
    return (
        vectors
        @ (-np.expm1(steps * np.log1p(-rate * values)) / values * (y @ A @ vectors))
        / len(X)
    )


def job_prospects():
    X, y = fastgd.datasets.job_prospects()
    return X.to_numpy(copy=True), y.to_numpy(copy=True)


@pytest.mark.parametrize("name", CONTESTANTS)
def test_job_prospects(timed, check, name):
    X, y = job_prospects()
    steps = 2_500_000 if "fastgd" in name else 1000 if name == "Python loops" else 50_000
    run = CONTESTANTS[name](X, y, 1e-4, steps)
    check(
        timed(run, "job prospects", "500 × 2", name, steps, 3), closed_form(X, y, 1e-4, steps), 1e-8
    )


@pytest.mark.parametrize("name", ["fastgd fused", "NumPy", "Numba loops", "JAX"])
@pytest.mark.parametrize(("n", "d"), [(100, 1), (250, 8), (200, 10), (40, 50), (2000, 10)])
def test_small(timed, check, n, d, name):
    X, y = problems.dense(n, d)
    found = timed(CONTESTANTS[name](X, y, 1e-4, 20_000), "small", f"{n:,} × {d}", name, 20_000)
    check(found, closed_form(X, y, 1e-4, 20_000), 1e-9)


LARGE = [(d, order, "float64") for d in (2, 16, 100, 4000) for order in "CF"]
LARGE += [(7, "C", "float32"), (30, "F", "float32"), (500, "C", "float32"), (1000, "F", "float32")]
LARGE_STEPS = 40


@pytest.mark.parametrize("name", ["fastgd fused", "reading once", "NumPy", "JAX", "PyTorch"])
@pytest.mark.parametrize(("d", "order", "dtype"), LARGE)
def test_large(timed, check, d, order, dtype, name):
    n = 250_000_000 // np.dtype(dtype).itemsize // d
    X, y = problems.dense(n, d, "easy", order, dtype)
    case = f"{n:,} × {d:,}, {order}, {dtype}"
    if name == "reading once":
        total = timed(memory.read_once(X, y), "large", case, name)
        check(np.array(total), X.sum(dtype=float) + y.sum(dtype=float), 1e-9)
        return
    steps = LARGE_STEPS if "fastgd" in name else 4
    found = timed(CONTESTANTS[name](X, y, 0.01, steps), "large", case, name, steps)
    # Each side is checked against the other. Rivals add float32 up in float32.
    other = numpy_loop.lean if "fastgd" in name else ours
    check(found, other(X, y, 0.01, steps)(), 1e-10 if dtype == "float64" else 1e-2)


@pytest.mark.parametrize("steps", [2_500_000, 10**12])
def test_any_number_of_steps(timed, check, steps):
    X, y = job_prospects()
    name = "fastgd, 10¹² steps" if steps == 10**12 else "2,500,000 steps"
    found = timed(ours(X, y, 1e-4, steps, "auto"), "step count", "500 × 2", name)
    check(found, closed_form(X, y, 1e-4, steps), 1e-8)


@pytest.mark.parametrize("name", ["fastgd sweep", "100 fits"])
@pytest.mark.parametrize("shape", [None, (100_000, 30)])
def test_sweep(timed, check, shape, name):
    X, y = problems.dense(*shape) if shape else job_prospects()
    rates, options = np.geomspace(1e-6, 1e-4, 100), {"max_iter": 2_500_000, "tol": 0}

    def run():
        if name == "fastgd sweep":
            return fastgd.sweep(X, y, rates, **options).results
        return [fastgd.fit(X, y, learning_rate=rate, **options) for rate in rates]

    results = timed(run, "sweep", "{:,} × {}".format(*X.shape), name)
    check(weights_of(results[0]), closed_form(X, y, 1e-6, 2_500_000), 1e-8)


GRID = [(300, 5, 100), (300, 5, 10**5), (20_000, 20, 5), (20_000, 20, 3000), (5000, 400, 20)]
GRID += [(5000, 400, 2000), (100, 2000, 100), (100, 2000, 10_000)]


@pytest.mark.parametrize("engine", ["auto", "fused", "gram", "spectral"])
@pytest.mark.parametrize(("n", "d", "steps"), GRID)
def test_choice_of_engine(timed, check, n, d, steps, engine):
    X, y = problems.dense(n, d)
    name = "fastgd auto" if engine == "auto" else engine
    found = timed(
        ours(X, y, 1e-3, steps, engine), "engines", f"{n:,} × {d:,}, {steps:,} steps", name
    )
    check(found, ours(X, y, 1e-3, steps, "spectral" if engine == "fused" else "fused")(), 1e-9)


@pytest.mark.parametrize("name", ["fastgd with a bar", "without"])
def test_progress_bar(timed, name):
    X, y = job_prospects()
    options = {"learning_rate": 1e-4, "max_iter": 2.5e6, "tol": 0, "engine": "fused"}
    result = timed(
        lambda: fastgd.fit(X, y, progress=name != "without", **options),
        "progress",
        "500 × 2",
        name,
        rounds=5,
    )
    assert result.cost == pytest.approx(8.10361378973055)
