"""Column statistics of a dense table: moments, a Gram matrix and a fingerprint, in one pass.

The columns are the d features, then y. A *deviation* is a cell minus a `shift` near its column's
mean. Only deviations are multiplied, so that large offsets cost no digits: see Chan, Golub and
LeVeque, "Algorithms for computing the sample variance: analysis and recommendations" (1983).

The fingerprint is part of the saved format. With `key` for `hash_key`, `bits` for `xor_halves` and
w for the rows' weights, it is this sum over rows i and columns j, modulo 2**64:

    key(0) * sum(key(i) * (bits(w[i]) + sum(key(-1 - j) * bits(cell[i, j]))))

Integers add up exactly in any order, so no layout, block size or number of lanes changes it.
"""

from typing import NamedTuple

import numpy as np
from numba import prange

from fastgd._kernels.buffers import aligned_zeros, padded
from fastgd._kernels.gram import add_gram, add_up_and_mirror
from fastgd._kernels.jit import parallel_kernel, subroutine
from fastgd._kernels.layouts import Layout, Samples
from fastgd._kernels.scramble import hash_key
from fastgd._kernels.simd import (
    LANES,
    ONE,
    absolute,
    fma,
    integer_fma,
    keep,
    line,
    load,
    prefetch,
    root,
    scratch,
    splat,
    store,
    total,
    xor_halves,
)
from fastgd._kernels.tiles import fill_tile, next_tile

# A tile's rows each need two float64 on the stack: 8 KiB in all, a small part of the L1 cache.
MAX_TILE_ROWS = 512
# At the end of a tile's lines, which they keep in different sets of the cache.
SPARE_CELLS = 2 * LANES

# Where each of a column's weighted sums stands in `moments`.
_DEVIATION, _SQUARE, _ABSOLUTE = range(3)
_MOMENTS = 3


class BlockSums(NamedTuple):
    """The sums so far, with a row in each array for each block of the data's rows."""

    moments: np.ndarray  # the three of each column in turn
    weight: np.ndarray
    digest: np.ndarray  # terms of the fingerprint: a vector of integers, in the bits of float64
    gram: np.ndarray  # the lower triangle of a matrix, which is empty if it is not wanted


class ShiftedSums(NamedTuple):
    """Weighted sums over all rows."""

    weight: float
    moments: np.ndarray  # three rows: of the deviations, their squares and their absolute values
    gram: np.ndarray | None
    fingerprint: int


def empty_block_sums(blocks: int, d: int, with_gram: bool) -> BlockSums:
    """Zeros for `dense_statistics` to add to."""
    size = padded(d + 1) if with_gram else 0
    return BlockSums(
        moments=np.zeros((blocks, _MOMENTS * (d + 1))),
        weight=np.zeros(blocks),
        digest=np.zeros((blocks, LANES)),
        gram=aligned_zeros(blocks * size, size).reshape(blocks, size, size),
    )


def add_up(block_sums: BlockSums, d: int) -> ShiftedSums:
    """Add the blocks in order, so that the number of threads changes no bit."""
    weight = sum(block_sums.weight.tolist())

    is_one_block = len(block_sums.moments) == 1  # then there is nothing to add, or to copy
    moments = block_sums.moments[0] if is_one_block else block_sums.moments.sum(axis=0)
    moments = moments.reshape(d + 1, _MOMENTS).T

    terms = block_sums.digest.view(np.uint64).ravel()
    fingerprint = sum(terms.tolist()) % 2**64

    gram = None
    if block_sums.gram.size:
        add_up_and_mirror(block_sums.gram)
        gram = block_sums.gram[0, : d + 1, : d + 1]
    return ShiftedSums(weight, moments, gram, fingerprint)


@parallel_kernel
def dense_statistics(
    X: Layout,
    samples: Samples,
    shift: np.ndarray,
    edges: np.ndarray,
    shares: int,
    tiles: np.ndarray,
    scaled_tiles: np.ndarray,
    block_sums: BlockSums,
) -> None:
    """Add each block of rows, between consecutive `edges`, to its sums.

    Each worker copies rows into one of the `tiles`, and gathers their scaled deviations in one of
    the `scaled_tiles`, in whose type the Gram matrix is multiplied out. That may be the same tile,
    or a multiple of its height. Where blocks are few, `shares` workers split each Gram matrix.
    """
    for worker in prange(len(tiles)):
        _work(X, samples, shift, edges, shares, tiles, scaled_tiles, block_sums, np.int64(worker))


@subroutine
def _work(
    X: Layout,
    samples: Samples,
    shift: np.ndarray,
    edges: np.ndarray,
    shares: int,
    tiles: np.ndarray,
    scaled_tiles: np.ndarray,
    block_sums: BlockSums,
    worker: int,
) -> None:
    """Do one worker's tasks. A task is one share of one block."""
    tile, scaled = tiles[worker], scaled_tiles[worker]
    tile_rows, scaled_rows = tile.shape[1] - SPARE_CELLS, scaled.shape[1] - SPARE_CELLS
    workers = len(tiles)
    tasks = (len(edges) - 1) * shares
    # A worker takes consecutive tasks, since the sums of neighbouring blocks share cache lines.
    first_task = worker * tasks // workers
    end_task = (worker + 1) * tasks // workers
    for task in range(first_task, end_task):
        block = task // shares
        share = task % shares
        stop = edges[block + 1]
        for first in range(edges[block], stop, scaled_rows):
            end = min(first + scaled_rows, stop)
            for top in range(first, end, tile_rows):
                rows = top, min(tile_rows, end - top)
                fill_tile(X, samples.d, top, rows[1], tile)
                place = scaled[:, top - first :]
                _add_moments(X, samples, shift, rows, tile, place, block_sums, block, share == 0)
            gram = block_sums.gram[block]
            if len(gram):
                add_gram(scaled, samples.d + 1, end - first, 1.0, gram, share, shares)


@subroutine
def _add_moments(
    X: Layout,
    samples: Samples,
    shift: np.ndarray,
    rows: tuple[int, int],
    tile: np.ndarray,
    scaled_tile: np.ndarray,
    block_sums: BlockSums,
    block: int,
    is_first_share: bool,
) -> None:
    """Add a tile's weight, moments and fingerprint to its block's sums, in the first share only.

    In every share, fill `scaled_tile` with each deviation times the root of its row's weight.
    """
    top, height = rows
    d = samples.d
    y = samples.y
    zero = splat(0.0, ONE)

    # The rows: their keys and weights, which are zero past the last row, and y into the tile.
    row_keys = scratch(MAX_TILE_ROWS)
    root_weights = scratch(MAX_TILE_ROWS)
    padding = -height % LANES  # up to a whole vector
    for i in range(height + padding):
        row_keys[i] = hash_key(top + i)
    weight_sums = digest = zero
    for i in range(0, height, LANES):
        row = top + i
        left = height - i
        prefetch(y, row + height)
        ones = keep(splat(1.0, ONE), left)
        given = load(samples.sample_weight, row, left)
        weight = ones * given
        weight_sums += weight
        keys = keep(load(row_keys, i, None), left)
        store(row_keys, i, keys)
        digest = integer_fma(xor_halves(weight), keys, digest)
        store(root_weights, i, ones * root(given))  # a negative weight gives NaN, and so is caught
        store(line(tile, d), i, load(y, row, left))

    # The columns. Meanwhile the next tile is fetched, a d-th of it with each feature.
    moments = line(block_sums.moments, block)
    for j in range(d + 1):
        column, scaled_column = line(tile, j), line(scaled_tile, j)
        near_mean = shift[j]
        deviations = squares = absolutes = column_digest = zero
        coming, coming_start = next_tile(X, min(j, d - 1), top, height)
        for i in range(0, height, LANES):
            prefetch(coming, coming_start + i)
            value = load(column, i, None)
            root_weight = load(root_weights, i, None)
            keys = load(row_keys, i, None)
            column_digest = integer_fma(xor_halves(value), keys, column_digest)
            scaled = (value - near_mean) * root_weight
            store(scaled_column, i, scaled)
            deviations = fma(scaled, root_weight, deviations)
            squares = fma(scaled, scaled, squares)
            absolutes += absolute(scaled)  # so weighted by the root of the weight
        store(scaled_column, height + padding, zero)  # a register of float32 is two vectors long
        if is_first_share:
            digest = integer_fma(column_digest, hash_key(-1 - j), digest)
            at = _MOMENTS * j
            moments[at + _DEVIATION] += total(deviations)
            moments[at + _SQUARE] += total(squares)
            moments[at + _ABSOLUTE] += total(absolutes)

    if is_first_share:
        block_sums.weight[block] += total(weight_sums)
        block_digest = line(block_sums.digest, block)
        so_far = load(block_digest, 0, None)
        store(block_digest, 0, integer_fma(digest, hash_key(0), so_far))
