"""Column statistics of a dense table: moments, a Gram matrix and a fingerprint, in one pass.

The columns are the d features, then y. A *deviation* is a cell minus a `shift` near its column's
mean. Only deviations are multiplied, so that large offsets cost no digits: see Chan, Golub and
LeVeque, "Algorithms for computing the sample variance: analysis and recommendations" (1983).

The Gram matrix is blocked for the registers and caches, after Goto and van de Geijn, "Anatomy of
high-performance matrix multiplication" (2008).

The fingerprint is part of the saved format. With `key` for `hash_key`, `bits` for `xor_halves` and
w for the rows' weights, it is this sum over rows i and columns j, modulo 2**64:

    key(0) * sum(key(i) * (bits(w[i]) + sum(key(-1 - j) * bits(cell[i, j]))))

Integers add up exactly in any order, so no layout, block size or number of lanes changes it.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import prange

from fastgd._kernels.jit import kernel, parallel_kernel, subroutine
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

# A tile's rows each need two float64 on the stack: 8 KiB in all, a small part of the L1 cache.
MAX_TILE_ROWS = 512

# A *patch* is a small rectangle of the Gram matrix, with a vector register for each entry.
# It takes half of the registers (32 with AVX-512, 16 with AVX), and leaves the rest for operands.
_PATCH_HEIGHT = 4
_PATCH_WIDTH = 4 if LANES == 8 else 2
_PATCH_SIZE = _PATCH_HEIGHT * _PATCH_WIDTH
# Tuples of these lengths, for `like` arguments.
_EACH_PATCH_ROW = ONE * _PATCH_HEIGHT
_EACH_PATCH_COLUMN = ONE * _PATCH_WIDTH
_EACH_PATCH_ENTRY = ONE * _PATCH_SIZE
_STORED_PATCH = ONE * (_PATCH_SIZE // LANES)  # in memory, an entry takes one lane

# Both are whole numbers of patches.
_PANEL = 96  # columns that stay in the L2 cache while the others go by: 192 KiB at 256 rows
_BAND = 32  # rows unpacked together, so few that their mirrored writes stay in the L1 cache

# Where each of a column's weighted sums stands in `moments`.
_DEVIATION, _SQUARE, _ABSOLUTE = range(3)
_MOMENTS = 3


class BlockSums(NamedTuple):
    """The sums so far, with a row in each array for each block of the data's rows."""

    moments: np.ndarray  # the three of each column in turn
    weight: np.ndarray
    digest: np.ndarray  # terms of the fingerprint: a vector of integers, in the bits of float64
    # The lower triangle; no columns if it is not wanted. The patch whose corner is at (row, column)
    # lies in one piece, from `row * size + column * _PATCH_HEIGHT` on.
    gram: np.ndarray


class ShiftedSums(NamedTuple):
    """Weighted sums over all rows."""

    weight: float
    moments: np.ndarray  # three rows: of the deviations, their squares and their absolute values
    gram: np.ndarray | None
    fingerprint: int


def _in_whole_patches(width: int) -> int:
    return math.ceil(width / _PATCH_HEIGHT) * _PATCH_HEIGHT


def empty_block_sums(blocks: int, d: int, with_gram: bool) -> BlockSums:
    """Zeros for `dense_statistics` to add to."""
    size = _in_whole_patches(d + 1) if with_gram else 0
    return BlockSums(
        moments=np.zeros((blocks, _MOMENTS * (d + 1))),
        weight=np.zeros(blocks),
        digest=np.zeros((blocks, LANES)),
        gram=np.zeros((blocks, size * size)),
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
    if block_sums.gram.shape[1] > 0:
        size = _in_whole_patches(d + 1)
        padded = np.empty((size, size))
        _unpack(block_sums.gram, padded)
        gram = padded[: d + 1, : d + 1]
    return ShiftedSums(weight, moments, gram, fingerprint)


@kernel
def _unpack(patches: np.ndarray, matrix: np.ndarray) -> None:
    """Add up the blocks' patches into a symmetric matrix."""
    size = len(matrix)
    entries = scratch(_PATCH_SIZE)
    for band in range(0, size, _BAND):
        band_end = min(band + _BAND, size)
        for first_column in range(0, band_end, _PATCH_WIDTH):
            on_diagonal = first_column - first_column % _PATCH_HEIGHT
            for first_row in range(max(band, on_diagonal), band_end, _PATCH_HEIGHT):
                at = first_row * size + first_column * _PATCH_HEIGHT
                patch = splat(0.0, _STORED_PATCH)
                for block in range(len(patches)):
                    patch += load_strip(line(patches, block), at, None, _STORED_PATCH)
                store(entries, 0, patch)
                for k in range(_PATCH_SIZE):
                    row = first_row + k // _PATCH_WIDTH
                    column = first_column + k % _PATCH_WIDTH
                    entry = entries[k]
                    line(matrix, row)[column] = entry
                    line(matrix, column)[row] = entry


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
    """Add each block of rows, between consecutive `edges`, to its sums.

    Each worker has one of the `tiles`. Where blocks are few, `shares` workers split each block's
    Gram matrix between them.
    """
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
    """Do one worker's tasks. A task is one share of one block."""
    tile = tiles[worker]
    tile_rows = tile.shape[1] - LANES  # the spare vector keeps lines in different cache sets
    workers = len(tiles)
    tasks = (len(edges) - 1) * shares
    # A worker takes consecutive tasks, since the sums of neighbouring blocks share cache lines.
    first_task = worker * tasks // workers
    end_task = (worker + 1) * tasks // workers
    for task in range(first_task, end_task):
        block = task // shares
        share = task % shares
        stop = edges[block + 1]
        for top in range(edges[block], stop, tile_rows):
            height = min(tile_rows, stop - top)
            fill_tile(X, samples.d, top, height, tile)
            _add_moments(X, samples, shift, top, height, tile, block_sums, block, share == 0)
            gram = block_sums.gram
            if gram.shape[1] > 0:
                _add_gram(tile, samples.d + 1, height, gram, block, share, shares)


@subroutine
def _add_moments(
    X: Layout,
    samples: Samples,
    shift: np.ndarray,
    top: int,
    height: int,
    tile: np.ndarray,
    block_sums: BlockSums,
    block: int,
    is_first_share: bool,
) -> None:
    """Add a tile's weight, moments and fingerprint to its block's sums, in the first share only.

    In every share, leave the tile holding each deviation times the root of its row's weight.
    """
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
        column = line(tile, j)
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
            store(column, i, scaled)
            deviations = fma(scaled, root_weight, deviations)
            squares = fma(scaled, scaled, squares)
            absolutes += absolute(scaled)  # so weighted by the root of the weight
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


@subroutine
def _add_gram(
    tile: np.ndarray,
    width: int,
    height: int,
    gram: np.ndarray,
    block: int,
    share: int,
    shares: int,
) -> None:
    """Add the lower triangle of `tile @ tile.T`. The shares take rows of patches in turn."""
    padding = -width % _PATCH_HEIGHT  # up to a whole patch
    size = width + padding
    sums = line(gram, block)
    for panel in range(0, size, _PANEL):
        for first_row in range(panel, size, _PATCH_HEIGHT):
            patch_row = first_row // _PATCH_HEIGHT
            if patch_row % shares != share:
                continue
            rows = numbers(None, first_row, 1, None, _EACH_PATCH_ROW)
            row_lines = line(tile, rows)
            past_diagonal = first_row + _PATCH_HEIGHT
            end = min(panel + _PANEL, past_diagonal)
            for first_column in range(panel, end, _PATCH_WIDTH):
                columns = numbers(None, first_column, 1, None, _EACH_PATCH_COLUMN)
                column_lines = line(tile, columns)
                at = first_row * size + first_column * _PATCH_HEIGHT
                prefetch(sums, at)
                prefetch(sums, at + _PATCH_SIZE - 1)
                patch = splat(0.0, _EACH_PATCH_ENTRY)
                for i in range(0, height, LANES):
                    patch = outer(load(row_lines, i, None), load(column_lines, i, None), patch)
                so_far = load_strip(sums, at, None, _STORED_PATCH)
                store(sums, at, so_far + totals(patch))
