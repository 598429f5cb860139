"""Column statistics of a dense table: moments, a Gram matrix and a fingerprint, in one pass.

The columns are the d features, then y, and then any further targets. A *deviation* is a cell
minus a `shift` near its column's mean. Only deviations are multiplied, so that large offsets cost
no digits: see Chan, Golub and LeVeque, "Algorithms for computing the sample variance: analysis and
recommendations" (1983).

The fingerprint is part of the saved format. With `key` for `hash_key`, `bits` for `xor_halves` and
w for the rows' weights, it is this sum over rows i and columns j, modulo 2**64:

    key(0) * sum(key(i) * (bits(w[i]) + sum(key(-1 - j) * bits(cell[i, j]))))

Integers add up exactly in any order, so no layout, block size or number of lanes changes it.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import prange

from fastgd._kernels.buffers import aligned_zeros, padded
from fastgd._kernels.gram import add_gram, add_up_and_mirror
from fastgd._kernels.jit import kernel, parallel_kernel, subroutine
from fastgd._kernels.layouts import Layout, Samples
from fastgd._kernels.scramble import hash_key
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
_NO_BLOCK = -1  # for a worker that only fills its tile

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
    for block in range(1, len(moments)):
        for at in range(moments.shape[1]):
            moments[0, at] += moments[block, at]
        for j in range(digests.shape[1]):
            digests[0, j] += digests[block, j]
    terms = digests[0, -1]  # of the weights
    for j in range(d + 1):
        terms += _key(-1 - j) * digests[0, j]
    return _key(0) * terms


@subroutine
def _key(counter: int) -> np.uint64:
    return np.float64(hash_key(counter)).view(np.uint64)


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
    """Some consecutive rows, and where their results go."""

    top: int
    height: int
    keys: Any  # this and the next are pointers, to zeros past the last row
    root_weights: Any
    tile: np.ndarray
    block: int


@parallel_kernel
def dense_statistics(work: Work, edges: np.ndarray) -> None:
    """Add each block of rows, between consecutive `edges`, to its sums."""
    sealed = seal(work)
    for worker in prange(len(work.tiles)):
        _do_tasks(sealed, edges, np.int64(worker))


@subroutine
def _do_tasks(sealed: Any, edges: np.ndarray, worker: int) -> None:
    """A task is one share of one block."""
    work: Work = unseal(sealed)
    tile, shares, workers = work.tiles[worker], work.shares, len(work.tiles)
    tile_rows = tile.shape[1] - SPARE_CELLS
    tasks = (len(edges) - 1) * shares
    # A worker takes consecutive tasks, since the sums of neighbouring blocks share cache lines.
    for task in range(worker * tasks // workers, (worker + 1) * tasks // workers):
        block, share = task // shares, task % shares
        stop, gram = edges[block + 1], work.sums.gram[block]
        for first in range(edges[block], stop, tile_rows):
            end = min(first + tile_rows, stop)
            for top in range(first, end, work.band_rows):
                height = min(work.band_rows, end - top)
                _add_band(work, top, height, tile[:, top - first :], block, share == 0)
            if len(gram):
                add_gram(tile, len(work.shift), end - first, 1.0, gram, share, shares)


@subroutine
def _add_band(
    work: Work, top: int, height: int, tile: np.ndarray, block: int, is_first_share: bool
) -> None:
    """Fill the tile, and add to the block's weight, moments and fingerprint in one share only."""
    y, d = work.samples.y, work.samples.d
    keys, root_weights = scratch(MAX_BAND_ROWS), scratch(MAX_BAND_ROWS)
    band = _Band(top, height, keys, root_weights, tile, block if is_first_share else _NO_BLOCK)
    weight, digest = _read_weights(work.samples, band)
    zero = splat(0.0, ONE)
    _add_sums(work, band, len(work.shift), (weight, zero, zero, digest))
    _add_table(work.X, work, band, 0)
    _add_column(work, band, d, (y, top, y, top + height))
    _add_table(work.targets, work, band, d + 1)


@subroutine
def _add_table(table: Table | None, work: Work, band: _Band, first: int) -> None:
    if table is not None:
        room = scratch(ROOM)
        for j in range(table.width):
            column = band_column(table.layout, j, table.width, band.top, band.height, room)
            _add_column(work, band, first + j, column)


@subroutine
def _read_weights(samples: Samples, band: _Band) -> tuple[Pack, Pack]:
    """Fill the band's keys and root weights. Returns the weights' sum and digest, lane by lane."""
    top, height, row_keys, root_weights, _, _ = band
    for i in range(height + -height % LANES):
        row_keys[i] = hash_key(top + i)
    weight_sums = digest = splat(0.0, ONE)
    for i in range(0, height, LANES):
        left = height - i
        ones = keep(splat(1.0, ONE), left)
        given = load(samples.sample_weight, top + i, left)
        weight = ones * given
        weight_sums += weight
        keys = keep(load(row_keys, i, None), left)
        store(row_keys, i, keys)
        digest = integer_fma(xor_halves(weight), keys, digest)
        store(root_weights, i, ones * root(given))  # a negative weight gives NaN, and so is caught
    return weight_sums, digest


@subroutine
def _add_column(work: Work, band: _Band, j: int, cells: Column) -> None:
    """Its line of the tile receives each deviation times the root of its row's weight."""
    column, start, coming, coming_start = cells
    height, near_mean = band.height, work.shift[j]
    scaled_line = line(band.tile, min(j, len(band.tile) - 1))
    zero = deviations = squares = absolutes = digest = splat(0.0, ONE)
    for i in range(0, height, LANES):
        prefetch(coming, coming_start + i)
        value = load(column, start + i, height - i)
        root_weight = load(band.root_weights, i, None)
        digest = integer_fma(xor_halves(value), load(band.keys, i, None), digest)
        scaled = (value - near_mean) * root_weight
        store(scaled_line, i, scaled)
        deviations = fma(scaled, root_weight, deviations)
        squares = fma(scaled, scaled, squares)
        absolutes += absolute(scaled)  # so weighted by the root of the weight
    store(scaled_line, height + -height % LANES, zero)  # float32 is read two vectors at a time
    _add_sums(work, band, j, (deviations, squares, absolutes, digest))


@subroutine
def _add_sums(work: Work, band: _Band, j: int, found: ColumnSums) -> None:
    if band.block != _NO_BLOCK:
        deviations, squares, absolutes, digest = found
        moments, at = line(work.sums.moments, band.block), _MOMENTS * j
        moments[at + _DEVIATION] += total(deviations)
        moments[at + _SQUARE] += total(squares)
        moments[at + _ABSOLUTE] += total(absolutes)
        work.sums.digests[band.block, j] += integer_total(digest)
