"""Moving numbers between lanes. Sums are held to the bit, since their order is promised."""

import functools

import numpy as np
import pytest

from fastgd._kernels.simd import (
    LANES,
    ONE,
    SQUARE,
    TWO,
    broadcast_lanes,
    first_lane,
    join,
    line,
    load,
    load_strip,
    store,
    total,
    totals,
    transpose,
)
from tests.kernels.simd.probes import (
    UNWRITTEN,
    assert_identical,
    probe,
    random_vectors,
    results,
    zero_padded,
)


@probe
def add_lanes(cells, like, out):
    pack = load_strip(cells, 0, None, like)
    store(out, 0, totals(pack))
    return total(pack)


def by_neighbours(vector):
    while len(vector) > 1:
        vector = vector[0::2] + vector[1::2]
    return vector[0]


def by_halves(vector):
    while len(vector) > 1:
        lower, upper = np.split(vector, 2)
        vector = lower + upper
    return vector[0]


@pytest.mark.parametrize("count", [1, 2, 3, LANES, LANES + 1, 2 * LANES])
def test_total_and_totals(count):
    filled = -(-count // LANES)
    for pack in random_vectors(10, count):
        out = results(filled + 1)
        grand_total = add_lanes(pack.ravel(), ONE * count, out.reshape(-1))
        assert grand_total == by_halves(functools.reduce(np.add, pack))
        assert_identical(out[:-1], zero_padded([by_neighbours(each) for each in pack], filled))
        assert_identical(out[-1], UNWRITTEN)


@probe
def rearrange(cells, out):
    square = load_strip(cells, 0, None, SQUARE)
    first = load(cells, 0, None)
    next_two = load_strip(cells, LANES, None, TWO)
    store(line(out, 0), 0, transpose(square))
    store(line(out, 1), 0, broadcast_lanes(first, SQUARE))
    store(line(out, 2), 0, broadcast_lanes(first, TWO))
    store(line(out, 3), 0, join((next_two, first)))
    store(line(out, 4), 0, join((first, first)))
    return first_lane(next_two)


def test_rearrangements():
    square = random_vectors(LANES)
    square[0, 1:3] = -0.0, np.nan
    out = results(5, LANES)
    assert rearrange(square.ravel(), out.reshape(5, -1)) == square[1, 0]
    assert_identical(out[0], square.T)
    assert_identical(out[1], square[0, :, None])
    assert_identical(out[2, :2], square[0, :2, None])
    assert_identical(out[2, 2:], UNWRITTEN)
    assert_identical(out[3, :3], square[[1, 2, 0]])
    assert_identical(out[3, 3:], UNWRITTEN)
    assert_identical(out[4, :2], square[[0, 0]])
