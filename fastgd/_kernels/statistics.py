"""The survey: one pass that gives each column's moments, their products, and a fingerprint.

The columns of a survey are the d features, then y. ShiftedSums are taken from a `shift` near
the column's mean before anything is multiplied, so that large offsets cost no digits.
"""

from typing import NamedTuple

import numpy as np
from numba import prange

from fastgd._kernels.jit import kernel, parallel_kernel, subroutine
from fastgd._kernels.layouts import Layout, Samples
from fastgd._kernels.scramble import hash_key
from fastgd._kernels.simd import (
    FOUR,
    LANES,
    ONE,
    TWO,
    absolute,
    fma,
    integer_fma,
    keep,
    line,
    load,
    load_strip,
    numbers,
    outer,
    prefetch,
    root,
    scratch,
    splat,
    store,
    total,
    totals,
    xor_halves,
)
from fastgd._kernels.tiles import fill_tile, next_tile

MAX_TILE_ROWS = 512
# Products are taken between two small sets of columns, with all their sums in registers.
_LEFT, _RIGHT = FOUR, FOUR if LANES == 8 else TWO
_PAIRS = _LEFT * len(_RIGHT)
_PATCH = TWO  # vectors that hold a patch's totals
_PANEL = 96  # columns that stay in the L2 cache while the others go by


class BlockSums(NamedTuple):
    """Running totals, one set for each block of rows."""

    moments: np.ndarray  # of each column: the deviation, its square and its size
    weight: np.ndarray
    digest: np.ndarray  # a vector of integers, stored as the bits of float64
    products: np.ndarray  # the lower triangle in patches; no columns if not wanted


class ShiftedSums(NamedTuple):
    """Weighted sums over all rows."""

    weight: float
    moments: np.ndarray  # three rows: the deviations, their squares and their sizes
    products: np.ndarray | None
    fingerprint: int


def _in_patches(width: int) -> int:
    return width + -width % len(_LEFT)


def empty_block_sums(blocks: int, d: int, with_products: bool) -> BlockSums:
    size = _in_patches(d + 1)
    return BlockSums(
        np.zeros((blocks, 3 * (d + 1))),
        np.zeros(blocks),
        np.zeros((blocks, LANES)),
        np.zeros((blocks, size * size if with_products else 0)),
    )


def add_up(block_sums: BlockSums, d: int) -> ShiftedSums:
    moments = (
        block_sums.moments[0] if len(block_sums.moments) == 1 else block_sums.moments.sum(axis=0)
    )
    fingerprint = sum(block_sums.digest.view(np.uint64).ravel().tolist()) % 2**64
    products = None
    if block_sums.products.shape[1]:
        products = np.empty((_in_patches(d + 1),) * 2)
        _unpack(block_sums.products, products)
        products = products[: d + 1, : d + 1]
    return ShiftedSums(
        sum(block_sums.weight.tolist()), moments.reshape(-1, 3).T, products, fingerprint
    )


@kernel
def _unpack(patches: np.ndarray, matrix: np.ndarray) -> None:
    """Add up the blocks' patches into a symmetric matrix."""
    size, values = len(matrix), scratch(16)
    for band in range(0, size, 32):  # in bands, so that the mirrored writes stay in cache
        for b in range(0, min(band + 32, size), len(_RIGHT)):
            for a in range(max(band, b - b % len(_LEFT)), min(band + 32, size), len(_LEFT)):
                patch = splat(0.0, _PATCH)
                for block in range(len(patches)):
                    patch += load_strip(
                        line(patches, block), a * size + b * len(_LEFT), None, _PATCH
                    )
                store(values, 0, patch)
                for k in range(len(_PAIRS)):
                    row, column = a + k // len(_RIGHT), b + k % len(_RIGHT)
                    line(matrix, row)[column] = line(matrix, column)[row] = values[k]


@parallel_kernel
def dense_statistics(
    X: Layout,
    samples: Samples,
    shift: np.ndarray,
    edges: np.ndarray,
    shares: int,
    tiles: np.ndarray,
    block_sums: BlockSums,
) -> None:
    """Add the rows between consecutive `edges` to the block_sums. Each worker has a tile."""
    for worker in prange(len(tiles)):
        _work(X, samples, shift, edges, shares, tiles, block_sums, np.int64(worker))


@subroutine
def _work(
    X: Layout,
    samples: Samples,
    shift: np.ndarray,
    edges: np.ndarray,
    shares: int,
    tiles: np.ndarray,
    block_sums: BlockSums,
    worker: int,
) -> None:
    """Where blocks are few, `shares` workers split each one's products between them."""
    tile = tiles[worker]
    tile_rows = tile.shape[1] - LANES  # the spare vector keeps lines in different cache sets
    tasks = (len(edges) - 1) * shares  # consecutive ones, since neighbours share cache lines
    for task in range(worker * tasks // len(tiles), (worker + 1) * tasks // len(tiles)):
        block, share = task // shares, task % shares
        for top in range(edges[block], edges[block + 1], tile_rows):
            height = min(tile_rows, edges[block + 1] - top)
            fill_tile(X, samples.d, top, height, tile)
            _add_tile(X, samples, shift, top, height, tile, block_sums, block, share == 0)
            if block_sums.products.shape[1]:
                _multiply(tile, samples.d + 1, height, block_sums.products, block, share, shares)


@subroutine
def _add_tile(
    X: Layout,
    samples: Samples,
    shift: np.ndarray,
    top: int,
    height: int,
    tile: np.ndarray,
    block_sums: BlockSums,
    block: int,
    counted: bool,
) -> None:
    """BlockSums a tile's columns, and leave deviations times the root of the weight in it."""
    y, sample_weight, d = samples.y, samples.sample_weight, samples.d
    keys, roots = scratch(MAX_TILE_ROWS), scratch(MAX_TILE_ROWS)
    for i in range(height + -height % LANES):
        keys[i] = hash_key(top + i)
    zero = weight = marks = splat(0.0, ONE)
    for i in range(0, height, LANES):
        prefetch(y, top + height + i)
        ones, given = keep(zero + 1.0, height - i), load(sample_weight, top + i, height - i)
        weight += ones * given
        store(keys, i, keep(load(keys, i, None), height - i))
        marks = integer_fma(xor_halves(ones * given), load(keys, i, None), marks)
        store(roots, i, ones * root(given))  # a negative weight becomes NaN, and is caught as one
        store(line(tile, d), i, load(y, top + i, height - i))
    digest = marks
    moments = line(block_sums.moments, block)
    for j in range(d + 1):
        column, near_mean = line(tile, j), shift[j]
        deviations = squares = sizes = marks = zero
        coming, first = next_tile(X, min(j, d - 1), top, height)
        for i in range(0, height, LANES):
            prefetch(coming, first + i)
            value, factor = load(column, i, None), load(roots, i, None)
            marks = integer_fma(xor_halves(value), load(keys, i, None), marks)
            deviation = (value - near_mean) * factor
            store(column, i, deviation)
            deviations = fma(deviation, factor, deviations)
            squares = fma(deviation, deviation, squares)
            sizes += absolute(deviation)
        if counted:
            digest = integer_fma(marks, hash_key(~j), digest)
            moments[3 * j] += total(deviations)
            moments[3 * j + 1] += total(squares)
            moments[3 * j + 2] += total(sizes)
    if counted:
        block_sums.weight[block] += total(weight)
        so_far = line(block_sums.digest, block)
        store(so_far, 0, integer_fma(digest, hash_key(0), load(so_far, 0, None)))


@subroutine
def _multiply(
    tile: np.ndarray, width: int, height: int, products: np.ndarray, block: int, share: int, of: int
) -> None:
    """Add the lower triangle of `tile @ tile.T`, patch by patch."""
    size = width + -width % len(_LEFT)
    sums = line(products, block)
    for panel in range(0, size, _PANEL):
        for a in range(panel, size, len(_LEFT)):
            if a // len(_LEFT) % of != share:
                continue
            lefts = line(tile, numbers(None, a, 1, None, _LEFT))
            for b in range(panel, min(panel + _PANEL, a + len(_LEFT)), len(_RIGHT)):
                rights = line(tile, numbers(None, b, 1, None, _RIGHT))
                at = a * size + b * len(_LEFT)
                prefetch(sums, at)
                prefetch(sums, at + len(_PAIRS) - 1)
                patch = splat(0.0, _PAIRS)
                for i in range(0, height, LANES):
                    patch = outer(load(lefts, i, None), load(rights, i, None), patch)
                store(sums, at, load_strip(sums, at, None, _PATCH) + totals(patch))
