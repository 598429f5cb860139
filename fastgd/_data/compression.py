"""Compressing a data set to a few rows with the same squared loss."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import lapack

from fastgd._data.data import Block, Data, Merge
from fastgd._data.dense import Dense
from fastgd._data.dense_layouts import NARROW_IF_SMALL
from fastgd._data.statistics import Compression, Statistics, merge_compressions
from fastgd._kernels.layouts import Samples, Source, Staircase
from fastgd._kernels.losses import HALF_SQUARED, Loss
from fastgd._kernels.shared_gradient import BLOCK_ROWS
from fastgd._kernels.simd import LANES
from fastgd._linalg.factor import Factor, cholesky
from fastgd._linalg.gram import factor_gram, fewest_rows
from fastgd._linalg.vectors import EPS

_MAX_CONDITION = 1e6  # up to this, Cholesky keeps ten digits in every direction
LEAST_UNEXPLAINED = 1e-5  # of the variance of y; a smaller difference keeps under eleven digits
_LEAST_PIVOT = 8 * EPS  # of a correlation matrix; dividing by a smaller one magnifies rounding
_MOST_CANCELLATION = 1e6  # a sum so far below its terms still has nine digits


def compress(data: Data) -> Compression:
    """The data's compression, worked out once."""
    if data.compression is None and data.origin is not None:
        data.compression = data.origin.compression()
    if data.compression is None:
        data.statistics(with_covariance=data.is_tall)  # for distributed data this compresses
    if data.compression is None and data.is_tall:
        data.compression = _by_cholesky(data)
    if data.compression is None:
        data.compression = by_qr(data)
    return data.compression


def trusted_cholesky(data: Data) -> Factor | None:
    """Of the covariance of X. None if X is too badly conditioned."""
    statistics = data.statistics(with_covariance=True)
    assert statistics.covariance is not None
    of_columns = statistics.covariance[:-1, :-1]
    centre = data.column_means()
    factor, is_enough = factor_gram(
        of_columns, statistics.mean, centre, data.gram_product, _MAX_CONDITION, data.n_threads
    )
    return factor if is_enough else None


def _by_cholesky(data: Data) -> Compression | None:
    """The Cholesky factor of the covariance of `[X y]`, if that of X can be trusted."""
    factor = trusted_cholesky(data)
    if factor is None:
        return None
    statistics, centre = data.statistics(), data.column_means()
    assert statistics.covariance is not None
    with_target = statistics.covariance[-1]
    rows = np.zeros((factor.rank + 1, data.d + 1))
    rows[:-1, :-1] = factor.rows()
    explained = factor.half_solve(with_target)
    unexplained = statistics.variance[-1] - explained @ explained
    if unexplained < LEAST_UNEXPLAINED * statistics.variance[-1]:
        # The difference has cancelled, so measure the residuals themselves.
        weights = np.append(factor.solve(with_target), statistics.mean[-1])
        means = data.gradient_pass(HALF_SQUARED, centre)(weights).divided_by(statistics.weight)
        excess = factor.half_solve(means.gradient)
        explained = rows[:-1, :-1] @ weights[:-1] - excess
        unexplained = means.twice_loss - means.gradient[-1] ** 2 - excess @ excess
    rows[:-1, -1] = explained
    rows[-1, -1] = max(unexplained, 0.0) ** 0.5
    return Compression(statistics.weight, statistics.mean, rows, statistics.mean_error)


def by_qr(data: Data) -> Compression:
    """The safe way: TSQR (Demmel, Grigori, Hoemmen and Langou, 2012).

    That is Householder QR of each block, and of the blocks' factors together.
    """
    if data.compression is not None:
        return data.compression
    return compress_blocks(data.map_reduce_dense, data.statistics(), data.d)


def compress_blocks(
    map_reduce: Callable[[Any, Merge], Compression], statistics: Statistics, d: int
) -> Compression:
    """`by_qr`, for blocks of d columns and any number of targets, which have these `statistics`."""
    mean, varies = statistics.mean, statistics.variance > 0
    merge = functools.partial(merge_compressions, d=d)
    merged = map_reduce(lambda block: _compress_block(block, mean), merge)
    merged.rows[:, ~varies] = 0
    return Compression(statistics.weight, mean, merged.rows, merged.mean * varies)


def _compress_block(block: Block, mean: np.ndarray) -> Compression:
    """Its own mean is an offset from the overall `mean`, so that it keeps its digits."""
    weight = block.weight.sum()
    if not weight:
        return Compression(0.0, mean, np.empty((0, len(mean))))
    if not block.weight.all():
        block = block.take(np.flatnonzero(block.weight))
    count, d = block.X.shape
    is_tall = count > d + 1
    rows = np.empty((count, len(mean)), order="F" if is_tall else "C")
    np.subtract(block.dense(), mean[:d], rows[:, :d])
    rows[:, d:] = block.y.reshape(count, -1) - mean[d:]

    share = block.weight / weight
    root = np.sqrt(share)
    origin = offset = np.einsum("i,ij->j", share, rows)
    if not is_tall:  # centred rows are dependent: a reflection clears the first one exactly
        origin = offset + (rows[0] - offset) * (root[0] / (1 + root[0]))
        rows, root = rows[1:], root[1:]
    rows -= origin
    rows *= root[:, None]
    return Compression(weight, offset, fewest_rows(rows, d))


def rough_compression(data: Data) -> Compression | None:
    """By pivoted Cholesky of the covariance alone. None where `compress` is as quick.

    On nearly dependent columns `compress` takes as long as dozens of passes, to keep the weakest
    directions. This loses them, so it serves only for costs, which must pass `is_accurate`.
    """
    if not data.is_tall or data.is_distributed:
        return None
    statistics = data.statistics(with_covariance=True)
    assert statistics.covariance is not None
    if cholesky(statistics.covariance[:-1, :-1], _MAX_CONDITION, data.n_threads):
        return None
    scale = np.sqrt(statistics.covariance.diagonal())
    divisor = np.where(scale > 0, scale, 1.0)
    correlation = statistics.covariance / divisor / divisor[:, None]
    upper, pivots, rank, _ = lapack.dpstrf(correlation, tol=_LEAST_PIVOT)
    rows = np.empty((rank, len(scale)))
    rows[:, pivots - 1] = np.triu(upper[:rank])  # LAPACK counts from 1
    return Compression(statistics.weight, statistics.mean, rows * scale, statistics.mean_error)


def is_accurate(data: Data, coef: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """For each row of `coef`, whether its cost from `rough_compression` has nine digits.

    The covariance is rounded relative to the columns' terms in the residual, before they cancel.
    """
    variance = data.statistics().variance
    terms = np.einsum("ij,ij,j->i", coef, coef, variance[:-1]) + variance[-1]
    return costs >= terms / _MOST_CANCELLATION


def compressed_rows(data: Data, compression: Compression, centre: np.ndarray) -> Dense:
    """About d + 2 rows with the mean and covariance of `[X - centre, y]`.

    The fused kernel finds the same cost and gradient in them as in the whole data set.
    """
    known = len(compression.rows)
    count = known + 1
    if data.d <= NARROW_IF_SMALL:
        count = max(count, LANES)  # a whole vector needs no masks
    # The reflection that takes the first axis to the diagonal gives rows that add up to zero.
    root, total = count**0.5, compression.rows.sum(axis=0)
    table = np.zeros((count, data.d + 1))
    table[0] = total
    table[1 : known + 1] = compression.rows * root
    if count > 1:
        table[1:] -= total / (root - 1)
    table += (compression.mean - centre) + compression.mean_error
    return Dense(table[:, :-1], table[:, -1], None, data.labels, data.n_threads)


def staircase(data: Data, loss: Loss, centre: np.ndarray) -> Source:
    """For a cohort: a row for the means and then the compression, as heavy as the data."""
    compression = compress(data)
    blocks = len(compression.rows) // BLOCK_ROWS + 1
    cells = np.zeros((blocks * BLOCK_ROWS, data.d + 1))
    cells[0] = (compression.mean - centre) + compression.mean_error
    cells[1 : len(compression.rows) + 1] = compression.rows
    root = compression.weight**0.5
    cells *= root
    y = cells[:, -1].copy()
    cells[:, -1] = 0  # this column passes from y to the intercept
    cells[0, -1] = root
    firsts = cells.reshape(blocks, BLOCK_ROWS, -1).any(axis=1).argmax(axis=1).astype(np.int64)
    firsts[0] = 0  # the first block overwrites the sums
    return Source(Staircase(cells, firsts), Samples(y, None, None, None, len(y), data.d), loss)
