"""Reducing a data set to a few rows with the same squared loss."""

import numpy as np
from scipy.linalg import lapack

from fastgd._data.data import Block, Data
from fastgd._data.dense import Dense
from fastgd._data.gram import factor_by_cholesky
from fastgd._data.statistics import Compression, merge_compressions, triangle
from fastgd._kernels.simd import LANES
from fastgd._linalg.factor import cholesky
from fastgd._linalg.vectors import EPS

_MAX_CONDITION = 1e6  # up to this, Cholesky keeps ten digits in every direction
_LEAST_PIVOT = 8 * EPS  # of a correlation matrix; dividing by a smaller one magnifies rounding
_MOST_CANCELLATION = 1e6  # a sum so far below its terms still has nine digits


def compress(data: Data) -> Compression:
    """The data's compression, worked out once."""
    if data.compression is None:
        data.statistics(with_covariance=data.n > data.d + 1)  # a distributed survey also reduces
    if data.compression is None:
        data.compression = (_by_cholesky(data) if data.n > data.d + 1 else None) or by_qr(data)
    return data.compression


def _by_cholesky(data: Data) -> Compression | None:
    statistics, d = data.statistics(), data.d
    assert statistics.covariance is not None
    centre = data.zeros()
    centre[:d] = statistics.mean[:d]
    factor, is_enough = factor_by_cholesky(
        data, statistics.covariance[:d, :d], centre, _MAX_CONDITION
    )
    if not is_enough:
        return None
    rows = np.zeros((factor.rank + 1, d + 1))
    rows[:-1, :d] = factor.rows()
    rows[:-1, d] = explained = factor.half_solve(statistics.covariance[d])
    unexplained = statistics.variance[d] - explained @ explained
    if unexplained < 1e-5 * statistics.variance[d]:
        # The difference has cancelled, so measure the residuals themselves.
        weights = data.zeros()
        weights[:d], weights[d] = factor.solve(statistics.covariance[d]), statistics.mean[d]
        sums = data.gradient_pass(centre, None, repeated=False)(weights) / statistics.weight
        excess = factor.half_solve(sums)
        rows[:-1, d] = rows[:-1, :d] @ weights[:d] - excess
        unexplained = sums[d + 1] - sums[d] ** 2 - excess @ excess
    rows[-1, d] = max(unexplained, 0.0) ** 0.5
    return Compression(statistics.weight, statistics.mean, rows, statistics.mean_error)


def by_qr(data: Data) -> Compression:
    """The safe way: Householder QR of each block, and of the blocks' factors together."""
    if data.compression is not None:
        return data.compression
    statistics = data.statistics()
    mean, varies = statistics.mean, statistics.variance > 0

    def of_block(block: Block) -> Compression:
        if not (weight := block.weight.sum()):
            return Compression(0.0, mean, np.empty((0, len(mean))))
        if not block.weight.all():
            block = Block(*(part[np.flatnonzero(block.weight)] for part in block))
        is_tall, share = len(block.y) > len(mean), block.weight / weight
        rows = np.empty((len(share), len(mean)), order="F" if is_tall else "C")
        np.subtract(block.dense(), mean[:-1], rows[:, :-1])
        rows[:, -1] = block.y - mean[-1]
        origin = offset = np.einsum("i,ij->j", share, rows)
        root = np.sqrt(share)
        if not is_tall:  # centred rows are dependent: a reflection clears the first one exactly
            origin = offset + (rows[0] - offset) * (root[0] / (1 + root[0]))
            rows, root = rows[1:], root[1:]
        rows -= origin
        rows *= root[:, None]
        return Compression(weight, offset, triangle(rows))

    # The blocks' means are offsets from the overall mean, so that they keep their digits.
    merged = data.map_reduce_dense(of_block, merge_compressions)
    merged.rows[:, ~varies] = 0
    return Compression(statistics.weight, mean, merged.rows, merged.mean * varies)


def rough_compression(data: Data) -> Compression | None:
    """A compression from the covariance alone, or None where `compress` is as quick.

    On nearly dependent columns `compress` takes as long as dozens of passes, to keep the weakest
    directions. This loses them, so it serves only for costs, which must pass `is_accurate`.
    """
    d = data.d
    if data.n <= d + 1 or data.is_distributed:
        return None
    statistics = data.statistics(with_covariance=True)
    assert statistics.covariance is not None
    if cholesky(statistics.covariance[:d, :d], _MAX_CONDITION):
        return None
    scale = np.sqrt(statistics.covariance.diagonal())
    divisor = np.where(scale > 0, scale, 1.0)
    correlation = statistics.covariance / divisor / divisor[:, None]
    upper, pivots, rank, _ = lapack.dpstrf(correlation, tol=_LEAST_PIVOT)
    rows = np.empty((rank, d + 1))
    rows[:, pivots - 1] = np.triu(upper[:rank])  # LAPACK counts from 1
    return Compression(statistics.weight, statistics.mean, rows * scale, statistics.mean_error)


def is_accurate(data: Data, coef: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """For each row of `coef`, whether its cost from `rough_compression` has nine digits.

    The covariance is rounded relative to the columns' terms in the residual, before they cancel.
    """
    variance = data.statistics().variance
    terms = np.einsum("ij,ij,j->i", coef, coef, variance[:-1]) + variance[-1]
    return costs >= terms / _MOST_CANCELLATION


def compressed_rows(
    data: Data, centre: np.ndarray | None, compression: Compression | None = None
) -> Dense:
    """About d + 2 rows with the mean and covariance of `[X - centre, y]`.

    The fused kernel finds the same cost and gradient in them as in the whole data set.
    They are made from `compression`, by default the data's own.
    """
    compression = compression or compress(data)
    known = len(compression.rows)
    count = max(known + 1, LANES) if data.d <= 4 else known + 1  # a whole vector needs no masks
    # The reflection that takes the first axis to the diagonal gives rows that add up to zero.
    root, total = count**0.5, compression.rows.sum(axis=0)
    table = np.zeros((count, data.d + 1))
    table[0], table[1 : known + 1] = total, compression.rows * root
    table[1:] -= total / max(root - 1, 0.1)
    mean = compression.mean
    table += (mean if centre is None else mean - centre[: data.d + 1]) + compression.mean_error
    return Dense(table[:, :-1], table[:, -1], None, data.labels, data.n_threads)
