"""Reducing a data set to a few rows with the same squared loss."""

import numpy as np
from scipy.linalg import lapack

from fastgd._inputs.data import Data, Piece
from fastgd._inputs.dense import Dense
from fastgd._inputs.gram import factor_by_cholesky
from fastgd._inputs.summary import Reduction, merge_reductions, triangle
from fastgd._kernels.simd import LANES
from fastgd._linalg.factor import cholesky
from fastgd._linalg.vectors import EPS

_MAX_CONDITION = 1e6  # up to this, Cholesky keeps ten digits in every direction
_LEAST_PIVOT = 8 * EPS  # of a correlation matrix; dividing by a smaller one magnifies rounding
_MOST_CANCELLATION = 1e6  # a sum so far below its terms still has nine digits


def reduce(data: Data) -> Reduction:
    """The data's reduction, worked out once."""
    if data.reduction is None:
        data.summary(with_covariance=data.n > data.d + 1)  # a distributed survey also reduces
    if data.reduction is None:
        data.reduction = (_by_cholesky(data) if data.n > data.d + 1 else None) or by_qr(data)
    return data.reduction


def _by_cholesky(data: Data) -> Reduction | None:
    summary, d = data.summary(), data.d
    assert summary.covariance is not None
    centre = data.zeros()
    centre[:d] = summary.mean[:d]
    factor, is_enough = factor_by_cholesky(data, summary.covariance[:d, :d], centre, _MAX_CONDITION)
    if not is_enough:
        return None
    rows = np.zeros((factor.rank + 1, d + 1))
    rows[:-1, :d] = factor.rows()
    rows[:-1, d] = explained = factor.half_solve(summary.covariance[d])
    unexplained = summary.variance[d] - explained @ explained
    if unexplained < 1e-5 * summary.variance[d]:
        # The difference has cancelled, so measure the residuals themselves.
        weights = data.zeros()
        weights[:d], weights[d] = factor.solve(summary.covariance[d]), summary.mean[d]
        sums = data.sweeper(centre, None, repeated=False)(weights) / summary.weight
        excess = factor.half_solve(sums)
        rows[:-1, d] = rows[:-1, :d] @ weights[:d] - excess
        unexplained = sums[d + 1] - sums[d] ** 2 - excess @ excess
    rows[-1, d] = max(unexplained, 0.0) ** 0.5
    return Reduction(summary.weight, summary.mean, rows, summary.mean_error)


def by_qr(data: Data) -> Reduction:
    """The safe way: Householder QR of each piece, and of the pieces' factors together."""
    if data.reduction is not None:
        return data.reduction
    summary = data.summary()
    mean, varies = summary.mean, summary.variance > 0

    def of_piece(piece: Piece) -> Reduction:
        if not (weight := piece.weight.sum()):
            return Reduction(0.0, mean, np.empty((0, len(mean))))
        if not piece.weight.all():
            piece = Piece(*(part[np.flatnonzero(piece.weight)] for part in piece))
        is_tall, share = len(piece.y) > len(mean), piece.weight / weight
        rows = np.empty((len(share), len(mean)), order="F" if is_tall else "C")
        np.subtract(piece.dense(), mean[:-1], rows[:, :-1])
        rows[:, -1] = piece.y - mean[-1]
        origin = offset = np.einsum("i,ij->j", share, rows)
        root = np.sqrt(share)
        if not is_tall:  # centred rows are dependent: a reflection clears the first one exactly
            origin = offset + (rows[0] - offset) * (root[0] / (1 + root[0]))
            rows, root = rows[1:], root[1:]
        rows -= origin
        rows *= root[:, None]
        return Reduction(weight, offset, triangle(rows))

    # The pieces' means are offsets from the overall mean, so that they keep their digits.
    merged = data.fold_dense(of_piece, merge_reductions)
    merged.rows[:, ~varies] = 0
    return Reduction(summary.weight, mean, merged.rows, merged.mean * varies)


def rough_reduction(data: Data) -> Reduction | None:
    """A reduction from the covariance alone, or None where `reduce` is as quick.

    On nearly dependent columns `reduce` takes as long as dozens of passes, to keep the weakest
    directions. This loses them, so it serves only for costs, which must pass `is_accurate`.
    """
    d = data.d
    if data.n <= d + 1 or data.is_distributed:
        return None
    summary = data.summary(with_covariance=True)
    assert summary.covariance is not None
    if cholesky(summary.covariance[:d, :d], _MAX_CONDITION):
        return None
    scale = np.sqrt(summary.covariance.diagonal())
    divisor = np.where(scale > 0, scale, 1.0)
    correlation = summary.covariance / divisor / divisor[:, None]
    upper, pivots, rank, _ = lapack.dpstrf(correlation, tol=_LEAST_PIVOT)
    rows = np.empty((rank, d + 1))
    rows[:, pivots - 1] = np.triu(upper[:rank])  # LAPACK counts from 1
    return Reduction(summary.weight, summary.mean, rows * scale, summary.mean_error)


def is_accurate(data: Data, coef: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """For each row of `coef`, whether its cost from `rough_reduction` has nine digits.

    The covariance is rounded relative to the columns' terms in the residual, before they cancel.
    """
    variance = data.summary().variance
    terms = np.einsum("ij,ij,j->i", coef, coef, variance[:-1]) + variance[-1]
    return costs >= terms / _MOST_CANCELLATION


def stand_in(data: Data, centre: np.ndarray | None, reduction: Reduction | None = None) -> Dense:
    """About d + 2 rows with the mean and covariance of `[X - centre, y]`.

    The fused kernel finds the same cost and gradient in them as in the whole data set.
    They are made from `reduction`, by default the data's own.
    """
    reduction = reduction or reduce(data)
    known = len(reduction.rows)
    count = max(known + 1, LANES) if data.d <= 4 else known + 1  # a whole vector needs no masks
    # The reflection that takes the first axis to the diagonal gives rows that add up to zero.
    root, total = count**0.5, reduction.rows.sum(axis=0)
    table = np.zeros((count, data.d + 1))
    table[0], table[1 : known + 1] = total, reduction.rows * root
    table[1:] -= total / max(root - 1, 0.1)
    mean = reduction.mean
    table += (mean if centre is None else mean - centre[: data.d + 1]) + reduction.mean_error
    return Dense(table[:, :-1], table[:, -1], None, data.labels, data.n_threads)
