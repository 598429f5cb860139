"""NumPy 1.26 on Windows, whose default integer has 32 bits, simulated."""

import sys

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import fastgd
from fastgd._data import as_data
from fastgd._data.convert import Labels
from fastgd._data.sparse import Sparse

ROWS = 40_000_000  # of zeros that are never written, and so take no memory


def has_no_type(value):
    """Whether NumPy must choose one: this is a Python number, or a list of such."""
    if isinstance(value, list | tuple):
        return all(map(has_no_type, value))
    return value is int or type(value) in (int, range)


def narrowed(function):
    def call(*arguments, **options):
        result = function(*arguments, **options)
        is_default = all(map(has_no_type, [*arguments, *options.values()]))
        if is_default and result.dtype == np.int64 and np.all(abs(result) < 2**31):
            return result.astype(np.int32)
        return result

    return call


class WindowsNumPy:
    def __getattr__(self, name):
        found = getattr(np, name)
        makers = ["arange", "array", "asarray", "cumsum", "empty", "full", "ones", "prod", "zeros"]
        return narrowed(found) if name in makers else found


@pytest.fixture(autouse=True)
def windows(monkeypatch):
    """Kernels keep the real module, which Numba must recognise. It has no 32-bit default."""
    for name, module in list(sys.modules.items()):
        if name.startswith("fastgd.") and "._kernels" not in name and hasattr(module, "np"):
            monkeypatch.setattr(module, "np", WindowsNumPy())


def assert_blocks_cover_the_rows(data):
    edges = np.concatenate(data.segments)
    assert (edges.dtype, edges[0], edges[-1]) == (np.int64, 0, data.n)
    assert (np.diff(edges) >= 0).all()
    assert np.diff(edges).max() < data.n / 32


def test_the_simulation_overflows():
    assert (WindowsNumPy().arange(65) * ROWS).min() < 0
    assert WindowsNumPy().arange(65, dtype=np.int64).dtype == np.int64


@pytest.mark.parametrize("order", ["C", "F"])
def test_the_blocks_of_many_rows(order):
    assert_blocks_cover_the_rows(
        as_data(np.zeros((ROWS, 2), np.uint8, order), np.zeros(ROWS, bool))
    )


def test_the_blocks_of_many_stored_entries():
    rows = 1000
    starts = np.arange(rows + 1, dtype=np.int32) * (ROWS // rows)
    parts = np.zeros(ROWS, np.uint8), np.zeros(ROWS, np.int32), starts
    X = scipy.sparse.csr_array(parts, shape=(rows, 2))
    assert_blocks_cover_the_rows(Sparse(X, np.zeros(rows), None, Labels(), None))


@pytest.mark.parametrize("make", [np.asfortranarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"learning_rate": 1e-9, "max_iter": 2**40, "tol": 0, "engine": "spectral"},
        {"learning_rate": 0.1, "max_iter": 2**40, "batch_size": 10},
    ],
    ids=["untuned", "steps beyond 32 bits", "batches"],
)
def test_addresses_and_step_numbers(make, options):
    X = np.random.default_rng(0).standard_normal((100, 2))
    result = fastgd.fit(make(X), 1 + X @ [2, 3], **options)
    assert_allclose(result.coef, [2, 3])
    assert (np.diff(result.history.iteration) > 0).all()
