"""The fused kernel the other way round, for wide tables whose columns are contiguous.

A residual needs every column, and a strip of rows across thousands of them overflows the cache.
Here the residuals stay in the cache instead, and the columns go by. A pass takes a column's
gradient, steps its weight, and adds the column into the fitted values of the *next* step while it
is still at hand. Optimizers go weight by weight, so the iterates are the same.

The stop rule sees the gradient only after the pass, and may then keep the weights as they are. So
the pass steps a *scout*: a copy of the weights and the optimizer's state, which is one step ahead.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import prange

from fastgd._kernels.gradient import Pointer, store_totals
from fastgd._kernels.jit import parallel_kernel, subroutine
from fastgd._kernels.layouts import Source
from fastgd._kernels.losses import accumulate
from fastgd._kernels.optimizers import at_step
from fastgd._kernels.simd import (
    LANES,
    ONE,
    SQUARE,
    broadcast,
    broadcast_lanes,
    dot,
    fma,
    keep,
    line,
    load,
    numbers,
    prefetch,
    seal,
    splat,
    store,
    total,
    totals,
    unseal,
)
from fastgd._kernels.single import step_vector
from fastgd._kernels.step import Descent


class ColumnBlocks(NamedTuple):
    """A `ColumnMajor` source, cut into the blocks of columns that threads share out."""

    source: Source
    edges: np.ndarray  # multiples of `LANES`, and then d
    fitted: np.ndarray  # a row for each block: its share of the fitted values
    derivatives: np.ndarray  # of each row's weighted loss
    sums: np.ndarray  # as in `gradient`


@subroutine
def _columns(blocks: ColumnBlocks, j: int) -> Any:
    """Pointers to a vector of columns. Any past the last repeat the first."""
    X, samples, _ = blocks.source
    return line(X, numbers(None, j, 1, samples.d - j, SQUARE))


@subroutine
def _prefetch_half(blocks: ColumnBlocks, columns: Any, start: int, i: int) -> None:
    """Over a whole visit, half of these columns. So memory is busy during both visits."""
    if blocks.source.X.prefetching.ndim and i % (2 * LANES) == 0:
        prefetch(columns, start + i // 2)


@subroutine
def _add_columns(blocks: ColumnBlocks, weights: np.ndarray, j: int, fitted: Pointer) -> None:
    """A vector of them from `j` on, each times its weight."""
    _, _, centre, _, n, d = blocks.source.samples
    columns, offsets = _columns(blocks, j), broadcast(centre, j, SQUARE)
    factors = broadcast_lanes(keep(load(weights, j, None), d - j), SQUARE)
    following = _columns(blocks, min(j + LANES, d - 1))
    for i in range(0, n, LANES):
        _prefetch_half(blocks, following, 0, i)
        x = load(columns, i, n - i) - offsets
        store(fitted, i, dot(x, factors, load(fitted, i, None)))


@subroutine
def _sum_columns(blocks: ColumnBlocks, j: int) -> None:
    """The gradient by a vector of weights from `j` on."""
    _, _, centre, _, n, d = blocks.source.samples
    columns, offsets = _columns(blocks, j), broadcast(centre, j, SQUARE)
    gradient = splat(0.0, SQUARE)
    for i in range(0, n, LANES):
        _prefetch_half(blocks, columns, n // 2, i)
        x = load(columns, i, n - i) - offsets
        gradient = fma(x, load(blocks.derivatives, i, None), gradient)
    store(blocks.sums, j, keep(totals(gradient), d - j))


@subroutine
def _cleared_share(blocks: ColumnBlocks, block: int) -> Pointer:
    fitted = line(blocks.fitted, block)
    for i in range(0, blocks.source.samples.n, LANES):
        store(fitted, i, splat(0.0, ONE))
    return fitted


@subroutine
def find_derivatives(blocks: ColumnBlocks, weights: np.ndarray) -> tuple[float, float]:
    """From the fitted values, added in order. Returns their sum, and twice that of the losses."""
    _, (y, sample_weight, _, _, n, d), loss = blocks.source
    derivatives = losses = splat(0.0, ONE)
    for i in range(0, n, LANES):
        left = n - i
        residual = weights[d] - load(y, i, left)
        for block in range(len(blocks.fitted)):
            residual += load(line(blocks.fitted, block), i, None)
        weight = load(sample_weight, i, left)
        derivative, losses = accumulate(loss, keep(residual, left), weight, losses)
        store(blocks.derivatives, i, derivative)
        derivatives += derivative
    return total(derivatives), total(losses)


@subroutine
def _fit_block(sealed: Any, weights: np.ndarray, block: int) -> None:
    blocks = unseal(sealed)
    fitted = _cleared_share(blocks, block)
    for j in range(blocks.edges[block], blocks.edges[block + 1], LANES):
        _add_columns(blocks, weights, j, fitted)


@subroutine
def _sum_block(sealed: Any, block: int) -> None:
    blocks = unseal(sealed)
    for j in range(blocks.edges[block], blocks.edges[block + 1], LANES):
        _sum_columns(blocks, j)


@subroutine
def scout_block(sealed: Any, sealed_scout: Any, block: int, rate: float, step: int) -> None:
    """The gradient of one block of columns, and their share of the next fitted values."""
    blocks: ColumnBlocks = unseal(sealed)
    scout: Descent = unseal(sealed_scout)
    fitted, timing = _cleared_share(blocks, block), at_step(scout.optimizer, step)
    for j in range(blocks.edges[block], blocks.edges[block + 1], LANES):
        _sum_columns(blocks, j)
        step_vector(scout, blocks.sums, j, 1.0, rate, step, timing)
        _add_columns(blocks, scout.weights, j, fitted)


# Where the next weights are not known, the two halves of a pass read the data once each.


@parallel_kernel
def fit_by_columns(blocks: ColumnBlocks, weights: np.ndarray) -> None:
    sealed = seal(blocks)
    for block in prange(len(blocks.fitted)):
        _fit_block(sealed, weights, np.int64(block))


@parallel_kernel
def gradient_by_columns(blocks: ColumnBlocks, weights: np.ndarray) -> None:
    """After `fit_by_columns` at the same weights."""
    sealed, count = seal(blocks), len(blocks.fitted)
    derivatives, losses = find_derivatives(blocks, weights)
    for turn in prange(count):
        _sum_block(sealed, count - 1 - np.int64(turn))  # the last are still in the cache
    store_totals(blocks.sums, blocks.source.samples.d, derivatives, losses)
