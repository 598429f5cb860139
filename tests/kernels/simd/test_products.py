"""Inner products in the cells' own type, against NumPy."""

import numpy as np
import pytest

from fastgd._kernels.simd import (
    LANES,
    SQUARE,
    TWO,
    inner_products,
    line,
    load,
    numbers,
    pointers,
    store,
)
from tests.kernels.simd.probes import assert_identical, probe, random_vectors, results


@probe
def products_of(rows, columns, length, out):
    of_rows = pointers(line(rows, 0), rows.shape[1], TWO)
    of_columns = line(columns, numbers(None, 0, 1, None, SQUARE))
    store(out, 0, inner_products(of_rows, of_columns, length))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("length", [1, 2 * LANES, 5 * LANES + 1])
def test_inner_products(dtype, length):
    lines = np.zeros((2 + LANES, 6 * LANES), dtype)
    lines[:, :length] = np.random.default_rng(0).integers(-99, 99, (len(lines), length))
    out = results(2)
    products_of(lines[:2], lines[2:], length, out.reshape(-1))
    np.testing.assert_array_equal(out, lines[:2] @ lines[2:].T)


@probe
def copy(cells, out):
    store(out, 1, load(cells, 0, None))


def test_a_store_rounds_to_float32():
    cells, out = random_vectors(), np.zeros(LANES + 2, np.float32)
    copy(cells, out)
    assert_identical(out, [0, *cells.astype(np.float32), 0])
