"""Full-batch descent: the fused kernel against each rival, and the shortcuts."""

import llvmlite.binding
import numpy as np
import pytest

import fastgd
from benchmarks import problems
from benchmarks.descents import CONTESTANTS, closed_form, expected_of, job_prospects_steps, ours
from benchmarks.problems import job_prospects, weights_of
from benchmarks.results import LIMIT
from benchmarks.rivals import memory, numpy_loop
from benchmarks.worker import worker
from fastgd._kernels.simd import LANES

HAS_AVX2 = all(map(llvmlite.binding.get_host_cpu_features().get, ["avx2", "fma"]))


@pytest.mark.parametrize("name", CONTESTANTS)
def test_job_prospects(timed, check, name):
    X, y = job_prospects()
    steps = job_prospects_steps(name)
    run = CONTESTANTS[name](X, y, 1e-4, steps)
    check(
        timed(run, "job prospects", "500 × 2", name, steps, 3), closed_form(X, y, 1e-4, steps), 1e-8
    )


def lanes():
    return LANES


def fit_job_prospects(steps):
    return ours(*job_prospects(), 1e-4, steps)()


@pytest.mark.skipif(not HAS_AVX2, reason="needs a processor with AVX2 and FMA")
@pytest.mark.parametrize("name", ["fastgd fused", "NumPy"])
def test_four_lanes(timed, check, name):
    X, y = job_prospects()
    steps = job_prospects_steps(name)
    cell = "four lanes", "500 × 2", name, steps, 3
    if name == "NumPy":
        found = timed(numpy_loop.lean(X, y, 1e-4, steps), *cell)
    else:
        # Numba chooses its processor at import. The worker outlasts the rounds, so they time `fit`.
        with worker(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx2,+fma") as call:
            assert call(lanes) == 4
            found = timed(lambda: call(fit_job_prospects, steps), *cell)
    check(found, closed_form(X, y, 1e-4, steps), 1e-8)


@pytest.mark.parametrize("name", ["fastgd fused", "NumPy"])
def test_weather(timed, check, name):
    X, y = problems.as_arrays(*fastgd.datasets.temperatures())
    options = {"learning_rate": 1e-4, "max_iter": 1000, "init": [1, 1], "step_tol": 1e-4}

    def run():
        if name == "NumPy":
            return numpy_loop.until_still(X, y, **options)
        result = fastgd.fit(X, y, loss="mse", tol=0, engine="fused", **options)
        return result, result.n_iter

    answer, steps = timed(run, "weather", "499 × 1", name)
    assert steps == 58
    found = answer if name == "NumPy" else weights_of(answer)
    check(found, np.array([1.0140900948, 1.30014281104]), 1e-10)


@pytest.mark.parametrize("name", ["fastgd fused", "NumPy", "Numba loops", "JAX"])
@pytest.mark.parametrize(("n", "d"), [(100, 1), (250, 8), (200, 10), (40, 50), (2000, 10)])
def test_small(timed, check, n, d, name):
    X, y = problems.dense(n, d)
    found = timed(CONTESTANTS[name](X, y, 1e-4, 20_000), "small", f"{n:,} × {d}", name, 20_000)
    check(found, closed_form(X, y, 1e-4, 20_000), 1e-9)


def time_steps(timed, check, table, case, name, X, y, steps):
    rate = problems.gentle_rate(X)
    found = timed(CONTESTANTS[name](X, y, rate, steps), table, case, name, steps)
    tolerance = 1e-10 if X.dtype == float else 1e-2  # rivals add float32 up in float32
    check(found, expected_of(name, X, y, rate, steps), tolerance)


MEDIUM = [(1000, 300), (5000, 100), (20_000, 50), (50_000, 50), (300, 8000)]


@pytest.mark.parametrize("name", ["fastgd fused", "NumPy", "JAX", "PyTorch"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("n", "d"), MEDIUM)
def test_medium(timed, check, n, d, order, name):
    X, y = problems.dense(n, d, "easy", order)
    steps = 300 if "fastgd" in name else 100
    time_steps(timed, check, "medium", problems.label(X), name, X, y, steps)


def filling_250_mb(d, order, dtype="float64"):
    return 250_000_000 // np.dtype(dtype).itemsize // d, d, order, dtype


LARGE = [filling_250_mb(d, order) for d in (2, 16, 100, 4000) for order in "CF"]
LARGE += [(20_011, 1500, "F", "float64"), (500, 60_000, "C", "float64")]
LARGE += [(500, 60_000, "F", "float64"), (430, 70_000, "F", "float64")]
LARGE += [
    filling_250_mb(*each, "float32") for each in [(7, "C"), (30, "F"), (500, "C"), (1000, "F")]
]
LARGE_STEPS = 40


@pytest.mark.parametrize("name", ["fastgd fused", LIMIT, "NumPy", "JAX", "PyTorch"])
@pytest.mark.parametrize(("n", "d", "order", "dtype"), LARGE)
def test_large(timed, check, n, d, order, dtype, name):
    X, y = problems.dense(n, d, "easy", order, dtype)
    case = f"{n:,} × {d:,}, {order}, {dtype}"
    if name == LIMIT:
        # In rounds as long as fastgd's: the best of many short ones would be the machine's luck.
        read = memory.read_once(X, y)
        *_, total = timed(
            lambda: [read() for _ in range(LARGE_STEPS)], "large", case, name, LARGE_STEPS
        )
        check(np.array(total), X.sum(dtype=float) + y.sum(dtype=float), 1e-9)
    else:
        time_steps(timed, check, "large", case, name, X, y, LARGE_STEPS if "fastgd" in name else 4)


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
