import os
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from distributed import Client, LocalCluster

import fastgd
from tests.reference import assert_close, assert_same_bits, path_of, regression, weights_of

X, y = regression(400, 5)
UNEVEN = (150, 0, 1, 49, *[20] * 10)
LAZY_X, LAZY_Y = da.from_array(X, chunks=(UNEVEN, 3)), da.from_array(y, chunks=70)
WEIGHT = np.append(np.zeros(151), np.linspace(1, 2, 249))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sample_weight": WEIGHT, "l2": 0.1},
        {"engine": "fused", "fit_intercept": False},
        {"l1": 0.2},
        {"loss": "huber"},
    ],
)
def test_untuned_answers_equal_those_in_memory(options):
    lazy, local = fastgd.fit(LAZY_X, LAZY_Y, **options), fastgd.fit(X, y, **options)
    assert_close(weights_of(lazy), weights_of(local), 1e-9)
    assert (lazy.n_rows, lazy.r2) == (400, pytest.approx(local.r2))


@pytest.mark.parametrize("engine", ["fused", "gram", "spectral"])
def test_iterates_equal_those_in_memory(engine):
    options = {"optimizer": "gd", "max_iter": 6, "tol": 0, "standardize": True}
    lazy = fastgd.fit(LAZY_X, y, engine=engine, validation=(LAZY_X, LAZY_Y), **options)
    local = fastgd.fit(X, y, validation=(X, y), **options)
    assert_close(path_of(lazy), path_of(local))
    assert_close(lazy.history.validation_cost, local.history.validation_cost)


def test_unknown_chunks_and_frames():
    kept = LAZY_X[:, 0] > 0
    expected = weights_of(fastgd.fit(X[X[:, 0] > 0], y[X[:, 0] > 0]))
    for target in LAZY_Y.rechunk((UNEVEN,))[kept], y[X[:, 0] > 0]:
        assert_close(weights_of(fastgd.fit(LAZY_X[kept], target)), expected)
    frame = dd.from_pandas(pd.DataFrame(X, columns=list("abcde")).assign(y=y), npartitions=7)
    frame = frame[frame.a > 0]
    result = fastgd.fit(frame[list("abcde")], frame.y)
    assert result.feature_names == tuple("abcde")
    assert_close(weights_of(result), expected)
    fitted = result.predict(frame[list("yedcba")])
    assert dask.is_dask_collection(fitted)
    assert_close(weights_of(fastgd.fit(frame[list("abcde")], frame.y.compute())), expected)
    with pytest.raises(ValueError, match="different indexes"):
        fastgd.fit(frame[list("abcde")], frame.y.compute()[::-1])
    assert_close(fitted.compute(), result.predict(X[X[:, 0] > 0]))


def test_sparse_chunks():
    lazy = da.from_array(X, chunks=(90, 5)).map_blocks(scipy.sparse.csr_matrix)
    assert_close(weights_of(fastgd.fit(lazy, y)), weights_of(fastgd.fit(X, y)))


def test_hard_data_keeps_its_digits_across_chunks():
    cells = np.column_stack([X, X[:, 0] + 1e-8 * y, X[:, 1]]) + [0, 0, 1e11, 0, 0, 0, 0]
    target = np.cos(np.arange(400))
    lazy = fastgd.fit(da.from_array(cells, chunks=(UNEVEN, 7)), target)
    assert_close(lazy.coef, fastgd.fit(cells, target).coef, 1e-7)


def test_millions_of_steps_read_each_chunk_once_and_predict_reads_none():
    reads = []

    def read(chunk):
        reads.append(len(chunk))
        return chunk

    table = da.from_array(np.column_stack([X, y]), chunks=(50, 6)).map_blocks(read, meta=X)
    result = fastgd.fit(table[:, :5], table[:, 5], learning_rate=1e-6, max_iter=2.5e6, tol=0)
    fitted = result.predict(table[:, :5])
    assert reads == [50] * 8
    assert_close(fitted.compute(), result.predict(X))


def test_errors():
    cells = X.copy()
    cells[333, 2] = np.nan
    with pytest.raises(ValueError, match=r"missing value \(NaN\) at row 333, column 2"):
        fastgd.fit(da.from_array(cells, chunks=(UNEVEN, 5)), LAZY_Y)
    with pytest.raises(ValueError, match="400 rows but y has 399"):
        fastgd.fit(LAZY_X, LAZY_Y[1:])
    with pytest.raises(ValueError, match="is empty"):
        fastgd.fit(LAZY_X[LAZY_X[:, 0] > 99], LAZY_X[LAZY_X[:, 0] > 99][:, 0])
    with pytest.raises(ValueError, match="Dask input cannot be combined with batch_size"):
        fastgd.fit(LAZY_X, LAZY_Y, optimizer="gd", batch_size=4)


def test_resume():
    options = {"learning_rate": 0.1, "optimizer": "momentum", "tol": 0}
    begun = fastgd.fit(LAZY_X, LAZY_Y, max_iter=10, **options)
    resumed = fastgd.fit(LAZY_X, LAZY_Y, resume=begun, max_iter=20)
    assert_same_bits(resumed, fastgd.fit(LAZY_X, LAZY_Y, max_iter=20, **options))
    with pytest.raises(ValueError, match="same data"):
        fastgd.fit(LAZY_X + 1, LAZY_Y, resume=begun, max_iter=20)


@pytest.mark.parametrize("engine", ["fused", "gram"])
def test_a_killed_worker_changes_no_bit(engine, tmp_path):
    marker, client_process = tmp_path / "killed", os.getpid()

    def die_once(chunk):
        assert os.getpid() != client_process, "a chunk was computed on the client"
        if len(chunk) == 49 and not marker.exists():
            marker.touch()
            os._exit(1)
        return chunk

    options = {"learning_rate": 0.1, "max_iter": 3, "tol": 0, "engine": engine}
    lazy = da.from_array(X, chunks=(UNEVEN, 5))
    expected = fastgd.fit(lazy, y, **options)
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster):
        assert_same_bits(fastgd.fit(lazy.map_blocks(die_once, meta=X), y, **options), expected)
    assert marker.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_DATA")
def test_a_memory_map_several_times_the_memory_cap(run_python):
    printed = run_python("""
        import re, resource
        import numpy as np
        import fastgd

        block = np.random.default_rng(0).standard_normal((10_000, 41))
        block[:, -1] = block[:, :-1].sum(axis=1) + 7
        with open("table.bin", "wb") as file:
            for _ in range(200):  # 656 MB
                block.tofile(file)
        table = np.memmap("table.bin", float, "r").reshape(-1, 41)
        fastgd.fit(table[:100_000, :-1], table[:100_000, -1])  # compile, and start the threads
        used = int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
        resource.setrlimit(resource.RLIMIT_DATA, (used + 10**8,) * 2)
        try:
            np.array(table)
        except MemoryError:
            result = fastgd.fit(table[:, :-1], table[:, -1])
            print(result.status, round(result.intercept, 9), set(result.coef.round(9).tolist()))
        __import__("os").remove("table.bin")
    """)
    assert printed == "converged 7.0 {1.0}"
