"""Sparse matrices, memory maps and Dask."""

import functools
import tracemalloc

import dask.array as da
import numpy as np
import pytest

import fastgd
from benchmarks import problems
from benchmarks.descents import expected_of, ours
from benchmarks.problems import weights_of
from benchmarks.rivals import numpy_loop
from benchmarks.rivals.solvers import ridge

SPARSE = [(500_000, 20_000, 20, "even"), (200_000, 200_000, 30, "skewed")]
ALPHA = 10.0


def label(n, d, per_row, columns):
    return f"{n:,} × {d:,}, {per_row} a row, {columns}"


@pytest.mark.parametrize("name", ["fastgd fused", "SciPy"])
@pytest.mark.parametrize("shape", SPARSE)
def test_sparse_step(timed, check, shape, name):
    X, y = problems.sparse(*shape)
    steps = 40 if name == "fastgd fused" else 5
    run = ours if name == "fastgd fused" else numpy_loop.in_place
    found = timed(run(X, y, 0.01, steps), "sparse step", label(*shape), name, steps)
    check(found, expected_of(name, X, y, 0.01, steps), 1e-10)


@functools.cache
def ridge_answer(shape):
    return ridge("sparse_cg", ALPHA, tol=1e-14)(*problems.sparse(*shape))


@pytest.mark.parametrize("name", ["fastgd", "lsqr", "sparse_cg"])
@pytest.mark.parametrize("shape", SPARSE)
def test_sparse_fit(timed, check, shape, name):
    X, y = problems.sparse(*shape)

    def run():
        if name == "fastgd":
            return weights_of(fastgd.fit(X, y, l2=ALPHA / len(y)))
        return ridge(name, ALPHA, tol=1e-10)(X, y)

    found = timed(run, "sparse fit", label(*shape), name if name == "fastgd" else f"Ridge {name}")
    check(found, ridge_answer(shape), 1e-8 if name == "fastgd" else 1e-4)


def lazy(X, y, rows):
    """Chunks already in memory, so that neither side is timed on making them."""
    return [
        da.from_array(each, chunks=(rows, *each.shape[1:]), name=False).persist() for each in (X, y)
    ]


@pytest.mark.parametrize("name", ["fastgd", "dask lstsq", "dask-glm newton", "dask-glm lbfgs"])
@pytest.mark.parametrize(("n", "d"), [(2_000_000, 10), (300_000, 100)])
def test_dask(timed, check, n, d, name):
    X, y = problems.dense(n, d)
    cells, target = lazy(X if name == "fastgd" else np.column_stack([np.ones(n), X]), y, n // 8)

    def run():
        if name == "fastgd":
            return weights_of(fastgd.fit(cells, target))
        if name == "dask lstsq":
            return da.linalg.lstsq(cells, target)[0].compute()
        glm = pytest.importorskip("dask_glm.algorithms", reason="needs the extra `rivals`")
        family = pytest.importorskip("dask_glm.families").Normal
        return getattr(glm, name.split()[1])(cells, target, family=family, tol=1e-8)

    found = timed(run, "dask", f"{n:,} × {d}, 8 chunks", name)
    check(found, problems.least_squares(n, d), 1e-10 if name == "fastgd" else 1e-4)


@pytest.mark.parametrize("kind", ["memory map", "Dask"])
@pytest.mark.parametrize("n", [300_000, 3_000_000])
def test_ten_times_the_rows(timed, check, benchmark, tmp_path, n, kind):
    X, y = problems.dense(n, 20)
    if kind == "Dask":
        cells, target = lazy(X, y, 150_000)
    else:
        np.save(tmp_path / "X.npy", X)
        cells, target = np.load(tmp_path / "X.npy", mmap_mode="r"), y
    result = timed(lambda: fastgd.fit(cells, target), "scaling", kind, f"{n:,} rows")
    tracemalloc.start()
    fastgd.fit(cells, target)
    benchmark.extra_info["memory"] = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    (tmp_path / "X.npy").unlink(missing_ok=True)
    check(weights_of(result), problems.least_squares(n, 20), 1e-10)
