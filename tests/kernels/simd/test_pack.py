"""The number of lanes, and packs as values in a kernel."""

import numpy as np

from fastgd._kernels.jit import subroutine
from fastgd._kernels.simd import FOUR, LANES, ONE, SQUARE, TWO, load_strip, splat, store
from tests.kernels.simd.probes import assert_identical, probe, random_vectors, results


def test_the_shapes_have_the_lengths_of_their_names():
    assert LANES in (4, 8)
    assert [len(like) for like in (ONE, TWO, FOUR, SQUARE)] == [1, 2, 4, LANES]


@subroutine
def swapped(first, second):
    return second, first


@probe
def swap_repeatedly(cells, times, out):
    first = load_strip(cells, 0, None, TWO)
    second = splat(7.0, first)
    for _ in range(times):
        first, second = swapped(first, second)
    store(out[0], 0, first)
    store(out[1], 0, second)


def test_packs_pass_through_calls_tuples_and_loops():
    cells = random_vectors(2)
    out = results(2, 2)
    swap_repeatedly(cells.ravel(), 3, out.reshape(2, -1))
    assert_identical(out, [np.full_like(cells, 7), cells])
