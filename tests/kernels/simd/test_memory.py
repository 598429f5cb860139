"""Loads, stores and prefetches, for each type of cell and each distance from the end."""

import os
import re
from typing import NamedTuple

import numpy as np
import pytest

from fastgd._kernels.simd import (
    FOUR,
    LANES,
    ONE,
    TWO,
    broadcast,
    gather,
    keep,
    line,
    load,
    load_fields,
    load_interleaved,
    load_strip,
    numbers,
    prefetch,
    prefetch_half_strip,
    store,
    total_in_lanes,
)
from tests.kernels.simd.probes import (
    UNWRITTEN,
    assert_identical,
    page_before_a_guard,
    probe,
    random_vectors,
    results,
    zero_padded,
)

TYPES = ["f8", "f4", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
# A type, and the step from one cell to the next.
ARRAYS = [(dtype, 1) for dtype in TYPES] + [("f8", 3), ("f8", -1), ("f4", 2), ("i2", 2)]
WIDTHS = range(1, LANES + 5)  # all that get a kernel of their own in C order
START = 3  # not on a vector's boundary


def cells_of(dtype, count):
    """Cells over the type's whole range, so that a wrong sign or width shows."""
    random = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        cells = random.standard_normal(count).astype(dtype)
        cells[1::7] = np.resize([-0.0, np.nan, -np.inf], len(cells[1::7]))
        return cells
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max, count, dtype, endpoint=True)


def array_of(dtype, step):
    return cells_of(dtype, 4 * LANES * abs(step))[::step]


@probe
def load_parts(array, index, left, out):
    store(line(out, 0), 0, load(array, index, left))
    store(line(out, 1), 0, load_strip(array, index, left, TWO))


def check_parts(array, index, left):
    out = results(3)
    load_parts(array, index, left, out)
    remaining = array[index : index + left]
    assert_identical(out[:1], zero_padded(remaining, 1))
    assert_identical(out[1:], zero_padded(remaining, 2))


@pytest.mark.parametrize(("dtype", "step"), ARRAYS)
def test_lanes_past_the_end_read_as_zero(dtype, step):
    for left in range(1, 2 * LANES + 2):
        check_parts(array_of(dtype, step), START, left)


@probe
def load_whole(array, index, indexes, out):
    store(line(out, 0), 0, load(array, index, None))
    store(line(out, 1), 0, load_strip(array, index, None, TWO))
    store(line(out, 3), 0, broadcast(array, index, TWO))
    store(line(out, 5), 0, gather(array, indexes))


@pytest.mark.parametrize(("dtype", "step"), ARRAYS)
def test_whole_loads_broadcast_and_gather(dtype, step):
    array = array_of(dtype, step)
    indexes = 9, 1, 4
    out = results(6)
    load_whole(array, START, indexes, out)
    assert_identical(out[:1], zero_padded(array[START:], 1))
    assert_identical(out[1:3], zero_padded(array[START:], 2))
    assert_identical(out[3:5], array[START : START + 2, None])
    assert_identical(out[5], np.resize(array[list(indexes)], LANES))


@probe
def load_columns(cells, row, left, like, out):
    store(out, 0, load_interleaved(cells, row, left, like))


def check_columns(table, row, left):
    width = table.shape[1]
    out = results(width)
    load_columns(table.reshape(-1), row, left, ONE * width, out.reshape(-1))
    rows = table[row:][:left]
    assert_identical(out, [zero_padded(column, 1)[0] for column in rows.T])


@pytest.mark.parametrize(
    ("dtype", "width"), [("f8", width) for width in WIDTHS] + [("f4", 3), ("i1", 2)]
)
def test_interleaved_loads_give_columns(dtype, width):
    table = cells_of(dtype, 2 * LANES * width).reshape(-1, width)
    for left in range(1, LANES + 2):
        check_columns(table, START, left)


def test_an_interleaved_load_of_whole_vectors():
    check_columns(cells_of("f8", 6 * LANES).reshape(-1, 3), START, None)


def load_up_to_a_guard():
    """Load each tail of arrays that end where readable memory does."""
    page = page_before_a_guard()
    for dtype, step in ("f8", 1), ("f4", 1), ("u1", 1), ("f8", 3):
        cells = page.view(dtype)
        cells[:] = cells_of(dtype, len(cells))
        array = cells[::-step][::-1]  # ends with the last cell
        for left in range(1, 2 * LANES + 1):
            check_parts(array, len(array) - left, left)
    for width in 2, 3:
        table = page.view(float)[-LANES * width :].reshape(LANES, width)
        for left in range(1, LANES + 1):
            check_columns(table, LANES - left, left)


@pytest.mark.skipif(os.name != "posix", reason="needs mprotect")
def test_nothing_past_the_end_is_touched(run_python):
    """In another process, since a failure is a segmentation fault."""
    run_python(f"from {__name__} import load_up_to_a_guard; load_up_to_a_guard()")


@probe
def copy_between_tuples(first, second, index, left, out):
    pack = load((first, second), index, left)
    store(line(out, (2, 0)), 1, pack)


def test_a_tuple_of_arrays_has_a_vector_in_each():
    first, second = random_vectors(2, 2).reshape(2, -1)
    for left in range(1, LANES + 1):
        out = np.full((3, LANES + 2), UNWRITTEN)
        expected = out.copy()
        expected[2, 1:-1] = zero_padded(first[START:][:left], 1)
        expected[0, 1:-1] = zero_padded(second[START:][:left], 1)
        copy_between_tuples(first, second, START, left, out)
        assert_identical(out, expected)


@probe
def keep_lanes(cells, left, out):
    pack = load_strip(cells, 0, None, TWO)
    store(line(out, 0), 0, keep(pack, left))
    store(line(out, 2), 0, keep(pack, None))


def test_keep_zeroes_even_nan_and_infinity():
    cells = np.resize([1.5, np.nan, -np.inf, -0.0, -2.0], 2 * LANES)
    for left in range(2 * LANES + 2):
        out = results(4)
        keep_lanes(cells, left, out)
        assert_identical(out[:2], zero_padded(cells[:left], 2))
        assert_identical(out[2:], zero_padded(cells, 2))


@probe
def on_an_absent_array(absent, cells):
    store(absent, 0, load(cells, 0, None))
    prefetch(absent, 0)
    prefetch_half_strip(absent, 0, FOUR)
    return (
        load(absent, 0, 1),
        load_strip(absent, 0, 1, TWO),
        gather(absent, (0, 1)),
        broadcast(absent, 0, TWO),
        keep(absent, 1),
    )


def test_none_gives_none():
    assert on_an_absent_array(None, np.ones(LANES)) == (None,) * 5


LONG_STRIP = ONE * 16


@probe
def ask_for_lines(first, second, index):
    prefetch(first, index)
    prefetch((first, second), index + 1000)
    prefetch_half_strip(second, index, LONG_STRIP)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_prefetches_are_one_a_cache_line_and_safe_anywhere(dtype):
    cells = np.ones(4, dtype)
    for index in 0, -(2**40), 2**40:
        ask_for_lines(cells, cells, index)
    assert (cells == 1).all()

    # A prefetch changes no result, so it shows only in the code.
    code = ask_for_lines.inspect_llvm(ask_for_lines.signatures[-1])
    kernel = re.search(r"^define .*?^}", code, re.DOTALL | re.MULTILINE)[0]
    half_strip_bytes = len(LONG_STRIP) // 2 * LANES * cells.itemsize
    assert kernel.count("@llvm.prefetch") == 1 + 2 + half_strip_bytes // 64


class Parameters(NamedTuple):
    by_lane: np.ndarray
    common: float


@probe
def tuples_and_fields(table, parameters, out):
    two = numbers(None, 1, 2, None, TWO)
    store(line(out, 0), 0, broadcast(line(table, two), 2, TWO))
    store(line(out, 2), 0, broadcast(line(table, 0), two, TWO))
    loaded = load_fields(parameters, 1)
    store(line(out, 4), 0, loaded.by_lane * loaded.common)
    store(line(out, 5), 0, total_in_lanes(loaded.by_lane))


def test_broadcasts_from_tuples_and_the_vectors_of_fields():
    table, by_lane = np.arange(20.0).reshape(4, 5), np.arange(LANES + 1.0)
    out = np.empty((6, LANES))
    tuples_and_fields(table, Parameters(by_lane, 3.0), out)
    assert out[:4].tolist() == [[cell] * LANES for cell in (7, 17, 1, 3)]
    assert out[4:].tolist() == [(3 * by_lane[1:]).tolist(), [by_lane.sum()] * LANES]
