"""Untuned fits of frames with categories."""

import functools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.sparse.linalg import lsqr

import fastgd
from benchmarks.rivals import cross_tabs
from benchmarks.sections import ACCURACY

SHAPES = [
    (1_000_000, 10, (10, 200, 5000)),
    (1_000_000, 3, (4, 12)),
    (200_000, 100, (2000,)),
    (20_000, 10, (5, 300)),
]
HUGE = 1_000_000, 10, (100_000, 100_000)


@functools.lru_cache(maxsize=1)
def problem(n, numbers, counts):
    """The frame, y, and the one-hot matrix."""
    random = np.random.default_rng(0)
    columns = {f"x{j}": random.standard_normal(n) + j % 3 for j in range(numbers)}
    design = [np.column_stack(list(columns.values()))]
    y = design[0] @ random.standard_normal(numbers)
    for k, count in enumerate(counts):
        codes = random.permutation(np.arange(n) % count)
        columns[f"c{k}"] = pd.Categorical.from_codes(codes, [f"level {i}" for i in range(count)])
        design.append(scipy.sparse.csr_matrix((np.ones(n), codes, np.arange(n + 1))))
        y += random.standard_normal(count)[codes]
    return pd.DataFrame(columns), y + random.standard_normal(n), scipy.sparse.hstack(design, "csr")


def by_lsqr(design, y, numbers, tol):
    """The slopes, from columns of one length."""
    lengths = scipy.sparse.linalg.norm(design, axis=0)
    weights = lsqr(design @ scipy.sparse.diags(1 / lengths), y, atol=tol, btol=tol)[0]
    return (weights / lengths)[:numbers]


@functools.cache
def slopes(n, numbers, counts):
    _, y, design = problem(n, numbers, counts)
    return by_lsqr(design, y, numbers, 1e-14)


@pytest.mark.parametrize(
    ("n", "numbers", "counts", "name"),
    [(*shape, name) for shape in SHAPES for name in ("fastgd", "NumPy")]
    + [(*HUGE, name) for name in ("fastgd", "lsqr")],
)
def test_untuned(timed, check, benchmark, n, numbers, counts, name):
    frame, y, design = problem(n, numbers, counts)
    ready = cross_tabs.ready(frame, y)
    run = {
        "fastgd": lambda: fastgd.fit(frame, y).coef,
        "NumPy": lambda: cross_tabs.solve(*ready),
        "lsqr": lambda: by_lsqr(design, y, numbers, 1e-10),
    }[name]
    levels = " + ".join(f"{count:,}" for count in counts)
    size = frame.memory_usage().sum() / 1e6
    found = timed(run, "categories", f"{n:,} × {numbers}, {levels} levels, {size:.0f} MB", name)
    tracemalloc.start()
    run()
    benchmark.extra_info["memory"] = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    check(found[:numbers], slopes(n, numbers, counts), ACCURACY)
