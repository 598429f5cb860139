"""Tuples of indexes, pointers to rows and columns, and room on the stack."""

import numpy as np
import pytest

from fastgd._kernels.layouts import ColumnMajor, constant
from fastgd._kernels.simd import FOUR, LANES, TWO, line, load, load_strip, numbers, scratch, store
from tests.kernels.simd.probes import assert_identical, probe, random_vectors, results

TWO_VECTORS = 2 * LANES


@probe
def count(order, first, step, left):
    return numbers(order, first, step, left, FOUR), numbers(order, first, step, None, FOUR)


@pytest.mark.parametrize("dtype", [None, "i8", "u4"])
def test_numbers_repeat_the_first_past_the_end(dtype):
    # Above 2**31, so that reading an unsigned entry as signed shows.
    entries = 2**31 + np.random.default_rng(0).permutation(20)
    order = None if dtype is None else entries.astype(dtype)
    lookup = np.arange(20) if dtype is None else entries
    for step in 1, 3:
        offsets = step * np.arange(4)
        for left in range(1, 4 * step + 1):
            limited, unlimited = count(order, 5, step, left)
            assert limited == tuple(lookup[5 + np.where(offsets < left, offsets, 0)])
            assert unlimited == tuple(lookup[5 + offsets])


@probe
def read_lines(table, index, indexes, out):
    store(line(out, 0), 0, load(line(table, index), 1, None))
    store(line(out, 1), 0, load(line(table, indexes), 1, None))
    return line(table, index)[2]


def check_lines(table, lines):
    out = results(3)
    assert read_lines(table, 1, (3, 0), out) == lines[1][2]
    assert_identical(out, [lines[k][1 : LANES + 1] for k in (1, 3, 0)])


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_lines_of_an_array_are_its_rows(dtype):
    table = random_vectors(8, 2).reshape(8, -1).astype(dtype)
    for view in table, table[::2, 2:], table[::-1]:
        check_lines(view, view)


@pytest.mark.parametrize("dtype", ["f8", "i2"])
def test_lines_of_a_column_major_table_are_its_columns(dtype):
    columns = [(np.arange(TWO_VECTORS) - 100 * k).astype(dtype) for k in range(4)]
    addresses = np.array([column.ctypes.data for column in columns], np.int64)
    check_lines(ColumnMajor(addresses, columns[0][:0], constant(1)), columns)


@probe
def through_the_stack(cells, out):
    forwards = scratch(TWO_VECTORS)
    backwards = scratch(TWO_VECTORS)
    store(forwards, 0, load_strip(cells, 0, None, TWO))
    for k in range(len(cells)):
        backwards[k] = forwards[len(cells) - 1 - k]
    store(line(out, 0), 0, load_strip(forwards, 0, None, TWO))
    store(line(out, 1), 0, load_strip(backwards, 0, None, TWO))


def test_each_scratch_is_room_of_its_own():
    cells = random_vectors(2).ravel()
    out = results(2, 2).reshape(2, -1)
    through_the_stack(cells, out)
    assert_identical(out, [cells, cells[::-1]])
