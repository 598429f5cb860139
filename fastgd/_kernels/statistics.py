"""Column statistics of a dense table: moments, a Gram matrix and a fingerprint, in one pass.

The columns are the d features, then y, and then any further targets. A *deviation* is a cell
minus a `shift` near its column's mean. Only deviations are multiplied, so that large offsets cost
no digits: see Chan, Golub and LeVeque, "Algorithms for computing the sample variance: analysis and
recommendations" (1983).

The fingerprint is part of the saved format. With `key` for `odd_key`, `bits` for `xor_halves` and
w for the rows' weights, it is this sum over rows i and columns j, modulo 2**64:

    key(0) * sum(key(i) * (bits(w[i]) + sum(key(-1 - j) * bits(cell[i, j]))))

Integers add up exactly in any order, so no layout, block size or number of lanes changes it.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import prange

from fastgd._kernels.buffers import aligned_zeros, padded
from fastgd._kernels.gradient import Pointer
from fastgd._kernels.gram import add_gram, add_up_and_mirror
from fastgd._kernels.jit import kernel, parallel_kernel, subroutine
from fastgd._kernels.layouts import Layout, Samples
from fastgd._kernels.scramble import hash_key, odd_key
from fastgd._kernels.simd import (
    LANES,
    ONE,
    Pack,
    absolute,
    fma,
    integer_fma,
    integer_total,
    keep,
    line,
    load,
    prefetch,
    root,
    scratch,
    seal,
    splat,
    store,
    total,
    unseal,
    xor_halves,
)
from fastgd._kernels.tiles import MAX_BAND_ROWS, ROOM, Column, band_column

SPARE_CELLS = 2 * LANES  # at the end of a tile's lines, which they spread over the cache's sets

# Where each of a column's weighted sums stands in `moments`.
_DEVIATION, _SQUARE, _ABSOLUTE = range(3)
_MOMENTS = 3

ColumnSums = tuple[Pack, Pack, Pack, Pack]  # those three and the digest, lane by lane


class BlockSums(NamedTuple):
    """The sums so far, for each block of the data's rows. The weights count as a last column."""

    moments: np.ndarray  # the three of each column in turn
    digests: np.ndarray  # of each column: the sum of `key(i) * bits(cell)`
    gram: np.ndarray  # the lower triangle, as far as the column of y; empty if it is not wanted


class ShiftedSums(NamedTuple):
    """Weighted sums over all rows."""

    weight: float
    moments: np.ndarray  # three rows: of the deviations, their squares and their absolute values
    gram: np.ndarray | None  # a row for each column, and a column for each up to y
    fingerprint: int
    digests: np.ndarray | None = None  # of dense columns, as in `BlockSums`


def empty_block_sums(blocks: int, d: int, columns: int, with_gram: bool) -> BlockSums:
    """Zeros for `dense_statistics` to add to."""
    moments = np.zeros((blocks, _MOMENTS * (columns + 1)))
    digests = np.zeros((blocks, columns + 1), np.uint64)
    if not with_gram:
        return BlockSums(moments, digests, np.empty((blocks, 0, 0)))
    rows = padded(columns)
    return BlockSums(
        moments, digests, aligned_zeros(blocks * rows, d + 1).reshape(blocks, rows, -1)
    )


def add_up(sums: BlockSums, d: int) -> ShiftedSums:
    """Add the blocks in order, so that the number of threads changes no bit."""
    fingerprint = _add_up(sums.moments, sums.digests, d)
    moments, digests = sums.moments[0].reshape(-1, _MOMENTS).T, sums.digests[0, :-1]
    gram = None
    if sums.gram.size:
        add_up_and_mirror(sums.gram)
        gram = sums.gram[0, : len(digests), : d + 1]
    return ShiftedSums(moments.item(_DEVIATION, -1), moments[:, :-1], gram, fingerprint, digests)


@kernel
def _add_up(moments: np.ndarray, digests: np.ndarray, d: int) -> np.uint64:
    """Into the first block. Returns the fingerprint."""
    moment_totals, digest_totals = line(moments, 0), line(digests, 0)
    for block in range(1, len(moments)):
        for at in range(moments.shape[1]):
            moment_totals[at] += line(moments, block)[at]
        for j in range(digests.shape[1]):
            digest_totals[j] += line(digests, block)[j]
    terms = digest_totals[digests.shape[1] - 1]  # of the weights
    for j in range(d + 1):
        terms += odd_key(-1 - j) * digest_totals[j]
    return odd_key(np.int64(0)) * terms


class Table(NamedTuple):
    layout: Layout
    width: int


class Work(NamedTuple):
    """What a pass reads, and its workers' room."""

    X: Table
    samples: Samples
    targets: Table | None
    shift: np.ndarray
    band_rows: int  # read at a time
    shares: int  # workers that split each block's Gram matrix, where blocks are few
    # One for each worker, to gather some bands of scaled deviations, with a line for each column.
    # The Gram matrix is multiplied out in their type. If it is not wanted, they have one line.
    tiles: np.ndarray
    sums: BlockSums


class _Band(NamedTuple):
    """Some consecutive rows, and where their results go. Pointers compile faster than arrays."""

    top: int
    height: int
    keys: Pointer  # of the rows; zeros past the last
    root_weights: Pointer  # likewise
    moments: Pointer  # of the block
    digests: Pointer
    is_counted: bool  # in those. Of the workers that share a block, the others only fill a tile.


@parallel_kernel
def dense_statistics(work: Work, edges: np.ndarray) -> None:
    """Add each block of rows, between consecutive `edges`, to its sums."""
    sealed = seal(work)
    for worker in prange(len(work.tiles)):
        _do_tasks(sealed, edges, np.int64(worker))


@subroutine
def _do_tasks(sealed: Any, edges: np.ndarray, worker: int) -> None:
    """A task is one share of one block."""
    X, samples, targets, shift, band_rows, shares, tiles, sums = unseal(sealed)
    y, d, tile = samples.y, samples.d, tiles[worker]
    keys, roots, zero = scratch(MAX_BAND_ROWS), scratch(MAX_BAND_ROWS), splat(0.0, ONE)
    tile_rows, tasks = tile.shape[1] - SPARE_CELLS, (len(edges) - 1) * shares
    # A worker takes consecutive tasks, since the sums of neighbouring blocks share cache lines.
    for task in range(worker * tasks // len(tiles), (worker + 1) * tasks // len(tiles)):
        block, share = task // shares, task % shares
        moments, digests = line(sums.moments, block), line(sums.digests, block)
        for first in range(edges[block], edges[block + 1], tile_rows):
            end = min(first + tile_rows, edges[block + 1])
            for top in range(first, end, band_rows):
                height, place = min(band_rows, end - top), top - first
                band = _Band(top, height, keys, roots, moments, digests, share == 0)
                weight, digest = _read_weights(samples.sample_weight, band)
                _add_sums(band, len(shift), (weight, zero, zero, digest))
                _add_table(X, 0, band, shift, tile, place)
                scaled = line(tile, min(d, len(tile) - 1))
                _add_column((y, top, y, top + height), d, band, shift[d], scaled, place)
                _add_table(targets, d + 1, band, shift, tile, place)
            if sums.gram.size:
                add_gram(tile, len(shift), end - first, 1.0, sums.gram[block], share, shares)


@subroutine
def _add_table(
    table: Table | None, first: int, band: _Band, shift: np.ndarray, tile: np.ndarray, place: int
) -> None:
    """Its columns count from `first`."""
    if table is not None:
        room = scratch(ROOM)
        for k in range(table.width):
            j = first + k
            cells = band_column(table.layout, k, table.width, band.top, band.height, room)
            _add_column(cells, j, band, shift[j], line(tile, min(j, len(tile) - 1)), place)


@subroutine
def _read_weights(sample_weight: np.ndarray | None, band: _Band) -> tuple[Pack, Pack]:
    """Fill the band's keys and root weights. Returns the weights' sum and digest, lane by lane."""
    top, height, row_keys, root_weights = band.top, band.height, band.keys, band.root_weights
    for i in range(height + -height % LANES):
        row_keys[i] = hash_key(top + i)
    weight_sums = digest = splat(0.0, ONE)
    for i in range(0, height, LANES):
        left = height - i
        ones = keep(splat(1.0, ONE), left)
        given = load(sample_weight, top + i, left)
        weight = ones * given
        weight_sums += weight
        keys = keep(load(row_keys, i, None), left)
        store(row_keys, i, keys)
        digest = integer_fma(xor_halves(weight), keys, digest)
        store(root_weights, i, ones * root(given))  # a negative weight gives NaN, and so is caught
    return weight_sums, digest


@subroutine
def _add_column(
    cells: Column, j: int, band: _Band, near_mean: float, scaled_line: Pointer, place: int
) -> None:
    """From `place` on, the tile's line gets each deviation times the root of its row's weight."""
    column, start, coming, coming_start = cells
    height = band.height
    zero = deviations = squares = absolutes = digest = splat(0.0, ONE)
    for i in range(0, height, LANES):
        prefetch(coming, coming_start + i)
        value = load(column, start + i, height - i)
        root_weight = load(band.root_weights, i, None)
        digest = integer_fma(xor_halves(value), load(band.keys, i, None), digest)
        scaled = (value - near_mean) * root_weight
        store(scaled_line, place + i, scaled)
        deviations = fma(scaled, root_weight, deviations)
        squares = fma(scaled, scaled, squares)
        absolutes += absolute(scaled)  # so weighted by the root of the weight
    store(scaled_line, place + height + -height % LANES, zero)  # float32 is read in two vectors
    _add_sums(band, j, (deviations, squares, absolutes, digest))


@subroutine
def _add_sums(band: _Band, j: int, found: ColumnSums) -> None:
    if band.is_counted:
        deviations, squares, absolutes, digest = found
        moments, at = band.moments, _MOMENTS * j
        moments[at + _DEVIATION] += total(deviations)
        moments[at + _SQUARE] += total(squares)
        moments[at + _ABSOLUTE] += total(absolutes)
        band.digests[j] += integer_total(digest)
