"""Arithmetic on packs, against NumPy and exact fractions."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

from fastgd._kernels.simd import (
    FOUR,
    LANES,
    ONE,
    TWO,
    absolute,
    clip,
    dot,
    fma,
    integer_fma,
    integer_total,
    line,
    load,
    load_strip,
    product_error,
    root,
    splat,
    store,
    where_above,
    xor_halves,
)
from tests.kernels.simd.probes import (
    UNWRITTEN,
    assert_identical,
    in_vectors,
    probe,
    random_vectors,
    results,
)

LIMIT = 1.5
EDGES = [0.0, -0.0, 1.0, -1.0, LIMIT, -LIMIT, 2.0, -3.0, 5e-324, 1e308, np.inf, -np.inf, np.nan]

exact = np.vectorize(Fraction, otypes=[object])


def bits(values):
    return np.ascontiguousarray(values).view(np.uint64)


def whole_numbers(*shape, seed):
    """So small that sums of their products are exact, whether or not the processor fuses them."""
    return np.random.default_rng(seed).integers(1, 1000, (*shape, LANES)).astype(float)


@probe
def number_on_the_left(xs, out):
    x = load(xs, 0, None)
    store(line(out, 0), 0, 2 + x)
    store(line(out, 1), 0, 2.5 - x)
    store(line(out, 2), 0, -1.0 * x)
    store(line(out, 3), 0, 1 / x)


def test_a_number_may_stand_on_the_left():
    x, out = np.arange(1.0, LANES + 1), np.empty((4, LANES))
    number_on_the_left(x, out)
    assert_identical(out, np.array([2 + x, 2.5 - x, -x, 1 / x]))


@probe
def lane_by_lane(xs, ys, zs, out):
    x = load(xs, 0, None)
    y = load(ys, 0, None)
    z = load(zs, 0, None)
    store(line(out, 0), 0, x + y)
    store(line(out, 1), 0, x - y)
    store(line(out, 2), 0, x * y)
    store(line(out, 3), 0, x / y)
    store(line(out, 4), 0, absolute(x))
    store(line(out, 5), 0, root(x))
    store(line(out, 6), 0, clip(x, LIMIT))
    store(line(out, 7), 0, where_above(x, LIMIT, y, z))
    store(line(out, 8), 0, fma(x, y, z))
    store(line(out, 9), 0, product_error(x, y))
    store(line(out, 10), 0, xor_halves(x))
    store(line(out, 11), 0, integer_fma(x, y, z))
    x += y
    x *= z
    x -= y
    store(line(out, 12), 0, x)


# What each row of `out` holds, with its plain equivalent where that is a formula on floats.
FORMULAS = {
    "+": lambda x, y, z: x + y,
    "-": lambda x, y, z: x - y,
    "*": lambda x, y, z: x * y,
    "/": lambda x, y, z: x / y,
    "absolute": lambda x, y, z: np.abs(x),
    "root": lambda x, y, z: np.sqrt(x),
    "clip": lambda x, y, z: np.clip(x, -LIMIT, LIMIT),
    "where_above": lambda x, y, z: np.where((np.abs(x) > LIMIT) | np.isnan(x), y, z),
    "fma": None,
    "product_error": None,
    "xor_halves": None,
    "integer_fma": None,
    "in place": lambda x, y, z: (x + y) * z - y,
}


def apply(name, xs, ys, zs):
    """One of the operations in `lane_by_lane`, on any number of vectors."""
    out = results(len(xs), len(FORMULAS))
    for arguments in zip(xs, ys, zs, out, strict=True):
        lane_by_lane(*arguments)
    return out[:, list(FORMULAS).index(name)]


@pytest.mark.parametrize("name", [name for name in FORMULAS if FORMULAS[name]])
def test_formulas_give_numpys_bits(name):
    triples = itertools.product(EDGES, repeat=3)
    at_the_edges = [in_vectors(operand) for operand in zip(*triples, strict=True)]
    for operands in random_vectors(3, 20), at_the_edges:
        with np.errstate(all="ignore"):
            expected = FORMULAS[name](*operands)
        assert_identical(apply(name, *operands), expected)


def test_fma_rounds_once_throughout_or_twice_throughout():
    x, y, z = random_vectors(3, 20)
    once = (exact(x) * exact(y) + exact(z)).astype(float)
    twice = x * y + z
    actual = apply("fma", x, y, z)
    assert np.array_equal(actual, once) or np.array_equal(actual, twice)


def test_product_error_is_exact():
    x, y, z = random_vectors(3, 20)
    errors = apply("product_error", x, y, z)
    assert errors.any()
    assert (exact(errors) == exact(x) * exact(y) - exact(x * y)).all()


def test_xor_halves():
    x = np.vstack([random_vectors(5), in_vectors([1.0, -2.0, 5e-324, np.inf])])
    expected = bits(x) ^ (bits(x) >> np.uint64(32))
    np.testing.assert_array_equal(bits(apply("xor_halves", x, x, x)), expected)


def test_xor_halves_gives_no_bits_for_either_zero():
    zeros = in_vectors([0.0, -0.0])
    assert not bits(apply("xor_halves", zeros, zeros, zeros)).any()


def test_integer_fma_wraps():
    integers = np.random.default_rng(0).integers(2**64, size=(3, 20, LANES), dtype=np.uint64)
    integers[:, 0, 0] = 0x7FF0000000000001  # as a float, a signalling NaN
    a, b, c = integers
    actual = apply("integer_fma", *integers.view(float))
    np.testing.assert_array_equal(bits(actual), a * b + c)


@probe
def broadcasting(cells, single, number, integer, out):
    pack = load_strip(cells, 0, None, TWO)
    vector = load(single, 0, None)
    store(line(out, 0), 0, pack - number)
    store(line(out, 1), 0, pack * integer)
    store(line(out, 2), 0, pack / vector)
    store(line(out, 3), 0, vector - pack)
    store(line(out, 4), 0, fma(vector, number, pack))
    store(line(out, 5), 0, clip(pack, vector))
    store(line(out, 6), 0, where_above(pack, vector, number, 0.0))
    store(line(out, 7), 0, splat(integer, pack))
    store(line(out, 8), 0, splat(-0.0, TWO))
    store(line(out, 9), 0, splat(number, ONE))


def test_numbers_and_single_vectors_broadcast():
    pack = whole_numbers(2, seed=1)
    vector = whole_numbers(seed=2)
    out = results(10, 2)
    broadcasting(pack.ravel(), vector, 0.5, -3, out.reshape(10, -1))
    assert_identical(out[0], pack - 0.5)
    assert_identical(out[1], pack * -3)
    assert_identical(out[2], pack / vector)
    assert_identical(out[3], vector - pack)
    assert_identical(out[4], vector * 0.5 + pack)
    assert_identical(out[5], np.minimum(pack, vector))
    assert_identical(out[6], np.where(pack > vector, 0.5, 0.0))
    assert_identical(out[7], -3.0)
    assert_identical(out[8], -0.0)
    assert_identical(out[9], [[0.5], [UNWRITTEN]])


@probe
def with_absent_operands(cells, absent, out):
    x = load_strip(cells, 0, None, FOUR)
    store(line(out, 0), 0, x + absent)
    store(line(out, 1), 0, x - absent)
    store(line(out, 2), 0, x * absent)
    store(line(out, 3), 0, x / absent)
    store(line(out, 4), 0, clip(x, absent))
    return root(absent)


def test_none_is_an_absent_operand():
    x = np.resize(EDGES, 4 * LANES)
    out = results(5, 4).reshape(5, -1)
    assert with_absent_operands(x, None, out) is None
    assert_identical(out, x)


@probe
def sums_of_products(xs, ys, start, out):
    x, y = load_strip(xs, 0, None, FOUR), load_strip(ys, 0, None, FOUR)
    store(out, 0, dot(x, y, load(start, 0, None)))
    return integer_total(load(xs, 0, None))


def dot_of(x, y, start):
    out = results()
    sums_of_products(x.ravel(), y.ravel(), start, out)
    return out


def test_dot():
    x, y = whole_numbers(2, 4, seed=1)
    start = whole_numbers(seed=2)
    assert_identical(dot_of(x, y, start), start + (x * y).sum(axis=0))


def test_dot_adds_in_order():
    x, start = random_vectors(4), random_vectors(seed=1)
    assert_identical(dot_of(x, np.ones_like(x), start), start + x[0] + x[1] + x[2] + x[3])


def test_integer_total_wraps_around():
    x = random_vectors(4).ravel()
    assert sums_of_products(x, x, x, results()) == sum(bits(x[:LANES]).tolist()) % 2**64
