"""The pass that runs share, on each layout and at each short length, against the reference."""

import numpy as np
import pytest
import scipy.sparse

import fastgd
from tests import reference
from tests.reference import assert_close, path_of, regression

RATES = np.linspace(0.002, 0.02, 9)  # more than one vector of them


def assert_follows_the_reference(given, X, y, **options):
    runs = fastgd.sweep(given, y, RATES, max_iter=3, tol=0, **options)
    for rate, run in zip(RATES, runs, strict=True):
        rows = np.arange(len(X))
        size = options.get("batch_size", len(X))
        path, costs = reference.descend(
            X, y, rate, 3, batches=lambda k, b=size, r=rows: r[k * b % len(r) :][:b]
        )
        assert_close(path_of(run), path, 1e-12)
        assert_close(run.history.cost, costs, 1e-12)


@pytest.mark.parametrize("engine", ["fused", "gram"])
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("n", "d"), [(2, 1), (7, 3), (8, 7), (9, 8), (17, 30), (70, 6), (70, 15)])
def test_full_batches(engine, container, n, d):
    X, y = regression(n, d)
    assert_follows_the_reference(container(X), X, y, engine=engine)


@pytest.mark.parametrize("size", [1, 3, 8, 11])
@pytest.mark.parametrize("d", [3, 8, 9])
def test_mini_batches(size, d):
    X, y = regression(60, d)
    assert_follows_the_reference(X, X, y, batch_size=size, sampling="cyclic")
