"""That the work on X does not grow with the number of targets."""

import collections
import gc
import threading
import weakref

import dask.array as da
import numpy as np
import pytest
import scipy.sparse

import fastgd
from fastgd import _driver
from fastgd._data.dense import Dense
from fastgd._data.local import LocalPass
from fastgd._data.local_targets import LocalTargets
from fastgd._data.sparse import Sparse
from fastgd._objective import factoring, spectrum
from fastgd._result import Result
from tests.reference import assert_close, least_squares, weights_of
from tests.targets.several import several

COUNT = 12


@pytest.fixture
def calls(monkeypatch):
    """Counts of the costly calls."""
    counts = collections.Counter()

    def count(label, owner, name):
        original = getattr(owner, name)

        def counted(*arguments, **options):
            counts[label] += 1
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, counted)

    count("dense statistics", Dense, "shifted_sums")
    count("sparse statistics", Sparse, "compute_statistics")
    count("factors", factoring, "invert")
    count("SVDs", spectrum, "svd_above_noise")
    count("compressions", LocalTargets, "compute_compression")
    count("shared passes", LocalTargets, "own_sums")
    count("own passes", LocalPass, "run")
    count("single runs", _driver, "run")
    count("results", Result, "__init__")
    return counts


@pytest.mark.parametrize("options", [{}, {"l2": 0.1, "sample_weight": np.arange(10_000)}])
def test_large_easy_data_needs_no_pass_after_the_covariances(calls, options):
    X, Y = several(10_000, 30, COUNT)
    fits = fastgd.fit(X, Y, **options)
    assert calls == {"dense statistics": 1, "factors": 1}
    assert fits.converged
    assert_close(weights_of(fits[5]), least_squares(X, Y[:, 5], **options), 1e-12)
    assert calls["results"] == 1


@pytest.mark.parametrize("shape", [(200, 5), (20, 60)])
def test_small_and_wide_data_take_shared_passes(calls, shape):
    assert fastgd.fit(*several(*shape, COUNT)).converged
    assert calls["factors"] == 1
    assert calls["shared passes"] <= 2
    assert calls["own passes"] == calls["single runs"] == 0


def test_only_the_targets_that_need_it_get_a_solver(calls):
    X, Y = several(200, 5, COUNT)
    Y[:, 3] += 1e12
    assert fastgd.fit(X, Y).converged
    assert calls["factors"] == calls["single runs"] == 1


def test_sparse_data(calls):
    X, Y = several(200, 20, COUNT)
    assert fastgd.fit(scipy.sparse.csr_array(X * (X > 1.5)), Y).converged
    assert calls["sparse statistics"] == calls["factors"] == calls["shared passes"] == 1
    assert calls["single runs"] == 0


@pytest.mark.parametrize("options", [{"l1": 0.01}, {"loss": "huber"}])
def test_solvers_share_the_statistics_and_the_factor(calls, options):
    assert fastgd.fit(*several(200, 5, COUNT), **options).converged
    assert calls["dense statistics"] == 1
    assert calls["factors"] <= 1


@pytest.mark.parametrize("engine", ["fused", "gram", "spectral"])
def test_a_rate_runs_in_lanes(calls, engine):
    fastgd.fit(*several(70, 6, COUNT), learning_rate=0.01, max_iter=50, tol=0, engine=engine)
    assert calls["dense statistics"] == (2 if engine == "fused" else 1)
    assert calls["compressions"] == (engine != "fused")
    assert calls["SVDs"] == (engine == "spectral")
    assert calls["single runs"] == calls["results"] == 0


def test_runs_one_by_one_share_the_compression_and_the_modes(calls):
    assert fastgd.fit(*several(70, 6, 3), optimizer="gd", engine="spectral").converged
    assert calls["compressions"] == calls["SVDs"] == calls["factors"] == 1


@pytest.mark.parametrize(
    ("shape", "options", "most"),
    [
        ((10_000, 30), {}, 1),
        ((200, 5), {}, 2),
        ((200, 5), {"l1": 0.1}, 1),
        ((200, 5), {"learning_rate": 0.01, "max_iter": 1000, "tol": 0}, 1),
        ((200, 5), {"learning_rate": 0.01, "max_iter": 3, "tol": 0, "engine": "fused"}, 5),
    ],
)
def test_dask_chunks_are_read_for_all_targets(shape, options, most):
    X, Y = several(*shape, COUNT)
    Y[:, :6] -= fastgd.fit(X, Y).intercept[:6]  # these call for twice the precision
    reads, lock = [], threading.Lock()

    def read(chunk):
        with lock:
            reads.append(len(chunk))
        return chunk

    lazy = da.from_array(X, chunks=(len(X) // 4, -1)).map_blocks(read, meta=np.empty((0, 0)))
    fits = fastgd.fit(lazy, Y, **options)
    assert len(X) <= sum(reads) <= most * len(X)
    assert_close(fits.coef, fastgd.fit(X, Y, **options).coef)


@pytest.mark.parametrize("options", [{}, {"l1": 0.1}, {"optimizer": "gd"}])
def test_a_result_lets_go_of_the_data(options):
    X, Y = several(10_000, 30, 4)
    fastgd.fit(X, Y, **options)  # a compiler may keep its arguments for a while
    X, Y = X.copy(), Y.copy()
    watched = weakref.ref(X), weakref.ref(Y)
    gc.disable()
    try:
        fits = fastgd.fit(X, Y, **options)
        del X, Y
        assert [each() is None for each in watched] == [True, True]
    finally:
        gc.enable()
    assert fits[3].converged
